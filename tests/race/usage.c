/* SPDX-License-Identifier: MIT */
#include "race/usage.h"

#include "race/race.h"

#include <dirent.h>
#include <inttypes.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef PS_HAVE_CUDA
#include <cudaTypedefs.h>
#include <dlfcn.h>
#include <pinstage/cuda.h>

static void *look_up(const char *name, int version)
{
	void *library = dlopen("libcuda.so.1", RTLD_NOW), *function = NULL;

	OK(((PFN_cuGetProcAddress_v12000)dlsym(library, "cuGetProcAddress_v2"))(
		name, &function, version, CU_GET_PROC_ADDRESS_DEFAULT, NULL));
	CHECK(function);
	return function;
}

/* By all processes. Only CUDA tells. */
static uint64_t used_on(struct pinstage_device *device)
{
	size_t free_bytes, all_bytes;
	CUcontext context;

	if (pinstage_device_get_cuda(device, &context))
		return 0;
	OK(((PFN_cuCtxPushCurrent_v4000)look_up("cuCtxPushCurrent", 4000))(context));
	OK(((PFN_cuMemGetInfo_v3020)look_up("cuMemGetInfo", 3020))(&free_bytes, &all_bytes));
	OK(((PFN_cuCtxPopCurrent_v4000)look_up("cuCtxPopCurrent", 4000))(&context));
	return all_bytes - free_bytes;
}
#else
#define used_on(device) ((void)(device), UINT64_C(0))
#endif

/* Empty if the file has gone. */
static void read_line(const char *path, char *line, int room)
{
	FILE *file = fopen(path, "re");

	if (!file || !fgets(line, room, file))
		*line = '\0';
	if (file)
		fclose(file);
}

/* Left to itself it raises both, and each thread's arena then keeps the large blocks that it had.
 */
void steady_malloc(void)
{
	mallopt(M_MMAP_THRESHOLD, 128 * KIB);
	mallopt(M_TRIM_THRESHOLD, 128 * KIB);
}

/* Without what malloc() keeps for later. */
static uint64_t resident_bytes(void)
{
	char line[256];

	malloc_trim(0);
	read_line("/proc/self/statm", line, sizeof(line));
	CHECK(strchr(line, ' '));
	return strtoull(line + strcspn(line, " "), NULL, 10) * (uint64_t)getpagesize();
}

/* The kernel's workers for io_uring come and go as it likes. */
static uint64_t count_entries(const char *path)
{
	DIR *directory = opendir(path);
	uint64_t count = 0;

	CHECK(directory);
	for (struct dirent *entry = readdir(directory); entry; entry = readdir(directory)) {
		char comm[512], name[32];

		snprintf(comm, sizeof(comm), "%s/%s/comm", path, entry->d_name);
		read_line(comm, name, sizeof(name));
		count += entry->d_name[0] != '.' && strncmp(name, "iou-wrk-", 8) != 0;
	}
	closedir(directory);
	return count;
}

void take_reading(struct pinstage_device *device, struct peak_usage *peak, bool warming_up)
{
	const uint64_t device_slack = getenv("PINSTAGE_TEST_SHARED_GPU") ? UINT32_MAX : 64;
	const struct {
		const char *name;
		uint64_t value, slack;
	} readings[COUNT(peak->most)] = {
		{ "MiB resident", resident_bytes() / MIB, 16 },
		{ "descriptors", count_entries("/proc/self/fd"), 4 },
		{ "threads", count_entries("/proc/self/task"), 12 }, /* they take a moment to go */
		{ "MiB on the device", used_on(device) / MIB, device_slack },
	};
	bool flat = true;

	for (size_t i = 0; i < COUNT(readings); i++) {
		if (readings[i].value)
			printf("%s%" PRIu64 " %s", i ? ", " : "", readings[i].value,
			       readings[i].name);
		if (warming_up && readings[i].value > peak->most[i])
			peak->most[i] = readings[i].value;
		flat &= readings[i].value <= peak->most[i] + readings[i].slack;
	}
	putchar('\n');
	fflush(stdout);
	CHECK(flat);
}
