/* SPDX-License-Identifier: MIT */
#include "bench/results.h"

#include "common/array/array_report.h"
#include "common/report.h"
#include "common/units.h"

#include <string.h>

#define SECOND_LINE_INDENT 19

/* A row's runs, as medians. */
struct score {
	const struct row *row;
	double seconds, rate, cpu_per_gb, release_seconds;
	struct phases phases;
	struct takes takes;
	double share;		  /* its limit's seconds over its own; 0 if the limit was skipped */
	bool compared;		  /* with a row other than itself */
	const struct trial *last; /* for the figures that are counted, not timed */
};

void result_add(struct result *result, const struct trial *trial)
{
	if (trial->impossible)
		snprintf(result->skipped, sizeof(result->skipped), "%s", trial->impossible);
	else
		result->trials[result->runs++] = *trial;
}

static double median_at(const struct result *result, size_t offset)
{
	double sorted[MAX_RUNS];
	uint32_t count = result->runs;

	for (uint32_t i = 0; i < count; i++)
		sorted[i] = *(const double *)((const char *)&result->trials[i] + offset);
	sort_seconds(sorted, count);
	return (sorted[(count - 1) / 2] + sorted[count / 2]) / 2;
}

#define MEDIAN(result, member) median_at(result, offsetof(struct trial, member))

static struct score score_of(const struct result *results, size_t row)
{
	const struct result *result = &results[row], *limit = &results[row_limit(row)];
	double seconds = MEDIAN(result, cost.seconds);
	double gb = (double)result->trials->bytes / GB;

	return (struct score){
		.row = &rows[row],
		.seconds = seconds,
		.rate = gb / seconds,
		.cpu_per_gb = MEDIAN(result, cost.cpu_seconds) / gb,
		.release_seconds = MEDIAN(result, release_seconds),
		.phases = { MEDIAN(result, phases.create_seconds),
			    MEDIAN(result, phases.profiled_seconds),
			    MEDIAN(result, phases.read_seconds) },
		.takes = { MEDIAN(result, takes.mean_seconds), MEDIAN(result, takes.p99_seconds),
			   result->trials->takes.behind_stream },
		.share = *limit->skipped ? 0 : MEDIAN(limit, cost.seconds) / seconds,
		.compared = limit != result && !*limit->skipped,
		.last = &result->trials[result->runs - 1],
	};
}

static json_t *positive_json(double value)
{
	return value > 0 ? json_real(value) : json_null();
}

static json_t *move_json(const struct score *score)
{
	/* clang-format off */
	return json_pack("{ss sf sf ss so sf sf}",
		"name", score->row->name,
		"seconds", score->seconds,
		"gb_per_second", score->rate,
		"limit", score->row->limit,
		"share", positive_json(score->share),
		"cpu_seconds_per_gb", score->cpu_per_gb,
		"release_seconds", score->release_seconds);
	/* clang-format on */
}

static void print_rate(const struct score *score, const char *share)
{
	printf("%7.2f GB/s   %-18s %6.3f CPU s/GB", score->rate, share, score->cpu_per_gb);
}

static void print_move(const struct score *score)
{
	const char *limit = score->row->limit;
	char share[32] = "";

	if (score->compared)
		snprintf(share, sizeof(share), "%.2f of %s%s", score->share,
			 strchr(limit, '-') ? "" : "the ", limit);
	print_rate(score, share);
}

static json_t *volume_json(const struct score *score)
{
	const struct volume *volume = &score->last->volume;
	json_t *object = move_json(score);

	json_object_set_new(object, "bytes", json_integer((json_int_t)score->last->bytes));
	json_object_update_new(object, array_json(volume->array, volume->into, &volume->layout));
	return object;
}

static void print_volume(const struct score *score)
{
	const struct volume *volume = &score->last->volume;
	char share[32] = "";

	if (score->compared)
		snprintf(share, sizeof(share), "%.2f of linear", score->share);
	print_rate(score, share);
	printf("\n%*s", SECOND_LINE_INDENT, "");
	print_array(volume->array, volume->into, &volume->layout, stdout);
}

static json_t *pointer_json(const struct score *score)
{
	json_t *object = move_json(score);

	/* clang-format off */
	json_object_update_new(object, json_pack("{sI sf sf sf}",
		"bytes", (json_int_t)score->last->bytes,
		"create_seconds", score->phases.create_seconds,
		"profiled_seconds", score->phases.profiled_seconds,
		"read_seconds", score->phases.read_seconds));
	/* clang-format on */
	return object;
}

static void print_pointer(const struct score *score)
{
	printf("%7.2f ms     to make two buffers of %s and run a kernel", score->seconds * 1e3,
	       SIZE(score->last->bytes));
	if (score->compared)
		printf(", %.2f times as fast", score->share);
	printf("\n%*smade in %.2f ms, kernel profiled at %.3f ms, then read back in %.2f ms",
	       SECOND_LINE_INDENT, "", score->phases.create_seconds * 1e3,
	       score->phases.profiled_seconds * 1e3, score->phases.read_seconds * 1e3);
}

static json_t *pin_json(const struct score *score)
{
	json_t *object = move_json(score);

	json_object_set_new(object, "pinned_bytes",
			    json_integer((json_int_t)score->last->pinned_bytes));
	return object;
}

