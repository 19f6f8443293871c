/* SPDX-License-Identifier: MIT */
/*
 * A block kernel gives each entry of its table to one group of threads, which work in phases with
 * barriers between them. A group may have any size up to 256, and on the host it has one thread.
 */
#ifndef PS_DEVICE_KERNELS_GROUP_H
#define PS_DEVICE_KERNELS_GROUP_H

#ifndef __OPENCL_VERSION__
#include "device/kernels/block.h"
#endif

struct ps_group_thread {
	PS_GLOBAL struct ps_block_entry *entry;
	PS_GLOBAL uint8_t *to; /* the entry's two ends, as pointers */
	PS_GLOBAL const uint8_t *from;
	PS_GLOBAL uint32_t *status;
	uint32_t index, count; /* in the group */
};

/*
 * PS_GROUP_KERNEL(name, function, type) defines an entry point that calls the function in every
 * thread, with memory of that type which the group shares. Every thread must reach every barrier.
 */
#if defined(__OPENCL_VERSION__)

#define PS_SHARED __local
#define ps_barrier() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define ps_count_ones(word) popcount(word)
#define ps_atomic_increment(address) atomic_inc(address)
#define ps_atomic_or(address, bits) atomic_or(address, bits)

#define PS_GROUP_KERNEL(name, function, type)                                                     \
	__kernel void name(__global uchar *to, __global const uchar *from, __global uchar *table, \
			   ulong table_offset, ulong parameters_offset, ulong status_offset)      \
	{                                                                                         \
		__local type shared;                                                              \
		struct ps_group_thread thread;                                                    \
                                                                                                  \
		thread.entry = (__global struct ps_block_entry *)(table + table_offset) +         \
			       get_group_id(0);                                                   \
		thread.to = to + thread.entry->to;                                                \
		thread.from = from + thread.entry->from;                                          \
		thread.status = (__global uint *)(table + status_offset);                         \
		thread.index = get_local_id(0);                                                   \
		thread.count = get_local_size(0);                                                 \
		function(&thread, &shared);                                                       \
	}

#elif defined(__CUDA__)

#define PS_SHARED
#define ps_barrier() __syncthreads()
#define ps_count_ones(word) ((uint32_t)__builtin_popcount(word))
#define ps_atomic_increment(address) __nvvm_atom_add_gen_i((int *)(address), 1)
#define ps_atomic_or(address, bits) __nvvm_atom_or_gen_i((int *)(uint32_t *)(address), bits)

#define PS_AT(address) ((PS_GLOBAL uint8_t *)(uint8_t *)(address))
#define PS_GROUP_KERNEL(name, function, type)                                             \
	extern "C" __attribute__((global)) void name(uint64_t table, uint64_t parameters, \
						     uint64_t status)                     \
	{                                                                                 \
		static __attribute__((shared)) type shared;                               \
		struct ps_group_thread thread;                                            \
                                                                                          \
		(void)parameters;                                                         \
		thread.entry = (PS_GLOBAL struct ps_block_entry *)PS_AT(table) +          \
			       __nvvm_read_ptx_sreg_ctaid_x();                            \
		thread.to = PS_AT(thread.entry->to);                                      \
		thread.from = PS_AT(thread.entry->from);                                  \
		thread.status = (PS_GLOBAL uint32_t *)PS_AT(status);                      \
		thread.index = __nvvm_read_ptx_sreg_tid_x();                              \
		thread.count = __nvvm_read_ptx_sreg_ntid_x();                             \
		function(&thread, &shared);                                               \
	}

#else

#define PS_SHARED
#define ps_barrier() ((void)0)
#define ps_count_ones(word) ((uint32_t)__builtin_popcount(word))
#define ps_atomic_increment(address) (++*(address))
#define ps_atomic_or(address, bits) (*(address) |= (bits))

