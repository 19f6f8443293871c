/* SPDX-License-Identifier: MIT */
/*
 * The digests by which a saved state knows its data set. Saved states depend on every bit of these,
 * so they must never change. pinstage-design(7) defines them.
 */
#ifndef PS_LOADER_STATE_DIGEST_H
#define PS_LOADER_STATE_DIGEST_H

#include "loader/dataset/dataset.h"
#include "loader/order/shuffle.h"

static inline void ps_digest_add(uint64_t *digest, uint64_t value)
{
	*digest = ps_mix(*digest + PS_GOLDEN + value);
}

uint64_t ps_fnv1a(const void *data, uint64_t length);

/* Both add a field to a digest, and read its files. */

/* Adds the sizes of its records, and a few of them. */
int ps_digest_records(uint64_t *digest, const struct ps_field *field);

/* Adds its table, and each file in turn: small ones whole, and samples of the others. */
int ps_digest_files(uint64_t *digest, const struct ps_field *field);

#endif
