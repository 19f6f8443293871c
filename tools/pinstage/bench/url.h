/* SPDX-License-Identifier: MIT */
/* pinstage bench URL: how fast a file comes from its server, and what limits that. */
#ifndef BENCH_URL_H
#define BENCH_URL_H

#include "common/options.h"

/* The URL is the first operand. A size of 0 chooses a default. */
int bench_url(const struct common_options *common, uint64_t size, uint32_t runs);

#endif
