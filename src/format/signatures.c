/* SPDX-License-Identifier: MIT */
/*
 * A match has good data refused, and token numbers, pixels or text can begin with any few bytes. So
 * a short or printable magic counts only together with a check of what the format puts after it.
 */
#include "format/signatures.h"

#include "format/gguf/gguf.h"
#include "format/npy/npy.h"
#include "format/packed/packed.h"
#include "format/pickle/pickle_opcodes.h"
#include "format/safetensors/safetensors.h"

#include <pinstage/format.h>
#include <string.h>

struct probe {
	const struct ps_reader *reader;
	int err; /* of a read beyond the reader's start */
};

/* Copies bytes from anywhere in the file. False if it ends before them, or cannot be read. */
static bool read_at(struct probe *probe, uint64_t at, char *data, uint64_t length)
{
	if (probe->err || !ps_range_within(at, length, probe->reader->file_bytes))
		return false;
	probe->err = ps_reader_copy(probe->reader, at, length, data);
	return !probe->err;
}

/* UINT64_MAX, which no check accepts, if the number is not there. */
static uint64_t read_number(struct probe *probe, uint64_t at, unsigned int bytes, bool big_endian)
{
	char data[sizeof(uint64_t)];

	return read_at(probe, at, data, bytes) ? ps_decode(data, bytes, big_endian) : UINT64_MAX;
}

static uint64_t read_le(struct probe *probe, uint64_t at, unsigned int bytes)
{
	return read_number(probe, at, bytes, false);
}

static uint64_t read_be(struct probe *probe, uint64_t at, unsigned int bytes)
{
	return read_number(probe, at, bytes, true);
}

static bool has_magic(const struct probe *probe, uint64_t at, const char *magic, size_t length)
{
	return ps_reader_has(probe->reader, at, magic, length);
}

static bool is_one_of(uint64_t byte, const char *set, size_t length)
{
	return byte <= UINT8_MAX && memchr(set, (int)byte, length);
}

static bool is_binary(struct probe *probe)
{
	return !ps_reader_is_text(probe->reader, 0, 24);
}

static bool is_gguf(struct probe *probe)
{
	return probe->reader->file_bytes == strlen(PS_GGUF_MAGIC) || is_binary(probe);
}

static bool is_safetensors(struct probe *probe)
{
	return ps_safetensors_has_signs(probe->reader);
}

/* The version needed to extract, and the method of compression, are small numbers. */
static bool is_zip(struct probe *probe)
{
	return read_le(probe, 4, 1) <= 63 && read_le(probe, 8, 2) <= 99;
}

/* Gives where the next opcode of a pickle is, or 0 if this is none that is common from protocol 2.
 */
static uint64_t skip_pickle_opcode(struct probe *probe, uint64_t at)
{
	uint64_t byte = read_le(probe, at++, 1), count;
	const struct ps_pickle_opcode *opcode = &ps_pickle_opcodes[byte & UINT8_MAX];

	if (!opcode->action || is_one_of(byte, PS_MAGIC(".2ILdl\x80\x82\x83\x84")))
		return 0;
	for (unsigned int lines = 0; lines < opcode->lines; at++) {
		if (at >= probe->reader->start_bytes || !ps_reader_is_text(probe->reader, at, 1))
			return 0;
		lines += has_magic(probe, at, PS_MAGIC("\n"));
	}
	count = opcode->has_data ? read_le(probe, at, opcode->argument_bytes) : 0;
	return count < probe->reader->file_bytes ? at + opcode->argument_bytes + count : 0;
}

/* A pickle is a run of opcodes that is long, or that stops where the file or the pickle does. */
static bool is_pickle(struct probe *probe)
{
	uint64_t at = 2;

	for (unsigned int opcodes = 0; at && opcodes < 12; opcodes++) {
		if (opcodes && read_le(probe, at, 1) == '.')
			return at + 1 == probe->reader->file_bytes ||
			       read_le(probe, at + 1, 2) == read_le(probe, 0, 2);
		at = skip_pickle_opcode(probe, at);
	}
	return at;
}

