/* SPDX-License-Identifier: MIT */
/* A document is one of the JSON files of a Zarr folder, such as zarr.json or .zattrs. */
#ifndef PS_FORMAT_ZARR_DOCUMENT_H
#define PS_FORMAT_ZARR_DOCUMENT_H

#include "format/json/json.h"

#define PS_ZARR_METADATA "zarr.json"

/* The folder of a new array holds this file until the array has been committed. */
#define PS_ZARR_UNFINISHED ".pinstage-unfinished"

struct ps_zarr_document {
	struct ps_reader reader;
	/* Numbers that Jansson cannot hold, such as NaN and 2^63, are strings of their text. */
	json_t *tree;
	/* The reader's start has the value of "attributes" here, with every number as it was. */
	uint64_t attributes_at, attributes_bytes;
};

/* Leaves the tree NULL if there is no such file. Close the document also after a failure. */
int ps_zarr_document_open(struct ps_zarr_document *document, const char *path, uint64_t file_flags);

/* Parses text that is in memory, which errors call by the name. */
int ps_zarr_document_parse(const char *text, const char *name, json_t **tree);

/* Leaves the document as zeros. */
void ps_zarr_document_close(struct ps_zarr_document *document);

/* Returns whether a value is exactly this string. */
bool ps_zarr_is(const json_t *value, const char *text);

static inline bool ps_zarr_is_unset(const json_t *value)
{
	return !value || json_is_null(value);
}

/* Zarr 3 gives a type, a codec or a grid as a name, or as an object with a name and settings. */
struct ps_zarr_extension {
	const char *name; /* This is NULL if the value has neither form. */
	const json_t *settings;
};

struct ps_zarr_extension ps_zarr_extension(const json_t *value);

/* Reads a list of sizes, which errors call by the key. */
int ps_zarr_read_sizes(const json_t *list, const char *key,
		       uint64_t sizes[PINSTAGE_TENSOR_MAX_RANK], uint32_t *count);

#define PS_ZARR_REWRITE "; restore the metadata, or write the array again"
#define ps_zarr_fail(format, ...) ps_fail(EBADMSG, format PS_ZARR_REWRITE, ##__VA_ARGS__)

#endif
