/* SPDX-License-Identifier: MIT */
#include "tensor/raw.h"

#include "base/sized.h"
#include "format/compressed/whole_file.h"
#include "format/packed/packed.h"
#include "format/signatures.h"
#include "format/strides.h"

#include <string.h>

#define TENSOR_NAME "array"
#define KNOWN_FLAGS                                                                      \
	(PINSTAGE_RAW_BIG_ENDIAN | PINSTAGE_RAW_AT_OFFSET | PINSTAGE_RAW_FORTRAN_ORDER | \
	 PINSTAGE_RAW_DECOMPRESS)

/* No file is known to be raw by its content, so this format has no probe and no parser. */
static const struct ps_format raw_format = { .name = "raw", .id = PINSTAGE_TENSORS_FORMAT_RAW };

static int describe(const struct pinstage_raw_array *array, struct ps_tensor *tensor)
{
	static const uint64_t no_axes[1];
	uint64_t strides[PINSTAGE_TENSOR_MAX_RANK];
	int err = ps_check_flags(array->flags, KNOWN_FLAGS, "raw array");

	if (err)
		return err;
	if (!array->dtype || (array->rank && !array->shape))
		return ps_fail_null("the type and the shape of a raw array");
	if (array->rank > PINSTAGE_TENSOR_MAX_RANK)
		return ps_fail(EINVAL, "an array has at most %d axes, not %" PRIu64 "; merge some",
			       PINSTAGE_TENSOR_MAX_RANK, array->rank);
	*tensor = (struct ps_tensor){
		.name = TENSOR_NAME,
		.shape = array->rank ? array->shape : no_axes,
		.rank = (uint32_t)array->rank,
		.offset = array->offset,
		.flags = array->flags & PINSTAGE_RAW_BIG_ENDIAN ? PINSTAGE_TENSOR_BIG_ENDIAN : 0,
	};
	if (array->flags & PINSTAGE_RAW_FORTRAN_ORDER)
		tensor->flags |= PINSTAGE_TENSOR_FORTRAN_ORDER;
	err = ps_dtype_find(array->dtype, &tensor->dtype);
	return err ? err
		   : ps_pack(tensor->dtype, tensor->shape, tensor->rank, false, strides,
			     &tensor->bytes);
}

static int refuse_header(const struct ps_reader *reader)
{
	const char *format;
	int err = ps_signature_find(reader, &format);

	if (err || !format)
		return err;
	return ps_fail(EINVAL,
		       "%s has the format %s, and is not bare elements; open it as that format, or "
		       "give the offset at which its elements start",
		       reader->file->name, format);
}

/* With an offset, a caller gets the bytes that are stored there unless it asks for the contents. */
static int find_elements(struct ps_reader *reader, const struct pinstage_raw_array *array)
{
	bool probes = !array->offset && !(array->flags & PINSTAGE_RAW_AT_OFFSET);
	const char *format = NULL;
	int err = probes ? ps_reader_unpack(reader) : 0;

	if (!err && probes)
		err = ps_signature_find(reader, &format);
	if (!err && ((array->flags & PINSTAGE_RAW_DECOMPRESS) ||
		     (format && ps_reader_is_compressed(reader))))
		err = ps_reader_decompress(reader);
	return err || !probes ? err : refuse_header(reader);
}

static int check_size(const struct ps_reader *reader, const struct ps_tensor *tensor)
{
	if (ps_range_within(tensor->offset, tensor->bytes, reader->file_bytes))
		return 0;
	return ps_fail(ENODATA,
		       "%s has %" PRIu64 " bytes, too few for an array of %" PRIu64
		       " at offset %" PRIu64 "; check the type, the shape and the offset",
		       reader->file->name, reader->file_bytes, tensor->bytes, tensor->offset);
}

static int add_tensor(struct pinstage_tensors *tensors, struct ps_reader *reader,
		      const struct ps_tensor *tensor)
{
	struct ps_contents contents = { .reader = reader, .arena = &tensors->arena };
	int err = check_size(reader, tensor);

	if (!err)
		err = ps_contents_add(&contents, *tensor, strlen(TENSOR_NAME));
	if (!err)
		err = ps_catalogue_add_contents(tensors, &contents);
	ps_contents_free(&contents);
	return err ? err : ps_catalogue_seal(tensors);
}

int ps_raw_array_add(struct pinstage_tensors *tensors, const char *path,
		     const struct pinstage_raw_array *theirs)
{
	const struct pinstage_file_options options = {
		.struct_size = sizeof(options),
		.flags = tensors->file_flags | PINSTAGE_FILE_SAME_VERSION,
	};
	struct pinstage_raw_array array;
	struct pinstage_file *file;
	struct ps_reader reader;
	struct ps_tensor tensor;
	int err = ps_sized_import(&array, theirs, PS_SIZED(raw_array));

	if (!err)
		err = describe(&array, &tensor);
	if (err)
		return ps_fail(-err, "%s: %s", path, pinstage_last_error());
	err = pinstage_file_open(path, &options, &file);
	if (err)
		return err;
	tensors->format = &raw_format;
	err = ps_reader_open(&reader, file);
	if (!err)
		err = find_elements(&reader, &array);
	if (!err)
		err = add_tensor(tensors, &reader, &tensor);
	ps_reader_close(&reader);
	pinstage_file_release(reader.file);
	return err;
}
