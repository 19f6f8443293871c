/* SPDX-License-Identifier: MIT */
/* The kernels that the stand-in can run: the library's own source, compiled for the host. */
#include "device/kernels/group.h"
#include "device/kernels/numbers.h"
#include "device/kernels/thread.h"
#include "libcuda/standin.h"

#include <stdlib.h>
#include <string.h>

#define BLOCK_THREADS 256
#define MAX_GRID_Y 65535

/* A kernel works with any number of threads, so a few stand for the blocks of an entry. */
#define PLAYED_THREADS 5

struct kernel {
	const char *name;
	void (*function)(const struct ps_thread *thread); /* A kernel has one of these two. */
	void (*block_function)(const struct ps_group_thread *thread);
};

/* What cuLaunchKernel was given, besides the table. */
struct launch {
	const struct kernel *kernel;
	CUdeviceptr parameters, status;
};

static const struct kernel kernels[] = {
	{ "pinstage_scatter", pinstage_scatter, NULL }, { "pinstage_cast", pinstage_cast, NULL },
	{ "pinstage_measure", NULL, pinstage_measure }, { "pinstage_pack", NULL, pinstage_pack },
	{ "pinstage_unpack", NULL, pinstage_unpack },
};

const struct kernel *kernel_named(const char *name)
{
	for (size_t i = 0; i < sizeof(kernels) / sizeof(kernels[0]); i++)
		if (strcmp(kernels[i].name, name) == 0)
			return &kernels[i];
	die("the kernel %s is not implemented", name);
}

static uint8_t *find_bytes(CUdeviceptr address, size_t size, bool writing)
{
	if (address % 16)
		die("the kernel's argument %#llx is misaligned", address);
	return side_on_device(address, 0, 0, (struct box){ size, 1, 1 }, writing).bytes;
}

/* Aborts unless the status, and as much of the parameters as is in use, are in device memory. */
static void find_cast_arguments(struct ps_thread *thread, const struct launch *launch)
{
	size_t size = offsetof(struct ps_cast_parameters, terms);
	const struct ps_cast_parameters *cast = (void *)find_bytes(launch->parameters, size, false);

	if (cast->source > PS_NUMBER_F64 || cast->target > PS_NUMBER_F64 ||
	    cast->channels > PS_CAST_MAX_CHANNELS || !cast->channel_elements)
		die("the parameters are not those of a cast");
	thread->parameters = find_bytes(launch->parameters,
					size + cast->channels * sizeof(cast->terms[0]), false);
	thread->status = (uint32_t *)find_bytes(launch->status, sizeof(uint32_t), true);
}

static size_t destination_width(const struct ps_thread *thread)
{
	const struct ps_cast_parameters *cast = (const void *)thread->parameters;
	size_t length = thread->entry->length;

	if (!cast)
		return length;
	if (length % (1U << ps_number_shift(cast->source)))
		die("a row of %zu bytes cuts a number", length);
	return length >> ps_number_shift(cast->source) << ps_number_shift(cast->target);
}

/* Gives a copy of a row of a file's mapping, aligned as that is, with room for a kernel's loads. */
static uint8_t *copy_mapped_row(struct ps_thread *thread)
{
	size_t lead = 16 + (uintptr_t)thread->from % 16;
	uint8_t *copy = allocate(lead + thread->entry->length + 32);

	copy_from_mapping(copy + lead, thread->from, thread->entry->length);
	thread->from = copy + lead;
	return copy;
}

/*
 * Aborts unless the kernel may use both ends of the thread's entry, and finds their bytes. Gives
 * what is to be freed once the entry is done.
 */
static uint8_t *find_ends(struct ps_thread *thread)
{
	const struct ps_kernel_entry *entry = thread->entry;
	struct box box = { entry->length, entry->rows, 1 };
	struct box to_box = { destination_width(thread), entry->rows, 1 };
	struct side to, from;

	if (!entry->length || !entry->rows)
		die("an entry has %u rows of %u bytes", entry->rows, entry->length);
	if (entry->rows > 1 && entry->to_stride < to_box.width)
		die("the rows of an entry's destination overlap");
	to = side_on_device(entry->to, entry->to_stride, 0, to_box, true);
	from = side_on_device(entry->from, entry->from_stride, 0, box, false);
	if (sides_overlap(&to, to_box, &from, box))
		die("the source and the destination of an entry overlap");
	thread->to = to.bytes;
	thread->from = from.bytes;
	if (entry->rows == 1 && from.registration &&
	    (from.registration->flags & CU_MEMHOSTREGISTER_READ_ONLY))
		return copy_mapped_row(thread);
	return NULL;
}

