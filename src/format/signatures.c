/* SPDX-License-Identifier: MIT */
/*
 * A match has good data refused, and token numbers, pixels or text can begin with any few bytes. So
 * a short or printable magic counts only together with a check of what the format puts after it.
 */
#include "format/signatures.h"

#include "format/json/json.h"
#include "tensor/tensor_file.h"

#include <pinstage/format.h>
#include <stdlib.h>
#include <string.h>

#define MAGIC(text) text, sizeof(text) - 1

struct probe {
	const struct ps_reader *reader;
	int err; /* of a read beyond the header's data */
};

/* Copies bytes from anywhere in the file. False if it ends before them, or cannot be read. */
static bool read_at(struct probe *probe, uint64_t at, char *data, uint64_t length)
{
	const struct ps_reader *reader = probe->reader;

	if (probe->err || !ps_range_within(at, length, reader->file_bytes))
		return false;
	if (ps_range_within(at, length, reader->bytes))
		memcpy(data, reader->data + at, length);
	else
		probe->err = ps_file_read(reader->file, data, at, length);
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
	return ps_range_within(at, length, probe->reader->bytes) &&
	       memcmp(probe->reader->data + at, magic, length) == 0;
}

static bool is_one_of(uint64_t byte, const char *set, size_t length)
{
	return byte <= UINT8_MAX && memchr(set, (int)byte, length);
}

/* Whether the range, as far as the file reaches, is free of control characters. */
static bool is_text(const struct probe *probe, uint64_t at, uint64_t length)
{
	for (uint64_t i = at; i < ps_min(at + length, probe->reader->bytes); i++) {
		unsigned char byte = (unsigned char)probe->reader->data[i];

		if (byte < ' ' && !is_one_of(byte, MAGIC("\t\n\r")))
			return false;
	}
	return true;
}

static bool is_binary(struct probe *probe)
{
	return !is_text(probe, 0, 24);
}

static bool is_gguf(struct probe *probe)
{
	return probe->reader->file_bytes == strlen("GGUF") || is_binary(probe);
}

/* The format has no magic. Two of three signs are enough, since one may be damaged. */
static bool is_safetensors(struct probe *probe)
{
	const struct ps_reader *reader = probe->reader;
	const uint64_t start = PS_SAFETENSORS_LENGTH_BYTES;
	uint64_t length = read_le(probe, 0, start), brace, key;
	bool has_length = length >= 2 && length <= PS_MAX_HEADER_BYTES, has_object;

	if (reader->bytes <= start || is_text(probe, 0, start))
		return false;
	brace = ps_json_skip_space(reader->data, start, reader->bytes);
	key = ps_json_skip_space(reader->data, ps_min(brace + 1, reader->bytes), reader->bytes);
	if (has_magic(probe, brace, MAGIC("{")) && has_magic(probe, key, MAGIC("}")))
		return length == reader->file_bytes - start && is_text(probe, start, length);
	has_object = has_magic(probe, brace, MAGIC("{")) && has_magic(probe, key, MAGIC("\"")) &&
		     is_text(probe, key, 8);
	if (has_length == has_object)
		return has_length;
	return memmem(reader->data, reader->bytes, MAGIC("\"data_offsets\""));
}

/* The version needed to extract, and the method of compression, are small numbers. */
static bool is_zip(struct probe *probe)
{
	return read_le(probe, 4, 1) <= 63 && read_le(probe, 8, 2) <= 99;
}

/* Where the next opcode of a pickle is, or 0 if this is none that Python writes from protocol 2. */
static uint64_t skip_pickle_opcode(struct probe *probe, uint64_t at)
{
	static const struct {
		const char *opcodes;
		unsigned int argument_bytes;
		bool counts; /* the argument is the number of bytes that follow it */
	} kinds[] = {
		{ "()01NQR]abestu}\x81\x85\x86\x87\x88\x89\x8f\x90\x91\x92\x93\x94\x97\x98", 0,
		  false },
		{ "Khq", 1, false },
		{ "M", 2, false },
		{ "Jjr", 4, false },
		{ "G\x95", 8, false },
		{ "CU\x8a\x8c", 1, true },
		{ "BTX\x8b", 4, true },
		{ "\x8d\x8e\x96", 8, true },
	};
	uint64_t opcode = read_le(probe, at++, 1);

	if (opcode == 'c') { /* The names of a module and of a class follow, a line each. */
		for (unsigned int lines = 0; lines < 2; at++) {
			if (at >= probe->reader->bytes || !is_text(probe, at, 1))
				return 0;
			lines += has_magic(probe, at, MAGIC("\n"));
		}
		return at;
	}
	for (size_t i = 0; i < PS_COUNT(kinds); i++) {
		unsigned int bytes = kinds[i].argument_bytes;
		uint64_t count;

		if (!is_one_of(opcode, kinds[i].opcodes, strlen(kinds[i].opcodes)))
			continue;
		count = kinds[i].counts ? read_le(probe, at, bytes) : 0;
		return count < probe->reader->file_bytes ? at + bytes + count : 0;
	}
	return 0;
}

