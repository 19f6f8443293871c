/* SPDX-License-Identifier: MIT */
/* The samples of each row, and the lines and JSON that are made of them. */
#ifndef BENCH_RESULTS_H
#define BENCH_RESULTS_H

#include "bench/rows.h"

#include <jansson.h>

#define MAX_RUNS 99

struct result {
	bool chosen;
	char skipped[512]; /* the reason; empty while the row can be measured */
	uint32_t runs;
	struct sample samples[MAX_RUNS];
};

void result_add(struct result *result, const struct sample *sample);

/* These functions take a result for every row, and report the rows that are chosen. */
json_t *results_json(const struct result *results);
void print_results(const struct result *results);

#endif
