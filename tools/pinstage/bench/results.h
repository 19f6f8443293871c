/* SPDX-License-Identifier: MIT */
/* What the trials of each row gave, and the lines and JSON that are made of it. */
#ifndef BENCH_RESULTS_H
#define BENCH_RESULTS_H

#include "bench/rows.h"

#include <jansson.h>

#define MAX_RUNS 99

struct result {
	bool chosen;
	char skipped[512]; /* the reason; empty while the row can be measured */
	uint32_t runs;
	struct trial trials[MAX_RUNS];
};

void result_add(struct result *result, const struct trial *trial);

/* Both take a result for every row, and report the rows that are chosen. */
json_t *scores_json(const struct result *results);
void print_scores(const struct result *results);

#endif
