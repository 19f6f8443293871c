/* SPDX-License-Identifier: MIT */
/*
 * The block kernels' work on the CPU. Each function gives the same bytes as its kernel, and returns
 * that kernel's status. Stored bytes are aligned to 16, and original ones need not be.
 */
#ifndef PS_CODEC_PACK_HOST_H
#define PS_CODEC_PACK_HOST_H

#include "device/kernels/block.h"

/* Adds up the checksum of whole words, the first of which has this index. */
uint64_t ps_checksum(const void *data, uint64_t bytes, uint64_t first_word);

void ps_block_measure(struct ps_block_entry *entry, const void *original);
uint32_t ps_block_pack(const struct ps_block_entry *entry, void *stored, const void *original);
uint32_t ps_block_unpack(const struct ps_block_entry *entry, void *wanted, const void *stored);

#endif
