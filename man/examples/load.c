/* SPDX-License-Identifier: MIT */
#include <err.h>
#include <inttypes.h>
#include <pinstage.h>
#include <stdio.h>

static void check(int result)
{
	if (result < 0)
		errx(1, "%s", pinstage_last_error());
}

int main(int argc, char **argv)
{
	struct pinstage_device_info info = {
		.struct_size = sizeof(info),
	};
	struct pinstage_buffer *buffer;
	uint64_t size;
	uint8_t last;

	if (argc != 2)
		errx(2, "usage: load FILE");
	check(pinstage_buffer_load(NULL, argv[1], &buffer));

	size = pinstage_buffer_size(buffer);
	check(pinstage_device_query(pinstage_buffer_device(buffer),
				    &info));
	printf("%" PRIu64 " bytes on %s\n", size, info.name);
	if (size) {
		check(pinstage_buffer_read(buffer, size - 1, &last, 1,
					   NULL));
		printf("the last is %d\n", last);
	}

	pinstage_buffer_release(buffer);
	return 0;
}
