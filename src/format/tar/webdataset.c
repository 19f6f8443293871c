/* SPDX-License-Identifier: MIT */
#include "format/tar/webdataset.h"

#include "format/tar/tar.h"

#include <stdlib.h>
#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#define MAX_NAMES (UINT32_MAX - 1)
#define FIRST_SLOTS 16

/* A name table numbers distinct names in the order in which they come. */
struct name_table {
	struct ps_text *text;
	struct slot {
		uint64_t start; /* The name is at this offset of the text, less 1. A free slot has
				   0. */
		uint32_t hash, number;
	} * slots;
	uint64_t slot_count, count;
};

struct scan {
	const struct ps_reader *reader;
	struct ps_webdataset *shard;
	struct name_table keys, extensions;
};

static int grow_table(struct name_table *table)
{
	uint64_t count = ps_max(2 * table->slot_count, FIRST_SLOTS);
	struct slot *slots = table->count < MAX_NAMES / 2 ? calloc(count, sizeof(*slots)) : NULL;

	if (!slots)
		return ps_fail_memory();
	for (uint64_t i = 0; i < table->slot_count; i++) {
		uint64_t at = table->slots[i].hash & (count - 1);

		while (slots[at].start)
			at = (at + 1) & (count - 1);
		slots[at] = table->slots[i];
	}
	free(table->slots);
	table->slots = slots;
	table->slot_count = count;
	return 0;
}

static bool holds_name(const struct name_table *table, const struct slot *slot, const char *name,
		       size_t length)
{
	const char *kept = table->text->data + slot->start - 1;

	return strncmp(kept, name, length) == 0 && !kept[length];
}

static int number_name(struct name_table *table, const char *name, size_t length, uint32_t *number)
{
	uint32_t hash = (uint32_t)XXH64(name, length, 0);
	int err = 2 * table->count < table->slot_count ? 0 : grow_table(table);

	for (uint64_t at = hash; !err; at++) {
		struct slot *slot = &table->slots[at & (table->slot_count - 1)];

		if (!slot->start) {
			*slot = (struct slot){ table->text->bytes + 1, hash,
					       (uint32_t)table->count++ };
			ps_text_add(table->text, name, length);
			ps_text_add(table->text, "", 1);
		} else if (slot->hash != hash || !holds_name(table, slot, name, length)) {
			continue;
		}
		*number = slot->number;
		return table->text->lost ? ps_fail_memory() : 0;
	}
	return err;
}

/* WebDataset keeps a shard's own notes under a first component such as __meta__. */
static bool is_metadata(const char *name)
{
	size_t length = strcspn(name, "/");

	return length >= 4 && strncmp(name, "__", 2) == 0 &&
	       strncmp(name + length - 2, "__", 2) == 0;
}

/* The key ends at the first dot of the last component. A hidden file belongs to no sample. */
static const char *find_key_end(const char *name)
{
	const char *slash = strrchr(name, '/'), *last = slash ? slash + 1 : name;

	return last[0] == '.' || is_metadata(name) ? NULL : strchr(last, '.');
}

static int number_extension(struct scan *scan, const char *extension, uint32_t *number)
{
	size_t length = strlen(extension);
	char lower[256];

	if (length > sizeof(lower))
		return ps_reader_fail(scan->reader, EBADMSG,
				      "the extension " PS_NAME
				      " is longer than a file's name can be; rename the member",
				      extension);
	for (size_t i = 0; i < length; i++)
		lower[i] =
			(char)(extension[i] >= 'A' && extension[i] <= 'Z' ? extension[i] - 'A' + 'a'
									  : extension[i]);
	return number_name(&scan->extensions, lower, length, number);
}

static int add_member(const struct ps_tar_member *member, void *context)
{
	struct ps_sample_member entry = { .offset = member->offset, .length = member->bytes };
	const char *dot = member->kind == PS_TAR_OTHER ? NULL : find_key_end(member->name);
	struct scan *scan = context;
	struct ps_webdataset *shard = scan->shard;
	int err;

	if (!dot)
		return 0;
	if (member->kind != PS_TAR_FILE)
		entry.length = member->kind == PS_TAR_LINK ? PS_MEMBER_LINK : PS_MEMBER_SPARSE;
	err = number_name(&scan->keys, member->name, dot - member->name, &entry.sample);
	if (!err)
		err = number_extension(scan, dot + 1, &entry.extension);
	if (err)
		return err;
	if (entry.sample == shard->sample_count) {
		uint64_t hash = XXH64(member->name, dot - member->name, 0);

		shard->sums.plain += hash;
		shard->sums.weighted += hash * shard->sample_count++;
	}
	shard->extension_count = scan->extensions.count;
	ps_text_add(&shard->members, &entry, sizeof(entry));
	return shard->members.lost ? ps_fail_memory() : 0;
}

int ps_webdataset_scan(const struct ps_reader *reader, struct ps_webdataset *shard)
{
	struct scan scan = { .reader = reader,
			     .shard = shard,
			     .keys.text = &shard->keys,
			     .extensions.text = &shard->extensions };
	int err = ps_tar_walk(reader, add_member, &scan);

	free(scan.keys.slots);
	free(scan.extensions.slots);
	return err;
}

void ps_webdataset_free(struct ps_webdataset *shard)
{
	free(shard->members.data);
	free(shard->extensions.data);
	free(shard->keys.data);
	*shard = (struct ps_webdataset){ 0 };
}
