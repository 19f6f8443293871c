/* SPDX-License-Identifier: MIT */
#include <err.h>
#include <inttypes.h>
#include <pinstage.h>
#include <stdio.h>
#include <stdlib.h>

#define SEED 42

static void check(int result)
{
	if (result < 0)
		errx(1, "%s", pinstage_last_error());
}

static void report(const struct pinstage_patches *patches,
		   const struct pinstage_batch *batch)
{
	struct pinstage_batch_info info = {
		.struct_size = sizeof(info),
	};
	struct pinstage_batch_field_info pixels = {
		.struct_size = sizeof(pixels),
	};
	uint64_t array, corner[2];
	unsigned char first;

	check(pinstage_batch_query(batch, &info));
	check(pinstage_batch_query_field(batch, 0, &pixels));
	check(pinstage_patches_locate(patches, SEED, info.epoch,
				      info.records[0], &array, corner));
	check(pinstage_buffer_read(pixels.buffer, 0, &first, 1, NULL));
	printf("%" PRIu64 " %" PRIu64 " %u\n", corner[0], corner[1],
	       first);
}

int main(int argc, const char **argv)
{
	uint64_t shape[2], patch[2] = { 16, 16 };
	struct pinstage_raw_array picture = {
		.struct_size = sizeof(picture),
		.dtype = "uint8",
		.rank = 2,
		.shape = shape,
	};
	struct pinstage_patch_array array = {
		.struct_size = sizeof(array),
	};
	struct pinstage_field field = { .struct_size = sizeof(field) };
	struct pinstage_loader_options options = {
		.struct_size = sizeof(options),
		.batch_size = 32,
		.seed = SEED,
	};
	struct pinstage_patches *patches;
	struct pinstage_tensors *tensors;
	struct pinstage_device *device;
	struct pinstage_loader *loader;
	struct pinstage_queue *queue;
	struct pinstage_batch *batch;

	if (argc != 4)
		errx(2, "usage: patches FILE HEIGHT WIDTH");
	shape[0] = strtoull(argv[2], NULL, 10);
	shape[1] = strtoull(argv[3], NULL, 10);
	check(pinstage_tensors_open_raw(argv[1], &picture, NULL,
					&tensors));
	array.tensors = tensors;
	check(pinstage_patches_create(&array, 1, patch, 2, 128,
				      &patches));
	field.patches = patches;

	check(pinstage_device_open(NULL, &device));
	check(pinstage_queue_create(device, NULL, &queue));
	check(pinstage_loader_create(queue, &field, 1, &options,
				     &loader));
	for (;;) {
		check(pinstage_loader_next(loader, PINSTAGE_FOREVER,
					   &batch));
		if (!batch)
			break;
		report(patches, batch);
		check(pinstage_batch_put(batch, NULL));
	}

	pinstage_loader_release(loader);
	pinstage_queue_release(queue);
	pinstage_device_release(device);
	pinstage_patches_release(patches);
	pinstage_tensors_release(tensors);
	return 0;
}
