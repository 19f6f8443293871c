/* SPDX-License-Identifier: MIT */
/* Knowing a file by its first bytes, also in the many formats that have no parser here. */
#ifndef PS_FORMAT_SIGNATURES_H
#define PS_FORMAT_SIGNATURES_H

#include "format/reader.h"

#define PS_PROBE_NPY "npy"

/* Does what pinstage_file_probe() does. The format is NULL for raw data. */
int ps_signature_find(const struct ps_reader *reader, const char **format);

/*
 * For a file that should hold tensors and that no format accepts: fails with what the file is and
 * what to do about it, or gives 0 if there is no such advice.
 */
int ps_signature_refuse(const struct ps_reader *reader);

/* Whether a file of no format looks like one whose download or copy was never finished. */
bool ps_looks_unfinished(const struct ps_reader *reader);

#endif
