/* SPDX-License-Identifier: MIT */
#include <err.h>
#include <pinstage.h>
#include <stdlib.h>

#define MOST_IDS 64

static void check(int result)
{
	if (result < 0)
		errx(1, "%s", pinstage_last_error());
}

int main(int argc, const char **argv)
{
	uint64_t shape[2];
	int64_t ids[MOST_IDS];
	struct pinstage_raw_array table = {
		.struct_size = sizeof(table),
		.dtype = "float32",
		.rank = 2,
		.shape = shape,
	};
	struct pinstage_tensor_target rows = {
		.struct_size = sizeof(rows),
		.ids = ids,
	};
	struct pinstage_transfer *transfer;
	struct pinstage_tensors *tensors;
	struct pinstage_device *device;
	struct pinstage_buffer *buffer;
	struct pinstage_queue *queue;

	if (argc < 5 || argc > 4 + MOST_IDS)
		errx(2, "usage: rows FILE ROWS COLUMNS ID...");
	shape[0] = strtoull(argv[2], NULL, 10);
	shape[1] = strtoull(argv[3], NULL, 10);
	for (int i = 4; i < argc; i++)
		ids[rows.id_count++] = strtoll(argv[i], NULL, 10);

	check(pinstage_tensors_open_raw(argv[1], &table, NULL, &tensors));
	check(pinstage_device_open(NULL, &device));
	check(pinstage_queue_create(device, NULL, &queue));
	check(pinstage_tensors_alloc(device, tensors, &rows, 1, 0,
				     &buffer));
	check(pinstage_tensors_load(queue, tensors, &rows, 1, NULL,
				    &transfer));
	check(pinstage_transfer_wait(transfer, PINSTAGE_FOREVER));
	pinstage_transfer_release(transfer);

	/* A kernel could update the rows here. */
	for (uint64_t i = 0; i < rows.id_count; i++)
		ids[i] = (int64_t)i;
	check(pinstage_tensors_store(queue, tensors, &rows, NULL));
	check(pinstage_tensors_sync(tensors, rows.index));

	pinstage_buffer_release(buffer);
	pinstage_queue_release(queue);
	pinstage_device_release(device);
	pinstage_tensors_release(tensors);
	return 0;
}
