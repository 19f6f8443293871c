/* SPDX-License-Identifier: MIT */
/*
 * The measure kernel finds each block's checksum, symbols and stored size, and writes them in its
 * entry. With those, a save knows where every block goes before it packs the first.
 */
#ifndef __OPENCL_VERSION__
#include "device/kernels/elements.h"
#endif

struct measuring {
	struct ps_scan scan;
	int32_t counts[PS_EXPONENTS];
};

PS_FUNCTION void measure(const struct ps_group_thread *thread, PS_SHARED struct measuring *shared)
{
	PS_GLOBAL struct ps_block_entry *entry = thread->entry;
	uint32_t type = entry->type, width = ps_block_width(type);
	uint32_t padded = ps_block_padded_bytes(type, entry->bytes);
	uint32_t shift = 8 * (width - 1) + ps_block_spare_bits(type);
	uint64_t checksum = 0;

	for (uint32_t i = thread->index; i < PS_EXPONENTS; i += thread->count)
		shared->counts[i] = 0;
	ps_barrier();
	for (uint32_t offset = thread->index * PS_CHUNK_BYTES; offset < padded;
	     offset += thread->count * PS_CHUNK_BYTES) {
		union ps_chunk chunk;

		ps_load_padded(&chunk, thread, offset);
		checksum += ps_chunk_checksum(&chunk, offset);
		for (uint32_t at = 0; type != PS_BLOCK_PLAIN && at < PS_CHUNK_BYTES; at += width)
			ps_atomic_increment(
				&shared->counts[ps_rotated_element(&chunk, at, width) >> shift]);
	}
	checksum = ps_group_sum(thread, &shared->scan, checksum);
	if (thread->index)
		return;
	entry->checksum = checksum;
	ps_choose_symbols(entry, shared->counts);
}

PS_GROUP_KERNEL(pinstage_measure, measure, struct measuring)