/* Without optional fields the first block follows. A stored one has its length twice. */
static bool is_gzip(struct probe *probe)
{
	uint64_t flags = read_le(probe, 3, 1), system = read_le(probe, 9, 1);
	uint64_t block_type = read_le(probe, 10, 1) >> 1 & 3;

	if (flags >= 32 || !is_one_of(read_le(probe, 8, 1), PS_MAGIC("\0\2\4")) ||
	    (system > 19 && system != 255))
		return false;
	if (flags || block_type)
		return flags || block_type != 3;
	return (read_le(probe, 11, 2) ^ read_le(probe, 13, 2)) == UINT16_MAX;
}

static bool is_zstd(struct probe *probe)
{
	return !(read_le(probe, 4, 1) & 0x18);
}

static bool is_lz4(struct probe *probe)
{
	return (read_le(probe, 4, 2) & 0xcfc2) == 0x4040;
}

static bool is_bzip2(struct probe *probe)
{
	return has_magic(probe, 0, PS_MAGIC("BZh"));
}

/* After the count of records comes the tag of the list of dimensions, or 0 if there is none. */
static bool is_netcdf(struct probe *probe)
{
	uint64_t version = read_le(probe, 3, 1), tag = read_be(probe, version == 5 ? 12 : 8, 4);

	return is_one_of(version, PS_MAGIC("\1\2\5")) && (tag == 10 || tag == 0);
}

/* A stream begins with a FlatBuffers table whose second field says that it holds the schema. */
static bool is_arrow_stream(struct probe *probe)
{
	uint64_t length = read_le(probe, 4, 4), root = read_le(probe, 8, 4), back, table, vtable;

	if (length % 8 || root < 8 || root > 64 || root >= length)
		return false;
	table = 8 + root;
	back = read_le(probe, table, 4);
	if (back < 10 || back > root - 4)
		return false;
	vtable = table - back;
	return is_one_of(read_le(probe, vtable, 2), PS_MAGIC("\x0a\x0c\x0e")) &&
	       is_one_of(read_le(probe, table + read_le(probe, vtable + 4, 2), 2),
			 PS_MAGIC("\3\4")) &&
	       read_le(probe, table + read_le(probe, vtable + 6, 2), 1) == 1;
}

/* The tags of the first directory ascend, and the image's width, 256, is always among them. */
static bool is_tiff(struct probe *probe)
{
	bool big_endian = has_magic(probe, 0, PS_MAGIC("MM"));
	uint64_t directory = read_number(probe, 4, 4, big_endian), tag;

	if (directory < 8 || directory >= probe->reader->file_bytes)
		return false;
	tag = read_number(probe, directory + 2, 2, big_endian);
	return tag >= 254 && tag <= 256 &&
	       is_one_of(read_number(probe, directory + 4, 2, big_endian), PS_MAGIC("\3\4")) &&
	       read_number(probe, directory + 6, 4, big_endian) == 1;
}

static bool is_jpeg(struct probe *probe)
{
	return has_magic(probe, 6, PS_MAGIC("JFIF\0")) || has_magic(probe, 6, PS_MAGIC("Exif\0")) ||
	       has_magic(probe, 6, PS_MAGIC("Adobe")) ||
	       has_magic(probe, 3, PS_MAGIC("\xdb\0\x43")) ||
	       has_magic(probe, 3, PS_MAGIC("\xdb\0\x84"));
}

static bool is_nifti(struct probe *probe)
{
	return read_le(probe, 0, 4) == 348 || read_be(probe, 0, 4) == 348;
}

/* The mode is a small number, in either byte order. */
static bool is_mrc(struct probe *probe)
{
	return read_le(probe, 12, 4) <= 101 || read_be(probe, 12, 4) <= 101;
}

static bool is_nrrd(struct probe *probe)
{
	return is_one_of(read_le(probe, 8, 1), PS_MAGIC("\r\n"));
}

static bool is_riff(struct probe *probe)
{
	return (has_magic(probe, 0, PS_MAGIC("RIFF")) || has_magic(probe, 0, PS_MAGIC("RIFX")) ||
		has_magic(probe, 0, PS_MAGIC("RF64"))) &&
	       is_binary(probe);
}

static bool is_mp4(struct probe *probe)
{
	return read_be(probe, 0, 4) <= UINT8_MAX && ps_reader_is_text(probe->reader, 8, 4);
}

