/* SPDX-License-Identifier: MIT */
#include "bench/url.h"

#include "bench/results.h"
#include "common/command.h"
#include "common/printable.h"
#include "common/progress.h"
#include "common/report.h"
#include "common/system/resource_usage.h"
#include "common/units.h"

#include <stdlib.h>
#include <string.h>

#define DEFAULT_BYTES GIB
#define REQUEST_BYTES MIB
#define REQUESTS_IN_TURN 16
#define CHECKED_AT_ONCE (32 * MIB)

/* What is in use for this share of the time is taken for the limit. */
#define BUSY 0.7

enum measure {
	ONE_REQUEST,
	LOAD,
	LINK,
	LOAD_CPU,
	LATENCY,
	MEASURES
};

static const struct {
	const char *name, *meaning;
} url_rows[] = {
	[ONE_REQUEST] = { "one-request", "requests of 1 MiB, one after another" },
	[LOAD] = { "url", "a load into the device" },
	[LINK] = { "link", "copies from pinned memory" },
};

struct limit {
	const char *name, *advice;
};

struct url_bench {
	const char *url;
	struct pinstage_url_info info;
	struct fixture fixture;
	uint32_t runs, lanes;
	double seconds[MEASURES][MAX_RUNS];
};

static uint64_t bytes_of(const struct url_bench *bench, enum measure row)
{
	uint64_t bytes = bench->fixture.bytes;

	return row == ONE_REQUEST ? smaller(bytes, REQUESTS_IN_TURN * REQUEST_BYTES) : bytes;
}

static int time_requests(const struct url_bench *bench, double *seconds)
{
	uint64_t bytes = bytes_of(bench, ONE_REQUEST);
	struct pinstage_file *file = NULL;
	char *data = malloc(REQUEST_BYTES);
	int status = data ? check(pinstage_file_open(bench->url, NULL, &file)) : fail_memory();
	double start = monotonic_seconds();

	for (uint64_t at = 0; !status && at < bytes; at += REQUEST_BYTES)
		status = check(
			pinstage_file_read(file, at, data, smaller(bytes - at, REQUEST_BYTES)));
	*seconds = monotonic_seconds() - start;
	pinstage_file_release(file);
	free(data);
	return status;
}

static int check_bytes(const struct fixture *fixture, struct pinstage_file *file)
{
	char *expected = malloc(CHECKED_AT_ONCE), *loaded = malloc(CHECKED_AT_ONCE);
	int status = expected && loaded ? STATUS_OK : fail_memory();

	for (uint64_t at = 0; !status && at < fixture->bytes; at += CHECKED_AT_ONCE) {
		uint64_t bytes = smaller(fixture->bytes - at, CHECKED_AT_ONCE);

		status = check(pinstage_file_read(file, at, expected, bytes));
		if (!status)
			status = check(
				pinstage_buffer_read(fixture->buffer, at, loaded, bytes, NULL));
		if (!status && memcmp(expected, loaded, bytes) != 0)
			status = fail("the device's memory differs from the URL; report this");
	}
	free(expected);
	free(loaded);
	return status;
}

/* Each run opens the file anew, since a stream would be kept from the last one. */
static int time_load(struct url_bench *bench, uint32_t run)
{
	const struct fixture *fixture = &bench->fixture;
	struct pinstage_extent extent = { .struct_size = sizeof(extent),
					  .buffer = fixture->buffer,
					  .length = fixture->bytes };
	struct progress progress =
		progress_start("loading", fixture->bytes, fixture->options->quiet);
	struct pinstage_transfer_info info = { .struct_size = sizeof(info) };
	int err = pinstage_file_open(bench->url, NULL, &extent.file), status;
	struct resource_usage usage = resource_usage_now();
	struct pinstage_transfer *transfer;

	if (!err)
		err = pinstage_transfer_load(fixture->queue, &extent, 1, NULL, &transfer);
	if (!err)
		err = progress_wait(&progress, transfer, &info);
	usage = resource_usage_since(usage);
	progress_clear();
	bench->seconds[LOAD][run] = usage.seconds;
	bench->seconds[LOAD_CPU][run] = usage.cpu_seconds;
	status = err || run ? check(err) : check_bytes(fixture, extent.file);
	pinstage_file_release(extent.file);
	return status;
}

static int measure_run(struct url_bench *bench, uint32_t run)
{
	const struct fixture *fixture = &bench->fixture;
	int status = fixture_poison(fixture, fixture->buffer);
	double start = monotonic_seconds();

	if (!status)
		status = fixture_fill_from_region(fixture, fixture->buffer);
	bench->seconds[LINK][run] = monotonic_seconds() - start;
	if (!status)
		status = check(pinstage_url_query(bench->url, &bench->info));
	bench->seconds[LATENCY][run] = (double)bench->info.latency_ns / 1e9;
	if (!status)
		status = time_requests(bench, &bench->seconds[ONE_REQUEST][run]);
	return status ? status : time_load(bench, run);
}

