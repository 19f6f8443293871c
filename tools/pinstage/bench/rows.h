/* SPDX-License-Identifier: MIT */
/* The rows of the benchmark, in the order in which they are measured and reported. */
#ifndef BENCH_ROWS_H
#define BENCH_ROWS_H

#include "bench/cases/case.h"

#include <stddef.h>

#define ROW_COUNT 35

/* A row's form says which figures the row has. */
enum row_form {
	FORM_MOVE,
	FORM_VOLUME,
	FORM_POINTER,
	FORM_PIN,
	FORM_PAIR,
	FORM_TRACE,
	FORM_SMALL,
	FORM_TAKE,
};

/* The state that the file must be in when a run starts. */
enum row_file {
	FILE_UNUSED,
	FILE_COLD,
	FILE_CACHED,
	FILE_WRITTEN, /* the row writes a file of its own, so it runs only if it is named */
};

struct row {
	const char *name;
	case_function *measure;
	enum row_form form;
	const char *limit; /* the row that it is compared with; itself if none */
	enum row_file file;
	enum pinstage_route route;
};

extern const struct row rows[];

/* Returns ROW_COUNT if there is no such row. The name need not end after its length. */
size_t row_named(const char *name, size_t length);

size_t row_limit(size_t row);

#endif
