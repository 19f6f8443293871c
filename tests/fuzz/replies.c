/* SPDX-License-Identifier: MIT */
/* What a server says: the input is taken as headers, as S3's XML, and as a message with URLs. */
#include "base/url.h"
#include "fuzz/fuzz.h"
#include "source/http/s3/xml.h"
#include "source/http/wire/reply.h"

#include <stdlib.h>
#include <string.h>

static void read_headers(const struct ps_text *text)
{
	const char *end = text->data + text->bytes;
	struct ps_reply reply = { 0 };

	ps_reply_reset(&reply);
	for (const char *line = text->data, *next; line < end; line = next) {
		next = memchr(line, '\n', (size_t)(end - line));
		next = next ? next + 1 : end;
		ps_reply_take_line(&reply, line, (size_t)(next - line));
	}
	/* A tag goes back to the server in a header, and a range says where bytes are written. */
	if (strpbrk(reply.tag, "\r\n") || (reply.start != PS_UNKNOWN && reply.start >= reply.end))
		abort();
	ps_reply_reset(&reply);
}

static void read_listing(const struct ps_text *text)
{
	struct ps_xml rest = ps_xml_of(text), element;
	char key[32];

	while (ps_xml_next(&rest, "Contents", &element))
		if (ps_xml_text(element, "Key", key, sizeof(key)))
			ps_url_decode(key);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct ps_text text = { 0 };

	ps_text_add(&text, size ? (const char *)data : "", size);
	if (!text.lost) {
		read_headers(&text);
		read_listing(&text);
		ps_url_redact(text.data);
	}
	free(text.data);
	return 0;
}