static double median_of(struct url_bench *bench, enum measure measure)
{
	double *seconds = bench->seconds[measure];

	sort_seconds(seconds, bench->runs);
	return (seconds[bench->runs / 2] + seconds[(bench->runs - 1) / 2]) / 2;
}

static double rate_of(struct url_bench *bench, enum measure row)
{
	return (double)bytes_of(bench, row) / GB / median_of(bench, row);
}

static double busy_cores(struct url_bench *bench)
{
	return median_of(bench, LOAD_CPU) / median_of(bench, LOAD);
}

static struct limit find_limit(struct url_bench *bench)
{
	if (bench->info.flags & PINSTAGE_URL_STREAMED)
		return (struct limit){ "stream", "the file comes in one stream; serve it with "
						 "ranges and an ETag" };
	if (rate_of(bench, LOAD) >= BUSY * rate_of(bench, LINK))
		return (struct limit){ "link", "the load nearly fills the link to the device" };
	if (busy_cores(bench) >= BUSY * bench->lanes)
		return (struct limit){ "cpu", "the lanes are busy receiving; allow more CPUs, and "
					      "raise --threads" };
	return (struct limit){ "server",
			       "the lanes wait for the server or the network; use a nearer "
			       "or faster one, or set PINSTAGE_URL_CACHE" };
}

static json_t *url_json(struct url_bench *bench)
{
	json_t *measured = json_array();

	for (enum measure row = ONE_REQUEST; row <= LINK; row++)
		json_array_append_new(measured, json_pack("{ss sf}", "name", url_rows[row].name,
							  "gb_per_second", rate_of(bench, row)));
	/* clang-format off */
	return json_pack("{so so ss sI si si sf sf ss so}",
		"url", text_json(bench->url),
		"server", text_json(bench->info.server),
		"device", bench->fixture.device_info.name,
		"bytes", (json_int_t)bench->fixture.bytes,
		"runs", (int)bench->runs,
		"lanes", (int)bench->lanes,
		"latency_seconds", median_of(bench, LATENCY),
		"cores", busy_cores(bench),
		"limit", find_limit(bench).name,
		"rows", measured);
	/* clang-format on */
}

static int print_url_report(struct url_bench *bench)
{
	struct pinstage_queue_info queue = { .struct_size = sizeof(queue) };
	const struct fixture *fixture = &bench->fixture;
	struct limit limit;

	if (check(pinstage_queue_query(fixture->queue, &queue)))
		return STATUS_FAILED;
	bench->lanes = queue.max_lanes;
	if (fixture->options->json)
		return print_json(url_json(bench), stdout);
	printf("%s from %s into %s, median of %u, bytes checked\n\n", SIZE(fixture->bytes),
	       make_printable(bench->info.server), fixture->device_info.name, bench->runs);
	for (enum measure row = ONE_REQUEST; row <= LINK; row++)
		printf("%-12s %7.2f GB/s  %s\n", url_rows[row].name, rate_of(bench, row),
		       url_rows[row].meaning);
	limit = find_limit(bench);
	printf("\nThe server answers in %.1f ms, and the load keeps %.1f cores busy on %u lane%s.\n"
	       "limit: %s: %s\n",
	       median_of(bench, LATENCY) * 1e3, busy_cores(bench), bench->lanes,
	       plural(bench->lanes), limit.name, limit.advice);
	return STATUS_OK;
}

int bench_url(const struct common_options *common, uint64_t size, uint32_t runs)
{
	struct url_bench bench = { .url = common->operands[0],
				   .info.struct_size = sizeof(bench.info),
				   .runs = runs };
	int status;

	/* The cache would answer every run but the first. */
	unsetenv("PINSTAGE_URL_CACHE");
	if (check(pinstage_url_query(bench.url, &bench.info)))
		return STATUS_FAILED;
	if (!bench.info.bytes)
		return fail("%s is empty or a directory; name a large file", bench.url);
	if (bench.info.flags & PINSTAGE_URL_LOCAL)
		return fail("%s is in the hub's local cache; set HF_HUB_CACHE to an empty folder",
			    bench.url);
	status = fixture_open(&bench.fixture, common, NULL,
			      smaller(size ? size : DEFAULT_BYTES, bench.info.bytes), false);
	for (uint32_t run = 0; !status && run < runs; run++)
		status = measure_run(&bench, run);
	if (!status)
		status = print_url_report(&bench);
	fixture_close(&bench.fixture);
	return status;
}
