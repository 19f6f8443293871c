/* SPDX-License-Identifier: MIT */
/* A CPU with AVX2 runs the vector twins of the block kernels, and any other runs their source. */
#include "codec/pack/host.h"

#include "codec/pack/avx2.h"
#include "device/kernels/group.h"

#include <string.h>

uint64_t ps_checksum(const void *data, uint64_t bytes, uint64_t first_word)
{
	uint64_t checksum = 0, word;

	for (uint64_t i = 0; i < bytes / sizeof(word); i++) {
		memcpy(&word, (const char *)data + i * sizeof(word), sizeof(word));
		checksum += ps_checksum_term(word, first_word + i);
	}
	return checksum;
}

static uint32_t run_kernel(void (*kernel)(const struct ps_group_thread *thread),
			   struct ps_block_entry *entry, void *to, const void *from)
{
	uint32_t status = 0;

	kernel(&(struct ps_group_thread){ entry, to, from, &status, 0, 1 });
	return status;
}

void ps_block_measure(struct ps_block_entry *entry, const void *original)
{
#ifdef PS_WITH_AVX2
	if (ps_has_avx2()) {
		ps_avx2_measure(entry, original);
		return;
	}
#endif
	run_kernel(pinstage_measure, entry, NULL, original);
}

uint32_t ps_block_pack(const struct ps_block_entry *entry, void *stored, const void *original)
{
	struct ps_block_entry copy = *entry;

#ifdef PS_WITH_AVX2
	if (ps_has_avx2())
		return ps_avx2_pack(entry, stored, original);
#endif
	return run_kernel(pinstage_pack, &copy, stored, original);
}

uint32_t ps_block_unpack(const struct ps_block_entry *entry, void *wanted, const void *stored)
{
	struct ps_block_entry copy = *entry;

#ifdef PS_WITH_AVX2
	if (ps_has_avx2())
		return ps_avx2_unpack(entry, wanted, stored);
#endif
	return run_kernel(pinstage_unpack, &copy, wanted, stored);
}
