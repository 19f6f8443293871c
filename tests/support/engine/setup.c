/* SPDX-License-Identifier: MIT */
#include "support/engine/setup.h"

#include "support/harness/scope.h"

#define ENDLESS_BYTES (256 * GIB)

static const struct {
	const char *name;
	enum pinstage_engine engine;
} engines[] = { { "uring", PINSTAGE_ENGINE_URING }, { "threads", PINSTAGE_ENGINE_THREADS } };

static const struct {
	const char *name;
	enum pinstage_route route;
	uint64_t file_flags;
} routes[] = {
	{ "auto", PINSTAGE_ROUTE_AUTO, 0 },
	{ "buffered", PINSTAGE_ROUTE_BUFFERED, 0 },
	{ "direct", PINSTAGE_ROUTE_DIRECT, 0 },
	{ "mapped", PINSTAGE_ROUTE_MAPPED, 0 },
	{ "mapped and immutable", PINSTAGE_ROUTE_MAPPED, PINSTAGE_FILE_IMMUTABLE },
};

struct setup make_setup_on(struct pinstage_device *device, struct pinstage_queue_options options)
{
	struct setup setup = { .options.struct_size = sizeof(setup.options) };

	OK(pinstage_queue_create(device, &options, &setup.queue));
	own_queue(setup.queue);
	return setup;
}

struct setup make_setup(struct pinstage_queue_options options)
{
	return make_setup_on(the_device(), options);
}

/* Lanes start only for much work, so small transfers would otherwise never meet a second one. */
static void start_all_lanes(const struct setup *setup)
{
	size_t scope = scope_open();
	struct pinstage_extent extents[512] = { range(open_file(make_sparse_sample(MIB)->path, 0),
						      0, alloc_buffer(the_device(), MIB), 0, MIB) };
	uint32_t max_lanes = queue_info(setup->queue).max_lanes;

	CHECK(max_lanes > 1);
	for (size_t i = 1; i < COUNT(extents); i++)
		extents[i] = extents[0];
	start_load(setup, extents, COUNT(extents));
	EVENTUALLY(queue_info(setup->queue).lanes == max_lanes);
	scope_close(scope);
}

static void for_each(struct pinstage_queue_options options, size_t route_count,
		     void (*run)(const struct setup *))
{
	for (size_t e = 0; e < COUNT(engines); e++) {
		options.engine = engines[e].engine;
		for (size_t r = 0; r < route_count; r++) {
			size_t scope = scope_open();
			struct setup setup;

			note_setup(engines[e].name, routes[r].name);
			setup = make_setup(options);
			if (options.max_lanes > 1)
				start_all_lanes(&setup);
			setup.options.route = routes[r].route;
			setup.file_flags = routes[r].file_flags;
			run(&setup);
			scope_close(scope);
		}
	}
}

void for_each_engine(struct pinstage_queue_options options, void (*run)(const struct setup *))
{
	for_each(options, 1, run);
}

void for_each_engine_and_route(struct pinstage_queue_options options,
			       void (*run)(const struct setup *))
{
	for_each(options, COUNT(routes), run);
}

bool setup_maps(const struct setup *setup)
{
	if (setup->options.route != PINSTAGE_ROUTE_MAPPED)
		return false;
	if (on_backend(PINSTAGE_BACKEND_CUDA))
		return true;
	return setup->file_flags & PINSTAGE_FILE_IMMUTABLE && !on_real_gpu();
}

struct pinstage_extent range(struct pinstage_file *file, uint64_t file_offset,
			     struct pinstage_buffer *buffer, uint64_t buffer_offset,
			     uint64_t length)
{
	return SIZED(pinstage_extent, .file = file, .file_offset = file_offset, .buffer = buffer,
		     .buffer_offset = buffer_offset, .length = length);
}

struct job make_load(const struct setup *setup, uint64_t size)
{
	struct sample *sample = make_sample(size);
	struct pinstage_file *file = open_file(sample->path, setup->file_flags);

