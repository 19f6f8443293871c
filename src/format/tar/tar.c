/* SPDX-License-Identifier: MIT */
#include "format/tar/tar.h"

#include "format/signatures.h"

#include <stdlib.h>
#include <string.h>

#define BLOCK UINT64_C(512)
#define LONGEST_NAME 4096
#define LONGEST_EXTENDED_HEADER PS_MIB

/* Writers pad an archive to a record. One beyond the usual sizes is a power of two. */
#define USUAL_RECORD (64 * PS_KIB)
#define LONGEST_RECORD (16 * PS_MIB)

/* The headers of small members are read many at a time, and those of large ones alone. */
#define WINDOW_BYTES (64 * PS_KIB)
#define SMALL_MEMBER (4 * PS_KIB)

struct header {
	char name[100], mode[8], owner[8], group[8], size[12], time[12], checksum[8], type;
	char link[100], magic[8], owner_name[32], group_name[32], major[8], minor[8];
	char prefix[155], padding[12];
};

/* The extended headers before a member say these things of it. */
struct overrides {
	bool any, has_name, has_bytes, sparse;
	uint64_t bytes;
};

struct walk {
	const struct ps_reader *reader;
	uint64_t at;	     /* The next header is at this offset. */
	uint64_t last_bytes; /* This follows the size of the larger recent members. */
	struct overrides next;
	char name[LONGEST_NAME + 1]; /* This is the name of the latest member. */
	uint64_t window_at, window_bytes;
	char window[WINDOW_BYTES];
};

static int fail_cut(const struct walk *walk, const char *where)
{
	return ps_reader_fail(walk->reader, ENODATA,
			      "it is cut after %" PRIu64 " bytes, %s member " PS_NAME
			      "; fetch or write it again",
			      walk->reader->file_bytes, where, walk->name);
}

static int fail_damaged(const struct walk *walk, const char *what)
{
	return ps_reader_fail(walk->reader, EBADMSG,
			      "%s at offset %" PRIu64 ", after member " PS_NAME
			      "; fetch or write it again",
			      what, walk->at, walk->name);
}

static int fail_no_tar(const struct ps_reader *reader)
{
	static const char *const compressed[] = { "gzip", "zstd", "xz", "LZ4", "bzip2" };
	const char *format = NULL;
	int err = ps_signature_find(reader, &format);

	if (err)
		return err;
	for (size_t i = 0; format && i < PS_COUNT(compressed); i++)
		if (strcmp(format, compressed[i]) == 0)
			return ps_reader_fail(reader, ENOTSUP,
					      "it is compressed with %s, so its members cannot be "
					      "read in any order; decompress it to a plain .tar",
					      format);
	if (format && strcmp(format, "tar") != 0)
		return ps_reader_fail(
			reader, EBADMSG,
			"its format is %s, not tar; check the path, or fetch the data", format);
	return ps_reader_fail(reader, EBADMSG, "it %s; check the path, or fetch or write it again",
			      reader->file_bytes ? "does not start with a whole tar header"
						 : "is empty");
}

/* The range lies within the file, and is no longer than the window. */
static int view_range(struct walk *walk, uint64_t at, uint64_t length, const char **data)
{
	if (at < walk->window_at || at + length > walk->window_at + walk->window_bytes) {
		uint64_t wanted = walk->last_bytes < SMALL_MEMBER ? WINDOW_BYTES : SMALL_MEMBER;
		int err;

		walk->window_at = at;
		walk->window_bytes = ps_min(ps_max(wanted, length), walk->reader->file_bytes - at);
		err = ps_reader_copy(walk->reader, at, walk->window_bytes, walk->window);
		if (err)
			return err;
	}
	*data = walk->window + (at - walk->window_at);
	return 0;
}

static bool is_zero(const char *data, uint64_t length)
{
	return !data[0] && memcmp(data, data + 1, length - 1) == 0;
}

/* Reads digits up to the first other character, and gives how many there were, or 0. */
static size_t parse_digits(const char *text, size_t length, unsigned int base, uint64_t *number)
{
	size_t at = 0;

	for (*number = 0; at < length && text[at] >= '0' && text[at] < '0' + (int)base; at++)
		if (!ps_multiply(*number, base, number) ||
		    !ps_add(*number, (uint64_t)(text[at] - '0'), number))
			return 0;
	return at;
}

/* A number is octal text, or in GNU's form big-endian bytes after 0x80. */
static bool parse_number(const char *field, size_t length, uint64_t *number)
{
	size_t at = 0;

	if ((unsigned char)field[0] == 0x80 && length > sizeof(*number) + 1) {
		*number = ps_decode(field + length - sizeof(*number), sizeof(*number), true);
		return is_zero(field + 1, length - sizeof(*number) - 1);
	}
	while (at < length && field[at] == ' ')
		at++;
	at += parse_digits(field + at, length - at, 8, number);
	return at == length || !field[at] || field[at] == ' ';
}

