/* SPDX-License-Identifier: MIT */
#include "common/npy_output.h"

#include "common/command.h"
#include "common/progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define SUFFIX ".npy"
#define MAGIC_AND_VERSION "\x93NUMPY\1\0"
#define TEXT_START 10 /* The text's length, of two bytes, follows the version. */
#define ALIGNMENT 64

/* numpy.load() refuses a header above 10,000 bytes, and the longest shape takes 1,400 of them. */
#define MAX_HEADER_BYTES 10000
#define MAX_DESCR_BYTES 8192

#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
#define NATIVE ">"
#else
#define NATIVE "<"
#endif

static const struct {
	const char *dtype, *descr;
} descrs[] = {
	{ "BOOL", "|b1" },	{ "U8", "|u1" },	  { "I8", "|i1" },
	{ "U16", NATIVE "u2" }, { "I16", NATIVE "i2" },	  { "U32", NATIVE "u4" },
	{ "I32", NATIVE "i4" }, { "U64", NATIVE "u8" },	  { "I64", NATIVE "i8" },
	{ "F16", NATIVE "f2" }, { "F32", NATIVE "f4" },	  { "F64", NATIVE "f8" },
	{ "C64", NATIVE "c8" }, { "C128", NATIVE "c16" },
};

/* The library names records, strings and dates by their descr. NULL means that NumPy has none. */
static const char *find_descr(const char *dtype)
{
	for (size_t i = 0; i < sizeof(descrs) / sizeof(descrs[0]); i++)
		if (strcmp(descrs[i].dtype, dtype) == 0)
			return descrs[i].descr;
	return *dtype && strchr("<>|=[", *dtype) ? dtype : NULL;
}

/* The library does not say whether a descr came in Latin-1 or UTF-8, so only ASCII is safe. */
static bool can_copy_descr(const char *descr)
{
	for (const char *c = descr; *c; c++)
		if ((unsigned char)*c >= 0x80)
			return false;
	return strlen(descr) <= MAX_DESCR_BYTES;
}

bool is_npy_name(const char *path)
{
	const char *extension = path ? strrchr(path, '.') : NULL;

	return extension && strcmp(extension, SUFFIX) == 0;
}

int npy_check(const char *path, const struct npy_array *array)
{
	const char *descr = find_descr(array->dtype);

	if (!descr)
		return fail(
			"cannot write %s: NumPy has no type %.200s; give --out a name that does "
			"not end in .npy",
			path, array->dtype);
	if (!can_copy_descr(descr))
		return fail(
			"cannot write %s: the names of the records' fields are too long, or not "
			"ASCII; give --out a name that does not end in .npy",
			path);
	return STATUS_OK;
}

/* Returns the header's size. */
static size_t format_header(const struct npy_array *array, char header[MAX_HEADER_BYTES])
{
	const char *descr = find_descr(array->dtype), *quote = *descr == '[' ? "" : "'";
	char *text = header + TEXT_START, *end = text;

	end += sprintf(end, "{'descr': %s%s%s, 'fortran_order': %s, 'shape': (", quote, descr,
		       quote, array->fortran_order ? "True" : "False");
	for (unsigned int i = 0; i < array->rank; i++)
		end += sprintf(end, "%s%" PRIu64, i ? ", " : "", array->shape[i]);
	end = stpcpy(end, array->rank == 1 ? ",), }" : "), }");
	while ((end - header + 1) % ALIGNMENT)
		*end++ = ' ';
	*end++ = '\n';
	memcpy(header, MAGIC_AND_VERSION, sizeof(MAGIC_AND_VERSION));
	text[-2] = (char)((end - text) & 0xff);
	text[-1] = (char)((end - text) >> 8);
	return (size_t)(end - header);
}

int npy_write_header(struct output *output, struct pinstage_queue *queue,
		     const struct npy_array *array)
{
	char header[MAX_HEADER_BYTES];
	struct pinstage_extent extent = { .struct_size = sizeof(extent),
					  .file = output->file,
					  .length = format_header(array, header) };
	struct pinstage_transfer *transfer;
	int err = pinstage_buffer_wrap_host(NULL, header, extent.length, &extent.buffer);

	if (!err)
		err = pinstage_transfer_save(queue, &extent, 1, NULL, &transfer);
	if (!err)
		err = wait_for_transfer(transfer);
	pinstage_buffer_release(extent.buffer);
	output->header_bytes = extent.length;
	return check(err);
}
