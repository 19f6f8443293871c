/* SPDX-License-Identifier: MIT */
/* The JSON is printed entry by entry, since a tree of a million tensors would take gigabytes. */
#include "common/command.h"
#include "common/interrupt.h"
#include "common/printable.h"
#include "inspect/chunks.h"
#include "inspect/print.h"

#include <inttypes.h>
#include <string.h>

/* The text before the string includes any key and separator. */
static void print_string(const char *before, const char *text)
{
	fputs(before, stdout);
	print_json_string(text, strlen(text), stdout);
}

void print_hex(const char *before, const char *data, size_t length, const char *after)
{
	fputs(before, stdout);
	for (size_t i = 0; i < length; i++)
		printf("%02x", (unsigned char)data[i]);
	fputs(after, stdout);
}

static const char *flag_json(uint64_t flags, uint64_t flag)
{
	return flags & flag ? "true" : "false";
}

void print_numbers(const char *key, const uint64_t *numbers, uint32_t count)
{
	printf(", \"%s\": [", key);
	for (uint32_t i = 0; i < count; i++)
		printf("%s%" PRIu64, i ? ", " : "", numbers[i]);
	putchar(']');
}

static void print_tensor(const struct catalogue *catalogue, uint64_t index)
{
	struct pinstage_tensor_info tensor = catalogue_tensor(catalogue, index);

	print_string(index ? ", {\"name\": " : "{\"name\": ", tensor.name);
	if (!is_utf8(tensor.name, strlen(tensor.name)))
		print_hex(", \"name_bytes\": \"", tensor.name, strlen(tensor.name), "\"");
	print_string(", \"dtype\": ", tensor.dtype);
	print_numbers("shape", tensor.shape, tensor.rank);
	print_numbers("strides", tensor.strides, tensor.rank);
	printf(", \"bytes\": %" PRIu64, tensor.bytes);
	print_string(", \"file\": ", catalogue->info.files[tensor.file]);
	printf(", \"offset\": %" PRIu64 ", \"big_endian\": %s, \"fortran_order\": %s",
	       tensor.offset, flag_json(tensor.flags, PINSTAGE_TENSOR_BIG_ENDIAN),
	       flag_json(tensor.flags, PINSTAGE_TENSOR_FORTRAN_ORDER));
	if (tensor.flags & PINSTAGE_TENSOR_CHUNKED)
		print_chunks_json(catalogue, index);
	if (tensor.flags & PINSTAGE_TENSOR_DECOMPRESSED)
		fputs(", \"decompressed\": true", stdout);
	if (tensor.refusal)
		print_string(", \"refusal\": ", tensor.refusal);
	printf(", \"unknown_type\": %s}", flag_json(tensor.flags, PINSTAGE_TENSOR_UNKNOWN_TYPE));
}

static void print_total(const struct total *total)
{
	printf("\"tensors\": %" PRIu64 ", \"parameters\": %" PRIu64 ", \"bytes\": %" PRIu64,
	       total->tensors, total->parameters, total->bytes);
}

static void print_totals(const struct totals *totals, uint64_t files)
{
	fputs(", \"totals\": {", stdout);
	print_total(&totals->all);
	printf(", \"files\": %" PRIu64 ", \"dtypes\": {", files);
	for (size_t i = 0; i < totals->dtype_count; i++) {
		print_string(i ? ", " : "", totals->by_dtype[i].dtype);
		fputs(": {", stdout);
		print_total(&totals->by_dtype[i]);
		putchar('}');
	}
	fputs("}}", stdout);
}

static void print_packing(struct packed_files packed)
{
	if (packed.count)
		printf(", \"packed\": {\"files\": %" PRIu64 ", \"bytes\": %" PRIu64
		       ", \"packed_bytes\": %" PRIu64 ", \"ratio\": %.6f}",
		       packed.count, packed.bytes, packed.packed_bytes,
		       (double)packed.packed_bytes / (double)packed.bytes);
}

/* A key must be a string, so one that is not UTF-8 is the text of the object that a value gets. */
static void print_key(const char *key)
{
	if (is_utf8(key, strlen(key)))
		print_string("", key);
	else
		print_hex("\"{\\\"bytes\\\":\\\"", key, strlen(key), "\\\"}\"");
}

static void print_value(const struct pinstage_metadata_info *entry)
{
	if (entry->flags & PINSTAGE_METADATA_JSON)
		print_json_source(entry->value, entry->value_bytes, stdout);
	else if (is_utf8(entry->value, entry->value_bytes))
		print_json_string(entry->value, entry->value_bytes, stdout);
	else
		print_hex("{\"bytes\":\"", entry->value, entry->value_bytes, "\"}");
}

static int print_metadata(const struct catalogue *catalogue)
{
	fputs(", \"metadata\": {", stdout);
	for (uint64_t i = 0; i < catalogue->info.metadata_count; i++) {
		struct pinstage_metadata_info entry;

		if (interrupted() || catalogue_metadata(catalogue, i, &entry))
			return STATUS_FAILED;
		fputs(i ? ", " : "", stdout);
		print_key(entry.key);
		fputs(": ", stdout);
		print_value(&entry);
	}
	putchar('}');
	return STATUS_OK;
}

int inspect_as_json(const struct catalogue *catalogue, const struct totals *totals)
{
	const struct pinstage_tensors_info *info = &catalogue->info;

	printf("{\"format\": \"%s\", \"files\": [", format_names[info->format]);
	for (uint64_t i = 0; i < info->file_count; i++)
		print_string(i ? ", " : "", info->files[i]);
	fputs("], \"tensors\": [", stdout);
	for (uint64_t i = 0; i < info->count; i++) {
		if (interrupted())
			return STATUS_FAILED;
		print_tensor(catalogue, i);
	}
	putchar(']');
	print_totals(totals, info->file_count);
	print_packing(catalogue_packed_files(catalogue));
	if (print_metadata(catalogue))
		return STATUS_FAILED;
	puts("}");
	return STATUS_OK;
}
