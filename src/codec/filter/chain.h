/* SPDX-License-Identifier: MIT */
/* A chain lists the filters of a chunk in the order in which a writer applies them. */
#ifndef PS_CODEC_FILTER_CHAIN_H
#define PS_CODEC_FILTER_CHAIN_H

#include "codec/filter/filter.h"

#include <pinstage/chunks.h>

/* A chain is a value, and starts as zeros. */
struct ps_chain {
	uint32_t count;
	struct ps_filter filters[PINSTAGE_MAX_CODECS];
};

/*
 * Appends the filter of this name with a copy of the settings, whose type is ignored. Gives
 * -ENOTSUP for an unknown name or too long a chain, and -ELIBACC for a missing library.
 */
int ps_chain_add(struct ps_chain *chain, const char *name, struct ps_filter settings);

/* Returns the most that the chain stores for so many bytes, which are at most 2^40. */
uint64_t ps_chain_bound(const struct ps_chain *chain, uint64_t bytes);

/*
 * Both work as a ps_filter_function does. Decoding leaves out filter n if bit n of skipped is set.
 * Encoding needs room for the chain's bound.
 */
int ps_chain_decode(const struct ps_chain *chain, uint64_t skipped, struct ps_workspace *workspace,
		    struct ps_bytes from, struct ps_bytes *to);
int ps_chain_encode(const struct ps_chain *chain, struct ps_workspace *workspace,
		    struct ps_bytes from, struct ps_bytes *to);

/*
 * Says how much scratch memory decoding to so many bytes takes. A caller may lend the workspace
 * that much for one call, so that it allocates none.
 */
void ps_chain_measure_scratch(const struct ps_chain *chain, uint64_t bytes, uint64_t scratch[2]);

/* Leaves the workspace as zeros. */
void ps_workspace_free(struct ps_workspace *workspace);

#endif
