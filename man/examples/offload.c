/* SPDX-License-Identifier: MIT */
#include <err.h>
#include <inttypes.h>
#include <pinstage.h>
#include <stdio.h>
#include <stdlib.h>

#define MOST_TENSORS 1024
#define PASSES 2

static struct pinstage_tensor_target targets[MOST_TENSORS];
static struct pinstage_offload_group groups[MOST_TENSORS];

static void check(int result)
{
	if (result < 0)
		errx(1, "%s", pinstage_last_error());
}

int main(int argc, const char **argv)
{
	struct pinstage_offload_options options = {
		.struct_size = sizeof(options),
		.host_bytes = UINT64_C(1) << 30,
	};
	struct pinstage_offload *offload;
	struct pinstage_tensors *tensors;
	struct pinstage_device *device;
	struct pinstage_buffer *buffer;
	struct pinstage_queue *queue;
	uint64_t count = MOST_TENSORS, offset;
	unsigned char first;

	if (argc != 3)
		errx(2, "usage: offload MODEL BUDGET");
	check(pinstage_tensors_open(&argv[1], 1, NULL, &tensors));
	targets->struct_size = sizeof(*targets);
	check(pinstage_tensors_select(tensors, NULL, 0, targets, &count));
	for (uint64_t i = 0; i < count; i++) {
		groups[i].struct_size = sizeof(*groups);
		groups[i].targets = &targets[i];
		groups[i].count = 1;
	}

	check(pinstage_device_open(NULL, &device));
	check(pinstage_queue_create(device, NULL, &queue));
	check(pinstage_buffer_alloc(device, strtoull(argv[2], NULL, 10),
				    &buffer));
	check(pinstage_offload_create(queue, tensors, groups, count,
				      buffer, &options, &offload));

	for (uint64_t step = 0; step < PASSES * count; step++) {
		check(pinstage_offload_take(offload, step % count,
					    PINSTAGE_FOREVER, &offset));
		/* A kernel would run here, and put get its stream. */
		check(pinstage_buffer_read(buffer, offset, &first, 1,
					   NULL));
		check(pinstage_offload_put(offload, step % count, NULL));
		printf("%" PRIu64 ": %d\n", step % count, first);
	}

	pinstage_offload_release(offload);
	pinstage_buffer_release(buffer);
	pinstage_queue_release(queue);
	pinstage_device_release(device);
	pinstage_tensors_release(tensors);
	return 0;
}
