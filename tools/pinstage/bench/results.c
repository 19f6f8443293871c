/* SPDX-License-Identifier: MIT */
#include "bench/results.h"

#include "common/array/array_report.h"
#include "common/report.h"
#include "common/units.h"

#include <string.h>

#define SECOND_LINE_INDENT 19

/* The medians of a row's samples. */
struct row_summary {
	const struct row *row;
	double seconds, rate, cpu_per_gb, release_seconds;
	struct phases phases;
	struct takes takes;
	double share;  /* its limit's seconds over its own; 0 if the limit was skipped */
	bool compared; /* with a row other than itself */
	const struct sample *last; /* for the figures that are counted, not timed */
};

void result_add(struct result *result, const struct sample *sample)
{
	if (sample->skip_reason)
		snprintf(result->skipped, sizeof(result->skipped), "%s", sample->skip_reason);
	else
		result->samples[result->runs++] = *sample;
}

static double median_at(const struct result *result, size_t offset)
{
	double sorted[MAX_RUNS];
	uint32_t count = result->runs;

	for (uint32_t i = 0; i < count; i++)
		sorted[i] = *(const double *)((const char *)&result->samples[i] + offset);
	sort_seconds(sorted, count);
	return (sorted[(count - 1) / 2] + sorted[count / 2]) / 2;
}

#define MEDIAN(result, member) median_at(result, offsetof(struct sample, member))

static struct row_summary summarize_row(const struct result *results, size_t row)
{
	const struct result *result = &results[row], *limit = &results[row_limit(row)];
	double seconds = MEDIAN(result, cost.seconds);
	double gb = (double)result->samples->bytes / GB;

	return (struct row_summary){
		.row = &rows[row],
		.seconds = seconds,
		.rate = gb / seconds,
		.cpu_per_gb = MEDIAN(result, cost.cpu_seconds) / gb,
		.release_seconds = MEDIAN(result, release_seconds),
		.phases = { MEDIAN(result, phases.create_seconds),
			    MEDIAN(result, phases.profiled_seconds),
			    MEDIAN(result, phases.read_seconds) },
		.takes = { MEDIAN(result, takes.mean_seconds), MEDIAN(result, takes.p99_seconds),
			   result->samples->takes.behind_stream },
		.share = *limit->skipped ? 0 : MEDIAN(limit, cost.seconds) / seconds,
		.compared = limit != result && !*limit->skipped,
		.last = &result->samples[result->runs - 1],
	};
}

static json_t *positive_json(double value)
{
	return value > 0 ? json_real(value) : json_null();
}

static json_t *move_json(const struct row_summary *summary)
{
	/* clang-format off */
	return json_pack("{ss sf sf ss so sf sf}",
		"name", summary->row->name,
		"seconds", summary->seconds,
		"gb_per_second", summary->rate,
		"limit", summary->row->limit,
		"share", positive_json(summary->share),
		"cpu_seconds_per_gb", summary->cpu_per_gb,
		"release_seconds", summary->release_seconds);
	/* clang-format on */
}

static void print_rate(const struct row_summary *summary, const char *share)
{
	printf("%7.2f GB/s   %-18s %6.3f CPU s/GB", summary->rate, share, summary->cpu_per_gb);
}

static void print_move(const struct row_summary *summary)
{
	const char *limit = summary->row->limit;
	char share[32] = "";

	if (summary->compared)
		snprintf(share, sizeof(share), "%.2f of %s%s", summary->share,
			 strchr(limit, '-') ? "" : "the ", limit);
	print_rate(summary, share);
}

static json_t *volume_json(const struct row_summary *summary)
{
	const struct volume *volume = &summary->last->volume;
	json_t *object = move_json(summary);

	json_object_set_new(object, "bytes", json_integer((json_int_t)summary->last->bytes));
	json_object_update_new(object, array_json(volume->array, volume->into, &volume->layout));
	return object;
}

static void print_volume(const struct row_summary *summary)
{
	const struct volume *volume = &summary->last->volume;
	char share[32] = "";

	if (summary->compared)
		snprintf(share, sizeof(share), "%.2f of linear", summary->share);
	print_rate(summary, share);
	printf("\n%*s", SECOND_LINE_INDENT, "");
	print_array(volume->array, volume->into, &volume->layout, stdout);
}

static json_t *pointer_json(const struct row_summary *summary)
{
	json_t *object = move_json(summary);

	/* clang-format off */
	json_object_update_new(object, json_pack("{sI sf sf sf}",
		"bytes", (json_int_t)summary->last->bytes,
		"create_seconds", summary->phases.create_seconds,
		"profiled_seconds", summary->phases.profiled_seconds,
		"read_seconds", summary->phases.read_seconds));
	/* clang-format on */
	return object;
}

