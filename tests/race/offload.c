/* SPDX-License-Identifier: MIT */
/* Threads that take the groups of one offload, each in an order of its own. */
#include "race/race.h"

#include <stdlib.h>
#include <unistd.h>

#define WORKERS 3
#define STEPS 100
#define GROUPS 16
#define GROUP_BYTES (8 * KIB)

struct model {
	uint8_t *bytes;
	struct pinstage_buffer *buffer;
	struct pinstage_stream *stream;
	struct pinstage_offload *offload;
};

struct worker {
	const struct model *model;
	uint64_t random;
	pthread_t thread;
};

/* A take that times out is given up, so that its load is left for another to evict. */
static void *work(void *argument)
{
	struct worker *worker = argument;
	const struct model *model = worker->model;
	struct pinstage_offload_info info = { .struct_size = sizeof(info) };
	uint64_t group = 0, offset;

	for (int step = 0; step < STEPS; step++) {
		int64_t timeout = below(&worker->random, 4) ? PINSTAGE_FOREVER : 20 * MICROSECOND;
		int err;

		group = (group + 1 + !below(&worker->random, 5)) % GROUPS;
		err = pinstage_offload_take(model->offload, group, timeout, &offset);
		if (err == -ETIMEDOUT && timeout != PINSTAGE_FOREVER)
			continue;
		OK(err);
		OK(pinstage_offload_query(model->offload, &info));
		check_buffer(model->buffer, offset, model->bytes + group * GROUP_BYTES,
			     GROUP_BYTES);
		OK(pinstage_offload_put(model->offload, group, step % 2 ? model->stream : NULL));
	}
	return NULL;
}

/* Each group is a row of one raw array. */
static void make_offload(struct model *model, struct pinstage_device *device, const char *path)
{
	const struct pinstage_raw_array array =
		SIZED(pinstage_raw_array, .flags = PINSTAGE_RAW_AT_OFFSET, .dtype = "BF16",
		      .rank = 2, .shape = (uint64_t[]){ GROUPS, GROUP_BYTES / 2 });
	struct pinstage_tensor_target targets[GROUPS];
	struct pinstage_offload_group groups[GROUPS];
	struct pinstage_slice slices[GROUPS][2];
	struct pinstage_tensors *tensors;
	struct pinstage_queue *queue;

	for (uint64_t i = 0; i < GROUPS; i++) {
		slices[i][0] = (struct pinstage_slice){ .start = i, .count = 1 };
		slices[i][1] = (struct pinstage_slice){ .count = PINSTAGE_SLICE_REST };
		targets[i] = SIZED(pinstage_tensor_target, .slices = slices[i]);
		groups[i] = SIZED(pinstage_offload_group, .targets = &targets[i], .count = 1);
	}
	OK(pinstage_tensors_open_raw(path, &array, NULL, &tensors));
	OK(pinstage_queue_create(device, &SIZED(pinstage_queue_options, .max_pinned_bytes = MIB),
				 &queue));
	OK(pinstage_buffer_alloc(device, GROUPS / 2 * GROUP_BYTES, &model->buffer));
	OK(pinstage_offload_create(queue, tensors, groups, GROUPS, model->buffer,
				   &SIZED(pinstage_offload_options, .host_bytes = 6 * GROUP_BYTES),
				   &model->offload));
	pinstage_queue_release(queue);
	pinstage_tensors_release(tensors);
}

int main(int argc, char **argv)
{
	uint64_t random;
	struct pinstage_device *device = begin(argc, argv, &random);
	struct model model = { .bytes = make_random(&random, GROUPS * GROUP_BYTES),
			       .stream = wrap_default_stream(device) };
	struct worker workers[WORKERS];
	char path[4096];
	int fd = open_named_scratch(path, sizeof(path));

	CHECK(write(fd, model.bytes, GROUPS * GROUP_BYTES) == GROUPS * GROUP_BYTES);
	make_offload(&model, device, path);
	for (size_t i = 0; i < WORKERS; i++) {
		workers[i] =
			(struct worker){ .model = &model, .random = below(&random, UINT32_MAX) };
		workers[i].thread = start_thread(work, &workers[i]);
	}
	for (size_t i = 0; i < WORKERS; i++)
		join_thread(workers[i].thread);
	pinstage_buffer_release(model.buffer);
	pinstage_offload_release(model.offload);
	pinstage_stream_release(model.stream);
	pinstage_device_release(device);
	free(model.bytes);
	close(fd);
	unlink(path);
	return 0;
}
