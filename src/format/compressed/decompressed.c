/* SPDX-License-Identifier: MIT */
#include "format/compressed/decompressed.h"

#include "base/arena.h"
#include "base/interrupt.h"
#include "format/compressed/spool.h"
#include "format/reader.h"
#include "source/channels.h"

#include <stdlib.h>
#include <string.h>

/* A request is a read from the page cache. */
#define CHEAP_GAP (4 * PS_KIB)

/* Deflate cannot shrink anything further than this. */
#define BEST_DEFLATE_RATIO 1032

#define MOST_NAME_BYTES 200

/* A lane that waits for another's decoding looks so often whether it has been cancelled. */
#define PATIENCE (PS_SECOND / 50)

enum member_state {
	UNTOUCHED,
	DECODING,
	SPOOLED,
};

struct member {
	struct ps_compressed stream;
	const char *name; /* This is NULL if the stream is the whole file. */
	uint64_t start, bytes;
	_Atomic enum member_state state;
};

struct decompressed_file {
	struct pinstage_file base;
	struct pinstage_file *stored;
	uint64_t stored_bytes;
	struct member *members;
	uint64_t count;
	struct ps_arena names;

	/* This lock guards the states, the spool's growth and the failure. It is taken alone. */
	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct ps_spool spool;
	struct ps_error failure; /* The latest request that failed did so with this. */
};

/* A sink has this context while a member is decoded. */
struct decoding {
	struct decompressed_file *file;
	const struct member *member;
	const atomic_bool *unwanted;
	uint64_t next_look; /* Asking whether to give up is too slow to be done for every block. */
};

static struct decompressed_file *file_of(const struct pinstage_file *base)
{
	return (struct decompressed_file *)base;
}

static int check_stored(const struct decompressed_file *file, uint64_t launched_at, uint64_t bytes)
{
	return ps_file_check_version(file->stored, launched_at, bytes, file->stored_bytes);
}

/* What seems damaged may only have been written meanwhile, and then that is the error. */
static int blame_member(const struct decompressed_file *file, const struct member *member, int err)
{
	struct ps_error error;
	int changed;

	if (!err)
		return 0;
	if (member->name)
		ps_error_word("member " PS_NAME ": %s", member->name, pinstage_last_error());
	ps_error_word("%s: %s", file->base.name, pinstage_last_error());
	ps_error_save(&error, err);
	changed = check_stored(file, PS_NEVER, member->stream.length);
	return changed ? changed : ps_error_raise(&error);
}

static int fail_size(const struct member *member)
{
	return ps_fail(EBADMSG,
		       "it does not have the %" PRIu64
		       " bytes that the directory says; get an undamaged copy",
		       member->bytes);
}

static int fail_cancelled(void)
{
	return ps_fail(ECANCELED, "the transfer was cancelled");
}

/* A whole file is decoded on a caller's thread, by a call that has no timeout. */
static int grow_spool(struct decoding *decoding, uint64_t bytes)
{
	if (decoding->file->spool.room && ps_now() >= decoding->next_look) {
		if (ps_interrupted())
			return ps_fail(EINTR, "decompressing it was interrupted");
		decoding->next_look = ps_now() + PS_INTERRUPT_INTERVAL;
	}
	return ps_spool_reserve(&decoding->file->spool, bytes);
}

static int spool_block(void *context, const char *data, uint64_t offset, uint64_t length)
{
	struct decoding *decoding = context;
	const struct member *member = decoding->member;
	struct ps_spool *spool = &decoding->file->spool;
	int err = 0;

	if (decoding->unwanted && *decoding->unwanted)
		return fail_cancelled();
	if (!member->name)
		err = grow_spool(decoding, offset + length);
	else if (offset + length > member->bytes)
		err = fail_size(member);
	return err ? err : ps_spool_write(spool, data, member->start + offset, length);
}

static int decode_member(struct decompressed_file *file, struct member *member,
			 const atomic_bool *unwanted)
{
	struct decoding decoding = { .file = file, .member = member, .unwanted = unwanted };
	const struct ps_stream_sink sink = { .take = spool_block, .context = &decoding };
	uint64_t bytes = 0;
	int err = ps_stream_decode(file->stored, &member->stream, &sink, &bytes);

	if (!member->name)
		member->bytes = bytes;
	if (!err)
		err = bytes == member->bytes ? ps_spool_sync(&file->spool) : fail_size(member);
	return err ? blame_member(file, member, err)
		   : check_stored(file, PS_NEVER, member->stream.length);
}

