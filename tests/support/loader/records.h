/* SPDX-License-Identifier: MIT */
/* Data sets, and what a loader must make of them, by a reference model. Owned by the scope. */
#ifndef TESTS_SUPPORT_LOADER_RECORDS_H
#define TESTS_SUPPORT_LOADER_RECORDS_H

#include "support/files/sample.h"

#define FIELD(...) SIZED(pinstage_field, __VA_ARGS__)

/* Gives a field one more file, of at most eight. */
void add_file(struct pinstage_field *field, const struct sample *sample);

/* Random records in one file. */
struct pinstage_field make_field(uint64_t record_bytes, uint64_t records);

/* The same in many files, which have names and take no descriptor. */
struct pinstage_field make_named_field(uint64_t record_bytes, uint64_t records_each,
				       uint64_t files);

/* The model reads the field's paths, as they are at the time. */
uint64_t model_records(const struct pinstage_field *field);

struct packed {
	uint8_t *bytes;
	uint64_t size;
	uint64_t *offsets; /* of each record, and then the size */
};

struct packed model_pack(const struct pinstage_field *field, const uint64_t *records,
			 uint64_t count);

/* Which entry of an order of this length the shuffle of pinstage-design(7) puts at a position. */
uint64_t model_shuffle(uint64_t length, uint64_t seed, uint64_t epoch, uint64_t position);

#endif
