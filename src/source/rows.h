/* SPDX-License-Identifier: MIT */
/*
 * This source makes a file of chosen rows of another, end to end. A gather is a plain load of such
 * a file, so submitting it costs nothing for each row, and the lanes share the rows out by offset.
 */
#ifndef PS_SOURCE_ROWS_H
#define PS_SOURCE_ROWS_H

#include "source/source.h"

/*
 * The new file has planes of count rows. Row i of plane p is the length bytes at
 * p * plane_stride + starts[i] in the other file, and all of them lie before the end.
 */
struct ps_rows {
	struct pinstage_file *file;
	uint64_t *starts;
	uint64_t count;
	uint64_t length;
	uint64_t plane_stride;
	uint64_t end;
};

/* Holds the rows' file, and takes over their starts, also on failure. The new file has so many
 * bytes. */
int ps_file_of_rows(const struct ps_rows *rows, uint64_t bytes, struct pinstage_file **out);

#endif
