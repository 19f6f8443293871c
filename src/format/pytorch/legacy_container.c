/* SPDX-License-Identifier: MIT */
/*
 * The container from before PyTorch 1.6. Five pickles hold a magic number, a version, facts about
 * the machine, the object, and the keys of its storages. Each storage follows in the order of those
 * keys, after the count of its elements. All is little-endian, whatever the machine was.
 */
#include "format/pytorch/pytorch.h"

#include <stdlib.h>
#include <string.h>

/* The magic number, as protocol 2 and those after it write it. A frame may come first. */
#define MAGIC "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19."
#define MAGIC_AT 2
#define FRAMED_MAGIC_AT 11

#define VERSION 1001
#define COUNT_BYTES 8

enum part {
	PART_MAGIC,
	PART_VERSION,
	PART_MACHINE,
	PART_OBJECT,
	PART_KEYS,
	PARTS,
};

struct storage {
	struct ps_torch_storage described;
	uint64_t offset; /* 0 until its key has come up */
};

/* They are sorted by key, and no key repeats. */
struct storages {
	struct storage *all;
	uint64_t count;
};

bool ps_torch_is_legacy(const struct ps_reader *reader)
{
	return ps_reader_has(reader, 0, PS_MAGIC("\x80")) &&
	       (ps_reader_has(reader, MAGIC_AT, PS_MAGIC(MAGIC)) ||
		ps_reader_has(reader, FRAMED_MAGIC_AT, PS_MAGIC(MAGIC)));
}

static int compare_keys(const void *left, const void *right)
{
	struct ps_string a = ((const struct storage *)left)->described.key;
	struct ps_string b = ((const struct storage *)right)->described.key;

	return a.bytes != b.bytes ? ps_compare(a.bytes, b.bytes) : memcmp(a.data, b.data, a.bytes);
}

static struct storage *find_storage(const struct storages *storages, struct ps_string key)
{
	const struct storage wanted = { .described.key = key };

	if (!key.data || !storages->count)
		return NULL;
	return bsearch(&wanted, storages->all, storages->count, sizeof(wanted), compare_keys);
}

static int add_storage(struct ps_pickle *pickle, ps_value value, struct storages *storages)
{
	struct storage storage = { 0 }, *all;
	int err = ps_reader_blame(pickle->reader,
				  ps_torch_read_storage(pickle, value, &storage.described));

	/* Sorting takes as much again. */
	if (!err)
		err = ps_pickle_count_memory(pickle,
					     2 * sizeof(storage) + storage.described.key.bytes);
	if (err)
		return err;
	all = ps_grow(storages->all, storages->count, sizeof(*all));
	if (!all)
		return ps_fail_memory();
	storages->all = all;
	all[storages->count++] = storage;
	return 0;
}

static int list_storages(struct ps_pickle *pickle, struct storages *storages)
{
	uint64_t kept = 0;
	int err = 0;

	for (ps_value value = 0; !err && value < pickle->node_count; value++)
		if (ps_torch_is_storage(pickle, value))
			err = add_storage(pickle, value, storages);
	if (err || !storages->count)
		return err;
	qsort(storages->all, storages->count, sizeof(*storages->all), compare_keys);
	for (uint64_t i = 0; i < storages->count; i++)
		if (!kept || compare_keys(&storages->all[kept - 1], &storages->all[i]) != 0)
			storages->all[kept++] = storages->all[i];
	storages->count = kept;
	return 0;
}

/* Takes the offset of the storage's count, and moves it past the storage. */
static int place_storage(const struct ps_reader *reader, struct storage *storage, uint64_t *offset)
{
	const struct ps_torch_storage *described = &storage->described;
	char count[COUNT_BYTES];
	int err;

	if (!ps_range_within(*offset + COUNT_BYTES, described->bytes, reader->file_bytes))
		return ps_reader_fail(reader, ENODATA,
				      "it ends after %" PRIu64
				      " bytes, before its storages do" PS_FETCH_AGAIN,
				      reader->file_bytes);
	err = ps_reader_copy(reader, *offset, COUNT_BYTES, count);
	if (!err &&
	    ps_decode(count, COUNT_BYTES, false) != described->bytes / described->element_bytes)
		return ps_reader_fail(
			reader, EBADMSG,
			"the storage at offset %" PRIu64
			" has another size than its pickle says; get an undamaged copy",
			*offset);
	storage->offset = *offset + COUNT_BYTES;
	*offset = storage->offset + described->bytes;
	return err;
}

static int place_storages(const struct ps_pickle *pickle, ps_value keys, uint64_t offset,
			  const struct storages *storages)
{
	const struct ps_reader *reader = pickle->reader;

	for (uint32_t link = ps_pickle_first_link(pickle, keys); link;
	     link = pickle->links[link].next) {
		struct storage *storage =
			find_storage(storages, ps_pickle_string(pickle, pickle->links[link].value));
		int err;

		if (!storage || storage->offset)
			return ps_reader_fail(reader, EBADMSG,
					      "its list of storages does not agree with its "
					      "pickle; get an undamaged copy");
		err = place_storage(reader, storage, &offset);
		if (err)
			return err;
	}
	if (reader->file->regular && offset < reader->file_bytes)
		return ps_reader_fail(reader, EBADMSG,
				      "its bytes from offset %" PRIu64
				      " on belong to no storage; get an undamaged copy",
				      offset);
	return 0;
}

static int locate_storage(void *storages, struct ps_string key, uint64_t *offset, uint64_t *bytes)
{
	const struct storage *storage = find_storage(storages, key);

	if (!storage || !storage->offset)
		return -ENOENT;
	*offset = storage->offset;
	*bytes = storage->described.bytes;
	return 0;
}

/* Gives the offset after the last pickle. */
static int read_pickles(struct ps_pickle *pickle, ps_value parts[PARTS], uint64_t *offset)
{
	uint64_t version;
	int err = 0;

	for (enum part part = 0; !err && part < PARTS; part++) {
		err = ps_pickle_read_file(pickle, offset, &parts[part]);
		if (!err && part == PART_VERSION &&
		    !(ps_pickle_count(pickle, parts[part], &version) && version == VERSION))
			return ps_reader_fail(pickle->reader, ENOTSUP,
					      "it is of an unknown version of PyTorch's old "
					      "format; load it with PyTorch and save it again");
	}
	return err;
}

int ps_torch_read_legacy(struct ps_torch_file *file)
{
	struct storages storages = { 0 };
	ps_value parts[PARTS] = { 0 };
	uint64_t offset = 0;
	int err = read_pickles(&file->pickle, parts, &offset);

	file->root = parts[PART_OBJECT];
	file->locate = locate_storage;
	file->container = &storages;
	if (!err)
		err = list_storages(&file->pickle, &storages);
	if (!err)
		err = place_storages(&file->pickle, parts[PART_KEYS], offset, &storages);
	if (!err)
		err = ps_torch_add_tensors(file);
	file->container = NULL;
	free(storages.all);
	return err;
}
