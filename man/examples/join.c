/* SPDX-License-Identifier: MIT */
#include <err.h>
#include <inttypes.h>
#include <pinstage.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void check(int result)
{
	if (result < 0)
		errx(1, "%s", pinstage_last_error());
}

/* Shows progress until the transfer ends, then releases it. */
static void finish(struct pinstage_transfer *transfer, const char *verb)
{
	struct pinstage_transfer_info info = {
		.struct_size = sizeof(info),
	};
	struct pollfd end = { .events = POLLIN };
	int ready;

	check(pinstage_transfer_get_fd(transfer, &end.fd));
	do {
		ready = poll(&end, 1, 100);
		check(pinstage_transfer_query(transfer, &info));
		fprintf(stderr, "\r%s %" PRIu64 " of %" PRIu64 " bytes",
			verb, info.done_bytes, info.total_bytes);
	} while (ready <= 0);
	fputc('\n', stderr);
	check(pinstage_transfer_wait(transfer, 0));
	pinstage_transfer_release(transfer);
}

static struct pinstage_extent whole_file(const char *path)
{
	struct pinstage_file_info info = { .struct_size = sizeof(info) };
	struct pinstage_extent extent = { .struct_size = sizeof(extent) };

	check(pinstage_file_open(path, NULL, &extent.file));
	check(pinstage_file_query(extent.file, &info));
	if (info.flags & PINSTAGE_FILE_SEQUENTIAL)
		errx(1, "%s has no size", path);
	extent.length = info.bytes;
	return extent;
}

static void print(struct pinstage_queue *queue,
		  struct pinstage_buffer *buffer)
{
	struct pinstage_file_options options = {
		.struct_size = sizeof(options),
		.flags = PINSTAGE_FILE_WRITE | PINSTAGE_FILE_SEQUENTIAL,
		.name = "standard output",
	};
	struct pinstage_extent extent = {
		.struct_size = sizeof(extent),
		.buffer = buffer,
		.length = pinstage_buffer_size(buffer),
	};
	struct pinstage_transfer *save;

	check(pinstage_file_wrap(STDOUT_FILENO, &options, &extent.file));
	check(pinstage_transfer_save(queue, &extent, 1, NULL, &save));
	finish(save, "saved");
	pinstage_file_release(extent.file);
}

int main(int argc, char **argv)
{
	struct pinstage_device *device;
	struct pinstage_queue *queue;
	struct pinstage_buffer *buffer;
	struct pinstage_extent *extents;
	struct pinstage_transfer *load;
	int count = argc - 1;
	uint64_t size = 0;

	if (count < 1)
		errx(2, "usage: join FILE... >OUTPUT");
	extents = calloc(count, sizeof(*extents));
	if (!extents)
		err(1, "calloc");
	for (int i = 0; i < count; i++) {
		extents[i] = whole_file(argv[i + 1]);
		extents[i].buffer_offset = size;
		size += extents[i].length;
	}

	check(pinstage_device_open("auto", &device));
	check(pinstage_queue_create(device, NULL, &queue));
	check(pinstage_buffer_alloc(device, size, &buffer));
	for (int i = 0; i < count; i++)
		extents[i].buffer = buffer;
	check(pinstage_transfer_load(queue, extents, count, NULL, &load));

	/* The transfer has copied the extents and holds their files. */
	for (int i = 0; i < count; i++)
		pinstage_file_release(extents[i].file);
	free(extents);
	finish(load, "loaded");
	print(queue, buffer);

	pinstage_buffer_release(buffer);
	pinstage_queue_release(queue);
	pinstage_device_release(device);
	return 0;
}