static void print_pointer(const struct row_summary *summary)
{
	printf("%7.2f ms     to make two buffers of %s and run a kernel", summary->seconds * 1e3,
	       SIZE(summary->last->bytes));
	if (summary->compared)
		printf(", %.2f times as fast", summary->share);
	printf("\n%*smade in %.2f ms, kernel profiled at %.3f ms, then read back in %.2f ms",
	       SECOND_LINE_INDENT, "", summary->phases.create_seconds * 1e3,
	       summary->phases.profiled_seconds * 1e3, summary->phases.read_seconds * 1e3);
}

static json_t *pin_json(const struct row_summary *summary)
{
	json_t *object = move_json(summary);

	json_object_set_new(object, "pinned_bytes",
			    json_integer((json_int_t)summary->last->pinned_bytes));
	return object;
}

static void print_pin(const struct row_summary *summary)
{
	printf("%7.3f s      ", summary->seconds);
	if (summary->compared)
		printf("%.2f times as fast as %s, ", summary->share, summary->row->limit);
	printf("released in %.3f s", summary->release_seconds);
	if (!summary->last->pinned_bytes)
		printf("; not pinned, as mlock was refused");
}

static json_t *pair_json(const struct row_summary *summary)
{
	/* clang-format off */
	return json_pack("{ss sf sf ss so so}",
		"name", summary->row->name,
		"seconds", summary->seconds,
		"nanoseconds", summary->seconds * 1e9,
		"limit", summary->row->limit,
		"share", positive_json(summary->share),
		"multiple", positive_json(summary->share > 0 ? 1 / summary->share : 0));
	/* clang-format on */
}

static void print_pair(const struct row_summary *summary)
{
	printf("%7.1f ns", summary->seconds * 1e9);
	if (summary->compared)
		printf("     %.2f times the cost of %s", 1 / summary->share, summary->row->limit);
}

static double held_over_used(const struct trace *trace)
{
	return (double)trace->peak_held_bytes / (double)trace->peak_used_bytes;
}

static json_t *trace_json(const struct row_summary *summary)
{
	const struct trace *trace = &summary->last->trace;

	/* clang-format off */
	return json_pack("{ss sf sI sI sI sf sf sf}",
		"name", summary->row->name,
		"seconds", summary->seconds,
		"largest_bytes", (json_int_t)trace->largest_bytes,
		"peak_used_bytes", (json_int_t)trace->peak_used_bytes,
		"peak_held_bytes", (json_int_t)trace->peak_held_bytes,
		"held_over_used", held_over_used(trace),
		"miss_share", trace->miss_share,
		"release_seconds", summary->release_seconds);
	/* clang-format on */
}

static void print_trace(const struct row_summary *summary)
{
	const struct trace *trace = &summary->last->trace;

	printf("%7.3f s      held %.3f of a peak use of %s, %.2f of gets missed", summary->seconds,
	       held_over_used(trace), SIZE(trace->peak_used_bytes), trace->miss_share);
}

static double operations_per_second(const struct row_summary *summary)
{
	return (double)summary->last->operations / summary->seconds;
}

static json_t *small_json(const struct row_summary *summary)
{
	json_t *object = move_json(summary);

	/* clang-format off */
	json_object_update_new(object, json_pack("{sI sI sf}",
		"bytes", (json_int_t)summary->last->bytes,
		"operations", (json_int_t)summary->last->operations,
		"operations_per_second", operations_per_second(summary)));
	/* clang-format on */
	return object;
}

static void print_small(const struct row_summary *summary)
{
	char pace[64];

	snprintf(pace, sizeof(pace), "%.3f M/s", operations_per_second(summary) / 1e6);
	print_rate(summary, pace);
}

static json_t *take_json(const struct row_summary *summary)
{
	/* clang-format off */
	return json_pack("{ss sf sf sf sf sb}",
		"name", summary->row->name,
		"seconds", summary->seconds,
		"nanoseconds", summary->seconds * 1e9,
		"mean_nanoseconds", summary->takes.mean_seconds * 1e9,
		"p99_nanoseconds", summary->takes.p99_seconds * 1e9,
		"behind_stream", summary->takes.behind_stream);
	/* clang-format on */
}

static void print_take(const struct row_summary *summary)
{
	printf("%7.0f ns     mean %.0f ns, 99th percentile %.0f ns%s", summary->seconds * 1e9,
	       summary->takes.mean_seconds * 1e9, summary->takes.p99_seconds * 1e9,
	       summary->takes.behind_stream ? ", behind a stream" : "");
}

static const struct form {
	json_t *(*json)(const struct row_summary *summary);
	void (*print)(const struct row_summary *summary);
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
	struct row_summary summary;

	if (*results[row].skipped)
		return json_pack("{ss so}", "name", rows[row].name, "skipped",
				 text_json(results[row].skipped));
	summary = summarize_row(results, row);
	return forms[rows[row].form].json(&summary);
}

json_t *results_json(const struct result *results)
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
		struct row_summary summary = summarize_row(results, row);

		forms[rows[row].form].print(&summary);
	}
	putchar('\n');
}

void print_results(const struct result *results)
{
	for (size_t row = 0; row < ROW_COUNT; row++)
		if (results[row].chosen)
			print_row(results, row);
}
