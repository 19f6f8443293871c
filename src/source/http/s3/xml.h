/* SPDX-License-Identifier: MIT */
/* S3 answers in XML whose elements of interest have no attributes, and never contain their like. */
#ifndef PS_SOURCE_HTTP_S3_XML_H
#define PS_SOURCE_HTTP_S3_XML_H

#include "base/text.h"

#include <stddef.h>

/* This is a stretch of a document. */
struct ps_xml {
	const char *start, *end;
};

static inline struct ps_xml ps_xml_of(const struct ps_text *text)
{
	return (struct ps_xml){ text->data, text->data + text->bytes };
}

/* Finds the content of the next element of a name, and moves the start of the rest past it. */
bool ps_xml_next(struct ps_xml *rest, const char *name, struct ps_xml *content);

/*
 * Gives the text of the first element of a name, with its entities decoded. Returns false, and
 * leaves the text empty, if there is none, or if it has a NUL or does not fit.
 */
bool ps_xml_text(struct ps_xml within, const char *name, char *text, size_t room);

#endif
