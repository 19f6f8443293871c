/* SPDX-License-Identifier: MIT */
/* Packing or unpacking a model, one file at a time. */
#ifndef PACK_CONVERSION_H
#define PACK_CONVERSION_H

#include "common/catalogue.h"
#include "common/output.h"

struct conversion {
	struct common_options common;
	bool packs; /* Otherwise it unpacks. */

	/* These are opened for the first file, so that a typing error need not wait for a GPU. */
	struct pinstage_device *device;
	struct pinstage_device_info device_info;
	struct pinstage_queue *queue;

	uint64_t files, copied_files;
	uint64_t bytes, packed_bytes; /* of the converted files, in both forms */
};

/* Writes one of a catalogue's files to an output that has been opened, and commits that. */
int convert_file(struct conversion *conversion, const struct catalogue *catalogue, uint64_t file,
		 struct output *output);

void conversion_release(struct conversion *conversion);

#endif
