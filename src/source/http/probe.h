/* SPDX-License-Identifier: MIT */
/*
 * A probe is the first request for a file, which learns its size and its version. It is a GET for
 * the file's start, since a presigned URL allows no other method.
 */
#ifndef PS_SOURCE_HTTP_PROBE_H
#define PS_SOURCE_HTTP_PROBE_H

#include "source/http/file.h"

#include <pinstage/url.h>

struct ps_probe {
	struct ps_exchange exchange;
	struct ps_http_file *file;
	uint64_t wanted;
	uint64_t bytes; /* This is the size of the whole file, or PS_UNKNOWN. */
};

/* Sets up the exchange, which the caller runs and clears. */
int ps_probe_init(struct ps_probe *probe, struct ps_http_file *file, uint64_t head_bytes);

/* Ties the file to what the exchange has found. */
int ps_probe_apply(struct ps_probe *probe);

void ps_probe_describe(const struct ps_probe *probe, struct pinstage_url_info *info);

#endif