/* Some old writers summed signed characters. */
static bool has_checksum(const struct header *header)
{
	const unsigned char *bytes = (const unsigned char *)header;
	unsigned int sum = 0, high = 0;
	uint64_t stored;

	for (size_t i = 0; i < BLOCK; i++) {
		sum += bytes[i];
		high += bytes[i] >> 7;
	}
	for (size_t i = 0; i < sizeof(header->checksum); i++)
		sum += ' ' - (unsigned char)header->checksum[i];
	return parse_number(header->checksum, sizeof(header->checksum), &stored) &&
	       (stored == sum || stored == sum - 256 * high);
}

static int override_name(struct walk *walk, const char *name, uint64_t length)
{
	length = strnlen(name, length);
	if (length > LONGEST_NAME)
		return fail_damaged(walk, "a name is longer than any path");
	memcpy(walk->name, name, length);
	walk->name[length] = '\0';
	walk->next.has_name = true;
	return 0;
}

static bool skip_prefix(const char **text, const char *end, const char *prefix)
{
	size_t length = strlen(prefix);

	if ((size_t)(end - *text) < length || memcmp(*text, prefix, length) != 0)
		return false;
	*text += length;
	return true;
}

/* The text is "keyword=value". An empty value leaves what the member's own header says. */
static int take_pax_record(struct walk *walk, const char *text, const char *end)
{
	if (skip_prefix(&text, end, "GNU.sparse.")) {
		walk->next.sparse = true;
		return skip_prefix(&text, end, "name=") ? override_name(walk, text, end - text) : 0;
	}
	if (skip_prefix(&text, end, "path="))
		return text == end || (walk->next.sparse && walk->next.has_name)
			       ? 0
			       : override_name(walk, text, end - text);
	if (!skip_prefix(&text, end, "size=") || text == end)
		return 0;
	walk->next.has_bytes = true;
	if (parse_digits(text, end - text, 10, &walk->next.bytes) != (size_t)(end - text))
		return fail_damaged(walk, "a PAX header has a size that is no number");
	return 0;
}

/* Each record is "length keyword=value\n", and its length counts all of that. */
static int take_pax_header(struct walk *walk, const char *text, uint64_t bytes)
{
	int err = 0;

	for (uint64_t at = 0, length; !err && at < bytes && text[at]; at += length) {
		size_t digits = parse_digits(text + at, bytes - at, 10, &length);

		if (!digits || length > bytes - at || length < digits + 2 ||
		    text[at + digits] != ' ' || text[at + length - 1] != '\n')
			return fail_damaged(walk, "a PAX header is damaged");
		err = take_pax_record(walk, text + at + digits + 1, text + at + length - 1);
	}
	return err;
}

static int parse_extended_header(struct walk *walk, char type, const char *text, uint64_t bytes)
{
	int err;

	if (type == 'L')
		return override_name(walk, text, bytes);
	err = type == 'K' ? 0 : take_pax_header(walk, text, bytes);
	if (!err && type == 'g' && (walk->next.has_name || walk->next.has_bytes))
		return fail_damaged(walk, "a global header gives all members one name or size");
	return err;
}

static int take_extended_header(struct walk *walk, char type, uint64_t bytes)
{
	uint64_t at = walk->at + BLOCK;
	const char *text = NULL;
	char *copy = NULL;
	int err;

	if (!ps_range_within(at, bytes, walk->reader->file_bytes))
		return fail_cut(walk, "after");
	if (bytes > LONGEST_EXTENDED_HEADER)
		return fail_damaged(walk, "an extended header is longer than 1 MiB");
	if (bytes <= WINDOW_BYTES) {
		err = view_range(walk, at, bytes, &text);
	} else {
		text = copy = malloc(bytes);
		err = copy ? ps_reader_copy(walk->reader, at, bytes, copy) : ps_fail_memory();
	}
	if (!err)
		err = parse_extended_header(walk, type, text, bytes);
	free(copy);
	walk->next.any |= type != 'g';
	walk->at = at + ps_round_up(bytes, BLOCK);
	return err;
}

/* GNU's headers have times where ustar's have the start of the name. */
static void take_name(struct walk *walk, const struct header *header)
{
	bool has_prefix = memcmp(header->magic, "ustar", sizeof("ustar")) == 0 && header->prefix[0];
	char *end = walk->name;

	if (has_prefix) {
		end = mempcpy(end, header->prefix, strnlen(header->prefix, sizeof(header->prefix)));
		*end++ = '/';
	}
	end = mempcpy(end, header->name, strnlen(header->name, sizeof(header->name)));
	*end = '\0';
}

