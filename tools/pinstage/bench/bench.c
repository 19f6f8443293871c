/* SPDX-License-Identifier: MIT */
/* pinstage bench */
#include "bench/results.h"
#include "bench/url.h"
#include "common/array/array_options.h"
#include "common/command.h"
#include "common/interrupt.h"
#include "common/report.h"
#include "common/units.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const char help[] =
	"Usage: pinstage bench [FILE] [OPTION]...\n"
	"Measure the link and the disk, then the naive way and each route as a share of them.\n"
	"Then measure pitched memory and an image against linear memory, using a host pointer\n"
	"against copying it, pinning against the driver's allocator, and a pool against malloc.\n"
	"Other rows time a million small extents, and taking a prefetched batch.\n"
	"Rows that write a file of --size beside FILE run only if --rows names them:\n"
	"disk-write, save-durable, save-reusable, gather-64 and gather-4k.\n"
	"Without FILE, rows that need one get random bytes under $TMPDIR or /var/tmp.\n"
	"The file is dropped from the page cache along the way. --route measures only that one.\n"
	"If FILE is a URL, measure its server instead, and say what limits a load from there.\n"
	"\n"
	"  --size SIZE     move this much (default: all of FILE, or 1GiB)\n"
	"  --runs N        report the median of N runs (default 3)\n"
	"  --rows LIST     measure only these rows, given by name and separated by commas\n"
	"  --shape D,D,D   with --dtype, --slice and --swap as for load: the array of the volume\n"
	"                  rows (default: the largest cube of F32 that fits)\n"
	"\n"
	"Examples:\n"
	"  pinstage bench\n"
	"  pinstage bench /data/model.bin --runs 5 --json\n"
	"  pinstage bench s3://models/model.safetensors --size 4GiB\n"
	"  pinstage bench --device opencl --rows link,buffered-cached\n"
	"  pinstage bench --size 4GiB --rows pin,pin-copy,kernel\n"
	"  pinstage bench --rows volume-pitched,volume-image --shape 500,900,900 --dtype U16\n"
	"  pinstage bench --rows use-host\n"
	"  pinstage bench /data/model.bin --size 4GB --rows save-durable,save-reusable\n";

struct bench {
	struct common_options common;
	uint64_t size;
	uint32_t runs;
	struct array volume;
	struct fixture fixture;
	struct result results[ROW_COUNT];
};

static void choose_row(struct bench *bench, size_t row)
{
	bench->results[row].chosen = true;
	bench->results[row_limit(row)].chosen = true;
}

static bool reads_file(const struct row *row)
{
	return row->file == FILE_COLD || row->file == FILE_CACHED;
}

static bool chosen_by_default(const struct row *row, uint32_t route)
{
	return row->file != FILE_WRITTEN &&
	       (!route || row->route == route || (reads_file(row) && !row->route));
}

static int choose_rows(struct bench *bench, const char *list)
{
	for (size_t i = 0; !list && i < ROW_COUNT; i++)
		if (chosen_by_default(&rows[i], bench->common.route))
			choose_row(bench, i);
	while (list) {
		size_t length = strcspn(list, ",");
		size_t row = row_named(list, length);

		if (row == ROW_COUNT)
			return fail_usage("--rows: there is no row '%.*s'; pinstage(1) lists them",
					  (int)length, list);
		choose_row(bench, row);
		list = list[length] ? list + length + 1 : NULL;
	}
	return STATUS_OK;
}

static bool needs_file(const struct bench *bench)
{
	for (size_t i = 0; i < ROW_COUNT; i++)
		if (bench->results[i].chosen && reads_file(&rows[i]))
			return true;
	return false;
}

static int parse_volume(struct bench *bench, const struct array_options *options)
{
	int status = array_from_options(&bench->volume, options);

	if (status || !bench->volume.dtype)
		return status;
	if (!array_box_bytes(&bench->volume))
		return fail_usage("--%s leaves nothing to measure",
				  array_bytes(&bench->volume) ? "slice" : "shape");
	if (!bench->size)
		bench->size = array_bytes(&bench->volume);
	return STATUS_OK;
}

