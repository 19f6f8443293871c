/* SPDX-License-Identifier: MIT */
/* pinstage bench */
#include "command.h"
#include "interrupt.h"
#include "report.h"
#include "trial.h"
#include "units.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_RUNS 99

static const char help[] =
	"Usage: pinstage bench [FILE] [OPTION]...\n"
	"Measure the link and the disk, then the naive way and each route as a share of them.\n"
	"Without FILE, a file of random bytes is made under $TMPDIR or /var/tmp.\n"
	"The file is dropped from the page cache along the way. --route measures only that one.\n"
	"\n"
	"  --size SIZE     move this much (default: all of FILE, or 1GiB)\n"
	"  --runs N        report the median of N runs (default 3)\n"
	"  --rows LIST     measure only these rows, given by name and separated by commas\n"
	"\n"
	"Examples:\n"
	"  pinstage bench\n"
	"  pinstage bench /data/model.bin --runs 5 --json\n"
	"  pinstage bench --device opencl --rows link,buffered-cached\n";

enum limit {
	LINK,
	DISK
}; /* also the indices of their rows */

static const struct row {
	const char *name;
	trial_function *try;
	enum pinstage_route route;
	bool cold;
	enum limit limit;
} rows[] = {
	{ "link", try_link, PINSTAGE_ROUTE_AUTO, false, LINK },
	{ "disk", try_disk, PINSTAGE_ROUTE_AUTO, true, DISK },
	{ "naive-cold", try_naive, PINSTAGE_ROUTE_AUTO, true, DISK },
	{ "mapped-cold", try_new_queue, PINSTAGE_ROUTE_MAPPED, true, DISK },
	{ "direct-cold", try_new_queue, PINSTAGE_ROUTE_DIRECT, true, DISK },
	{ "buffered-cold", try_new_queue, PINSTAGE_ROUTE_BUFFERED, true, DISK },
	{ "naive-cached", try_naive, PINSTAGE_ROUTE_AUTO, false, LINK },
	{ "mapped-cached", try_new_queue, PINSTAGE_ROUTE_MAPPED, false, LINK },
	{ "direct-cached", try_new_queue, PINSTAGE_ROUTE_DIRECT, false, DISK },
	{ "buffered-cached", try_new_queue, PINSTAGE_ROUTE_BUFFERED, false, LINK },
	{ "buffered-again", try_old_queue, PINSTAGE_ROUTE_BUFFERED, false, LINK },
};

#define ROW_COUNT (sizeof(rows) / sizeof(rows[0]))

struct result {
	bool chosen;
	const char *impossible;
	double seconds[MAX_RUNS], cpu_seconds[MAX_RUNS], release_seconds[MAX_RUNS];
};

struct bench {
	struct common_options common;
	uint64_t size;
	uint32_t runs;
	struct rig rig;
	struct result results[ROW_COUNT];
};

static int choose_rows(struct bench *bench, const char *list)
{
	uint32_t route = bench->common.route;

	for (size_t i = 0; !list && i < ROW_COUNT; i++)
		bench->results[i].chosen = !route || !rows[i].route || rows[i].route == route;
	while (list) {
		size_t length = strcspn(list, ",");
		size_t i = 0;

		while (i < ROW_COUNT &&
		       (strlen(rows[i].name) != length || strncmp(rows[i].name, list, length) != 0))
			i++;
		if (i == ROW_COUNT)
			return fail_usage("--rows: there is no row '%.*s'; pinstage(1) lists them",
					  (int)length, list);
		bench->results[i].chosen = true;
		bench->results[rows[i].limit].chosen = true;
		list = list[length] ? list + length + 1 : NULL;
	}
	return STATUS_OK;
}

static int parse(struct bench *bench, int argc, char **argv)
{
	const char *list = NULL;
	const struct option_spec specs[] = {
		{ "size", .size = &bench->size, .min = 1 },
		{ "runs", .number = &bench->runs, .min = 1, .max = MAX_RUNS },
		{ "rows", .text = &list },
		{ 0 },
	};
	int status = parse_options(argc, argv, specs, help, &bench->common);

	if (!status && bench->common.operand_count > 1)
		return fail_usage("bench takes one FILE; drop '%s'", bench->common.operands[1]);
	return status ? status : choose_rows(bench, list);
}

static int measure(const struct rig *rig, const struct row *row, struct result *result,
		   uint32_t run)
{
	struct trial trial = { .route = row->route };
	int status = STATUS_OK;

	if (row->cold && !rig_evict(rig))
		trial.impossible = "the file cannot be seen to leave the page cache";
	else if (!row->cold && row != &rows[LINK] && !rig_cache(rig))
		trial.impossible = "the file does not fit in the page cache";
	else
		status = row->try(rig, &trial);
	result->impossible = trial.impossible;
	result->seconds[run] = trial.cost.seconds;
	result->cpu_seconds[run] = trial.cost.cpu_seconds;
	result->release_seconds[run] = trial.release_seconds;
	return interrupted() ? STATUS_FAILED : status;
}

