/* SPDX-License-Identifier: MIT */
#include <err.h>
#include <inttypes.h>
#include <pinstage.h>
#include <stdio.h>
#include <string.h>

#define RECORD 4096
#define BATCH 256
#define WEIGHTS (BATCH * RECORD)
#define WEIGHTS_AT 4096 /* a whole block, which suits direct writes */
#define STEPS 10

struct header {
	uint64_t step;
	uint8_t loader[PINSTAGE_LOADER_STATE_BYTES];
};

struct run {
	struct pinstage_queue *queue;
	struct pinstage_loader *loader;
	struct pinstage_buffer *weights;
	uint64_t step;
	struct header header; /* a save reads it, so it stays put */
};

static void check(int result)
{
	if (result < 0)
		errx(1, "%s", pinstage_last_error());
}

static void start(struct run *run, struct pinstage_device *device,
		  const char *path)
{
	static uint8_t zeros[WEIGHTS];
	struct pinstage_field field = {
		.struct_size = sizeof(field),
		.flags = PINSTAGE_FIELD_ALLOW_TAIL,
		.paths = &path,
		.path_count = 1,
		.record_bytes = RECORD,
	};
	struct pinstage_loader_options options = {
		.struct_size = sizeof(options),
		.flags =
			PINSTAGE_LOADER_SHUFFLE | PINSTAGE_LOADER_ENDLESS,
		.batch_size = BATCH,
		.seed = 7,
		.prefetch = 4,
	};

	run->step = 0;
	check(pinstage_queue_create(device, NULL, &run->queue));
	check(pinstage_loader_create(run->queue, &field, 1, &options,
				     &run->loader));
	check(pinstage_buffer_alloc(device, WEIGHTS, &run->weights));
	check(pinstage_buffer_write(run->weights, 0, zeros, WEIGHTS,
				    NULL));
}

/* Kernels would go here. The CPU stands in, to run on any device. */
static void learn(struct run *run, struct pinstage_batch *batch)
{
	static uint8_t weights[WEIGHTS], samples[WEIGHTS];
	struct pinstage_batch_field_info info = {
		.struct_size = sizeof(info),
	};

	check(pinstage_batch_query_field(batch, 0, &info));
	check(pinstage_buffer_read(info.buffer, 0, samples, info.bytes,
				   NULL));
	check(pinstage_buffer_read(run->weights, 0, weights, WEIGHTS,
				   NULL));
	for (uint64_t i = 0; i < info.bytes; i++)
		weights[i] = 3 * weights[i] + samples[i];
	check(pinstage_buffer_write(run->weights, 0, weights, WEIGHTS,
				    NULL));
}

static void train(struct run *run, uint64_t until)
{
	struct pinstage_batch *batch;

	for (; run->step < until; run->step++) {
		check(pinstage_loader_next(run->loader, PINSTAGE_FOREVER,
					   &batch));
		learn(run, batch);
		check(pinstage_batch_put(batch, NULL));
	}
}

/* The caller releases the first extent's buffer. */
static void lay_out(struct run *run, struct pinstage_file *file,
		    struct pinstage_extent extents[2])
{
	extents[0] = (struct pinstage_extent){
		.struct_size = sizeof(*extents),
		.file = file,
		.length = sizeof(run->header),
	};
	extents[1] = (struct pinstage_extent){
		.struct_size = sizeof(*extents),
		.file = file,
		.file_offset = WEIGHTS_AT,
		.buffer = run->weights,
		.length = WEIGHTS,
	};
	check(pinstage_buffer_wrap_host(NULL, &run->header,
					sizeof(run->header),
					&extents[0].buffer));
}

/* Returns when the weights may change again. */
static struct pinstage_transfer *save(struct run *run,
				      struct pinstage_file *file,
				      struct pinstage_pool *pool)
{
	struct pinstage_transfer_options options = {
		.struct_size = sizeof(options),
		.pool = pool,
	};
	struct pinstage_extent extents[2];
	struct pinstage_transfer *transfer;

	run->header.step = run->step;
	check(pinstage_loader_save_state(run->loader, run->header.loader,
					 sizeof(run->header.loader)));
	lay_out(run, file, extents);
	check(pinstage_transfer_save(run->queue, extents, 2, &options,
				     &transfer));
	pinstage_buffer_release(extents[0].buffer);
	check(pinstage_transfer_wait_reusable(transfer,
					      PINSTAGE_FOREVER));
	return transfer;
}

static void restore(struct run *run, const char *path)
{
	struct pinstage_extent extents[2];
	struct pinstage_transfer *transfer;
	struct pinstage_file *file;

	check(pinstage_file_open(path, NULL, &file));
	lay_out(run, file, extents);
	check(pinstage_transfer_load(run->queue, extents, 2, NULL,
				     &transfer));
	check(pinstage_transfer_wait(transfer, PINSTAGE_FOREVER));
	check(pinstage_loader_restore_state(run->loader,
					    run->header.loader,
					    sizeof(run->header.loader)));
	run->step = run->header.step;

	pinstage_transfer_release(transfer);
	pinstage_buffer_release(extents[0].buffer);
	pinstage_file_release(file);
}

static void finish(struct run *run, uint8_t *weights)
{
	check(pinstage_buffer_read(run->weights, 0, weights, WEIGHTS,
				   NULL));
	pinstage_buffer_release(run->weights);
	pinstage_loader_release(run->loader);
	pinstage_queue_release(run->queue);
}

int main(int argc, char **argv)
{
	static uint8_t unbroken[WEIGHTS], resumed[WEIGHTS];
	struct pinstage_region_options regions = {
		.struct_size = sizeof(regions),
	};
	struct pinstage_pool_options options = {
		.struct_size = sizeof(options),
		.reserve_bytes = WEIGHTS + WEIGHTS / 8,
		.regions = &regions,
	};
	struct pinstage_pool *pool;
	struct pinstage_file *file;
	struct pinstage_transfer *transfer;
	struct run first, second;

	if (argc != 4)
		errx(2, "usage: checkpoint DEVICE FILE CHECKPOINT");
	check(pinstage_device_open(argv[1], &regions.device));
	check(pinstage_pool_create(&options, &pool));

	start(&first, regions.device, argv[2]);
	train(&first, STEPS);
	check(pinstage_file_create(argv[3], NULL, &file));
	transfer = save(&first, file, pool);
	/* This starts the commit, and the next call gives its result. */
	pinstage_file_commit(file, 0);
	train(&first, 2 * STEPS);
	check(pinstage_file_commit(file, PINSTAGE_FOREVER));
	pinstage_transfer_release(transfer);
	pinstage_file_release(file);
	finish(&first, unbroken);

	start(&second, regions.device, argv[2]);
	restore(&second, argv[3]);
	train(&second, 2 * STEPS);
	finish(&second, resumed);
	if (memcmp(unbroken, resumed, WEIGHTS) != 0)
		errx(1, "the run that resumed has other weights");
	printf("resumed at step %" PRIu64 ", and the weights match\n",
	       second.header.step);

	pinstage_pool_release(pool);
	pinstage_device_release(regions.device);
	return 0;
}
