/* SPDX-License-Identifier: MIT */
#include "loader/state/state.h"

#include "loader/patches/patches.h"
#include "loader/state/digest.h"

#include <endian.h>
#include <string.h>

#define VERSION 2

#define KIND_SHUFFLED 1
#define KIND_OWN 2
#define KIND_MIXED 4

/* The state is 16 little-endian words. */
enum word {
	MAGIC,
	VERSION_AND_KIND,
	SEED,
	EPOCH,
	POSITION,
	RECORDS,
	LENGTH,
	FILES,
	DATA_DIGEST,
	ORDER_DIGEST,
	FILES_DIGEST,
	CHECKSUM = 15,
	WORDS,
};

_Static_assert(WORDS * sizeof(uint64_t) == PINSTAGE_LOADER_STATE_BYTES, "the state has no padding");

static const char magic[sizeof(uint64_t)] = { 'P', 'S', 'L', 'O', 'A', 'D', 'E', 'R' };

static void add_mixture(struct ps_loader_identity *identity, const struct ps_mixture *mixture)
{
	identity->kind |= KIND_MIXED;
	identity->records = 0;
	for (uint32_t i = 0; i < mixture->source_count; i++) {
		identity->records += mixture->sources[i].records;
		ps_digest_add(&identity->order_digest, mixture->sources[i].records);
		ps_digest_add(&identity->order_digest, mixture->sources[i].share);
	}
}

int ps_loader_identity_take(struct ps_loader_identity *identity, struct ps_dataset *set,
			    const struct ps_order *order)
{
	int err = 0;

	*identity = (struct ps_loader_identity){
		.kind = (order->shuffled ? KIND_SHUFFLED : 0) | (order->own ? KIND_OWN : 0),
		.seed = order->seed,
		.records = set->fields->records,
		.length = order->length,
		.files = set->paths,
	};
	if (order->mixture)
		add_mixture(identity, order->mixture);
	for (uint64_t i = 0; order->own && i < order->length; i++)
		ps_digest_add(&identity->order_digest, order->own[i]);
	for (uint64_t i = 0; !err && i < set->field_count; i++)
		if (!set->fields[i].patches)
			err = ps_digest_files(&identity->files_digest, &set->fields[i]);
	for (uint64_t i = 0; !err && i < set->field_count; i++)
		err = set->fields[i].patches
			      ? ps_patches_digest(&identity->data_digest, set->fields[i].patches)
			      : ps_digest_records(&identity->data_digest, &set->fields[i]);
	return err;
}

void ps_state_write(const struct ps_loader_identity *identity, struct ps_cursor cursor, void *state)
{
	uint64_t words[WORDS] = {
		[VERSION_AND_KIND] = VERSION | identity->kind << 32,
		[SEED] = identity->seed,
		[EPOCH] = cursor.epoch,
		[POSITION] = cursor.position,
		[RECORDS] = identity->records,
		[LENGTH] = identity->length,
		[FILES] = identity->files,
		[DATA_DIGEST] = identity->data_digest,
		[ORDER_DIGEST] = identity->order_digest,
		[FILES_DIGEST] = identity->files_digest,
	};

	for (unsigned int i = 0; i < WORDS; i++)
		words[i] = htole64(words[i]);
	memcpy(&words[MAGIC], magic, sizeof(magic));
	words[CHECKSUM] = htole64(ps_fnv1a(words, CHECKSUM * sizeof(uint64_t)));
	memcpy(state, words, sizeof(words));
}