static uint8_t *find_range(CUdeviceptr address, size_t size, bool writing)
{
	return side_on_device(address, 0, 0, (struct box){ size, 1, 1 }, writing).bytes;
}

/* Aborts unless the kernel may use the entry's two ends. A group of one thread stands for all. */
static void run_block(const struct launch *launch, struct ps_block_entry *entry)
{
	void (*function)(const struct ps_group_thread *thread) = launch->kernel->block_function;
	struct ps_group_thread thread = { .entry = entry, .count = 1 };

	if (entry->type >= PS_BLOCK_TYPES || !entry->bytes ||
	    entry->bytes > ps_block_full_bytes(entry->type) ||
	    entry->skip + entry->length > entry->bytes)
		die("an entry is not that of a block");
	if (function == pinstage_unpack) {
		thread.from = find_bytes(entry->from, entry->stored_bytes, false);
		thread.to = find_range(entry->to, entry->length, true);
	} else {
		thread.from = find_range(entry->from, entry->bytes, false);
	}
	if (function == pinstage_pack)
		thread.to = find_bytes(entry->to, entry->stored_bytes, true);
	if (function != pinstage_measure)
		thread.status = (uint32_t *)find_bytes(launch->status, sizeof(uint32_t), true);
	function(&thread);
}

/* Only now is the table there, and what it names must still exist. Threads run in no order. */
static void run(struct work *work)
{
	const struct ps_kernel_entry *table = (const void *)work->copy.from.bytes;
	struct ps_thread thread = { .count = PLAYED_THREADS };
	struct launch launch;

	memcpy(&launch, work->staged, sizeof(launch));
	pthread_mutex_lock(&lock);
	context_enter(work->argument);
	if (launch.kernel->function == pinstage_cast)
		find_cast_arguments(&thread, &launch);
	for (size_t left = work->copy.box.width / sizeof(*table); left--;) {
		uint8_t *copy;

		if (launch.kernel->block_function) {
			run_block(&launch, (struct ps_block_entry *)work->copy.from.bytes + left);
			continue;
		}
		thread.entry = &table[left];
		copy = find_ends(&thread);
		for (thread.index = thread.count; thread.index--;)
			launch.kernel->function(&thread);
		free(copy);
	}
	pthread_mutex_unlock(&lock);
}

CUresult cuLaunchKernel(CUfunction f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ,
			unsigned blockDimX, unsigned blockDimY, unsigned blockDimZ,
			unsigned sharedMemBytes, CUstream hStream, void **kernelParams,
			void **extra)
{
	ENTER(LaunchKernel, CALL_IN_CONTEXT);
	struct work *work = allocate(sizeof(*work) + sizeof(struct launch));
	struct launch launch = { .kernel = function_kernel(f) };
	CUdeviceptr table;

	if (!gridDimX || gridDimX > INT32_MAX || !gridDimY || gridDimY > MAX_GRID_Y ||
	    gridDimZ != 1)
		die("the grid is %u x %u x %u", gridDimX, gridDimY, gridDimZ);
	if (launch.kernel->block_function && gridDimY != 1)
		die("%u groups share a packed block", gridDimY);
	if (blockDimX != BLOCK_THREADS || blockDimY != 1 || blockDimZ != 1)
		die("the block is %u x %u x %u", blockDimX, blockDimY, blockDimZ);
	if (sharedMemBytes || extra || !kernelParams)
		die("a kernel takes three parameters and no shared memory");
	table = *(CUdeviceptr *)kernelParams[0];
	launch.parameters = *(CUdeviceptr *)kernelParams[1];
	launch.status = *(CUdeviceptr *)kernelParams[2];
	memcpy(work->staged, &launch, sizeof(launch));
	if (table % sizeof(uint64_t))
		die("the table at %#llx is misaligned", table);
	work->copy.box = (struct box){ gridDimX * sizeof(struct ps_kernel_entry), 1, 1 };
	work->copy.from = side_on_device(table, 0, 0, work->copy.box, false);
	work->run = run;
	work->argument = context_current();
	work->holdable = true;
	stream_submit_counted(hStream, work);
	function_launched(f, work->ticket);
	return CUDA_SUCCESS;
}
