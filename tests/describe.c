/* SPDX-License-Identifier: MIT */
/* Prints the name and model of a device. If there is no such device, says why and exits with 77. */
#include <errno.h>
#include <pinstage.h>
#include <stdio.h>

#define EXIT_ABSENT 77

int main(int argc, char **argv)
{
	struct pinstage_device_info info = { .struct_size = sizeof(info) };
	struct pinstage_device *device = NULL;
	int err = pinstage_device_open(argc > 1 ? argv[1] : NULL, &device);

	if (!err)
		err = pinstage_device_query(device, &info);
	if (err)
		puts(pinstage_last_error());
	else
		printf("%s, %s\n", info.name, info.model);
	pinstage_device_release(device);
	return err == -ENODEV ? EXIT_ABSENT : err != 0;
}