/* This is MNIST's format, which has a type, a rank and a shape that must fit the file exactly. */
static bool is_idx(struct probe *probe)
{
	static const uint8_t sizes[] = { [8] = 1, [9] = 1, [11] = 2, [12] = 4, [13] = 4, [14] = 8 };
	uint64_t type = read_le(probe, 2, 1), rank = read_le(probe, 3, 1);
	uint64_t bytes = type < sizeof(sizes) && rank && rank <= 4 ? sizes[type] : 0;

	for (uint64_t axis = 0; bytes && axis < rank; axis++)
		if (!ps_multiply(bytes, read_be(probe, 4 + 4 * axis, 4), &bytes))
			return false;
	return bytes && bytes < probe->reader->file_bytes &&
	       probe->reader->file_bytes - bytes == 4 + 4 * rank;
}

/* The magic is a date, which data can hold too. A count of tokens and then zeros follow it. */
static bool is_llm_c(struct probe *probe)
{
	static const char zeros[1024 - 12];

	return read_le(probe, 8, 4) && has_magic(probe, 12, zeros, sizeof(zeros));
}

/* The first record's length is followed by its CRC-32C, rotated and with a constant added. */
static bool is_tfrecord(struct probe *probe)
{
	uint64_t length = read_le(probe, 0, 8);
	uint32_t crc = UINT32_MAX;

	if (length > UINT32_MAX)
		return false;
	for (unsigned int bit = 0; bit < 64; bit++)
		crc = crc >> 1 ^ ((crc ^ length >> bit) & 1 ? 0x82f63b78 : 0);
	crc = ~crc;
	return read_le(probe, 8, 4) == (uint32_t)((crc >> 15 | crc << 17) + 0xa282ead8);
}

/* A pointer is a few lines, and text that only begins like one is longer. */
static bool is_pointer(struct probe *probe)
{
	return probe->reader->file_bytes <= 1024;
}

/* Raw data can begin in these ways too, so they only explain why a file holds no tensors. */
static bool is_never_certain(struct probe *probe)
{
	(void)probe;
	return false;
}

/* What to tell people who have such a file, and think that they have tensors. */
struct refusal {
	int errnum;
	const char *what;
};

static const struct refusal zip = {
	ENOTSUP, "a zip archive that neither torch.save() nor numpy.savez() wrote; unzip it"
};
static const struct refusal tar = {
	ENOTSUP,
	"a tar archive; unpack it, or if an early PyTorch wrote it, load it there and save it again"
};
static const struct refusal gzip = { EBADMSG, "compressed with gzip; unpack it" };
static const struct refusal zstd = { EBADMSG, "compressed with zstd; unpack it" };
static const struct refusal packed = {
	ENOTSUP, "packed, and only a file of its own loads so; run 'pinstage unpack' on it"
};
static const struct refusal pickle = {
	ENOTSUP, "a Python pickle that torch.save() did not write; convert it to safetensors"
};
static const struct refusal hdf5 = {
	ENOTSUP, "an HDF5 file; read its datasets with pinstage.Array in Python"
};
static const struct refusal lfs_pointer = {
	EBADMSG, "a Git LFS pointer, not the file itself; run 'git lfs pull'"
};
static const struct refusal annex_pointer = {
	EBADMSG, "a git-annex pointer, not the file itself; run 'git annex get'"
};
static const struct refusal utf16 = { EBADMSG, "text in UTF-16; save an index as UTF-8" };
static const struct refusal zeros_first = { EBADMSG, "zeros at its start" PS_FETCH_AGAIN };

