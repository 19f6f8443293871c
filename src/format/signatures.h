/* SPDX-License-Identifier: MIT */
/* Telling files that have a header from raw data. */
#ifndef PS_FORMAT_SIGNATURES_H
#define PS_FORMAT_SIGNATURES_H

#include "format/reader.h"

#define PS_PROBE_NPY "npy"

/* What pinstage_file_probe() does, for a file whose start ps_reader_open() has read. */
int ps_signature_find(const struct ps_reader *reader, const char **format);

#endif
