/* SPDX-License-Identifier: MIT */
#include "support/tensor/packed_file.h"

#include "support/harness/random.h"

#include <inttypes.h>
#include <string.h>

#define MAGIC "\x89PSPACK\n"

const char *const packed_dtypes[] = { "F32", "BF16", "F16", "F8_E4M3", "F8_E5M2" };

static const struct span_type {
	const char *dtype;
	unsigned width, exponent_bits, block_bytes;
} span_types[] = {
	{ "", 1, 0, 32768 },	{ "BF16", 2, 8, 32768 },    { "F16", 2, 5, 32768 },
	{ "F32", 4, 8, 32768 }, { "F8_E4M3", 1, 4, 16384 }, { "F8_E5M2", 1, 5, 16384 },
};

static const struct span_type *span_type_of(const char *dtype)
{
	for (size_t i = 0; i < COUNT(span_types); i++)
		if (strcmp(span_types[i].dtype, dtype) == 0)
			return &span_types[i];
	return span_types;
}

static unsigned exponent_step(enum spread spread, uint64_t element, uint64_t *state)
{
	uint64_t bits = next_random(state);

	if (spread == ONE_EXPONENT)
		return 0;
	if (spread == MANY_ESCAPES && element % 4096 >= 3500)
		return 3 + (unsigned)(element % 4096 - 3500) / 64 + (unsigned)(bits % 2);
	return (unsigned)__builtin_ctzll(bits | UINT64_C(1) << 40) + (unsigned)(bits >> 63);
}

uint8_t *make_weights(const char *dtype, uint64_t size, enum spread spread, uint64_t *state)
{
	const struct span_type *type = span_type_of(dtype);
	unsigned shift = 8 * type->width - 1 - type->exponent_bits;
	uint64_t mask = (UINT64_C(1) << type->exponent_bits) - 1, top = next_random(state);
	uint8_t *bytes = own_memory(size + 1);

	for (uint64_t i = 0; i < size / type->width; i++) {
		uint64_t bits = next_random(state);

		if (spread != ANY_BITS)
			bits = (bits & ~(mask << shift)) |
			       ((top - exponent_step(spread, i, state)) & mask) << shift;
		memcpy(bytes + i * type->width, &bits, type->width);
	}
	return bytes;
}

uint64_t packed_checksum(const void *bytes, uint64_t size)
{
	uint64_t sum = 0;

	for (uint64_t i = 0; i < size / 8; i++) {
		uint64_t x;

		memcpy(&x, (const char *)bytes + 8 * i, 8);
		x += (i + 1) * UINT64_C(0x9e3779b97f4a7c15);
		x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
		x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
		sum += x ^ x >> 31;
	}
	return sum;
}

static void pad(struct blob *blob, uint64_t unit)
{
	while (blob->size % unit)
		put_number(blob, 0, 1, false);
}

/* Puts so many low bits of each value, the first lowest, and zeros up to a multiple of 32 values.
 */
static void put_fields(struct blob *blob, const uint32_t *values, uint64_t count, unsigned shift,
		       unsigned bits)
{
	uint64_t size = (count + 31) / 32 * 4 * bits;
	uint8_t *bytes = own_memory(size + 1);

	for (uint64_t i = 0; i < count; i++)
		bytes[i * bits / 8] |=
			(uint8_t)((values[i] >> shift & ((1U << bits) - 1)) << i * bits % 8);
	put_bytes(blob, bytes, size);
}

static void choose_symbols(uint8_t *symbols, const uint32_t *exponents, uint64_t count)
{
	int64_t counts[256] = { 0 };

	for (uint64_t i = 0; i < count; i++)
		counts[exponents[i]]++;
	for (unsigned i = 0; i < 9; i++) {
		symbols[i] = 0;
		for (unsigned exponent = 1; exponent < 256; exponent++)
			if (counts[exponent] > counts[symbols[i]])
				symbols[i] = (uint8_t)exponent;
		counts[symbols[i]] = -1;
	}
}

static void put_tiers(struct blob *block, uint32_t *exponents, uint64_t count)
{
	uint32_t *codes = own_memory(count * sizeof(*codes));

	for (uint64_t tier = 0; tier < 3; tier++) {
		uint64_t escapes = 0;

		for (uint64_t i = 0; i < count; i++) {
			codes[i] = 0;
			while (codes[i] < 3 &&
			       (uint8_t)block->bytes[3 * tier + codes[i]] != exponents[i])
				codes[i]++;
			if (codes[i] == 3)
				exponents[escapes++] = exponents[i];
		}
		put_fields(block, codes, count, 0, 2);
		set_number(block, 10 + 2 * tier, escapes, 2, false);
		count = escapes;
	}
	for (uint64_t i = 0; i < count; i++)
		put_number(block, exponents[i], 1, false);
}

static struct blob *pack_block(const struct span_type *type, const struct blob *padded)
{
	uint64_t count = padded->size / type->width;
	unsigned all_bits = 8 * type->width, rest_bits = all_bits - type->exponent_bits;
	uint32_t *rests = own_memory(count * sizeof(*rests));
	uint32_t *exponents = own_memory(count * sizeof(*exponents));
	struct blob *block = make_blob("");
	uint8_t header[16] = { 0 };

