/* SPDX-License-Identifier: MIT */
#include "format/json/json.h"

#include <string.h>

bool ps_json_starts_object(const struct ps_reader *reader)
{
	return !ps_reader_starts_binary(reader) &&
	       ps_reader_has(reader, ps_reader_text_start(reader), PS_MAGIC("{"));
}

const char *ps_json_text(const json_t *value)
{
	const char *text = json_string_value(value);

	return text && strlen(text) == json_string_length(value) ? text : NULL;
}

/* Jansson gives NULL for both, and only malloc() sets errno. */
int ps_json_string(const char *text, uint64_t bytes, json_t **string)
{
	errno = 0;
	*string = json_stringn(text, bytes);
	if (*string)
		return 0;
	return errno ? -ENOMEM : -EILSEQ;
}

static int add_dumped(const char *data, size_t bytes, void *text)
{
	ps_text_add(text, data, bytes);
	return 0;
}

void ps_json_put(struct ps_text *text, json_t *value)
{
	if (!value || json_dump_callback(value, add_dumped, text, JSON_ENCODE_ANY | JSON_COMPACT))
		text->lost = true;
	json_decref(value);
}
