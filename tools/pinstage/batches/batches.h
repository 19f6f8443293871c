/* SPDX-License-Identifier: MIT */
/* One run of pinstage batches, and its report. */
#ifndef BATCHES_BATCHES_H
#define BATCHES_BATCHES_H

#include "batches/consumer.h"
#include "common/array/dtype.h"
#include "common/records/record_index.h"
#include "common/transfer_report.h"

struct batches {
	struct common_options common;
	struct pinstage_field field;
	struct record_index index;
	struct patches patches;
	struct pinstage_loader_options options;
	uint64_t skip;
	uint64_t offset;
	bool has_offset, drop_last, pad;
	bool reads_arrays;	/* the files are .npy */
	uint64_t *header_bytes; /* the offset, once for each file */
	const char *out;
	const struct dtype *dtype; /* NULL without --dtype */
	uint64_t elements;	   /* of that type, in a record */

	struct pinstage_device *device;
	struct pinstage_device_info device_info;
	struct pinstage_loader_info info;
	struct pinstage_loader_field_info record;
	struct records reference;
	struct output output;
	struct consumer consumer;
	struct transfer_report report;
};

json_t *batches_json(const struct batches *batches);
void batches_print_summary(const struct batches *batches, FILE *stream);

#endif
