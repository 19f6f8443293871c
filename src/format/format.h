/* SPDX-License-Identifier: MIT */
/* What a file is, by its first bytes. */
#ifndef PS_FORMAT_FORMAT_H
#define PS_FORMAT_FORMAT_H

#include "format/reader.h"

/* Beside enum pinstage_tensors_format. */
#define PS_FORMAT_INDEX 0

/* The format, or an error that says what the file is instead. */
int ps_format_identify(const struct ps_reader *reader);

/* Where text starts: after the byte order mark that some editors write. */
uint64_t ps_reader_text_start(const struct ps_reader *reader);

/* Whether a file of no format looks like one whose download or copy was never finished. */
bool ps_looks_unfinished(const struct ps_reader *reader);

#endif