static int parse_arguments(struct bench *bench, int argc, char **argv)
{
	struct array_options array = { 0 };
	const char *list = NULL;
	const struct option_spec specs[] = {
		{ "size", .size = &bench->size, .min = 1 },
		{ "runs", .number = &bench->runs, .min = 1, .max = MAX_RUNS },
		{ "rows", .text = &list },
		{ "shape", .text = &array.shape },
		{ "dtype", .text = &array.dtype },
		{ "slice", .text = &array.slice },
		{ "swap", .flag = &array.swap },
		{ 0 },
	};
	int status = parse_options(argc, argv, specs, help, &bench->common);

	if (!status && bench->common.operand_count > 1)
		return fail_usage("bench takes one FILE; drop '%s'", bench->common.operands[1]);
	if (!status && bench->common.operand_count && pinstage_is_url(bench->common.operands[0]) &&
	    (list || array.shape))
		return fail_usage("a URL has rows of its own; drop --%s", list ? "rows" : "shape");
	if (!status)
		status = parse_volume(bench, &array);
	return status ? status : choose_rows(bench, list);
}

static int measure_row(const struct fixture *fixture, const struct row *row, struct result *result)
{
	struct sample sample = { .route = row->route,
				 .first = !result->runs,
				 .bytes = fixture->bytes };
	int status = STATUS_OK;

	if (row->file == FILE_COLD && !fixture_evict(fixture))
		sample.skip_reason = "the file cannot be seen to leave the page cache";
	else if (row->file == FILE_CACHED && !fixture_cache(fixture))
		sample.skip_reason = "the file does not fit in the page cache";
	else
		status = row->measure(fixture, &sample);
	result_add(result, &sample);
	return interrupted() ? STATUS_FAILED : status;
}

/* Rows take turns, so that a machine whose speed drifts does so for a row and its limit alike. */
static int measure_all(struct bench *bench)
{
	bool shows_progress = !bench->common.quiet && isatty(STDERR_FILENO);
	int status = STATUS_OK;

	for (uint32_t run = 0; !status && run < bench->runs; run++) {
		for (size_t i = 0; !status && i < ROW_COUNT; i++) {
			if (!bench->results[i].chosen || *bench->results[i].skipped)
				continue;
			/* The cursor goes back to the start, where an error would overwrite it. */
			if (shows_progress)
				fprintf(stderr, "\033[Krun %u of %u: %s\r", run + 1, bench->runs,
					rows[i].name);
			status = measure_row(&bench->fixture, &rows[i], &bench->results[i]);
		}
	}
	if (shows_progress)
		fputs("\033[K", stderr);
	return status;
}

static json_t *report_json(const struct bench *bench, const struct pinstage_queue_info *queue)
{
	/* clang-format off */
	return json_pack("{ss so ss sI si so so}",
		"device", bench->fixture.device_info.name,
		"model", text_json(bench->fixture.device_info.model),
		"engine", engine_names[queue->engine],
		"bytes", (json_int_t)bench->fixture.bytes,
		"runs", (int)bench->runs,
		"fallbacks", fallbacks_json(queue->fallbacks),
		"rows", results_json(bench->results));
	/* clang-format on */
}

static int print_report(const struct bench *bench)
{
	struct pinstage_queue_info queue = { .struct_size = sizeof(queue) };
	const struct fixture *fixture = &bench->fixture;

	if (check(pinstage_queue_query(fixture->queue, &queue)))
		return STATUS_FAILED;
	if (bench->common.json)
		return print_json(report_json(bench, &queue), stdout);
	printf("%s into %s (%s), up to %u %s lane%s, median of %u, bytes checked\n\n",
	       SIZE(fixture->bytes), fixture->device_info.name, fixture->device_info.model,
	       queue.max_lanes, engine_names[queue.engine], queue.max_lanes == 1 ? "" : "s",
	       bench->runs);
	print_results(bench->results);
	fflush(stdout);
	if (!bench->common.quiet)
		print_fallbacks(queue.fallbacks);
	return STATUS_OK;
}

int command_bench(int argc, char **argv)
{
	struct bench bench = { .runs = 3 };
	int status = parse_arguments(&bench, argc, argv);

	if (status)
		return status;
	if (bench.common.operand_count && pinstage_is_url(bench.common.operands[0]))
		return bench_url(&bench.common, bench.size, bench.runs);
	status = fixture_open(&bench.fixture, &bench.common,
			      bench.common.operand_count ? bench.common.operands[0] : NULL,
			      bench.size, needs_file(&bench));
	if (!status)
		status = fixture_choose_volume(&bench.fixture, &bench.volume);
	if (!status)
		status = measure_all(&bench);
	if (!status)
		status = print_report(&bench);
	fixture_close(&bench.fixture);
	return status;
}