	return (struct job){ sample, range(file, 0, make_guarded_buffer(size), 0, size),
			     sample->bytes };
}

struct job make_save(uint64_t size)
{
	struct sample *sample = make_sparse_sample(0);
	struct pinstage_file *file = open_file(sample->path, PINSTAGE_FILE_WRITE);
	const uint8_t *bytes = make_random(size);

	return (struct job){ sample, range(file, 0, make_buffer_holding(bytes, size), 0, size),
			     bytes };
}

struct pinstage_transfer *start_load(const struct setup *setup,
				     const struct pinstage_extent *extents, uint64_t count)
{
	struct pinstage_transfer *transfer;

	OK(pinstage_transfer_load(setup->queue, extents, count, &setup->options, &transfer));
	return own_transfer(transfer);
}

struct pinstage_transfer *start_save(const struct setup *setup,
				     const struct pinstage_extent *extents, uint64_t count)
{
	struct pinstage_transfer *transfer;

	OK(pinstage_transfer_save(setup->queue, extents, count, &setup->options, &transfer));
	return own_transfer(transfer);
}

struct pinstage_transfer *start_endless_load(const struct setup *setup, const struct job *job)
{
	uint64_t count = ENDLESS_BYTES / job->extent.length;
	struct pinstage_extent *extents = own_memory(count * sizeof(*extents));

	for (uint64_t i = 0; i < count; i++)
		extents[i] = job->extent;
	return start_load(setup, extents, count);
}

struct pinstage_transfer_info finish(struct pinstage_transfer *transfer)
{
	struct pinstage_transfer_info info;

	OK(pinstage_transfer_wait(transfer, WAIT_LIMIT));
	info = transfer_info(transfer);
	CHECK_EQ(info.done_bytes, info.total_bytes);
	return info;
}

int try_load(const struct setup *setup, const struct pinstage_extent *extents, uint64_t count)
{
	struct pinstage_transfer *transfer;
	int err = pinstage_transfer_load(setup->queue, extents, count, &setup->options, &transfer);

	return err ? err : pinstage_transfer_wait(own_transfer(transfer), WAIT_LIMIT);
}

int try_save(const struct setup *setup, const struct pinstage_extent *extents, uint64_t count)
{
	struct pinstage_transfer *transfer;
	int err = pinstage_transfer_save(setup->queue, extents, count, &setup->options, &transfer);

	return err ? err : pinstage_transfer_wait(own_transfer(transfer), WAIT_LIMIT);
}

struct pinstage_transfer_info load_and_check(const struct setup *setup, uint64_t size)
{
	struct job job = make_load(setup, size);
	struct pinstage_transfer_info info = finish(start_load(setup, &job.extent, 1));

	CHECK_LOADED(job);
	CHECK_EQ(info.total_bytes, size);
	return info;
}

struct pinstage_transfer_info save_and_check(const struct setup *setup, uint64_t size)
{
	struct job job = make_save(size);
	struct pinstage_transfer_info info = finish(start_save(setup, &job.extent, 1));

	CHECK_SAVED(job);
	CHECK_EQ(sample_size_now(job.sample), size);
	CHECK_EQ(info.total_bytes, size);
	if (setup->options.route != PINSTAGE_ROUTE_DIRECT)
		CHECK_EQ(info.buffered_bytes, size);
	return info;
}

void round_trip(const struct setup *setup, struct pinstage_buffer *buffer, struct sample *source)
{
	size_t scope = scope_open();
	struct sample *copy = make_sparse_sample(0);
	struct pinstage_extent extent =
		range(open_file(source->path, setup->file_flags), 0, buffer, 0, source->size);

	CHECK_EQ(pinstage_buffer_size(buffer), source->size);
	finish(start_load(setup, &extent, 1));
	extent.file = open_file(copy->path, PINSTAGE_FILE_WRITE);
	finish(start_save(setup, &extent, 1));
	CHECK_SAMPLE(copy, 0, source->bytes, source->size);
	scope_close(scope);
}
