/* SPDX-License-Identifier: MIT */
#include "format/zarr/document.h"

#include "format/signatures.h"
#include "source/memory.h"

#include <string.h>

/* The consolidated metadata of 30,000 arrays stays within both limits. */
#define MAX_DOCUMENT_BYTES (64 * PS_MIB)
#define MAX_PARTS (UINT64_C(1) << 21)

struct parsing {
	struct ps_json_parser parser;
	struct ps_zarr_document *document;
};

static int take_member(void *context, const char *key, json_t *value)
{
	const struct parsing *parsing = context;
	struct ps_zarr_document *document = parsing->document;

	if (strcmp(key, "attributes") == 0) {
		document->attributes_at = parsing->parser.value_at;
		document->attributes_bytes = parsing->parser.at - parsing->parser.value_at;
	}
	if (json_object_get(document->tree, key))
		return ps_reader_fail(&document->reader, EBADMSG,
				      "its JSON repeats the key " PS_NAME, key);
	return json_object_set_nocheck(document->tree, key, value) ? ps_fail_memory() : 0;
}

static int check_start(const struct ps_reader *reader)
{
	int err;

	if (reader->file_bytes > MAX_DOCUMENT_BYTES)
		return ps_reader_fail(reader, EFBIG,
				      "it is longer than the limit of %" PRIu64
				      " MiB; name one array of the group instead",
				      MAX_DOCUMENT_BYTES / PS_MIB);
	if (ps_json_starts_object(reader))
		return 0;
	if (!reader->file_bytes)
		return ps_fail(ENODATA, "%s is empty" PS_FETCH_AGAIN, reader->file->name);
	err = ps_signature_refuse(reader);
	return err ? err : ps_zarr_fail("%s is not a JSON object", reader->file->name);
}

static int parse_file(struct ps_zarr_document *document, struct pinstage_file *file)
{
	struct ps_reader *reader = &document->reader;
	struct parsing parsing = { .parser = { .reader = reader,
					       .map = "",
					       .most_keys = MAX_PARTS,
					       .most_parts = MAX_PARTS,
					       .any_number = true,
					       .number_as_text = true,
					       .take_member = take_member,
					       .context = &parsing },
				   .document = document };
	int err = ps_reader_open(reader, file);

	if (!err)
		err = check_start(reader);
	if (!err)
		err = ps_reader_need(reader, 0, reader->file_bytes);
	if (err)
		return err;
	ps_reader_guard_header(reader);
	document->tree = json_object();
	parsing.parser.at = ps_reader_text_start(reader);
	parsing.parser.end = reader->file_bytes;
	return document->tree ? ps_json_read(&parsing.parser) : ps_fail_memory();
}

int ps_zarr_document_open(struct ps_zarr_document *document, const char *path, uint64_t file_flags)
{
	const struct pinstage_file_options options = {
		.struct_size = sizeof(options),
		.flags = file_flags | PINSTAGE_FILE_SAME_VERSION,
	};
	struct pinstage_file *file;
	int err = pinstage_file_open(path, &options, &file);

	*document = (struct ps_zarr_document){ 0 };
	if (err == -ENOENT || err == -ENOTDIR)
		return 0;
	return err ? err : parse_file(document, file);
}

int ps_zarr_document_parse(const char *text, const char *name, json_t **tree)
{
	struct ps_zarr_document document = { 0 };
	struct pinstage_file *file;
	int err = ps_file_of_memory(text, strlen(text), &file);

	if (err)
		return err;
	file->name = name;
	err = parse_file(&document, file);
	if (!err)
		*tree = json_incref(document.tree);
	ps_zarr_document_close(&document);
	return err;
}

void ps_zarr_document_close(struct ps_zarr_document *document)
{
	json_decref(document->tree);
	ps_reader_close(&document->reader);
	pinstage_file_release(document->reader.file);
	*document = (struct ps_zarr_document){ 0 };
}

bool ps_zarr_is(const json_t *value, const char *text)
{
	const char *ours = ps_json_text(value);

	return ours && strcmp(ours, text) == 0;
}

struct ps_zarr_extension ps_zarr_extension(const json_t *value)
{
	const json_t *settings = json_object_get(value, "configuration");

	if (!ps_zarr_is_unset(settings) && !json_is_object(settings))
		return (struct ps_zarr_extension){ 0 };
	return (struct ps_zarr_extension){
		ps_json_text(json_is_object(value) ? json_object_get(value, "name") : value),
		settings
	};
}

int ps_zarr_read_sizes(const json_t *list, const char *key,
		       uint64_t sizes[PINSTAGE_TENSOR_MAX_RANK], uint32_t *count)
{
	if (!json_is_array(list))
		return ps_zarr_fail("its %s is not a list of sizes", key);
	if (json_array_size(list) > PINSTAGE_TENSOR_MAX_RANK)
		return ps_fail(EFBIG, "its %s has more than %d axes, which is the limit", key,
			       PINSTAGE_TENSOR_MAX_RANK);
	for (size_t axis = 0; axis < json_array_size(list); axis++) {
		const json_t *size = json_array_get(list, axis);

		if (!json_is_integer(size) || json_integer_value(size) < 0)
			return ps_zarr_fail("item %zu of its %s is not a whole number below 2^63",
					    axis, key);
		sizes[axis] = (uint64_t)json_integer_value(size);
	}
	*count = (uint32_t)json_array_size(list);
	return 0;
}
