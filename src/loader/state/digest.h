/* SPDX-License-Identifier: MIT */
/*
 * A saved state knows its data set by these digests. Saved states depend on every bit of them, so
 * they must never change. pinstage-design(7) defines them.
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

/* Both functions add a field to a digest, and read the field's files. */

/* Adds the sizes of the field's records, and a few of the records. */
int ps_digest_records(uint64_t *digest, const struct ps_field *field);

/* Adds the field's table, and each file in turn: small ones whole, and samples of the others. */
int ps_digest_files(uint64_t *digest, const struct ps_field *field);

#endif
