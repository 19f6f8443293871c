/* SPDX-License-Identifier: MIT */
#include "source/http/s3/xml.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LONGEST_CHARACTER 4

static const char *find_tag(const char *start, const char *end, const char *slash, const char *name)
{
	char tag[64];
	int length = snprintf(tag, sizeof(tag), "<%s%s>", slash, name);

	return memmem(start, (size_t)(end - start), tag, (size_t)length);
}

bool ps_xml_next(struct ps_xml *rest, const char *name, struct ps_xml *content)
{
	const char *opening = find_tag(rest->start, rest->end, "", name);

	if (!opening)
		return false;
	content->start = opening + strlen(name) + strlen("<>");
	content->end = find_tag(content->start, rest->end, "/", name);
	if (content->end)
		rest->start = content->end;
	return content->end;
}

/* Returns the length in UTF-8, or 0 for what is no character. */
static size_t encode_character(unsigned long code, char *out)
{
	size_t length = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;

	if (!code || code > 0x10ffff)
		return 0;
	for (size_t i = length - 1; i; i--, code >>= 6)
		out[i] = (char)(0x80 | (code & 0x3f));
	out[0] = (char)(length == 1 ? code : (0xf00 >> length & 0xf0) | code);
	return length;
}

/* The entity is followed by a closing tag, so no comparison runs past the document. */
static size_t decode_entity(const char **at, char *out)
{
	static const char *const names[] = { "&amp;", "&lt;", "&gt;", "&quot;", "&apos;" };
	const char *entity = *at;
	unsigned long code;
	char *end;

	for (size_t i = 0; i < sizeof(names) / sizeof(*names); i++) {
		if (strncmp(entity, names[i], strlen(names[i])) == 0) {
			*at += strlen(names[i]);
			return encode_character((unsigned char)"&<>\"'"[i], out);
		}
	}
	if (entity[1] != '#')
		return 0;
	code = entity[2] == 'x' ? strtoul(entity + 3, &end, 16) : strtoul(entity + 2, &end, 10);
	*at = end + 1;
	return *end == ';' ? encode_character(code, out) : 0;
}

bool ps_xml_text(struct ps_xml within, const char *name, char *text, size_t room)
{
	struct ps_xml content;
	bool valid = ps_xml_next(&within, name, &content);
	size_t used = 0;

	while (valid && content.start < content.end) {
		char character[LONGEST_CHARACTER] = { *content.start };
		size_t length = *character == '&' ? decode_entity(&content.start, character)
						  : *content.start++ != '\0';

		valid = length && length < room - used;
		if (valid)
			memcpy(text + used, character, length);
		used += length;
	}
	text[valid ? used : 0] = '\0';
	return valid;
}
