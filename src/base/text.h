/* SPDX-License-Identifier: MIT */
/* Text that grows. A stream from open_memstream() drops what it has no room for, without a trace.
 */
#ifndef PS_BASE_TEXT_H
#define PS_BASE_TEXT_H

#include <stdbool.h>
#include <stdint.h>

/* Starts as all zeros. The owner frees the data. */
struct ps_text {
	char *data; /* followed by a NUL, once anything has been added */
	uint64_t bytes, room;
	bool lost; /* memory has run out, and nothing more is added */
};

void ps_text_add(struct ps_text *text, const void *data, uint64_t bytes);
void ps_text_print(struct ps_text *text, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

#endif
