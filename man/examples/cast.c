/* SPDX-License-Identifier: MIT */
#include <err.h>
#include <pinstage.h>
#include <stdio.h>

static void check(int result)
{
	if (result < 0)
		errx(1, "%s", pinstage_last_error());
}

int main(int argc, char **argv)
{
	static const double mean[] = { 0.485, 0.456, 0.406 };
	static const double deviation[] = { 0.229, 0.224, 0.225 };
	double scale[3], bias[3];
	struct pinstage_cast cast = {
		.struct_size = sizeof(cast),
		.from = "uint8",
		.to = "float32",
		.scale = scale,
		.scale_count = 3,
		.bias = bias,
		.bias_count = 3,
	};
	struct pinstage_extent extent = {
		.struct_size = sizeof(extent),
		.cast = &cast,
	};
	struct pinstage_file_info info = { .struct_size = sizeof(info) };
	struct pinstage_transfer *transfer;
	struct pinstage_device *device;
	struct pinstage_queue *queue;
	float last[3];
	uint64_t size;

	if (argc != 3)
		errx(2, "usage: cast DEVICE PIXELS");
	/* Each value x becomes (x / 255 - mean) / deviation. */
	for (int i = 0; i < 3; i++) {
		scale[i] = 1 / (255 * deviation[i]);
		bias[i] = -mean[i] / deviation[i];
	}
	check(pinstage_file_open(argv[2], NULL, &extent.file));
	check(pinstage_file_query(extent.file, &info));
	if (info.bytes == 0 || info.bytes % 3)
		errx(1, "%s does not hold whole RGB pixels", argv[2]);

	/* The length counts stored bytes, but the buffer holds floats. */
	extent.length = info.bytes;
	size = info.bytes * sizeof(float);
	check(pinstage_device_open(argv[1], &device));
	check(pinstage_queue_create(device, NULL, &queue));
	check(pinstage_buffer_alloc(device, size, &extent.buffer));
	check(pinstage_transfer_load(queue, &extent, 1, NULL, &transfer));
	check(pinstage_transfer_wait(transfer, PINSTAGE_FOREVER));

	check(pinstage_buffer_read(extent.buffer, size - sizeof(last),
				   last, sizeof(last), NULL));
	printf("the last pixel is %.3f %.3f %.3f\n", last[0], last[1],
	       last[2]);

	pinstage_transfer_release(transfer);
	pinstage_buffer_release(extent.buffer);
	pinstage_file_release(extent.file);
	pinstage_queue_release(queue);
	pinstage_device_release(device);
	return 0;
}
