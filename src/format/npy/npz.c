/* SPDX-License-Identifier: MIT */
/* A zip archive with a .npy file for each array. Its other members are passed over. */
#include "format/compressed/decompressed.h"
#include "format/npy/npy.h"

#define EMPTY_ARCHIVE "PK\5\6\0\0\0\0\0\0\0\0"

static bool has_deflated_array(const struct ps_zip *zip)
{
	for (uint64_t i = 0; i < zip->count; i++)
		if (zip->members[i].is_deflated &&
		    ps_zip_name_ends(&zip->members[i], PS_NPY_SUFFIX))
			return true;
	return false;
}

/* Afterwards the member's range is that of its contents in the decompressed file. */
static int move_member(const struct ps_contents *contents, struct ps_zip_member *member)
{
	struct pinstage_file *decompressed = contents->decompressed;
	const struct ps_compressed stream = {
		.method = member->is_deflated ? PS_STREAM_DEFLATE : PS_STREAM_STORED,
		.offset = contents->reader->base + member->offset,
		.length = member->bytes,
		.crc = member->crc,
	};

	member->offset = decompressed->bytes;
	member->bytes = member->contents_bytes;
	return ps_decompressed_add(decompressed, &stream, member->bytes, member->name,
				   member->name_bytes);
}

static int add_member(struct ps_contents *contents, const struct ps_zip *zip,
		      struct ps_zip_member member)
{
	int err = ps_zip_locate_stream(zip, &member, "unzip the archive");

	if (!err && contents->decompressed)
		err = move_member(contents, &member);
	return err ? err : ps_npy_add_member(contents, &member);
}

static int read_npz(struct ps_contents *contents)
{
	struct ps_zip zip;
	int err = ps_zip_open(&zip, contents->reader);

	if (!err && has_deflated_array(&zip))
		err = ps_decompressed_new(contents->reader->file, &contents->decompressed);
	for (uint64_t i = 0; !err && i < zip.count; i++)
		if (ps_zip_name_ends(&zip.members[i], PS_NPY_SUFFIX))
			err = add_member(contents, &zip, zip.members[i]);
	if (!err && zip.count && !contents->count)
		err = ps_reader_fail(contents->reader, ENOTSUP,
				     "no member of the zip archive is a .npy file; unzip it");
	ps_zip_close(&zip);
	return err ? err : ps_contents_place(contents, 0, PS_TENSORS_APART);
}

static int probe_npz(struct ps_reader *reader)
{
	return ps_reader_has(reader, 0, PS_MAGIC(EMPTY_ARCHIVE))
		       ? 1
		       : ps_zip_mentions(reader, PS_NPY_SUFFIX);
}

const struct ps_format ps_npz_format = { ".npz", PINSTAGE_TENSORS_FORMAT_NPZ, probe_npz, read_npz };
