/* SPDX-License-Identifier: MIT */
/* The one kernel that the stand-in can run: the library's, played in C. */
#include "libcuda/standin.h"

#include <string.h>

#define BLOCK_THREADS 256
#define MAX_GRID_Y 65535

/* As the PTX reads a row of the table. Not the library's struct, so that a change to it shows. */
struct scrap {
	uint64_t to, from;
	uint64_t to_stride, from_stride;
	uint32_t length, rows;
};

static void move(const struct scrap *scrap)
{
	struct copy copy = { .box = { scrap->length, scrap->rows, 1 } };

	if (!scrap->length || !scrap->rows)
		die("a scrap has %u rows of %u bytes", scrap->rows, scrap->length);
	if (scrap->rows > 1 && scrap->to_stride < scrap->length)
		die("the rows of a scrap's destination overlap");
	copy.to = side_on_device(scrap->to, scrap->to_stride, 0, copy.box, true);
	copy.from = side_on_device(scrap->from, scrap->from_stride, 0, copy.box, false);
	if (sides_overlap(&copy.to, &copy.from, copy.box))
		die("the source and the destination of a scrap overlap");
	copy_now(&copy);
}

/* Only now is the table there, and what it names must still exist. Blocks run in no order. */
static void run(struct work *work)
{
	const struct copy *table = &work->copy;
	struct scrap scrap;

	pthread_mutex_lock(&lock);
	context_enter(work->argument);
	for (size_t left = table->box.width; left; left -= sizeof(scrap)) {
		memcpy(&scrap, table->from.bytes + left - sizeof(scrap), sizeof(scrap));
		move(&scrap);
	}
	pthread_mutex_unlock(&lock);
}

CUresult cuLaunchKernel(CUfunction f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ,
			unsigned blockDimX, unsigned blockDimY, unsigned blockDimZ,
			unsigned sharedMemBytes, CUstream hStream, void **kernelParams,
			void **extra)
{
	ENTER(LaunchKernel, CALL_IN_CONTEXT);
	struct work *work = allocate(sizeof(*work));
	CUdeviceptr table;

	if (!gridDimX || gridDimX > INT32_MAX || !gridDimY || gridDimY > MAX_GRID_Y ||
	    gridDimZ != 1)
		die("the grid is %u x %u x %u", gridDimX, gridDimY, gridDimZ);
	if (blockDimX != BLOCK_THREADS || blockDimY != 1 || blockDimZ != 1)
		die("the block is %u x %u x %u", blockDimX, blockDimY, blockDimZ);
	if (sharedMemBytes || extra || !kernelParams)
		die("the kernel takes one parameter and no shared memory");
	table = *(CUdeviceptr *)kernelParams[0];
	if (table % sizeof(uint64_t))
		die("the table at %#llx is misaligned", table);
	work->copy.box = (struct box){ gridDimX * sizeof(struct scrap), 1, 1 };
	work->copy.from = side_on_device(table, 0, 0, work->copy.box, false);
	work->run = run;
	work->argument = context_current();
	work->holdable = true;
	stream_submit_counted(hStream, work);
	function_launched(f, work->ticket);
	return CUDA_SUCCESS;
}