/* Returns 1 if the caller is now to decode the member, 0 if that has been done, or an error. */
static int claim_member(struct decompressed_file *file, struct member *member,
			const atomic_bool *unwanted)
{
	int result = 0;

	pthread_mutex_lock(&file->lock);
	while (member->state == DECODING && !(unwanted && *unwanted))
		ps_wait_until(&file->changed, &file->lock, ps_now() + PATIENCE);
	if (unwanted && *unwanted)
		result = fail_cancelled();
	else if (member->state == UNTOUCHED)
		result = ps_spool_reserve(&file->spool, file->base.bytes);
	if (!result && member->state == UNTOUCHED) {
		member->state = DECODING;
		result = 1;
	}
	pthread_mutex_unlock(&file->lock);
	return result < 0 ? blame_member(file, member, result) : result;
}

static int spool_member(struct decompressed_file *file, struct member *member,
			const atomic_bool *unwanted)
{
	int err = member->state == SPOOLED ? 0 : claim_member(file, member, unwanted);

	if (err <= 0)
		return err;
	err = decode_member(file, member, unwanted);
	pthread_mutex_lock(&file->lock);
	member->state = err ? UNTOUCHED : SPOOLED;
	pthread_cond_broadcast(&file->changed);
	pthread_mutex_unlock(&file->lock);
	return err;
}

/* Returns the last member that starts at or before the offset. */
static struct member *member_at(const struct decompressed_file *file, uint64_t offset)
{
	uint64_t low = 0, high = file->count;

	while (high - low > 1) {
		uint64_t middle = low + (high - low) / 2;

		if (file->members[middle].start <= offset)
			low = middle;
		else
			high = middle;
	}
	return &file->members[low];
}

static int read_member(struct decompressed_file *file, struct member *member,
		       struct ps_gathered range, const atomic_bool *unwanted)
{
	int err;

	if (member->stream.method == PS_STREAM_STORED)
		return ps_file_read(file->stored, range.data,
				    member->stream.offset + range.offset - member->start,
				    range.length);
	err = spool_member(file, member, unwanted);
	if (err)
		return err;
	return blame_member(file, member,
			    ps_spool_read(&file->spool, range.data, range.offset, range.length));
}