/* The first match counts, so containers come before what they may hold. */
static const struct signature {
	const char *format;
	uint64_t at;
	const char *magic;
	size_t length;
	bool (*confirm)(struct probe *probe); /* NULL if the magic is enough */
	const struct refusal *refusal;	      /* or NULL. The magic is enough for that */
} signatures[] = {
	{ PS_PROBE_NPY, 0, PS_MAGIC(PS_NPY_MAGIC), NULL, NULL },
	{ "packed", 0, PS_MAGIC(PS_PACKED_MAGIC), NULL, &packed },
	{ "GGUF", 0, PS_MAGIC(PS_GGUF_MAGIC), is_gguf, NULL },
	{ "zip", 0, PS_MAGIC("PK\3\4"), is_zip, &zip },
	{ "zip", 0, PS_MAGIC("PK\5\6\0\0\0\0\0\0\0\0"), NULL, NULL },
	{ "tar", 257, PS_MAGIC("ustar\00000"), NULL, &tar },
	{ "tar", 257, PS_MAGIC("ustar  \0"), NULL, &tar },
	{ "gzip", 0, PS_MAGIC("\x1f\x8b\x08"), is_gzip, &gzip },
	{ "zstd", 0, PS_MAGIC("\x28\xb5\x2f\xfd"), is_zstd, &zstd },
	{ "xz", 0, PS_MAGIC("\3757zXZ\0"), NULL, NULL },
	{ "LZ4", 0, PS_MAGIC("\x04\x22\x4d\x18"), is_lz4, NULL },
	{ "bzip2", 4, PS_MAGIC("1AY&SY"), is_bzip2, NULL },
	{ "7z", 0, PS_MAGIC("7z\xbc\xaf\x27\x1c"), NULL, NULL },
	{ "pickle", 0, PS_MAGIC("\x80\2"), is_pickle, &pickle },
	{ "pickle", 0, PS_MAGIC("\x80\3"), is_pickle, &pickle },
	{ "pickle", 0, PS_MAGIC("\x80\4"), is_pickle, &pickle },
	{ "pickle", 0, PS_MAGIC("\x80\5"), is_pickle, &pickle },
	{ "MATLAB", 0, PS_MAGIC("MATLAB 5.0 MAT-file"), NULL, NULL },
	{ "HDF5", 0, PS_MAGIC("\x89HDF\r\n\x1a\n"), NULL, &hdf5 },
	{ "HDF5", 512, PS_MAGIC("\x89HDF\r\n\x1a\n"), NULL, NULL },
	{ "HDF5", 1024, PS_MAGIC("\x89HDF\r\n\x1a\n"), NULL, NULL },
	{ "HDF5", 2048, PS_MAGIC("\x89HDF\r\n\x1a\n"), NULL, NULL },
	{ "NetCDF", 0, PS_MAGIC("CDF"), is_netcdf, NULL },
	{ "FITS", 0, PS_MAGIC("SIMPLE  =                    T"), NULL, NULL },
	{ "Arrow", 0, PS_MAGIC("ARROW1\0\0"), NULL, NULL },
	{ "Arrow", 0, PS_MAGIC("FEA1\0\0\0\0"), NULL, NULL },
	{ "Arrow", 0, PS_MAGIC("\xff\xff\xff\xff"), is_arrow_stream, NULL },
	{ "Parquet", 0, PS_MAGIC("PAR1\x15"), NULL, NULL },
	{ "SQLite", 0, PS_MAGIC("SQLite format 3\0"), NULL, NULL },
	{ "LMDB", 16, PS_MAGIC("\xde\xc0\xef\xbe\1\0\0\0"), NULL, NULL },
	{ "TIFF", 0, PS_MAGIC("II*\0"), is_tiff, NULL },
	{ "TIFF", 0, PS_MAGIC("MM\0*"), is_tiff, NULL },
	{ "TIFF", 0, PS_MAGIC("II+\0\x08\0\0\0"), NULL, NULL },
	{ "TIFF", 0, PS_MAGIC("MM\0+\0\x08\0\0"), NULL, NULL },
	{ "PNG", 0, PS_MAGIC("\x89PNG\r\n\x1a\n"), NULL, NULL },
	{ "JPEG", 0, PS_MAGIC("\xff\xd8\xff"), is_jpeg, NULL },
	{ "WebP", 8, PS_MAGIC("WEBP"), is_riff, NULL },
	{ "NIfTI", 344, PS_MAGIC("n+1\0"), is_nifti, NULL },
	{ "NIfTI", 344, PS_MAGIC("ni1\0"), is_nifti, NULL },
	{ "NIfTI", 4, PS_MAGIC("n+2\0\r\n\x1a\n"), NULL, NULL },
	{ "DICOM", 128, PS_MAGIC("DICM\2\0"), NULL, NULL },
	{ "MRC", 208, PS_MAGIC("MAP "), is_mrc, NULL },
	{ "NRRD", 0, PS_MAGIC("NRRD000"), is_nrrd, NULL },
	{ "WAV", 8, PS_MAGIC("WAVE"), is_riff, NULL },
	{ "FLAC", 0, PS_MAGIC("fLaC\0\0\0\x22"), NULL, NULL },
	{ "Ogg", 0, PS_MAGIC("OggS\0\2"), NULL, NULL },
	{ "MP4", 4, PS_MAGIC("ftyp"), is_mp4, NULL },
	{ "Megatron index", 0, PS_MAGIC("MMIDIDX\0\0"), NULL, NULL },
	{ "llm.c tokens", 0, PS_MAGIC("\x88\xd8\x34\x01\1\0\0\0"), is_llm_c, NULL },
	{ "llm.c tokens", 0, PS_MAGIC("\xa1\xd9\x34\x01\7\0\0\0"), is_llm_c, NULL },
	{ "IDX", 0, PS_MAGIC("\0\0"), is_idx, NULL },
	{ "Git LFS pointer", 0, PS_MAGIC("version https://git-lfs"), is_pointer, &lfs_pointer },
	{ "git-annex pointer", 0, PS_MAGIC("/annex/objects/"), is_pointer, &annex_pointer },
	{ "safetensors", 0, PS_MAGIC(""), is_safetensors, NULL },
	{ "TFRecord", 0, PS_MAGIC(""), is_tfrecord, NULL },
	{ "UTF-16", 0, PS_MAGIC("\xff\xfe"), is_never_certain, &utf16 },
	{ "UTF-16", 0, PS_MAGIC("\xfe\xff"), is_never_certain, &utf16 },
	{ "zeros", 0, PS_MAGIC("\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"), is_never_certain,
	  &zeros_first },
};

