/* SPDX-License-Identifier: MIT */
/*
 * The scatter kernel makes many small copies at once. A thread takes an aligned chunk of the source
 * at a time, because the source may lie across the link, where narrower reads are slow. The kernel
 * reads and writes no byte outside an entry's rows.
 */
#ifndef __OPENCL_VERSION__
#include "device/kernels/thread.h"
#endif

PS_FUNCTION void copy_chunk(PS_GLOBAL uint8_t *to, PS_GLOBAL const uint8_t *from)
{
	union ps_chunk chunk;

	ps_load_chunk(&chunk, from);
	if (!ps_misalignment(to, PS_CHUNK_BYTES)) {
		ps_store_chunk(to, &chunk);
	} else if (!ps_misalignment(to, 4)) {
		PS_UNROLL
		for (uint32_t i = 0; i < 4; i++)
			((PS_GLOBAL uint32_t *)to)[i] = chunk.words[i];
	} else {
		PS_UNROLL
		for (uint32_t i = 0; i < PS_CHUNK_BYTES; i++)
			to[i] = chunk.bytes[i];
	}
}

/* Copies the part of a row that lies in the source's aligned chunk of this number. */
PS_FUNCTION void copy_column(PS_GLOBAL uint8_t *to, PS_GLOBAL const uint8_t *from, uint32_t length,
			     uint32_t column)
{
	int64_t start = (int64_t)column * PS_CHUNK_BYTES - ps_misalignment(from, PS_CHUNK_BYTES);
	int64_t end = start + PS_CHUNK_BYTES;

	if (start >= 0 && end <= length) {
		copy_chunk(to + start, from + start);
		return;
	}
	end = end < length ? end : length;
	PS_NO_UNROLL
	for (int64_t at = start < 0 ? 0 : start; at < end; at++)
		to[at] = from[at];
}

PS_FUNCTION void scatter(const struct ps_thread *thread)
{
	uint64_t to_stride = thread->entry->to_stride, from_stride = thread->entry->from_stride;
	uint32_t length = thread->entry->length, rows = thread->entry->rows;
	struct ps_walk walk;

	/* The columns are the most chunks that a row can touch, however it is aligned. */
	ps_walk_start(&walk, thread, (uint32_t)(((uint64_t)length + 30) / PS_CHUNK_BYTES));
	for (; walk.row < rows; ps_walk_step(&walk))
		copy_column(thread->to + walk.row * to_stride,
			    thread->from + walk.row * from_stride, length, walk.column);
}

PS_KERNEL(pinstage_scatter, scatter)
