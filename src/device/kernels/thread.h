/* SPDX-License-Identifier: MIT */
/* A kernel's entry point, and how its threads share out an entry of the table. */
#ifndef PS_DEVICE_KERNELS_THREAD_H
#define PS_DEVICE_KERNELS_THREAD_H

#ifndef __OPENCL_VERSION__
#include "device/kernels/dialect.h"
#include "device/kernels/table.h"
#endif

/* What one thread is given. Each column of the grid works on one entry. */
struct ps_thread {
	PS_GLOBAL const struct ps_kernel_entry *entry;
	PS_GLOBAL uint8_t *to; /* the entry's two ends, as pointers */
	PS_GLOBAL const uint8_t *from;
	PS_GLOBAL const uint8_t *parameters;
	PS_GLOBAL uint32_t *status;
	uint32_t index, count; /* among the threads that share the entry */
};

/* PS_KERNEL(name, function) defines an entry point that calls the function in every thread. */
#if defined(__OPENCL_VERSION__)

#define PS_KERNEL(name, function)                                                                 \
	__kernel void name(__global uchar *to, __global const uchar *from, __global uchar *table, \
			   ulong table_offset, ulong parameters_offset, ulong status_offset)      \
	{                                                                                         \
		struct ps_thread thread;                                                          \
                                                                                                  \
		thread.entry = (__global const struct ps_kernel_entry *)(table + table_offset) +  \
			       get_group_id(0);                                                   \
		thread.to = to + thread.entry->to;                                                \
		thread.from = from + thread.entry->from;                                          \
		thread.parameters = table + parameters_offset;                                    \
		thread.status = (__global uint *)(table + status_offset);                         \
		thread.index = get_group_id(1) * get_local_size(0) + get_local_id(0);             \
		thread.count = get_num_groups(1) * get_local_size(0);                             \
		function(&thread);                                                                \
	}

#elif defined(__CUDA__)

#define PS_AT(address) ((PS_GLOBAL uint8_t *)(uint8_t *)(address))
#define PS_KERNEL(name, function)                                                               \
	extern "C" __attribute__((global)) void name(uint64_t table, uint64_t parameters,       \
						     uint64_t status)                           \
	{                                                                                       \
		struct ps_thread thread;                                                        \
                                                                                                \
		thread.entry = (PS_GLOBAL const struct ps_kernel_entry *)PS_AT(table) +         \
			       __nvvm_read_ptx_sreg_ctaid_x();                                  \
		thread.to = PS_AT(thread.entry->to);                                            \
		thread.from = PS_AT(thread.entry->from);                                        \
		thread.parameters = PS_AT(parameters);                                          \
		thread.status = (PS_GLOBAL uint32_t *)PS_AT(status);                            \
		thread.index = __nvvm_read_ptx_sreg_ctaid_y() * __nvvm_read_ptx_sreg_ntid_x() + \
			       __nvvm_read_ptx_sreg_tid_x();                                    \
		thread.count = __nvvm_read_ptx_sreg_nctaid_y() * __nvvm_read_ptx_sreg_ntid_x(); \
		function(&thread);                                                              \
	}

#else

/* On the host, the caller plays the grid: it calls an entry point once for each thread. */
void pinstage_scatter(const struct ps_thread *thread);
void pinstage_cast(const struct ps_thread *thread);

#define PS_KERNEL(name, function)                 \
	void name(const struct ps_thread *thread) \
	{                                         \
		function(thread);                 \
	}

#endif

/*
 * A thread's way through the rows of an entry, which are cut into columns. Neighbouring threads
 * take neighbouring columns, so that their accesses coalesce. Only the start needs a division.
 */
struct ps_walk {
	uint64_t row;
	uint32_t column, columns;
	uint32_t row_step, column_step;
};

PS_FUNCTION void ps_walk_start(struct ps_walk *walk, const struct ps_thread *thread,
			       uint32_t columns)
{
	walk->row = thread->index / columns;
	walk->column = thread->index % columns;
	walk->columns = columns;
	walk->row_step = thread->count / columns;
	walk->column_step = thread->count % columns;
}

PS_FUNCTION void ps_walk_step(struct ps_walk *walk)
{
	walk->row += walk->row_step;
	walk->column += walk->column_step;
	if (walk->column >= walk->columns) {
		walk->column -= walk->columns;
		walk->row++;
	}
}

#endif