int ps_signature_find(const struct ps_reader *reader, const char **format)
{
	struct probe probe = { .reader = reader };
	const char *found = NULL;

	for (const struct signature *next = signatures;
	     !found && next < signatures + PS_COUNT(signatures); next++)
		if (has_magic(&probe, next->at, next->magic, next->length) &&
		    (!next->confirm || next->confirm(&probe)))
			found = next->format;
	if (!probe.err)
		*format = found;
	return probe.err;
}

static const struct refusal *find_refusal(const struct ps_reader *reader)
{
	for (const struct signature *next = signatures; next < signatures + PS_COUNT(signatures);
	     next++)
		if (next->refusal && ps_reader_has(reader, next->at, next->magic, next->length))
			return next->refusal;
	return NULL;
}

int ps_signature_refuse(const struct ps_reader *reader)
{
	const struct refusal *refusal = find_refusal(reader);

	if (refusal)
		return ps_fail(refusal->errnum, "%s is %s", reader->file->name, refusal->what);
	if (!ps_reader_starts_binary(reader) &&
	    ps_reader_has(reader, ps_reader_text_start(reader), PS_MAGIC("<")))
		return ps_fail(EBADMSG,
			       "%s is an HTML or XML page, perhaps a server's error; check its "
			       "address and download it again",
			       reader->file->name);
	return 0;
}

bool ps_looks_unfinished(const struct ps_reader *reader)
{
	const struct refusal *refusal = find_refusal(reader);

	if (reader->file_bytes <= sizeof(uint64_t))
		return !reader->file_bytes || ps_reader_starts_binary(reader);
	return refusal == &lfs_pointer || refusal == &annex_pointer;
}

int pinstage_file_probe(struct pinstage_file *file, const char **format)
{
	struct pinstage_file_info info = { .struct_size = sizeof(info) };
	struct ps_reader reader;
	/* The query brings the file's size up to date. */
	int err = format ? pinstage_file_query(file, &info) : ps_fail_null("the out-pointer");

	if (err)
		return err;
	if (info.flags & PINSTAGE_FILE_WRITE)
		return ps_fail(EBADF, "%s is open for writing; open it for reading to probe it",
			       file->name);
	if (info.flags & PINSTAGE_FILE_SEQUENTIAL) {
		*format = NULL;
		return 0;
	}
	err = ps_reader_open(&reader, file);
	if (!err)
		err = ps_signature_find(&reader, format);
	ps_reader_close(&reader);
	return err;
}
