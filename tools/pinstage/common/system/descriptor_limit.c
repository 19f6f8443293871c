/* SPDX-License-Identifier: MIT */
#include "common/system/descriptor_limit.h"

#include <sys/resource.h>

void raise_descriptor_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
}