	for (uint64_t i = 0; i < count; i++) {
		uint32_t bits = 0;

		memcpy(&bits, padded->bytes + i * type->width, type->width);
		exponents[i] = bits >> (rest_bits - 1) & ((1U << type->exponent_bits) - 1);
		rests[i] = (bits & ((1U << (rest_bits - 1)) - 1)) << 1 | bits >> (all_bits - 1);
	}
	choose_symbols(header, exponents, count);
	put_bytes(block, header, sizeof(header));
	for (unsigned shift = 0, bits; shift < rest_bits; shift += bits) {
		bits = rest_bits - shift >= 8 ? 8 : 1;
		put_fields(block, rests, count, shift, bits);
	}
	put_tiers(block, exponents, count);
	pad(block, 16);
	return block;
}

/* These are the parts of a packed file after its header. */
struct parts {
	struct blob *blocks, *spans, *records;
};

static void put_span(const struct parts *parts, const char *dtype, const void *bytes, uint64_t size)
{
	const struct span_type *type = span_type_of(size < 256 ? "" : dtype);

	if (!size)
		return;
	put_number(parts->spans, size, 8, false);
	put_number(parts->spans, (uint64_t)(type - span_types), 8, false);
	for (uint64_t at = 0; at < size; at += type->block_bytes) {
		struct blob *padded = make_blob(""), *stored;

		put_bytes(padded, (const char *)bytes + at,
			  size - at < type->block_bytes ? size - at : type->block_bytes);
		pad(padded, UINT64_C(32) * type->width);
		stored = type->exponent_bits ? pack_block(type, padded) : padded;
		stored = stored->size < padded->size ? stored : padded;
		put_bytes(parts->blocks, stored->bytes, stored->size);
		put_number(parts->records, PACKED_HEADER + parts->blocks->size, 8, false);
		put_number(parts->records, packed_checksum(padded->bytes, padded->size), 8, false);
	}
}

static struct blob *pack_model(const struct model *model)
{
	struct parts parts = { make_blob(""), make_blob(""), make_blob("") };
	struct blob *file = make_blob(MAGIC), *summed = make_blob("");

	put_span(&parts, "", model->original->bytes,
		 model->count ? model->tensors->offset : model->original->size);
	for (const struct tensor *tensor = model->tensors; tensor < model->tensors + model->count;
	     tensor++)
		put_span(&parts, tensor->dtype, tensor->bytes, tensor->size);
	put_number(file, 1, 8, false);
	put_number(file, model->original->size, 8, false);
	put_number(file, parts.spans->size / 16, 8, false);
	put_number(file, parts.records->size / 16, 8, false);
	put_number(file, packed_checksum(file->bytes, file->size), 8, false);
	put_bytes(summed, file->bytes, file->size);
	put_bytes(summed, parts.spans->bytes, parts.spans->size);
	put_bytes(summed, parts.records->bytes, parts.records->size);
	put_bytes(file, parts.blocks->bytes, parts.blocks->size);
	put_bytes(file, summed->bytes + PACKED_HEADER, summed->size - PACKED_HEADER);
	put_number(file, packed_checksum(summed->bytes, summed->size), 8, false);
	put_text(file, MAGIC);
	return file;
}

struct model make_model(struct tensor *tensors, uint64_t count)
{
	struct model model = { .tensors = tensors, .count = count };
	struct blob *header = make_blob("{");
	uint64_t end = 0;

	for (struct tensor *tensor = tensors; tensor < tensors + count; tensor++) {
		tensor->size = tensor_size(tensor);
		put_text(header, "%s\"%s\":{\"dtype\":\"%s\",\"shape\":[",
			 tensor == tensors ? "" : ",", tensor->name, tensor->dtype);
		for (uint32_t axis = 0; axis < tensor->rank; axis++)
			put_text(header, "%s%" PRIu64, axis ? "," : "", tensor->shape[axis]);
		put_text(header, "],\"data_offsets\":[%" PRIu64 ",%" PRIu64 "]}", end,
			 end + tensor->size);
		end += tensor->size;
	}
	put_text(header, "}");
	put_repeated(header, " ", -header->size % 8);
	model.original = frame_safetensors(header->bytes, 0);
	for (struct tensor *tensor = tensors; tensor < tensors + count; tensor++) {
		tensor->offset = model.original->size;
		put_bytes(model.original, tensor->bytes, tensor->size);
	}
	model.packed = pack_model(&model);
	return model;
}

struct model make_random_model(uint64_t *state, uint64_t most_rows)
{
	const uint64_t count = 2 * (COUNT(packed_dtypes) + 1);
	struct tensor *tensors = own_memory(count * sizeof(*tensors));

	for (uint64_t i = 0; i < count; i++) {
		const char *dtype = i / 2 < COUNT(packed_dtypes) ? packed_dtypes[i / 2] : "U8";
		uint64_t rows =
			i % 2 ? below(state, 4) : 1 + most_rows - below(state, most_rows / 2 + 1);
		uint64_t columns = below(state, 4) ? 1 + below(state, 1500) : 1024;

		tensors[i] = TENSOR(formatted("t%" PRIu64, i), dtype, rows, columns);
		tensors[i].bytes = make_weights(dtype, tensor_size(&tensors[i]),
						(enum spread)below(state, SPREADS), state);
	}
	return make_model(tensors, count);
}

const char *write_model(struct model *model, const struct blob *contents)
{
	const char *path = write_blob(make_scratch_path(), contents);

	for (uint64_t i = 0; i < model->count; i++) {
		model->tensors[i].path = path;
		model->tensors[i].flags =
			contents == model->packed ? PINSTAGE_TENSOR_DECOMPRESSED : 0;
	}
	return path;
}
