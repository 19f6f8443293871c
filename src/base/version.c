/* SPDX-License-Identifier: MIT */
#include <pinstage/common.h>

_Static_assert(sizeof(void *) == 8, "sizes are 64 bits and must fit size_t and off_t");

const char *pinstage_version(void)
{
	return PINSTAGE_VERSION;
}
