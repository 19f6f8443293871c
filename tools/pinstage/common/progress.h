/* SPDX-License-Identifier: MIT */
/* Waiting for transfers, with a bar on standard error if that is a terminal. */
#ifndef COMMON_PROGRESS_H
#define COMMON_PROGRESS_H

#include <pinstage.h>
#include <stdbool.h>

#define TOTAL_UNKNOWN UINT64_MAX
#define POLL_INTERVAL_NS 50000000 /* how often a wait checks for Ctrl-C and redraws */

struct progress {
	const char *label;
	uint64_t total;
	uint64_t done_before; /* the bytes of the transfers that have ended */
	double started_at, drawn_at;
	bool enabled;
};

struct progress progress_start(const char *label, uint64_t total, bool quiet);

/* Draws the bar if it is due. A job that ends within an instant never shows one. */
void progress_show(struct progress *progress, uint64_t done);

/* Erases the bar, which must happen before anything else is printed. print_error() does so. */
void progress_clear(void);

/* Waits for a transfer, cancels it on Ctrl-C, and releases it. Returns the library's result. */
int progress_wait(struct progress *progress, struct pinstage_transfer *transfer,
		  struct pinstage_transfer_info *info);

/* Does what progress_wait() does, without a bar. */
int wait_for_transfer(struct pinstage_transfer *transfer);

#endif
