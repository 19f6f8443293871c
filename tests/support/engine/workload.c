/* SPDX-License-Identifier: MIT */
#include "support/engine/workload.h"

#include <string.h>

#define RECORD 9001
#define BATCH 16
#define ROUTE_FALLBACKS (PINSTAGE_FALLBACK_DIRECT | PINSTAGE_FALLBACK_MAPPED)
#define OUTCOME(info)                                                \
	((struct outcome){ (info).direct_bytes, (info).mapped_bytes, \
			   (info).fallbacks & ROUTE_FALLBACKS })

/* Each tensor is long enough to be mapped, and starts and ends inside a block. */
struct workload *make_workload(void)
{
	struct workload *workload = own_memory(sizeof(*workload));

	workload->tensors[0] = TENSOR("first", "U8", 256 * KIB + 3);
	workload->tensors[1] = TENSOR("second", "F32", 7, 10001);
	workload->path = write_safetensors(make_named_path("model.safetensors"), workload->tensors,
					   COUNT(workload->tensors), NULL);
	workload->image = read_blob(workload->path);
	workload->target = make_target();
	return workload;
}

static int await(struct pinstage_transfer *transfer, struct outcome *outcome)
{
	int err = pinstage_transfer_wait(own_transfer(transfer), WAIT_LIMIT);
	struct pinstage_transfer_info info;

	if (err)
		return err;
	info = finish(transfer);
	*outcome = OUTCOME(info);
	return 0;
}

static int load(const struct setup *setup, const struct workload *workload, struct outcome *outcome)
{
	const uint64_t offset = 82, length = workload->image->size - offset;
	struct pinstage_extent extent = range(NULL, offset, make_guarded_buffer(length), 0, length);
	struct pinstage_transfer *transfer;
	int err = pinstage_file_open(workload->path,
				     &SIZED(pinstage_file_options, .flags = setup->file_flags),
				     &extent.file);

	if (err)
		return err;
	own_file(extent.file);
	err = pinstage_transfer_load(setup->queue, &extent, 1, &setup->options, &transfer);
	if (!err)
		err = await(transfer, outcome);
	if (!err)
		CHECK_BUFFER(extent.buffer, 0, workload->image->bytes + offset, length);
	return err;
}

static int load_tensors(const struct setup *setup, const struct workload *workload,
			struct outcome *outcome)
{
	const struct pinstage_tensors_options options =
		SIZED(pinstage_tensors_options,
		      .flags = setup->file_flags ? PINSTAGE_TENSORS_IMMUTABLE : 0);
	const struct tensor *expected = workload->tensors;
	const uint64_t count = COUNT(workload->tensors);
	struct pinstage_tensor_target *targets;
	struct pinstage_transfer *transfer;
	struct pinstage_tensors *tensors;
	struct pinstage_buffer *buffer;
	int err = pinstage_tensors_open(&workload->path, 1, &options, &tensors);

	if (err)
		return err;
	CHECK_EQ(tensors_info(own_tensors(tensors)).count, count);
	targets = select_all(tensors);
	OK(pinstage_tensors_alloc(the_device(), tensors, targets, count, 0, &buffer));
	fill_buffer(own_buffer(buffer), 0, GUARD, pinstage_buffer_size(buffer));
	err = pinstage_tensors_load(setup->queue, tensors, targets, count, &setup->options,
				    &transfer);
	if (!err)
		err = await(transfer, outcome);
	for (uint64_t i = 0; !err && i < count; i++)
		CHECK_BUFFER(buffer, targets[i].offset, expected[i].bytes, expected[i].size);
	return err;
}

static void check_records(struct pinstage_batch *batch, const struct blob *image, uint64_t *taken)
{
	size_t scope = scope_open();
	struct pinstage_batch_info info = batch_info(own_batch(batch));
	uint8_t *expected = own_memory(info.count * RECORD);

	for (uint64_t i = 0; i < info.count; i++) {
		uint64_t record = model_shuffle(image->size / RECORD, 0, 0, (*taken)++);

		memcpy(expected + i * RECORD, image->bytes + record * RECORD, RECORD);
	}
	CHECK_BUFFER(field_info(batch, 0).buffer, 0, expected, info.count * RECORD);
	scope_close(scope);
}

