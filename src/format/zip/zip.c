/* SPDX-License-Identifier: MIT */
#include "format/zip/zip.h"

#include <stdlib.h>
#include <string.h>

#define LOCAL_MAGIC "PK\3\4"
#define ENTRY_MAGIC "PK\1\2"
#define END_MAGIC "PK\5\6"
#define END64_MAGIC "PK\6\6"
#define LOCATOR_MAGIC "PK\6\7"

/* The sizes of the records, without their names, extra fields and comments. */
#define LOCAL_BYTES 30
#define ENTRY_BYTES 46
#define END_BYTES 22
#define END64_BYTES 56
#define LOCATOR_BYTES 20

#define ZIP64_FIELD 1
#define ENCRYPTED_FLAG 1
#define DEFLATE_METHOD 8

#define MAX_MEMBERS (UINT64_C(1) << 19)
#define MAX_DIRECTORY_BYTES (64 * PS_MIB)

#define DAMAGED(reader, format, ...)                                                    \
	ps_reader_fail(reader, EBADMSG,                                                 \
		       "the zip archive is damaged: " format "; get an undamaged copy", \
		       ##__VA_ARGS__)

struct directory {
	uint64_t offset, bytes, count;
	uint64_t end; /* where the records that describe the directory start */
	const char *data;
};

static uint64_t get_number(const char *record, uint64_t at, unsigned int bytes)
{
	return ps_decode(record + at, bytes, false);
}

static bool has_magic(const char *record, const char *magic)
{
	return memcmp(record, magic, strlen(magic)) == 0;
}

/* The end record is followed by a comment, and by nothing else. */
static bool find_end_record(const char *tail, uint64_t bytes, uint64_t *at)
{
	for (uint64_t comment = 0; comment + END_BYTES <= bytes; comment++) {
		*at = bytes - comment - END_BYTES;
		if (has_magic(tail + *at, END_MAGIC) && get_number(tail, *at + 20, 2) == comment)
			return true;
	}
	return false;
}

/* Gives -ENOMSG, which is not worded, if the record has no comment of up to this length. */
static int search_tail(const struct ps_reader *reader, uint64_t comment_bytes,
		       struct directory *directory)
{
	uint64_t bytes = ps_min(reader->file_bytes, END_BYTES + comment_bytes), at = 0;
	char *tail = malloc(bytes);
	int err = tail ? ps_reader_copy(reader, reader->file_bytes - bytes, bytes, tail)
		       : ps_fail_memory();

	if (!err && !find_end_record(tail, bytes, &at))
		err = -ENOMSG;
	if (!err)
		*directory = (struct directory){ .offset = get_number(tail, at + 16, 4),
						 .bytes = get_number(tail, at + 12, 4),
						 .count = get_number(tail, at + 10, 2),
						 .end = reader->file_bytes - bytes + at };
	free(tail);
	return err;
}

/* Few archives have a comment, and reading the room for one costs more than a small one's parse. */
static int read_end_record(const struct ps_reader *reader, struct directory *directory)
{
	int err = search_tail(reader, 0, directory);

	if (err == -ENOMSG)
		err = search_tail(reader, UINT16_MAX, directory);
	if (err == -ENOMSG)
		return ps_reader_fail(reader, ENODATA,
				      "the zip archive is cut short, and does not end in its "
				      "directory" PS_FETCH_AGAIN);
	return err;
}

/* Zip64 has a second end record, with wider numbers, and a locator between the two. */
static int read_end64_record(const struct ps_reader *reader, struct directory *directory)
{
	char record[END64_BYTES];
	int err;

	if (directory->end < LOCATOR_BYTES)
		return 0;
	err = ps_reader_copy(reader, directory->end - LOCATOR_BYTES, LOCATOR_BYTES, record);
	if (err || !has_magic(record, LOCATOR_MAGIC))
		return err;
	if (!ps_range_within(get_number(record, 8, 8), END64_BYTES, directory->end))
		return DAMAGED(reader, "its zip64 record lies outside it");
	directory->end = get_number(record, 8, 8);
	err = ps_reader_copy(reader, directory->end, END64_BYTES, record);
	if (err)
		return err;
	if (!has_magic(record, END64_MAGIC))
		return DAMAGED(reader, "its zip64 record is not at offset %" PRIu64,
			       directory->end);
	directory->count = get_number(record, 32, 8);
	directory->bytes = get_number(record, 40, 8);
	directory->offset = get_number(record, 48, 8);
	return 0;
}

static int hold_directory(struct ps_reader *reader, struct directory *directory)
{
	int err = read_end_record(reader, directory);

	if (!err)
		err = read_end64_record(reader, directory);
	if (err)
		return err;
	if (directory->offset > directory->end ||
	    directory->bytes != directory->end - directory->offset)
		return DAMAGED(reader, "its directory is not where its last record says");
	if (directory->count > directory->bytes / ENTRY_BYTES)
		return DAMAGED(reader, "its directory has no room for %" PRIu64 " members",
			       directory->count);
	if (directory->count > MAX_MEMBERS || directory->bytes > MAX_DIRECTORY_BYTES)
		return ps_reader_fail(reader, EFBIG,
				      "its zip directory is above the limit of %" PRIu64
				      " members or %" PRIu64 " MiB; split the file",
				      MAX_MEMBERS, MAX_DIRECTORY_BYTES / PS_MIB);
	return ps_reader_hold(reader, directory->offset, directory->bytes, &directory->data);
}

int ps_zip_mentions(struct ps_reader *reader, const char *text)
{
	struct directory directory;
	int err;

	if (!ps_reader_has(reader, 0, PS_MAGIC(LOCAL_MAGIC)))
		return 0;
	err = hold_directory(reader, &directory);
	return err ? err : memmem(directory.data, directory.bytes, text, strlen(text)) != NULL;
}

/* The zip64 field has those of the three numbers that are all ones in the entry, in order. */
static bool widen_numbers(const char *extra, uint64_t bytes, uint64_t numbers[3])
{
	uint64_t at = 0, end = 0;

	for (uint64_t field = 0; !end && field + 4 <= bytes;
	     field += 4 + get_number(extra, field + 2, 2)) {
		if (get_number(extra, field, 2) == ZIP64_FIELD) {
			at = field + 4;
			end = ps_min(at + get_number(extra, field + 2, 2), bytes);
		}
	}
	for (unsigned int i = 0; i < 3; i++) {
		if (numbers[i] != UINT32_MAX)
			continue;
		if (at + 8 > end)
			return false;
		numbers[i] = get_number(extra, at, 8);
		at += 8;
	}
	return true;
}

/* Gives the size of the entry, or 0 if it is damaged. */
static uint64_t read_entry(const char *entry, uint64_t room, struct ps_zip_member *member)
{
	uint64_t numbers[3], extra_bytes, bytes;

	if (room < ENTRY_BYTES || !has_magic(entry, ENTRY_MAGIC))
		return 0;
	member->name = entry + ENTRY_BYTES;
	member->name_bytes = (uint16_t)get_number(entry, 28, 2);
	member->is_plain = !(get_number(entry, 8, 2) & ENCRYPTED_FLAG) && !get_number(entry, 10, 2);
	member->is_deflated = !(get_number(entry, 8, 2) & ENCRYPTED_FLAG) &&
			      get_number(entry, 10, 2) == DEFLATE_METHOD;
	member->crc = (uint32_t)get_number(entry, 16, 4);
	extra_bytes = get_number(entry, 30, 2);
	bytes = ENTRY_BYTES + member->name_bytes + extra_bytes + get_number(entry, 32, 2);
	numbers[0] = get_number(entry, 24, 4); /* the size once it is unpacked */
	numbers[1] = get_number(entry, 20, 4);
	numbers[2] = get_number(entry, 42, 4);
	if (bytes > room ||
	    !widen_numbers(member->name + member->name_bytes, extra_bytes, numbers) ||
	    (member->is_plain && numbers[0] != numbers[1]))
		return 0;
	member->contents_bytes = numbers[0];
	member->bytes = numbers[1];
	member->header_offset = numbers[2];
	return bytes;
}

static int read_entries(struct ps_zip *zip, const struct directory *directory)
{
	uint64_t at = 0;

	for (; zip->count < directory->count; zip->count++) {
		uint64_t bytes = read_entry(directory->data + at, directory->bytes - at,
					    &zip->members[zip->count]);

		if (!bytes)
			return DAMAGED(zip->reader,
				       "its directory has no valid entry at offset %" PRIu64,
				       directory->offset + at);
		at += bytes;
	}
	if (at < directory->bytes)
		return DAMAGED(zip->reader,
			       "its directory has more than the %" PRIu64 " members that it claims",
			       zip->count);
	return 0;
}

static int compare_offsets(const void *a, const void *b)
{
	return ps_compare(((const struct ps_zip_member *)a)->header_offset,
			  ((const struct ps_zip_member *)b)->header_offset);
}

static int compare_names(const void *left, const void *right)
{
	const struct ps_zip_member *a = left, *b = right;
	int order = memcmp(a->name, b->name, ps_min(a->name_bytes, b->name_bytes));

	return order ? order : ps_compare(a->name_bytes, b->name_bytes);
}

static int fail_overlap(const struct ps_zip *zip, const struct ps_zip_member *member)
{
	return DAMAGED(zip->reader, "its member " PS_ZIP_NAME " runs into what follows it",
		       PS_ZIP_NAME_OF(member));
}

static int set_limits(struct ps_zip *zip, uint64_t limit)
{
	qsort(zip->members, zip->count, sizeof(*zip->members), compare_offsets);
	for (uint64_t i = zip->count; i--;) {
		struct ps_zip_member *member = &zip->members[i];

		if (!ps_range_within(member->header_offset, LOCAL_BYTES + member->name_bytes,
				     limit))
			return fail_overlap(zip, member);
		member->limit = limit;
		limit = member->header_offset;
	}
	return 0;
}

static int sort_by_name(struct ps_zip *zip)
{
	qsort(zip->members, zip->count, sizeof(*zip->members), compare_names);
	for (uint64_t i = 1; i < zip->count; i++)
		if (compare_names(&zip->members[i - 1], &zip->members[i]) == 0)
			return DAMAGED(zip->reader, "its member " PS_ZIP_NAME " occurs twice",
				       PS_ZIP_NAME_OF(&zip->members[i]));
	return 0;
}

int ps_zip_open(struct ps_zip *zip, struct ps_reader *reader)
{
	struct directory directory;
	int err = hold_directory(reader, &directory);

	*zip = (struct ps_zip){ .reader = reader };
	if (err)
		return err;
	zip->members = calloc(directory.count + 1, sizeof(*zip->members));
	zip->memory_bytes = directory.bytes + directory.count * sizeof(*zip->members);
	err = zip->members ? read_entries(zip, &directory) : ps_fail_memory();
	if (!err)
		err = set_limits(zip, directory.offset);
	return err ? err : sort_by_name(zip);
}

void ps_zip_close(struct ps_zip *zip)
{
	free(zip->members);
}

struct ps_zip_member *ps_zip_find(const struct ps_zip *zip, const char *name, uint64_t name_bytes)
{
	const struct ps_zip_member wanted = { .name = name, .name_bytes = (uint16_t)name_bytes };

	if (name_bytes > UINT16_MAX)
		return NULL;
	return bsearch(&wanted, zip->members, zip->count, sizeof(wanted), compare_names);
}

bool ps_zip_name_ends(const struct ps_zip_member *member, const char *suffix)
{
	size_t bytes = strlen(suffix);

	return member->name_bytes >= bytes &&
	       memcmp(member->name + member->name_bytes - bytes, suffix, bytes) == 0;
}

/* The local header repeats the name, which shows that the directory points at the right place. */
static int check_local_header(const struct ps_zip *zip, struct ps_zip_member *member,
			      const char *header)
{
	uint64_t offset = member->header_offset + LOCAL_BYTES + member->name_bytes +
			  get_number(header, 28, 2);

	if (!has_magic(header, LOCAL_MAGIC) ||
	    get_number(header, 8, 2) != (member->is_deflated ? DEFLATE_METHOD : 0) ||
	    get_number(header, 26, 2) != member->name_bytes ||
	    memcmp(header + LOCAL_BYTES, member->name, member->name_bytes) != 0)
		return DAMAGED(zip->reader,
			       "its member " PS_ZIP_NAME " is not at offset %" PRIu64
			       ", where the directory puts it",
			       PS_ZIP_NAME_OF(member), member->header_offset);
	if (!ps_range_within(offset, member->bytes, member->limit))
		return fail_overlap(zip, member);
	member->offset = offset;
	return 0;
}

static int locate_member(const struct ps_zip *zip, struct ps_zip_member *member)
{
	uint64_t bytes = LOCAL_BYTES + member->name_bytes;
	char *header;
	int err;

	if (member->offset)
		return 0;
	header = malloc(bytes);
	err = header ? ps_reader_copy(zip->reader, member->header_offset, bytes, header)
		     : ps_fail_memory();
	if (!err)
		err = check_local_header(zip, member, header);
	free(header);
	return err;
}

int ps_zip_locate(const struct ps_zip *zip, struct ps_zip_member *member, const char *remedy)
{
	if (!member->is_plain)
		return ps_reader_fail(zip->reader, ENOTSUP,
				      "its member " PS_ZIP_NAME " is compressed or encrypted; %s",
				      PS_ZIP_NAME_OF(member), remedy);
	return locate_member(zip, member);
}

int ps_zip_locate_stream(const struct ps_zip *zip, struct ps_zip_member *member, const char *remedy)
{
	if (!member->is_plain && !member->is_deflated)
		return ps_reader_fail(
			zip->reader, ENOTSUP,
			"its member " PS_ZIP_NAME
			" is encrypted, or compressed by another method than deflate; %s",
			PS_ZIP_NAME_OF(member), remedy);
	return locate_member(zip, member);
}

static uint32_t compute_crc32(const char *data, uint64_t bytes)
{
	uint32_t table[256], crc = UINT32_MAX;

	for (uint32_t byte = 0; byte < PS_COUNT(table); byte++) {
		table[byte] = byte;
		for (unsigned int bit = 0; bit < 8; bit++)
			table[byte] = table[byte] >> 1 ^ (table[byte] & 1 ? 0xedb88320 : 0);
	}
	for (uint64_t i = 0; i < bytes; i++)
		crc = crc >> 8 ^ table[(crc ^ (unsigned char)data[i]) & UINT8_MAX];
	return ~crc;
}

/* PyTorch can be told to compute no CRCs, and then writes 0. */
int ps_zip_hold(const struct ps_zip *zip, const struct ps_zip_member *member, const char **data)
{
	int err = ps_reader_hold(zip->reader, member->offset, member->bytes, data);

	if (!err && member->crc && member->crc != compute_crc32(*data, member->bytes))
		return DAMAGED(zip->reader, "its member " PS_ZIP_NAME " fails its CRC check",
			       PS_ZIP_NAME_OF(member));
	return err;
}