static void print_pin(const struct score *score)
{
	printf("%7.3f s      ", score->seconds);
	if (score->compared)
		printf("%.2f times as fast as %s, ", score->share, score->row->limit);
	printf("released in %.3f s", score->release_seconds);
	if (!score->last->pinned_bytes)
		printf("; not pinned, as mlock was refused");
}

static json_t *pair_json(const struct score *score)
{
	/* clang-format off */
	return json_pack("{ss sf sf ss so so}",
		"name", score->row->name,
		"seconds", score->seconds,
		"nanoseconds", score->seconds * 1e9,
		"limit", score->row->limit,
		"share", positive_json(score->share),
		"multiple", positive_json(score->share > 0 ? 1 / score->share : 0));
	/* clang-format on */
}

static void print_pair(const struct score *score)
{
	printf("%7.1f ns", score->seconds * 1e9);
	if (score->compared)
		printf("     %.2f times the cost of %s", 1 / score->share, score->row->limit);
}

static double held_over_used(const struct trace *trace)
{
	return (double)trace->peak_held_bytes / (double)trace->peak_used_bytes;
}

static json_t *trace_json(const struct score *score)
{
	const struct trace *trace = &score->last->trace;

	/* clang-format off */
	return json_pack("{ss sf sI sI sI sf sf sf}",
		"name", score->row->name,
		"seconds", score->seconds,
		"largest_bytes", (json_int_t)trace->largest_bytes,
		"peak_used_bytes", (json_int_t)trace->peak_used_bytes,
		"peak_held_bytes", (json_int_t)trace->peak_held_bytes,
		"held_over_used", held_over_used(trace),
		"miss_share", trace->miss_share,
		"release_seconds", score->release_seconds);
	/* clang-format on */
}

static void print_trace(const struct score *score)
{
	const struct trace *trace = &score->last->trace;

	printf("%7.3f s      held %.3f of a peak use of %s, %.2f of gets missed", score->seconds,
	       held_over_used(trace), SIZE(trace->peak_used_bytes), trace->miss_share);
}

static double operations_per_second(const struct score *score)
{
	return (double)score->last->operations / score->seconds;
}

static json_t *small_json(const struct score *score)
{
	json_t *object = move_json(score);

	/* clang-format off */
	json_object_update_new(object, json_pack("{sI sI sf}",
		"bytes", (json_int_t)score->last->bytes,
		"operations", (json_int_t)score->last->operations,
		"operations_per_second", operations_per_second(score)));
	/* clang-format on */
	return object;
}

static void print_small(const struct score *score)
{
	char pace[64];

	snprintf(pace, sizeof(pace), "%.3f M/s", operations_per_second(score) / 1e6);
	print_rate(score, pace);
}

static json_t *take_json(const struct score *score)
{
	/* clang-format off */
	return json_pack("{ss sf sf sf sf sb}",
		"name", score->row->name,
		"seconds", score->seconds,
		"nanoseconds", score->seconds * 1e9,
		"mean_nanoseconds", score->takes.mean_seconds * 1e9,
		"p99_nanoseconds", score->takes.p99_seconds * 1e9,
		"behind_stream", score->takes.behind_stream);
	/* clang-format on */
}

static void print_take(const struct score *score)
{
	printf("%7.0f ns     mean %.0f ns, 99th percentile %.0f ns%s", score->seconds * 1e9,
	       score->takes.mean_seconds * 1e9, score->takes.p99_seconds * 1e9,
	       score->takes.behind_stream ? ", behind a stream" : "");
}

static const struct form {
	json_t *(*json)(const struct score *score);
	void (*print)(const struct score *score);
} forms[] = {
	[FORM_MOVE] = { move_json, print_move },
	[FORM_VOLUME] = { volume_json, print_volume },
	[FORM_POINTER] = { pointer_json, print_pointer },
	[FORM_PIN] = { pin_json, print_pin },
	[FORM_PAIR] = { pair_json, print_pair },
	[FORM_TRACE] = { trace_json, print_trace },
	[FORM_SMALL] = { small_json, print_small },
	[FORM_TAKE] = { take_json, print_take },
};

static json_t *row_json(const struct result *results, size_t row)
{
	struct score score;

	if (*results[row].skipped)
		return json_pack("{ss so}", "name", rows[row].name, "skipped",
				 text_json(results[row].skipped));
	score = score_of(results, row);
	return forms[rows[row].form].json(&score);
}

json_t *scores_json(const struct result *results)
{
	json_t *list = json_array();

	for (size_t row = 0; row < ROW_COUNT; row++)
		if (results[row].chosen)
			json_array_append_new(list, row_json(results, row));
	return list;
}

static void print_row(const struct result *results, size_t row)
{
	printf("%-16s ", rows[row].name);
	if (*results[row].skipped) {
		printf("skipped: %s", results[row].skipped);
	} else {
		struct score score = score_of(results, row);

		forms[rows[row].form].print(&score);
	}
	putchar('\n');
}

void print_scores(const struct result *results)
{
	for (size_t row = 0; row < ROW_COUNT; row++)
		if (results[row].chosen)
			print_row(results, row);
}
