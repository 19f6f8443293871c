/* SPDX-License-Identifier: MIT */
/* An index of the sequences of Megatron's data sets. */
#include "format/megatron/megatron.h"
#include "loader/records/records.h"

#include <stdlib.h>
#include <string.h>

#define DATA_SUFFIX ".bin"
#define INDEX_SUFFIX ".idx"

static int add_sequences(struct pinstage_records *records, uint64_t number,
			 const struct ps_reader *reader, const struct pinstage_file *data)
{
	uint64_t first = records->count;
	struct ps_megatron index;
	int err = ps_megatron_read_header(reader, &index);

	if (err)
		return err;
	if (records->dtype && strcmp(records->dtype, index.dtype) != 0)
		return ps_fail(EINVAL, "%s holds %s, but %s holds %s; give data sets of one type",
			       data->name, index.dtype, records->paths[0], records->dtype);
	records->dtype = index.dtype;
	records->versions[number] = data->version;
	err = ps_records_grow(records, index.sequences);
	if (!err)
		err = ps_megatron_read_table(reader, &index, data->name, data->bytes,
					     records->table + first);
	for (uint64_t i = first; !err && i < records->count; i++)
		records->table[i].file = number;
	return err ? err : ps_records_check_unchanged(reader->file);
}

static int add_pair(struct pinstage_records *records, uint64_t number)
{
	struct pinstage_file *data = NULL, *index = NULL;
	char *path = strdup(records->paths[number]);
	struct ps_reader reader = { 0 };
	int err;

	if (!path)
		return ps_fail_memory();
	memcpy(path + strlen(path) - strlen(DATA_SUFFIX), INDEX_SUFFIX, sizeof(INDEX_SUFFIX));
	err = ps_records_open(path, &index);
	if (!err)
		err = ps_records_open(records->paths[number], &data);
	if (!err)
		err = ps_reader_open(&reader, index);
	if (!err)
		err = add_sequences(records, number, &reader, data);
	ps_reader_close(&reader);
	pinstage_file_release(data);
	pinstage_file_release(index);
	free(path);
	return err;
}

int pinstage_records_index_megatron(const char *const *prefixes, uint64_t prefix_count,
				    struct pinstage_records **records)
{
	struct pinstage_records *made = NULL;
	int err = ps_records_new(prefixes, prefix_count, DATA_SUFFIX, &made);

	for (uint64_t i = 0; !err && i < prefix_count; i++)
		err = add_pair(made, i);
	return ps_records_finish(made, err, records);
}
