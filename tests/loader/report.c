/* SPDX-License-Identifier: MIT */
/* What a loader says of its routes, and of what holds it back. */
#include "support/device/standin.h"
#include "support/fault/inject.h"
#include "support/loader/fixture.h"

#include <sys/resource.h>

#define RECORD (4 * KIB)
#define RECORDS 256
#define BATCH UINT64_C(64)
#define BYTES (RECORDS * RECORD)

static bool setup_pins(const struct setup *setup)
{
	return setup_maps(setup) && !on_backend(PINSTAGE_BACKEND_OPENCL);
}

static struct pinstage_loader_info run_epoch(const struct setup *setup,
					     const struct pinstage_field *fields, uint64_t count)
{
	struct loader_fixture fixture = make_loader_fixture(
		setup, fields, count, SHUFFLED(.batch_size = BATCH, .prefetch = 2));
	struct pinstage_loader_info info;

	intercept_io(NULL);
	check_rest_of_epoch(&fixture, 0, 0);
	info = loader_info(&fixture);
	CHECK_EQ(info.taken_batches, RECORDS / BATCH);
	CHECK_EQ(info.taken_bytes, count * BYTES);
	drop(fixture.loader);
	return info;
}

static void check_strict(const struct setup *setup, const struct pinstage_field *field,
			 bool refused)
{
	struct setup strict = make_setup(SIZED(
		pinstage_queue_options, .flags = PINSTAGE_QUEUE_STRICT, .max_pinned_bytes = MIB));

	note_more(", strict");
	strict.options = setup->options;
	strict.file_flags = setup->file_flags;
	FAILS(try_loader(&strict, field, 1, LOADER(.prefetch = 1)), refused ? ENOTSUP : 0);
}

static void report_routes(const struct setup *setup)
{
	const bool mapped = setup->options.route == PINSTAGE_ROUTE_MAPPED, pins = setup_pins(setup);
	struct pinstage_field fields[3] = { make_field(RECORD, RECORDS) };
	struct pinstage_loader_info info = run_epoch(setup, fields, 1);
	/* Only mlock pins for the host, and it may be refused. */
	const bool loose = pins && (info.fallbacks & PINSTAGE_FALLBACK_LOCK);

	note_case("a plain field");
	CHECK(!loose || on_backend(PINSTAGE_BACKEND_HOST));
	info.fallbacks ^= loose ? PINSTAGE_FALLBACK_LOCK : 0;
	if (setup->options.route != PINSTAGE_ROUTE_DIRECT) {
		CHECK_EQ(info.direct_bytes, 0);
		CHECK_EQ(info.fallbacks, mapped && !pins ? PINSTAGE_FALLBACK_MAPPED : 0);
	} else if (scratch_has_direct()) {
		CHECK_EQ(info.direct_bytes, BYTES);
		CHECK_EQ(info.fallbacks, 0);
	}
	CHECK_EQ(info.mapped_bytes, pins ? BYTES : 0);
	CHECK_EQ(info.pinned_bytes, pins && !loose ? BYTES : 0);
	CHECK(!pins || io_requests_seen() == 0);
	if (mapped)
		check_strict(setup, fields, !pins);
	if (!pins)
		return;

	note_case("with fields that pass through the CPU");
	fields[1] = make_field(RECORD, RECORDS);
	fields[1].conversion = PINSTAGE_CONVERT_U8_TO_16;
	fields[2] = make_field(RECORD, RECORDS);
	fields[2].flags = PINSTAGE_FIELD_HOST_COPY;
	info = run_epoch(setup, fields, 3);
	CHECK_EQ(info.mapped_bytes, BYTES);
	CHECK_EQ(info.pinned_bytes, loose ? 0 : BYTES);
}

static void refuse_to_pin(void)
{
	struct pinstage_field field = make_field(RECORD, RECORDS);
	struct setup setup = make_setup(ONE_LANE);
	struct pinstage_loader_info info;

	note_setup("auto", "mapped, which the driver refuses");
	setup.options.route = PINSTAGE_ROUTE_MAPPED;
	standin()->limit_registrations(BYTES / 2);
	info = run_epoch(&setup, &field, 1);
	CHECK_EQ(info.buffered_bytes, BYTES);
	CHECK_EQ(info.pinned_bytes, 0);
	CHECK_EQ(info.fallbacks, PINSTAGE_FALLBACK_MAPPED);
	check_strict(&setup, &field, true);
}

TEST(loader_report, bytes_take_the_route_that_is_asked_for_or_the_report_says_otherwise)
{
	for_each_loader_route(report_routes);
	if (standin())
		refuse_to_pin();
}

/* As many as make 128 MiB, from 2 to 63. */
static void check_default_prefetch(const struct setup *setup)
{
	static const uint64_t cases[][2] = { { 1, 63 }, { 16 * MIB, 8 }, { 65 * MIB, 2 } };

	for (size_t i = 0; i < COUNT(cases); i++) {
		struct pinstage_field field = FIELD(.record_bytes = cases[i][0]);
		struct loader_fixture fixture;

		note_case("default prefetch %zu", i);
		add_file(&field, make_sparse_sample(100 * field.record_bytes));
		fixture = make_loader_fixture(setup, &field, 1, LOADER(.flags = 0));
		CHECK_EQ(loader_info(&fixture).prefetch, cases[i][1]);
		drop(fixture.loader);
	}
}

