/* SPDX-License-Identifier: MIT */
/* JSON, by way of Jansson. */
#ifndef PS_TENSOR_JSON_H
#define PS_TENSOR_JSON_H

#include "tensor/header.h"

#include <jansson.h>
#include <stdio.h>

struct ps_json_reader {
	const struct ps_header *header;
	uint64_t at, end;   /* of the text in that */
	const char *map;    /* the one member that may be large */
	uint64_t most_keys; /* within that */
	/* It may hold a reference to the value. Strings in that can contain NUL. */
	int (*take_member)(void *context, const char *key, json_t *value);
	void *context;
};

/*
 * Parses an object a member at a time, since a tree takes ten times the memory of its text, or far
 * more if that is what the text was made for. Keys that repeat are left to the caller at the top
 * level, and refused below it.
 */
int ps_json_read(struct ps_json_reader *reader);

uint64_t ps_json_skip_space(const char *text, uint64_t at, uint64_t end);

/* NULL unless it is a string, and has no NUL. */
const char *ps_json_text(const json_t *value);

/* Takes over the value, and writes it. False if that is NULL, or on failure. */
bool ps_json_put(FILE *stream, json_t *value);

/* Closes a stream from open_memstream(), which may be NULL. False if any of it was lost. */
bool ps_json_close(FILE *stream);

#endif
