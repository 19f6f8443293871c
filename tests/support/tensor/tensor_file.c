/* SPDX-License-Identifier: MIT */
#include "support/tensor/tensor_file.h"

#include "support/harness/scope.h"
#include "support/memory/mappings.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define NAME_BYTES 24

struct tensor *make_tiny_tensors(const char *dtype, uint64_t count)
{
	struct tensor *tensors = own_memory(count * sizeof(*tensors));
	char *name = own_memory(count * NAME_BYTES);

	for (uint64_t i = 0; i < count; i++, name += NAME_BYTES) {
		snprintf(name, NAME_BYTES, "t%" PRIu64, i);
		tensors[i] = TENSOR(name, dtype, 1 + i % 16);
	}
	return tensors;
}

uint64_t tensor_size(const struct tensor *tensor)
{
	const struct tensor_type *type = type_named(tensor->dtype);
	uint64_t elements = 1;

	for (uint32_t axis = 0; axis < tensor->rank; axis++)
		elements *= tensor->shape[axis];
	return elements / type->block_elements * type->block_bytes;
}

uint64_t tensor_stride(const struct tensor *tensor, uint32_t axis)
{
	uint64_t stride = 1;

	for (uint32_t other = 0; other < tensor->rank; other++)
		if (tensor->flags & PINSTAGE_TENSOR_FORTRAN_ORDER ? other < axis : other > axis)
			stride *= tensor->shape[other];
	return stride;
}

const char *json_text(const char *text)
{
	char *copy = make_blob(text)->bytes;

	for (char *at = strchr(copy, '`'); at; at = strchr(at, '`'))
		*at = '"';
	return copy;
}

/* Sets offsets from the start of the data, and gives the size of that. */
static uint64_t lay_out(struct tensor *tensors, uint64_t count, uint64_t alignment)
{
	uint64_t end = 0;

	for (uint64_t i = 0; i < count; i++) {
		tensors[i].offset = round_up_to(end, alignment);
		tensors[i].size = tensor_size(&tensors[i]);
		end = tensors[i].offset + tensors[i].size;
	}
	return end;
}

static const char *write_laid_out(const char *path, const struct blob *file, uint64_t data_bytes,
				  struct tensor *tensors, uint64_t count)
{
	for (uint64_t i = 0; i < count; i++) {
		tensors[i].path = path;
		tensors[i].offset += file->size - data_bytes;
		tensors[i].bytes = (const uint8_t *)file->bytes + tensors[i].offset;
	}
	return write_blob(path, file);
}

static struct blob *put_header_and_data(struct blob *file, unsigned length_bytes,
					const char *header, uint64_t data_bytes)
{
	put_number(file, strlen(header), length_bytes, false);
	put_bytes(file, header, strlen(header));
	put_bytes(file, make_random(data_bytes), data_bytes);
	return file;
}

struct blob *frame_safetensors(const char *header, uint64_t data_bytes)
{
	return put_header_and_data(make_blob(""), 8, header, data_bytes);
}

struct blob *frame_npy(unsigned version, const char *header, uint64_t data_bytes)
{
	struct blob *file = make_blob("\x93NUMPY");

	put_number(file, version, 2, false);
	return put_header_and_data(file, version == 1 ? 2 : 4, header, data_bytes);
}

static void put_shape(struct blob *header, const struct tensor *tensor, const char *separator)
{
	for (uint32_t axis = 0; axis < tensor->rank; axis++)
		put_text(header, "%s%" PRIu64, axis ? separator : "", tensor->shape[axis]);
}

const char *write_safetensors(const char *path, struct tensor *tensors, uint64_t count,
			      const char *metadata)
{
	const uint64_t data_bytes = lay_out(tensors, count, 1);
	struct blob *header = make_blob("{");

	if (metadata)
		put_text(header, "\"__metadata__\":%s", json_text(metadata));
	for (uint64_t i = count; i--;) {
		put_text(header, "%s\"%s\":{\"dtype\":\"%s\",\"shape\":[",
			 header->size > 1 ? "," : "", tensors[i].name, tensors[i].dtype);
		put_shape(header, &tensors[i], ",");
		put_text(header, "],\"data_offsets\":[%" PRIu64 ",%" PRIu64 "]}", tensors[i].offset,
			 tensors[i].offset + tensors[i].size);
	}
	put_text(header, "}");
	return write_laid_out(path, frame_safetensors(header->bytes, data_bytes), data_bytes,
			      tensors, count);
}

