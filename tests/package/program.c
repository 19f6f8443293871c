/* SPDX-License-Identifier: MIT */
/* Copies a file through a device's memory. It is both C and C++. */
#include <pinstage.h>
#include <stdio.h>

int main(int argc, char **argv)
{
	struct pinstage_buffer *buffer = NULL;
	int failed;

	if (argc != 3)
		return 2;
	failed = pinstage_buffer_load(NULL, argv[1], &buffer) ||
		 pinstage_buffer_save(buffer, argv[2]);
	puts(failed ? pinstage_last_error() : pinstage_version());
	pinstage_buffer_release(buffer);
	return failed;
}
