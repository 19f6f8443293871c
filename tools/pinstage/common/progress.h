/* SPDX-License-Identifier: MIT */
/* Waiting for transfers, with a bar on standard error if that is a terminal. */
#ifndef COMMON_PROGRESS_H
#define COMMON_PROGRESS_H

#include <pinstage.h>
#include <stdbool.h>

#define TOTAL_UNKNOWN UINT64_MAX
#define POLL_INTERVAL_NS 50000000 /* how long a wait may leave Ctrl-C and the bar unattended */

struct progress {
	const char *label;
	uint64_t total;
	uint64_t done_before; /* by the transfers that have been followed so far */
	double started_at, drawn_at;
	bool enabled;
};

struct progress progress_start(const char *label, uint64_t total, bool quiet);

/* Draws the bar if it is due. Nothing shows of a job that is over in an instant. */
void progress_show(struct progress *progress, uint64_t done);

/* Must come before anything else is printed. print_error() sees to that itself. */
void progress_clear(void);

/* Waits for a transfer, cancels it on Ctrl-C, and releases it. Gives the library's result. */
int progress_wait(struct progress *progress, struct pinstage_transfer *transfer,
		  struct pinstage_transfer_info *info);

/* The same without a bar. */
int wait_for_transfer(struct pinstage_transfer *transfer);

#endif
