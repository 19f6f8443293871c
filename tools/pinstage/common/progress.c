/* SPDX-License-Identifier: MIT */
#include "common/progress.h"

#include "common/interrupt.h"
#include "common/system/resource_usage.h"
#include "common/units.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define REDRAW_SECONDS 0.1
#define BAR_WIDTH 24

static atomic_bool drawn;

struct progress progress_start(const char *label, uint64_t total, bool quiet)
{
	const char *terminal = getenv("TERM");
	double now = monotonic_seconds();

	return (struct progress){
		.label = label,
		.total = total,
		.started_at = now,
		.drawn_at = now,
		.enabled = !quiet && isatty(STDERR_FILENO) &&
			   !(terminal && strcmp(terminal, "dumb") == 0),
	};
}

static void format_bar(const struct progress *progress, uint64_t done, char *line, size_t size)
{
	double rate = (double)done / (progress->drawn_at - progress->started_at);
	double share = progress->total ? (double)done / (double)progress->total : 1;
	char bar[BAR_WIDTH + 1] = "", left[32] = "";

	if (progress->total == TOTAL_UNKNOWN) {
		snprintf(line, size, "%s %s  %.2f GB/s", progress->label, SIZE(done), rate / GB);
		return;
	}
	for (int i = 0; i < BAR_WIDTH; i++)
		bar[i] = i < (int)(share * BAR_WIDTH) ? '#' : '-';
	if (done)
		snprintf(left, sizeof(left), "  %.0f s left",
			 (double)(progress->total - done) / rate);
	snprintf(line, size, "%s [%s] %3d%% of %s  %.2f GB/s%s", progress->label, bar,
		 (int)(share * 100), SIZE(progress->total), rate / GB, left);
}

void progress_show(struct progress *progress, uint64_t done)
{
	struct winsize window = { 0 };
	char line[160];
	double now;

	if (!progress->enabled)
		return;
	now = monotonic_seconds();
	if (now - progress->drawn_at < REDRAW_SECONDS)
		return;
	progress->drawn_at = now;
	drawn = true;
	format_bar(progress, done, line, sizeof(line));
	/* A line that wrapped could not be drawn over. */
	ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
	fprintf(stderr, "\r%.*s\033[K", window.ws_col ? window.ws_col - 1 : 79, line);
}

void progress_clear(void)
{
	if (atomic_exchange(&drawn, false))
		fputs("\r\033[K", stderr);
}

int progress_wait(struct progress *progress, struct pinstage_transfer *transfer,
		  struct pinstage_transfer_info *info)
{
	int err;

	info->struct_size = sizeof(*info);
	do {
		if (interrupted())
			pinstage_transfer_cancel(transfer);
		err = pinstage_transfer_wait(transfer, POLL_INTERVAL_NS);
		pinstage_transfer_query(transfer, info);
		progress_show(progress, progress->done_before + info->done_bytes);
	} while (err == -ETIMEDOUT);
	progress->done_before += info->done_bytes;
	pinstage_transfer_release(transfer);
	return err;
}

int wait_for_transfer(struct pinstage_transfer *transfer)
{
	struct progress no_progress = { 0 };
	struct pinstage_transfer_info info;

	return progress_wait(&no_progress, transfer, &info);
}