/* On the host, the caller plays the grid: it calls an entry point once for each entry. */
void pinstage_measure(const struct ps_group_thread *thread);
void pinstage_pack(const struct ps_group_thread *thread);
void pinstage_unpack(const struct ps_group_thread *thread);

#define PS_GROUP_KERNEL(name, function, type)                                 \
	void name(const struct ps_group_thread *thread)                       \
	{                                                                     \
		type shared; /* NOLINT(bugprone-macro-parentheses): a type */ \
                                                                              \
		function(thread, &shared);                                    \
	}

#endif

/* A thread takes a run of elements at a time, whose codes in the first tier are one word. */
#define PS_RUN 16
#define PS_MAX_RUNS (PS_BLOCK_ELEMENTS / PS_RUN)

#define PS_SCAN_ROW 32
#define PS_SCAN_ROWS (PS_MAX_RUNS / PS_SCAN_ROW)

/* A row has a spare value, so that the threads that sum the rows use different banks. */
struct ps_scan {
	uint64_t values[PS_SCAN_ROWS][PS_SCAN_ROW + 1];
	uint64_t row_sums[PS_SCAN_ROWS];
	uint64_t before_row[PS_SCAN_ROWS + 1];
};

PS_FUNCTION void ps_scan_set(PS_SHARED struct ps_scan *scan, uint32_t i, uint64_t value)
{
	scan->values[i / PS_SCAN_ROW][i % PS_SCAN_ROW] = value;
}

/* Sums the values that have been set, and returns their total in every thread. */
/* NOLINTBEGIN(clang-analyzer-core.uninitialized.*): it does not see what the other threads store */
PS_FUNCTION uint64_t ps_scan_run(const struct ps_group_thread *thread,
				 PS_SHARED struct ps_scan *scan, uint32_t count)
{
	uint32_t rows = (count + PS_SCAN_ROW - 1) / PS_SCAN_ROW;

	ps_barrier();
	for (uint32_t row = thread->index; row < rows; row += thread->count) {
		uint64_t sum = 0;

		for (uint32_t i = 0; i < PS_SCAN_ROW && row * PS_SCAN_ROW + i < count; i++) {
			uint64_t value = scan->values[row][i];

			scan->values[row][i] = sum;
			sum += value;
		}
		scan->row_sums[row] = sum;
	}
	ps_barrier();
	for (uint32_t row = thread->index; row <= rows; row += thread->count) {
		uint64_t sum = 0;

		for (uint32_t i = 0; i < row; i++)
			sum += scan->row_sums[i];
		scan->before_row[row] = sum;
	}
	ps_barrier();
	return scan->before_row[rows];
}
/* NOLINTEND(clang-analyzer-core.uninitialized.*) */

/* Returns the sum of the values before one, after a scan. */
PS_FUNCTION uint64_t ps_scan_before(PS_SHARED const struct ps_scan *scan, uint32_t i)
{
	return scan->before_row[i / PS_SCAN_ROW] + scan->values[i / PS_SCAN_ROW][i % PS_SCAN_ROW];
}

/* Returns the sum of one value from each thread. It overwrites any earlier scan. */
PS_FUNCTION uint64_t ps_group_sum(const struct ps_group_thread *thread,
				  PS_SHARED struct ps_scan *scan, uint64_t value)
{
	ps_barrier();
	ps_scan_set(scan, thread->index, value);
	return ps_scan_run(thread, scan, thread->count);
}

PS_FUNCTION uint64_t ps_chunk_checksum(const union ps_chunk *chunk, uint32_t offset)
{
	return ps_checksum_term(chunk->halves[0], offset / 8) +
	       ps_checksum_term(chunk->halves[1], offset / 8 + 1);
}

/* Registers have no addresses, so a byte is shifted out of its half. */
PS_FUNCTION uint32_t ps_chunk_byte(const union ps_chunk *chunk, uint32_t i)
{
	return (uint32_t)((i < 8 ? chunk->halves[0] : chunk->halves[1]) >> i % 8 * 8) & 0xff;
}

#endif
