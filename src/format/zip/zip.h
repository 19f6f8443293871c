/* SPDX-License-Identifier: MIT */
/* The members of a zip archive, as its central directory lists them. */
#ifndef PS_FORMAT_ZIP_ZIP_H
#define PS_FORMAT_ZIP_ZIP_H

#include "format/reader.h"

struct ps_zip_member {
	const char *name; /* in the directory, which the reader holds. No NUL follows it */
	uint16_t name_bytes;
	bool is_plain;	  /* neither compressed nor encrypted */
	bool is_deflated; /* and not encrypted */
	uint32_t crc;
	uint64_t bytes;		 /* in the archive */
	uint64_t contents_bytes; /* once it is decompressed */
	uint64_t header_offset;
	uint64_t limit;	 /* where the next member or the directory starts */
	uint64_t offset; /* of the data; 0 until ps_zip_locate() has found it */
};

struct ps_zip {
	struct ps_reader *reader;
	struct ps_zip_member *members; /* in the order of their names */
	uint64_t count;
	uint64_t memory_bytes; /* that the directory and the members take */
};

/* The arguments of PS_ZIP_NAME, for a message. */
#define PS_ZIP_NAME "'%.*s'"
#define PS_ZIP_NAME_OF(member) (int)ps_min((member)->name_bytes, 200), (member)->name

/* Gives 1 if the file is a zip archive whose directory has this text, 0 if not, or an error. */
int ps_zip_mentions(struct ps_reader *reader, const char *text);

/* Close the archive also after a failure. */
int ps_zip_open(struct ps_zip *zip, struct ps_reader *reader);
void ps_zip_close(struct ps_zip *zip);

/* Gives NULL if no member has this name. */
struct ps_zip_member *ps_zip_find(const struct ps_zip *zip, const char *name, uint64_t name_bytes);

bool ps_zip_name_ends(const struct ps_zip_member *member, const char *suffix);

/*
 * Sets the offset of a member's data, from its local header. A member that is not plain gives
 * -ENOTSUP, with the caller's remedy.
 */
int ps_zip_locate(const struct ps_zip *zip, struct ps_zip_member *member, const char *remedy);

/* Does the same, but also for a member that is deflated. */
int ps_zip_locate_stream(const struct ps_zip *zip, struct ps_zip_member *member,
			 const char *remedy);

/* Holds a member that has been located in the reader, and checks its CRC. */
int ps_zip_hold(const struct ps_zip *zip, const struct ps_zip_member *member, const char **data);

#endif