/* A later version may have another size, but starts the same way. */
static int decode_words(const void *state, uint64_t size, uint64_t words[WORDS])
{
	uint64_t checksum;
	uint32_t version;

	memcpy(words, state, ps_min(size, PINSTAGE_LOADER_STATE_BYTES));
	checksum = ps_fnv1a(words, CHECKSUM * sizeof(uint64_t));
	if (size < SEED * sizeof(uint64_t) || memcmp(words, magic, sizeof(magic)) != 0)
		return ps_fail(EBADMSG,
			       "these %" PRIu64 " bytes are not a loader's state; pass what "
			       "pinstage_loader_save_state wrote",
			       size);
	for (unsigned int i = 0; i < WORDS; i++)
		words[i] = le64toh(words[i]);
	version = (uint32_t)words[VERSION_AND_KIND];
	if (version > VERSION)
		return ps_fail(ENOTSUP,
			       "the loader's state is of version %u, and this library reads up "
			       "to %d; use a newer one",
			       version, VERSION);
	if (size != PINSTAGE_LOADER_STATE_BYTES)
		return ps_fail(EBADMSG,
			       "the loader's state has %" PRIu64
			       " bytes, not %d; pass all of it and no more",
			       size, PINSTAGE_LOADER_STATE_BYTES);
	if (!version || checksum != words[CHECKSUM] || words[POSITION] > words[LENGTH])
		return ps_fail(EBADMSG, "the loader's state is damaged; use an earlier one");
	return 0;
}

static bool is_version_1(const uint64_t *words)
{
	return (uint32_t)words[VERSION_AND_KIND] == 1;
}

static int check_data(const struct ps_loader_identity *ours, const char *name,
		      const uint64_t *words)
{
	if (words[RECORDS] != ours->records || words[FILES] != ours->files)
		return ps_fail(EINVAL,
			       "the state is of another data set, with %" PRIu64
			       " records in %" PRIu64 " files; that of %s has %" PRIu64
			       " in %" PRIu64,
			       words[RECORDS], words[FILES], name, ours->records, ours->files);
	if (words[DATA_DIGEST] != ours->data_digest ||
	    (!is_version_1(words) && words[FILES_DIGEST] != ours->files_digest))
		return ps_fail(EINVAL,
			       "the state is of another data set: that of %s has %" PRIu64
			       " records too, but of other sizes or contents; check the files and "
			       "their order",
			       name, ours->records);
	return 0;
}

static const char *describe_order(uint64_t kind)
{
	static const char *const kinds[] = { "sequential order",
					     "shuffle",
					     "order of the caller's",
					     "shuffled order of the caller's",
					     "mix",
					     "shuffled mix" };

	return kinds[kind % PS_COUNT(kinds)];
}

static int check_order(const struct ps_loader_identity *ours, const char *name,
		       const uint64_t *words)
{
	uint64_t kind = words[VERSION_AND_KIND] >> 32;

	if (kind != ours->kind)
		return ps_fail(EINVAL,
			       "the state is of another order (%s) than the loader of %s (%s)",
			       describe_order(kind), name, describe_order(ours->kind));
	if (words[SEED] != ours->seed)
		return ps_fail(EINVAL,
			       "the state is of seed %" PRIu64
			       ", but the loader of %s has seed %" PRIu64
			       "; make it with the state's",
			       words[SEED], name, ours->seed);
	if (ours->kind & KIND_MIXED && words[ORDER_DIGEST] != ours->order_digest)
		return ps_fail(EINVAL,
			       "the state is of a mix of %" PRIu64
			       " records in other shares than the mix of %s, which has %" PRIu64
			       "; give the sources the same shares",
			       words[LENGTH], name, ours->length);
	if (words[LENGTH] != ours->length || words[ORDER_DIGEST] != ours->order_digest)
		return ps_fail(EINVAL,
			       "the state is of an order of %" PRIu64
			       " entries, and the loader of %s has "
			       "another, of %" PRIu64 "; give it the same",
			       words[LENGTH], name, ours->length);
	return 0;
}

int ps_state_read(const struct ps_loader_identity *identity, const struct ps_order *order,
		  const char *name, const void *state, uint64_t size, struct ps_cursor *cursor)
{
	uint64_t words[WORDS] = { 0 };
	int err = decode_words(state, size, words);

	if (!err)
		err = check_data(identity, name, words);
	if (!err)
		err = check_order(identity, name, words);
	if (err)
		return err;
	*cursor = (struct ps_cursor){ words[EPOCH], words[POSITION] };
	err = ps_order_check_rest(order, cursor->position, name);
	/* Under version 1, ranks ended an epoch short of its tail. Such a state must still load. */
	if (err && is_version_1(words) && !ps_order_batches_left(order, cursor->position)) {
		cursor->position = order->length;
		return 0;
	}
	return err;
}