static enum ps_tar_kind kind_of(const struct walk *walk, char type)
{
	if (type == 'S' || walk->next.sparse)
		return PS_TAR_SPARSE;
	if (type == '1' || type == '2')
		return PS_TAR_LINK;
	return !type || type == '0' || type == '7' ? PS_TAR_FILE : PS_TAR_OTHER;
}

/* The map of one of GNU's sparse members may go on in blocks that its size does not count. */
static int skip_sparse_map(struct walk *walk, const struct header *header, uint64_t *at)
{
	const size_t continues_in_header = 482, continues_in_block = 504;
	bool continues = header->type == 'S' && ((const char *)header)[continues_in_header];

	for (const char *block; continues; *at += BLOCK) {
		int err = ps_range_within(*at, BLOCK, walk->reader->file_bytes)
				  ? view_range(walk, *at, BLOCK, &block)
				  : fail_cut(walk, "within");

		if (err)
			return err;
		continues = block[continues_in_block];
	}
	return 0;
}

static int take_member(struct walk *walk, const struct header *header, uint64_t bytes,
		       struct ps_tar_member *member)
{
	bool has_data = header->type < '1' || header->type > '6';
	int err;

	if (!walk->next.has_name)
		take_name(walk, header);
	if (walk->next.has_bytes)
		bytes = walk->next.bytes;
	*member = (struct ps_tar_member){ .name = walk->name,
					  .offset = walk->at + BLOCK,
					  .bytes = has_data ? bytes : 0,
					  .kind = kind_of(walk, header->type) };
	err = skip_sparse_map(walk, header, &member->offset);
	if (err)
		return err;
	if (!ps_range_within(member->offset, member->bytes, walk->reader->file_bytes))
		return fail_cut(walk, "within");
	walk->at = member->offset + ps_round_up(member->bytes, BLOCK);
	walk->last_bytes = ps_max(member->bytes, walk->last_bytes / 2);
	walk->next = (struct overrides){ 0 };
	return 0;
}

/* More zeros than a record explains are a hole, as a download or a crash leaves one. */
static bool is_padding(uint64_t zeros, uint64_t file_bytes)
{
	uint64_t power_of_two = file_bytes & -file_bytes;

	return zeros < ps_clamp(power_of_two, USUAL_RECORD, LONGEST_RECORD);
}

/* Members behind the end, as in archives that were joined with cat, would be lost unnoticed. */
static int check_end(struct walk *walk)
{
	uint64_t end = walk->reader->file_bytes;

	if (end - walk->at < 2 * BLOCK)
		return fail_cut(walk, "after");
	if (walk->next.any || !is_padding(end - walk->at - 2 * BLOCK, end))
		return fail_damaged(walk, "there are zeros in place of a header");
	for (uint64_t at = walk->at; at < end; at += WINDOW_BYTES) {
		uint64_t length = ps_min(end - at, WINDOW_BYTES);
		const char *data;
		int err = view_range(walk, at, length, &data);

		if (err)
			return err;
		if (!is_zero(data, length))
			return ps_reader_fail(walk->reader, EBADMSG,
					      "more follows its end at offset %" PRIu64
					      ", after member " PS_NAME
					      "; fetch it again, or join archives with tar -A",
					      walk->at, walk->name);
	}
	return 0;
}

static int read_header(struct walk *walk, struct header *header)
{
	const char *block;
	int err;

	if (!ps_range_within(walk->at, BLOCK, walk->reader->file_bytes))
		return walk->at ? fail_cut(walk, "after") : fail_no_tar(walk->reader);
	err = view_range(walk, walk->at, BLOCK, &block);
	if (!err)
		memcpy(header, block, BLOCK);
	return err;
}

static int take_entry(struct walk *walk, const struct header *header, ps_tar_visitor *visit,
		      void *context)
{
	struct ps_tar_member member;
	uint64_t bytes;
	int err;

	if (!has_checksum(header) || !parse_number(header->size, sizeof(header->size), &bytes))
		return walk->at ? fail_damaged(walk, "a header is damaged")
				: fail_no_tar(walk->reader);
	if (header->type == 'M')
		return ps_reader_fail(walk->reader, ENOTSUP,
				      "it is one of several volumes; pack its members anew");
	if (header->type && strchr("xXgLK", header->type))
		return take_extended_header(walk, header->type, bytes);
	err = take_member(walk, header, bytes, &member);
	return err ? err : visit(&member, context);
}

int ps_tar_walk(const struct ps_reader *reader, ps_tar_visitor *visit, void *context)
{
	struct walk *walk = calloc(1, sizeof(*walk));
	struct header header = { 0 };
	int err;

	if (!walk)
		return ps_fail_memory();
	walk->reader = reader;
	err = read_header(walk, &header);
	while (!err && !is_zero((const char *)&header, BLOCK)) {
		err = take_entry(walk, &header, visit, context);
		if (!err)
			err = read_header(walk, &header);
	}
	if (!err)
		err = check_end(walk);
	free(walk);
	return err;
}
