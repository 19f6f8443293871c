/* SPDX-License-Identifier: MIT */
/* Shuffles the images of WebDataset shards, and prints the label and the
 * size of each. */
#include <err.h>
#include <inttypes.h>
#include <pinstage.h>
#include <stdio.h>

enum {
	IMAGE,
	LABEL,
	FIELDS
};

static void check(int result)
{
	if (result < 0)
		errx(1, "%s", pinstage_last_error());
}

static void print_batch(const struct pinstage_batch *batch)
{
	struct pinstage_batch_info info = { .struct_size = sizeof(info) };
	struct pinstage_batch_field_info images = { .struct_size = sizeof(
							    images) };
	struct pinstage_batch_field_info labels = { .struct_size = sizeof(
							    labels) };

	check(pinstage_batch_query(batch, &info));
	check(pinstage_batch_query_field(batch, IMAGE, &images));
	check(pinstage_batch_query_field(batch, LABEL, &labels));
	/* A decoder would take images.buffer and images.offset_buffer
	 * here. */
	for (uint64_t i = 0; i < info.count; i++)
		printf("class %.*s has %" PRIu64 " bytes\n",
		       (int)(labels.offsets[i + 1] - labels.offsets[i]),
		       (const char *)labels.host + labels.offsets[i],
		       images.offsets[i + 1] - images.offsets[i]);
}

int main(int argc, char **argv)
{
	const char *const extensions[FIELDS] = { "jpg;jpeg", "cls" };
	const struct pinstage_loader_options options = {
		.struct_size = sizeof(options),
		.flags = PINSTAGE_LOADER_SHUFFLE,
		.batch_size = 256
	};
	struct pinstage_field fields[FIELDS] = {
		[LABEL].flags = PINSTAGE_FIELD_HOST_COPY
	};
	struct pinstage_records *records[FIELDS];
	struct pinstage_device *device;
	struct pinstage_queue *queue;
	struct pinstage_loader *loader;
	struct pinstage_batch *batch;

	if (argc < 3)
		errx(2, "usage: shards DEVICE SHARD...");
	check(pinstage_records_index_tar((const char *const *)argv + 2,
					 (uint64_t)argc - 2, extensions,
					 FIELDS, records));
	for (int i = 0; i < FIELDS; i++) {
		fields[i].struct_size = sizeof(fields[i]);
		fields[i].records = records[i];
	}
	check(pinstage_device_open(argv[1], &device));
	check(pinstage_queue_create(device, NULL, &queue));
	check(pinstage_loader_create(queue, fields, FIELDS, &options,
				     &loader));
	for (int i = 0; i < FIELDS; i++)
		pinstage_records_release(records[i]);

	for (;;) {
		check(pinstage_loader_next(loader, PINSTAGE_FOREVER,
					   &batch));
		if (!batch)
			break;
		print_batch(batch);
		check(pinstage_batch_put(batch, NULL));
	}
	pinstage_loader_release(loader);
	pinstage_queue_release(queue);
	pinstage_device_release(device);
	return 0;
}