/* A pickle is a run of opcodes that is long, or that stops where the file or the pickle does. */
static bool is_pickle(struct probe *probe)
{
	uint64_t at = 2;

	if (!is_one_of(read_le(probe, 1, 1), MAGIC("\2\3\4\5")))
		return false;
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

	if (flags >= 32 || !is_one_of(read_le(probe, 8, 1), MAGIC("\0\2\4")) ||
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
	return has_magic(probe, 0, MAGIC("BZh"));
}

/* After the count of records comes the tag of the list of dimensions, or 0 if there is none. */
static bool is_netcdf(struct probe *probe)
{
	uint64_t version = read_le(probe, 3, 1), tag = read_be(probe, version == 5 ? 12 : 8, 4);

	return is_one_of(version, MAGIC("\1\2\5")) && (tag == 10 || tag == 0);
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
	return is_one_of(read_le(probe, vtable, 2), MAGIC("\x0a\x0c\x0e")) &&
	       is_one_of(read_le(probe, table + read_le(probe, vtable + 4, 2), 2), MAGIC("\3\4")) &&
	       read_le(probe, table + read_le(probe, vtable + 6, 2), 1) == 1;
}

/* The tags of the first directory ascend, and the image's width, 256, is always among them. */
static bool is_tiff(struct probe *probe)
{
	bool big_endian = has_magic(probe, 0, MAGIC("MM"));
	uint64_t directory = read_number(probe, 4, 4, big_endian), tag;

	if (directory < 8 || directory >= probe->reader->file_bytes)
		return false;
	tag = read_number(probe, directory + 2, 2, big_endian);
	return tag >= 254 && tag <= 256 &&
	       is_one_of(read_number(probe, directory + 4, 2, big_endian), MAGIC("\3\4")) &&
	       read_number(probe, directory + 6, 4, big_endian) == 1;
}

static bool is_jpeg(struct probe *probe)
{
	return has_magic(probe, 6, MAGIC("JFIF\0")) || has_magic(probe, 6, MAGIC("Exif\0")) ||
	       has_magic(probe, 6, MAGIC("Adobe")) || has_magic(probe, 3, MAGIC("\xdb\0\x43")) ||
	       has_magic(probe, 3, MAGIC("\xdb\0\x84"));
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
	return is_one_of(read_le(probe, 8, 1), MAGIC("\r\n"));
}

static bool is_riff(struct probe *probe)
{
	return (has_magic(probe, 0, MAGIC("RIFF")) || has_magic(probe, 0, MAGIC("RIFX")) ||
		has_magic(probe, 0, MAGIC("RF64"))) &&
	       is_binary(probe);
}

static bool is_mp4(struct probe *probe)
{
	return read_be(probe, 0, 4) <= UINT8_MAX && is_text(probe, 8, 4);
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

/* The first match counts, so containers come before what they may hold. */
static const struct signature {
	const char *format;
	uint64_t at;
	const char *magic;
	size_t length;
	bool (*confirm)(struct probe *probe); /* NULL if the magic is enough */
} signatures[] = {
	{ PS_PROBE_NPY, 0, MAGIC("\x93NUMPY"), NULL },
	{ "GGUF", 0, MAGIC("GGUF"), is_gguf },
	{ "zip", 0, MAGIC("PK\3\4"), is_zip },
	{ "zip", 0, MAGIC("PK\5\6\0\0\0\0\0\0\0\0"), NULL },
	{ "tar", 257, MAGIC("ustar\00000"), NULL },
	{ "tar", 257, MAGIC("ustar  \0"), NULL },
	{ "gzip", 0, MAGIC("\x1f\x8b\x08"), is_gzip },
	{ "zstd", 0, MAGIC("\x28\xb5\x2f\xfd"), is_zstd },
	{ "xz", 0, MAGIC("\3757zXZ\0"), NULL },
	{ "LZ4", 0, MAGIC("\x04\x22\x4d\x18"), is_lz4 },
	{ "bzip2", 4, MAGIC("1AY&SY"), is_bzip2 },
	{ "7z", 0, MAGIC("7z\xbc\xaf\x27\x1c"), NULL },
	{ "pickle", 0, MAGIC("\x80"), is_pickle },
	{ "MATLAB", 0, MAGIC("MATLAB 5.0 MAT-file"), NULL },
	{ "HDF5", 0, MAGIC("\x89HDF\r\n\x1a\n"), NULL },
	{ "HDF5", 512, MAGIC("\x89HDF\r\n\x1a\n"), NULL },
	{ "HDF5", 1024, MAGIC("\x89HDF\r\n\x1a\n"), NULL },
	{ "HDF5", 2048, MAGIC("\x89HDF\r\n\x1a\n"), NULL },
	{ "NetCDF", 0, MAGIC("CDF"), is_netcdf },
	{ "FITS", 0, MAGIC("SIMPLE  =                    T"), NULL },
	{ "Arrow", 0, MAGIC("ARROW1\0\0"), NULL },
	{ "Arrow", 0, MAGIC("FEA1\0\0\0\0"), NULL },
	{ "Arrow", 0, MAGIC("\xff\xff\xff\xff"), is_arrow_stream },
	{ "Parquet", 0, MAGIC("PAR1\x15"), NULL },
	{ "SQLite", 0, MAGIC("SQLite format 3\0"), NULL },
	{ "LMDB", 16, MAGIC("\xde\xc0\xef\xbe\1\0\0\0"), NULL },
	{ "TIFF", 0, MAGIC("II*\0"), is_tiff },
	{ "TIFF", 0, MAGIC("MM\0*"), is_tiff },
	{ "TIFF", 0, MAGIC("II+\0\x08\0\0\0"), NULL },
	{ "TIFF", 0, MAGIC("MM\0+\0\x08\0\0"), NULL },
	{ "PNG", 0, MAGIC("\x89PNG\r\n\x1a\n"), NULL },
	{ "JPEG", 0, MAGIC("\xff\xd8\xff"), is_jpeg },
	{ "WebP", 8, MAGIC("WEBP"), is_riff },
	{ "NIfTI", 344, MAGIC("n+1\0"), is_nifti },
	{ "NIfTI", 344, MAGIC("ni1\0"), is_nifti },
	{ "NIfTI", 4, MAGIC("n+2\0\r\n\x1a\n"), NULL },
	{ "DICOM", 128, MAGIC("DICM\2\0"), NULL },
	{ "MRC", 208, MAGIC("MAP "), is_mrc },
	{ "NRRD", 0, MAGIC("NRRD000"), is_nrrd },
	{ "WAV", 8, MAGIC("WAVE"), is_riff },
	{ "FLAC", 0, MAGIC("fLaC\0\0\0\x22"), NULL },
	{ "Ogg", 0, MAGIC("OggS\0\2"), NULL },
	{ "MP4", 4, MAGIC("ftyp"), is_mp4 },
	{ "Megatron index", 0, MAGIC("MMIDIDX\0\0"), NULL },
	{ "llm.c tokens", 0, MAGIC("\x88\xd8\x34\x01\1\0\0\0"), is_llm_c },
	{ "llm.c tokens", 0, MAGIC("\xa1\xd9\x34\x01\7\0\0\0"), is_llm_c },
	{ "IDX", 0, MAGIC("\0\0"), is_idx },
	{ "Git LFS pointer", 0, MAGIC("version https://git-lfs"), is_pointer },
	{ "git-annex pointer", 0, MAGIC("/annex/objects/"), is_pointer },
	{ "safetensors", 0, MAGIC(""), is_safetensors },
	{ "TFRecord", 0, MAGIC(""), is_tfrecord },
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
	free(reader.data);
	return err;
}