const char *write_npy(const char *path, struct tensor *tensor)
{
	const struct tensor_type *type = type_named(tensor->dtype);
	const char *order = tensor->flags & PINSTAGE_TENSOR_BIG_ENDIAN ? ">" : "<";
	const uint64_t data_bytes = lay_out(tensor, 1, 1);
	struct blob *header = make_blob("");

	put_text(header, "{'descr': '%s%s', 'fortran_order': %s, 'shape': (",
		 type->block_bytes == 1 ? "|" : order, type->npy,
		 tensor->flags & PINSTAGE_TENSOR_FORTRAN_ORDER ? "True" : "False");
	put_shape(header, tensor, ", ");
	put_text(header, "%s), }", tensor->rank == 1 ? "," : "");
	put_repeated(header, " ", 63 - (10 + header->size) % 64);
	put_text(header, "\n");
	return write_laid_out(path, frame_npy(1, header->bytes, data_bytes), data_bytes, tensor, 1);
}

struct gguf *begin_gguf(uint32_t version, bool big_endian)
{
	struct gguf *gguf = own_memory(sizeof(*gguf));

	*gguf = (struct gguf){ make_blob("GGUF"), big_endian, 32, 0, 0 };
	gguf_number(gguf, GGUF_U32, version);
	gguf_number(gguf, GGUF_U64, 0);
	gguf_number(gguf, GGUF_U64, 0);
	return gguf;
}

void gguf_number(struct gguf *gguf, uint32_t type, uint64_t bits)
{
	static const unsigned sizes[] = { 1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8 };

	put_number(gguf->blob, bits, sizes[type], gguf->big_endian);
}

void gguf_string(struct gguf *gguf, const char *text)
{
	gguf_number(gguf, GGUF_U64, strlen(text));
	put_bytes(gguf->blob, text, strlen(text));
}

void gguf_array(struct gguf *gguf, uint32_t type, uint64_t count)
{
	gguf_number(gguf, GGUF_U32, type);
	gguf_number(gguf, GGUF_U64, count);
}

void gguf_key(struct gguf *gguf, const char *key, uint32_t type)
{
	set_number(gguf->blob, GGUF_KEY_COUNT_AT, ++gguf->keys, 8, gguf->big_endian);
	gguf_string(gguf, key);
	gguf_number(gguf, GGUF_U32, type);
}

void gguf_pair(struct gguf *gguf, const char *key, uint32_t type, uint64_t bits)
{
	gguf_key(gguf, key, type);
	gguf_number(gguf, type, bits);
}

void gguf_entry(struct gguf *gguf, const struct tensor *tensor, uint32_t type, uint64_t offset)
{
	set_number(gguf->blob, GGUF_TENSOR_COUNT_AT, ++gguf->entries, 8, gguf->big_endian);
	gguf_string(gguf, tensor->name);
	gguf_number(gguf, GGUF_U32, tensor->rank);
	for (uint32_t axis = tensor->rank; axis--;)
		gguf_number(gguf, GGUF_U64, tensor->shape[axis]);
	gguf_number(gguf, GGUF_U32, type);
	gguf_number(gguf, GGUF_U64, offset);
}

struct blob *end_gguf(struct gguf *gguf, uint64_t data_bytes)
{
	while (gguf->blob->size % gguf->alignment)
		gguf_number(gguf, GGUF_U8, 0);
	put_bytes(gguf->blob, make_random(data_bytes), data_bytes);
	return gguf->blob;
}

const char *write_gguf(const char *path, struct gguf *gguf, struct tensor *tensors, uint64_t count)
{
	const uint64_t data_bytes = lay_out(tensors, count, gguf->alignment);

	for (uint64_t i = 0; i < count; i++) {
		const struct tensor_type *type = type_named(tensors[i].dtype);

		gguf_entry(gguf, &tensors[i], (uint32_t)type->gguf, tensors[i].offset);
		tensors[i].flags = gguf->big_endian ? PINSTAGE_TENSOR_BIG_ENDIAN : 0;
	}
	return write_laid_out(path, end_gguf(gguf, data_bytes), data_bytes, tensors, count);
}
