/* SPDX-License-Identifier: MIT */
/*
 * The byte shuffle stores the first bytes of all elements, then the second bytes, and so on. Bytes
 * that are too few for an element stay at the end.
 */
#include "codec/filter/types.h"

#include <string.h>

/* A loop of a fixed length is one that compilers turn into vector instructions at -O2. */
#define RUN 16

/* The caller's element size is a constant, so that the inner loop unrolls. */
static inline __attribute__((always_inline)) uint64_t
unshuffle_runs(char *restrict to, const char *restrict from, uint64_t elements,
	       const unsigned int element_bytes)
{
	uint64_t done = 0;

	for (; done + RUN <= elements; done += RUN)
		for (uint64_t i = 0; i < RUN; i++)
#pragma GCC unroll 8
			for (unsigned int byte = 0; byte < element_bytes; byte++)
				to[(done + i) * element_bytes + byte] =
					from[byte * elements + done + i];
	return done;
}

void ps_unshuffle(char *to, const char *from, uint64_t elements, uint64_t element_bytes)
{
	uint64_t done = 0;

	if (element_bytes == 1)
		done = unshuffle_runs(to, from, elements, 1);
	else if (element_bytes == 2)
		done = unshuffle_runs(to, from, elements, 2);
	else if (element_bytes == 4)
		done = unshuffle_runs(to, from, elements, 4);
	else if (element_bytes == 8)
		done = unshuffle_runs(to, from, elements, 8);
	for (; done < elements; done++)
		for (uint64_t byte = 0; byte < element_bytes; byte++)
			to[done * element_bytes + byte] = from[byte * elements + done];
}

/* Shuffling is the same transposition with the two sizes exchanged. */
static int transpose_bytes(const struct ps_filter *filter, bool decoding, struct ps_bytes from,
			   struct ps_bytes *to)
{
	uint64_t size = ps_max(filter->element_bytes, 1), count = from.length / size;
	int err = ps_filter_claim(filter, to, from.length);

	if (err)
		return err;
	ps_unshuffle(to->data, from.data, decoding ? count : size, decoding ? size : count);
	memcpy(to->data + count * size, from.data + count * size, from.length % size);
	return 0;
}

static int decode_shuffle(const struct ps_filter *filter, struct ps_workspace *workspace,
			  struct ps_bytes from, struct ps_bytes *to)
{
	(void)workspace;
	return transpose_bytes(filter, true, from, to);
}

static int encode_shuffle(const struct ps_filter *filter, struct ps_workspace *workspace,
			  struct ps_bytes from, struct ps_bytes *to)
{
	(void)workspace;
	return transpose_bytes(filter, false, from, to);
}

const struct ps_filter_type ps_shuffle_filter = {
	.name = "shuffle",
	.decode = decode_shuffle,
	.encode = encode_shuffle,
};
