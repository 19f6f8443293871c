/* SPDX-License-Identifier: MIT */
/* The .idx file of one of Megatron's indexed data sets, which lists the sequences of a .bin file.
 */
#ifndef PS_FORMAT_MEGATRON_MEGATRON_H
#define PS_FORMAT_MEGATRON_MEGATRON_H

#include "format/reader.h"

#include <pinstage/loader.h>

struct ps_megatron {
	const char *dtype; /* This is a static string. */
	uint64_t element_bytes;
	uint64_t sequences; /* The file has room for so many. */
};

int ps_megatron_read_header(const struct ps_reader *reader, struct ps_megatron *index);

/*
 * Fills in the offset and length of each sequence. -EBADMSG: the sequences do not lie end to end,
 * or do not fill a data file of this name and size.
 */
int ps_megatron_read_table(const struct ps_reader *reader, const struct ps_megatron *index,
			   const char *data_name, uint64_t data_bytes,
			   struct pinstage_record *table);

#endif
