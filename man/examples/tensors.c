/* SPDX-License-Identifier: MIT */
#include <err.h>
#include <inttypes.h>
#include <pinstage.h>
#include <stdio.h>
#include <stdlib.h>

/* One rank's part of a matrix. */
struct share {
	struct pinstage_tensor_info whole;
	struct pinstage_slice slices[2];
	uint64_t shape[2];
};

static void check(int result)
{
	if (result < 0)
		errx(1, "%s", pinstage_last_error());
}

static void *array_of(uint64_t count, size_t size)
{
	void *array = calloc(count + 1, size);

	if (!array)
		err(1, NULL);
	return array;
}

static void take_columns(struct pinstage_tensors *tensors,
			 struct pinstage_tensor_target *target,
			 struct share *share, uint64_t rank,
			 uint64_t world)
{
	struct pinstage_tensor_info *whole = &share->whole;

	whole->struct_size = sizeof(*whole);
	check(pinstage_tensors_query_tensor(tensors, target->index,
					    whole));
	if (whole->rank != 2 || whole->shape[1] % world ||
	    (whole->flags & PINSTAGE_TENSOR_FORTRAN_ORDER))
		errx(1, "tensor %" PRIu64 " cannot be shared out",
		     target->index);
	share->shape[0] = whole->shape[0];
	share->shape[1] = whole->shape[1] / world;
	share->slices[0].count = share->shape[0];
	share->slices[1].count = share->shape[1];
	share->slices[1].start = share->shape[1] * rank;
	target->slices = share->slices;
	target->slice_count = 2;
}

static void save(struct pinstage_queue *queue, const char *path,
		 const struct pinstage_tensor_target *targets,
		 const struct share *shares, uint64_t count)
{
	const char *metadata[] = { "format", "pt", NULL };
	struct pinstage_tensor_source *sources =
		array_of(count, sizeof(*sources));
	struct pinstage_transfer *transfer;
	struct pinstage_file *file;

	for (uint64_t i = 0; i < count; i++)
		sources[i] = (struct pinstage_tensor_source){
			.struct_size = sizeof(*sources),
			.name = shares[i].whole.name,
			.dtype = shares[i].whole.dtype,
			.rank = 2,
			.shape = shares[i].shape,
			.buffer = targets[i].buffer,
			.offset = targets[i].offset,
		};
	check(pinstage_file_create(path, NULL, &file));
	check(pinstage_tensors_save(queue, file, sources, count, metadata,
				    NULL, &transfer));
	check(pinstage_file_commit(file, PINSTAGE_FOREVER));
	pinstage_transfer_release(transfer);
	pinstage_file_release(file);
	free(sources);
}

int main(int argc, const char **argv)
{
	struct pinstage_tensors_info info = {
		.struct_size = sizeof(info),
	};
	struct pinstage_tensor_target *targets;
	struct pinstage_transfer *transfer;
	struct pinstage_tensors *tensors;
	struct pinstage_device *device;
	struct pinstage_buffer *buffer;
	struct pinstage_queue *queue;
	uint64_t rank, world, count;
	struct share *shares;

	if (argc != 6)
		errx(2, "usage: tensors MODEL GLOB RANK WORLD OUT");
	rank = strtoull(argv[3], NULL, 10);
	world = strtoull(argv[4], NULL, 10);
	if (rank >= world)
		errx(2, "RANK must be below WORLD");

	check(pinstage_tensors_open(&argv[1], 1, NULL, &tensors));
	check(pinstage_tensors_query(tensors, &info));
	count = info.count;
	targets = array_of(count, sizeof(*targets));
	targets->struct_size = sizeof(*targets);
	check(pinstage_tensors_select(tensors, &argv[2], 1, targets,
				      &count));
	shares = array_of(count, sizeof(*shares));
	for (uint64_t i = 0; i < count; i++)
		take_columns(tensors, &targets[i], &shares[i], rank,
			     world);

	check(pinstage_device_open(NULL, &device));
	check(pinstage_queue_create(device, NULL, &queue));
	check(pinstage_tensors_alloc(device, tensors, targets, count, 0,
				     &buffer));
	check(pinstage_tensors_load(queue, tensors, targets, count, NULL,
				    &transfer));
	for (uint32_t i = 0; i < count; i++) {
		check(pinstage_transfer_wait_group(transfer, i + 1,
						   PINSTAGE_FOREVER));
		/* Kernels may use it now, while later ones load. */
		printf("%" PRIu64 " by %" PRIu64 " has arrived\n",
		       shares[i].shape[0], shares[i].shape[1]);
	}
	pinstage_transfer_release(transfer);
	save(queue, argv[5], targets, shares, count);

	pinstage_buffer_release(buffer);
	pinstage_queue_release(queue);
	pinstage_device_release(device);
	pinstage_tensors_release(tensors);
	free(shares);
	free(targets);
	return 0;
}
