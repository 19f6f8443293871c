/* SPDX-License-Identifier: MIT */
/* The input is the .idx file of a .bin file that has 24 bytes. */
#include "format/megatron/megatron.h"
#include "fuzz/records.h"

#include <stdlib.h>

#define PATH "corpus.idx"
#define DATA_BYTES 24

static int check_table(const struct ps_reader *reader, const struct ps_megatron *index)
{
	struct pinstage_record *table = calloc(index->sequences + 1, sizeof(*table));
	int err;

	REQUIRE(table && index->dtype);
	err = ps_megatron_read_table(reader, index, "corpus.bin", DATA_BYTES, table);
	for (uint64_t i = 0; !err && i < index->sequences; i++) {
		REQUIRE(ps_range_within(table[i].offset, table[i].length, DATA_BYTES));
		REQUIRE(table[i].length % index->element_bytes == 0);
	}
	free(table);
	return err;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct pinstage_file *file = open_input(PATH, data, size);
	struct ps_megatron index;
	struct ps_reader reader;
	int err;

	REQUIRE(ps_reader_open(&reader, file) == 0);
	err = ps_megatron_read_header(&reader, &index);
	if (!err)
		err = check_table(&reader, &index);
	if (err)
		require_refusal(err, PATH);
	ps_reader_close(&reader);
	pinstage_file_release(file);
	return 0;
}