static int read_members(struct decompressed_file *file, struct ps_gathered rest,
			const atomic_bool *unwanted)
{
	int err = 0;

	if (!ps_range_within(rest.offset, rest.length, file->base.bytes))
		return ps_file_fail_shrank(&file->base, file->base.bytes,
					   rest.offset + rest.length);
	while (!err && rest.length) {
		struct member *member = member_at(file, rest.offset);
		uint64_t length = ps_min(rest.length, member->start + member->bytes - rest.offset);

		err = read_member(file, member,
				  (struct ps_gathered){ rest.data, rest.offset, length }, unwanted);
		rest = (struct ps_gathered){ rest.data + length, rest.offset + length,
					     rest.length - length };
	}
	return err;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the call writes through the range */
static int read_range(struct pinstage_file *base, char *data, uint64_t offset, uint64_t length)
{
	return read_members(file_of(base), (struct ps_gathered){ data, offset, length }, NULL);
}

static void read_requests(struct ps_channel *channel, struct ps_request *requests,
			  unsigned int count)
{
	for (struct ps_request *request = requests; request < requests + count; request++) {
		struct decompressed_file *file = file_of(request->file);
		struct ps_gathered range = { request->data, request->offset, request->needed };
		int err = read_members(file, range, request->unwanted);

		if (err && err != -ECANCELED) {
			pthread_mutex_lock(&file->lock);
			ps_error_save(&file->failure, err);
			pthread_mutex_unlock(&file->lock);
		}
		request->errnum = -err;
		request->done = err ? 0 : request->needed;
		ps_channel_finish(channel, request);
	}
}

static int explain_failure(const struct ps_request *request)
{
	struct decompressed_file *file = file_of(request->file);
	int err = 0;

	pthread_mutex_lock(&file->lock);
	if (request->errnum == -file->failure.code)
		err = ps_error_raise(&file->failure);
	pthread_mutex_unlock(&file->lock);
	return err;
}

static int get_size(struct pinstage_file *base, uint64_t *bytes)
{
	*bytes = base->bytes;
	return 0;
}

static int check_version(struct pinstage_file *base, uint64_t launched_at, uint64_t bytes,
			 uint64_t end)
{
	(void)end;
	return check_stored(file_of(base), launched_at, bytes);
}

static int refuse_writer(struct pinstage_file *base, struct pinstage_file **writer)
{
	(void)writer;
	return ps_fail(ENOTSUP, "%s is compressed, so it cannot be changed in place; decompress it",
		       base->name);
}

/* The parent goes on writing to the spool of an archive, so the child makes its own. */
static void inherit_file(struct pinstage_file *base)
{
	struct decompressed_file *file = file_of(base);

	ps_file_inherit(file->stored);
	pthread_mutex_init(&file->lock, NULL);
	pthread_cond_init(&file->changed, NULL);
	if (!file->count || !file->members->name)
		return;
	ps_spool_close(&file->spool);
	for (uint64_t i = 0; i < file->count; i++)
		file->members[i].state = UNTOUCHED;
}

static void free_file(struct pinstage_file *base)
{
	struct decompressed_file *file = file_of(base);

	ps_spool_close(&file->spool);
	pthread_cond_destroy(&file->changed);
	pthread_mutex_destroy(&file->lock);
	ps_arena_free(&file->names);
	pinstage_file_release(file->stored);
	free(file->members);
	free(file);
}

static const struct ps_source decompressed_source = {
	.channel_bytes = sizeof(struct ps_channel),
	.queue = read_requests,
	.explain = explain_failure,
	.read = read_range,
	.size = get_size,
	.check_version = check_version,
	.open_writer = refuse_writer,
	.inherit = inherit_file,
	.close = free_file,
};

bool ps_file_is_decompressed(const struct pinstage_file *file)
{
	return file->source == &decompressed_source;
}

int ps_decompressed_new(struct pinstage_file *archive, struct pinstage_file **out)
{
	struct decompressed_file *file = calloc(1, sizeof(*file));

	if (!file)
		return ps_fail_memory();
	ps_object_hold(&archive->object);
	ps_file_init(&file->base, &decompressed_source, archive->name,
		     archive->flags | PINSTAGE_FILE_SAME_VERSION);
	file->base.readable = true;
	file->base.regular = true;
	file->base.cheap_gap = CHEAP_GAP;
	file->base.version = archive->version;
	file->base.version_may_repeat = archive->version_may_repeat;
	file->stored = archive;
	file->stored_bytes = archive->bytes;
	pthread_mutex_init(&file->lock, NULL);
	pthread_cond_init(&file->changed, NULL);
	*out = &file->base;
	return 0;
}

static struct member *add_member(struct decompressed_file *file, const struct ps_compressed *stream)
{
	struct member *members = ps_grow(file->members, file->count, sizeof(*members));

	if (!members)
		return NULL;
	file->members = members;
	members[file->count] = (struct member){ .stream = *stream, .start = file->base.bytes };
	return &members[file->count++];
}

/* Members do not overlap in their archive, so the ratio keeps their sum from overflowing. */
int ps_decompressed_add(struct pinstage_file *base, const struct ps_compressed *stream,
			uint64_t bytes, const char *name, size_t name_bytes)
{
	struct decompressed_file *file = file_of(base);
	const char *copy = ps_arena_copy(&file->names, name, ps_min(name_bytes, MOST_NAME_BYTES));
	struct member *member = copy ? add_member(file, stream) : NULL;

	if (!member)
		return ps_fail_memory();
	member->name = copy;
	member->bytes = bytes;
	if (bytes / BEST_DEFLATE_RATIO > stream->length)
		return blame_member(file, member, fail_size(member));
	base->bytes += bytes;
	return 0;
}

int ps_decompressed_peek(struct pinstage_file *base, char *data, uint64_t length)
{
	struct decompressed_file *file = file_of(base);
	const struct member *member = &file->members[file->count - 1];
	uint64_t bytes = length;
	int err;

	if (member->stream.method == PS_STREAM_STORED || !length)
		return read_range(base, data, member->start, length);
	err = ps_stream_peek(file->stored, &member->stream, data, &bytes);
	return blame_member(file, member, err || bytes == length ? err : fail_size(member));
}

/* Only decoding tells the size of the contents, so it cannot wait for the first read. */
int ps_decompressed_of_stream(struct pinstage_file *stored, const struct ps_compressed *stream,
			      struct pinstage_file **out)
{
	struct pinstage_file *file;
	struct member *member;
	int err = ps_decompressed_new(stored, &file);

	if (err)
		return err;
	member = add_member(file_of(file), stream);
	err = member ? decode_member(file_of(file), member, NULL) : ps_fail_memory();
	if (err) {
		pinstage_file_release(file);
		return err;
	}
	member->state = SPOOLED;
	file->bytes = member->bytes;
	*out = file;
	return 0;
}