static void check_nothing_is_counted(const struct loader_fixture *fixture)
{
	struct pinstage_loader_info info = loader_info(fixture);

	CHECK_EQ(info.limit, PINSTAGE_LIMIT_UNKNOWN);
	CHECK_EQ(info.taken_batches, 0);
	CHECK_EQ(info.taken_bytes, 0);
	CHECK_EQ(info.elapsed_ns, 0);
	CHECK_EQ(info.starved_ns, 0);
}

/* Tells whether each batch was there when it was asked for. */
static bool take_at_leisure(const struct loader_fixture *fixture, unsigned pauses)
{
	OK(pinstage_loader_seek(fixture->loader, 0, 0));
	check_nothing_is_counted(fixture);
	for (uint64_t i = 0; i < RECORDS / BATCH; i++) {
		struct pinstage_batch *batch;

		for (unsigned pause = 0; pause < pauses; pause++)
			pause_a_while();
		if (pinstage_loader_next(fixture->loader, 0, &batch))
			return false;
		OK(pinstage_batch_put(batch, NULL));
	}
	return true;
}

static void blame_the_consumer(const struct loader_fixture *fixture)
{
	struct pinstage_loader_info info;
	unsigned pauses = 1;

	note_case("a slow consumer");
	while (!take_at_leisure(fixture, pauses))
		pauses *= 2;
	info = loader_info(fixture);
	CHECK_EQ(info.limit, PINSTAGE_LIMIT_CONSUMER);
	CHECK_EQ(info.starved_ns, 0);
	CHECK_LE(RECORDS / BATCH * A_WHILE, info.elapsed_ns);
	CHECK(info.cpu_ns > 0);
	pause_a_while();
	CHECK_EQ(loader_info(fixture).elapsed_ns, info.elapsed_ns);
}

/* Not the first batch, for which any consumer waits. Gives the position reached. */
static uint64_t starve(const struct loader_fixture *fixture, void (*hold)(bool), int64_t delay)
{
	struct pinstage_batch *batch;
	uint64_t position = 0;

	OK(pinstage_loader_seek(fixture->loader, 0, 0));
	batch = take(fixture);
	hold(true);
	do {
		CHECK(batch);
		OK(pinstage_batch_put(batch, NULL));
		position += BATCH;
	} while (pinstage_loader_next(fixture->loader, delay, &batch) == 0);
	hold(false);
	return position;
}

/* Holds up for longer and longer, until that outweighs whatever else the machine is doing. */
static struct pinstage_loader_info blame(const struct loader_fixture *fixture, void (*hold)(bool),
					 enum pinstage_limit limit)
{
	for (int64_t delay = A_WHILE;; delay *= 2) {
		struct pinstage_loader_info info;

		note_case("limit %d", limit);
		CHECK_LE(delay, WAIT_LIMIT);
		check_rest_of_epoch(fixture, 0, starve(fixture, hold, delay));
		info = loader_info(fixture);
		CHECK_LE(delay / 2, info.starved_ns);
		CHECK_LE(info.starved_ns, info.elapsed_ns);
		if (info.limit == limit)
			return info;
	}
}

static void hold_reads(bool hold)
{
	(hold ? hold_io : resume_io)();
}

/* Only the kernel's count of blocks tells a wait for the disk from others. This reads one. */
static bool disk_reads_are_counted(void)
{
	struct rusage usage;

	return scratch_has_direct() && getrusage(RUSAGE_SELF, &usage) == 0 && usage.ru_inblock > 0;
}

/* A direct read that takes long is the disk's doing. A cached one is a copy by the CPU. */
static void blame_slow_reads(const struct pinstage_field *field)
{
	struct pinstage_queue_options options = ONE_LANE;
	struct setup setup;
	struct loader_fixture fixture;

	options.engine = PINSTAGE_ENGINE_THREADS;
	setup = make_setup(options);
	fixture = make_loader_fixture(&setup, field, 1, LOADER(.batch_size = BATCH, .prefetch = 2));
	CHECK(blame(&fixture, hold_reads, PINSTAGE_LIMIT_CPU).cpu_ns > 0);
	if (!disk_reads_are_counted())
		return;
	setup.options.route = PINSTAGE_ROUTE_DIRECT;
	fixture = make_loader_fixture(&setup, field, 1, fixture.options);
	CHECK(blame(&fixture, hold_reads, PINSTAGE_LIMIT_DISK).disk_ns > 0);
}

TEST(loader_report, the_limit_is_the_consumer_if_it_never_waits_and_else_what_it_waits_for)
{
	struct pinstage_field field = make_field(RECORD, RECORDS);
	struct setup setup = make_setup(ONE_LANE);
	struct loader_fixture fixture = make_loader_fixture(
		&setup, &field, 1, SHUFFLED(.batch_size = BATCH, .prefetch = 2));

	check_nothing_is_counted(&fixture);
	CHECK_EQ(loader_info(&fixture).prefetch, 2);
	blame_the_consumer(&fixture);
	if (standin())
		CHECK(blame(&fixture, standin()->hold_copies, PINSTAGE_LIMIT_LINK).link_ns > 0);
	blame_slow_reads(&field);
	check_default_prefetch(&setup);
}
