/* SPDX-License-Identifier: MIT */
/* --slice, which follows NumPy, for raw arrays and tensors alike. */
#ifndef COMMON_ARRAY_SLICE_H
#define COMMON_ARRAY_SLICE_H

#include <pinstage.h>
#include <stdbool.h>

struct axis {
	uint64_t size;
	uint64_t start, count;
	bool dropped; /* by a bare index, so that the box has no such dimension */
};

/* One item of --slice, as the user wrote it. */
struct slice_item {
	enum {
		ITEM_INDEX,
		ITEM_RANGE,
		ITEM_PART,
		ITEM_ELLIPSIS
	} kind;
	int64_t start, stop, step; /* for a part, start is the part's number */
	int64_t parts;
	bool has_stop;
	const char *text;
	int length;
};

/* A zeroed slice takes everything. */
struct slice {
	const char *text;
	struct slice_item items[PINSTAGE_TENSOR_MAX_RANK]; /* without the ellipsis */
	unsigned int count;
	unsigned int leading; /* the items before the ellipsis; all, if there is none */
};

/* The text must outlive the slice. */
int slice_parse(struct slice *slice, const char *text);

/* Narrows whole axes, slowest first. A refusal names the tensor, unless that is NULL. */
int slice_cut(const struct slice *slice, struct axis *axes, unsigned int rank, const char *tensor);

#endif