static int take_epoch(const struct setup *setup, const struct workload *workload,
		      struct outcome *outcome)
{
	const struct pinstage_field field =
		FIELD(.flags = PINSTAGE_FIELD_ALLOW_TAIL, .paths = &workload->path, .path_count = 1,
		      .header_bytes = &(uint64_t){ 0 }, .record_bytes = RECORD);
	struct loader_fixture fixture = { .options = SHUFFLED(.batch_size = BATCH,
							      .route = setup->options.route) };
	struct pinstage_loader_info info;
	struct pinstage_batch *batch;
	uint64_t taken = 0;
	int err;

	fixture.options.flags |= setup->file_flags ? PINSTAGE_LOADER_IMMUTABLE : 0;
	err = pinstage_loader_create(setup->queue, &field, 1, &fixture.options, &fixture.loader);
	if (err)
		return err;
	own_loader(fixture.loader);
	while (!(err = pinstage_loader_next(fixture.loader, WAIT_LIMIT, &batch)) && batch)
		check_records(batch, workload->image, &taken);
	if (err)
		return err;
	CHECK_EQ(taken, workload->image->size / RECORD);
	info = loader_info(&fixture);
	*outcome = OUTCOME(info);
	return 0;
}

static int save(const struct setup *setup, const struct workload *workload, struct outcome *outcome)
{
	const struct blob *image = workload->image;
	struct pinstage_extent extent =
		range(NULL, 0, make_buffer_holding(image->bytes, image->size), 0, image->size);
	struct pinstage_transfer *transfer;
	int err = pinstage_file_create(workload->target, NULL, &extent.file);

	if (err)
		return err;
	own_file(extent.file);
	err = pinstage_transfer_save(setup->queue, &extent, 1, &setup->options, &transfer);
	if (!err)
		err = await(transfer, outcome);
	return err ? err : pinstage_file_commit(extent.file, WAIT_LIMIT);
}

int try_work(enum work work, const struct setup *setup, const struct workload *workload,
	     struct outcome *outcome)
{
	static const struct {
		const char *name;
		int (*run)(const struct setup *, const struct workload *, struct outcome *);
	} works[WORKS] = { { "a load", load },
			   { "tensors", load_tensors },
			   { "an epoch", take_epoch },
			   { "a save", save } };
	const char *target = workload->seen ? workload->seen : workload->target;
	size_t scope = scope_open();
	int err;

	note_more("%s; ", works[work].name);
	err = works[work].run(setup, workload, outcome);
	scope_close(scope);
	if (work != WORK_SAVE)
		return err;
	if (!err) {
		CHECK_FILE(target, workload->image->bytes, workload->image->size);
		write_old_file(target);
	}
	CHECK_UNTOUCHED(target);
	return err;
}

static bool maps(enum work work, const struct setup *setup)
{
	if (work == WORK_EPOCH)
		return on_backend(PINSTAGE_BACKEND_CUDA) ||
		       (on_backend(PINSTAGE_BACKEND_HOST) && setup->file_flags);
	return work != WORK_SAVE && setup_maps(setup);
}

void check_work(enum work work, const struct setup *setup, const struct workload *workload,
		unsigned open_routes)
{
	const bool direct = setup->options.route == PINSTAGE_ROUTE_DIRECT;
	const bool mapped = setup->options.route == PINSTAGE_ROUTE_MAPPED;
	struct outcome outcome = { 0 };

	OK(try_work(work, setup, workload, &outcome));
	CHECK_EQ(outcome.direct_bytes > 0, direct && (open_routes & DIRECT_OPEN));
	CHECK_EQ(outcome.mapped_bytes > 0,
		 mapped && (open_routes & MAPPED_OPEN) && maps(work, setup));
	CHECK_EQ(outcome.fallbacks,
		 (direct && !outcome.direct_bytes ? PINSTAGE_FALLBACK_DIRECT : 0) |
			 (mapped && !outcome.mapped_bytes ? PINSTAGE_FALLBACK_MAPPED : 0));
}

static const struct workload *the_workload;
static unsigned the_open_routes, turn;

static void check_each_work(const struct setup *setup)
{
	check_work(WORK_LOAD, setup, the_workload, the_open_routes);
	check_work(WORK_LOAD + 1 + turn++ % (WORKS - 1), setup, the_workload, the_open_routes);
}

void check_workload(struct pinstage_queue_options options, const struct workload *workload,
		    unsigned open_routes)
{
	the_workload = workload;
	the_open_routes = open_routes;
	for_each_engine_and_route(options, check_each_work);
}