/* Rows take turns, so that a machine whose speed drifts does so for a row and its limit alike. */
static int measure_all(struct bench *bench)
{
	bool chatty = !bench->common.quiet && isatty(STDERR_FILENO);
	int status = STATUS_OK;

	for (uint32_t run = 0; !status && run < bench->runs; run++) {
		for (size_t i = 0; !status && i < ROW_COUNT; i++) {
			if (!bench->results[i].chosen || bench->results[i].impossible)
				continue;
			/* The cursor goes back to the start, where an error would overwrite it. */
			if (chatty)
				fprintf(stderr, "\033[Krun %u of %u: %s\r", run + 1, bench->runs,
					rows[i].name);
			status = measure(&bench->rig, &rows[i], &bench->results[i], run);
		}
	}
	if (chatty)
		fputs("\033[K", stderr);
	return status;
}

static int ascending(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;

	return (a > b) - (a < b);
}

static double median(const double *values, uint32_t count)
{
	double sorted[MAX_RUNS];

	memcpy(sorted, values, count * sizeof(*values));
	qsort(sorted, count, sizeof(*sorted), ascending);
	return (sorted[(count - 1) / 2] + sorted[count / 2]) / 2;
}

struct figures {
	double seconds, rate, cpu_per_gb;
	double share; /* 0 if its limit could not be measured */
};

static struct figures figures_of(const struct bench *bench, size_t row)
{
	const struct result *result = &bench->results[row];
	const struct result *limit = &bench->results[rows[row].limit];
	double seconds = median(result->seconds, bench->runs);
	double gb = (double)bench->rig.bytes / GB;

	return (struct figures){
		.seconds = seconds,
		.rate = gb / seconds,
		.cpu_per_gb = median(result->cpu_seconds, bench->runs) / gb,
		.share = limit->impossible ? 0 : median(limit->seconds, bench->runs) / seconds,
	};
}

static json_t *row_json(const struct bench *bench, size_t row)
{
	const struct result *result = &bench->results[row];
	struct figures figures;

	if (result->impossible)
		return json_pack("{ss ss}", "name", rows[row].name, "skipped", result->impossible);
	figures = figures_of(bench, row);
	/* clang-format off */
	return json_pack("{ss sf sf ss so sf sf}",
		"name", rows[row].name,
		"seconds", figures.seconds,
		"gb_per_second", figures.rate,
		"limit", rows[rows[row].limit].name,
		"share", figures.share > 0 ? json_real(figures.share) : json_null(),
		"cpu_seconds_per_gb", figures.cpu_per_gb,
		"release_seconds", median(result->release_seconds, bench->runs));
	/* clang-format on */
}

static json_t *result_json(const struct bench *bench, const struct pinstage_queue_info *queue)
{
	json_t *list = json_array();

	for (size_t i = 0; i < ROW_COUNT; i++)
		if (bench->results[i].chosen)
			json_array_append_new(list, row_json(bench, i));
	/* clang-format off */
	return json_pack("{ss so ss sI si so so}",
		"device", bench->rig.device_info.name,
		"model", text_json(bench->rig.device_info.model),
		"engine", engine_names[queue->engine],
		"bytes", (json_int_t)bench->rig.bytes,
		"runs", (int)bench->runs,
		"fallbacks", fallbacks_json(queue->fallbacks),
		"rows", list);
	/* clang-format on */
}

static void print_row(const struct bench *bench, size_t row)
{
	struct figures figures;
	char share[32] = "";

	if (bench->results[row].impossible) {
		printf("%-16s skipped: %s\n", rows[row].name, bench->results[row].impossible);
		return;
	}
	figures = figures_of(bench, row);
	if (figures.share > 0 && row != rows[row].limit)
		snprintf(share, sizeof(share), "%.2f of the %s", figures.share,
			 rows[rows[row].limit].name);
	printf("%-16s %7.2f GB/s   %-18s %6.3f CPU s/GB\n", rows[row].name, figures.rate, share,
	       figures.cpu_per_gb);
}

static int report(const struct bench *bench)
{
	struct pinstage_queue_info queue = { .struct_size = sizeof(queue) };
	const struct rig *rig = &bench->rig;

	if (check(pinstage_queue_query(rig->queue, &queue)))
		return STATUS_FAILED;
	if (bench->common.json)
		return print_json(result_json(bench, &queue), stdout);
	printf("%s into %s (%s), up to %u %s lane%s, median of %u, bytes checked\n\n",
	       SIZE(rig->bytes), rig->device_info.name, rig->device_info.model, queue.max_lanes,
	       engine_names[queue.engine], queue.max_lanes == 1 ? "" : "s", bench->runs);
	for (size_t i = 0; i < ROW_COUNT; i++)
		if (bench->results[i].chosen)
			print_row(bench, i);
	fflush(stdout);
	if (!bench->common.quiet)
		print_fallbacks(queue.fallbacks);
	return STATUS_OK;
}

int command_bench(int argc, char **argv)
{
	struct bench bench = { .runs = 3 };
	int status = parse(&bench, argc, argv);

	if (status)
		return status;
	status = rig_open(&bench.rig, &bench.common,
			  bench.common.operand_count ? bench.common.operands[0] : NULL, bench.size);
	if (!status)
		status = measure_all(&bench);
	if (!status)
		status = report(&bench);
	rig_close(&bench.rig);
	return status;
}
