/* SPDX-License-Identifier: MIT */
/* A thread keeps its requests in channels, one for each source that it has met. */
#ifndef PS_SOURCE_CHANNELS_H
#define PS_SOURCE_CHANNELS_H

#include "source/source.h"

/* A lane may meet every kind of source, so this must be at least their number. */
#define PS_MAX_CHANNELS 16
#define PS_CHANNELS_FDS (PS_MAX_CHANNELS * PS_CHANNEL_FDS)

struct ps_channels {
	/* The thread sets these before it opens the channels. */
	bool wants_uring;
	bool insists;	       /* A refusal of io_uring is an error. */
	struct ps_pages slots; /* Most requests go to this memory. */

	/* The sources report these. */
	uint64_t fallbacks;   /* enum pinstage_fallback */
	int descriptors;      /* These count against the process's budget until the close. */
	unsigned int at_disk; /* So many requests are with the disk. */

	bool busy; /* A commit would have work to do at once. */
	struct ps_request_list finished;
	unsigned int count;
	struct ps_channel *open[PS_MAX_CHANNELS];
};

/* Opens the channel for local files, whose fallbacks the thread is to report. */
int ps_channels_open(struct ps_channels *channels);

/* Counts descriptors of the thread's against the budget of the process, until the close. */
void ps_channels_count_descriptors(struct ps_channels *channels, int count);

/* Every request must have been reaped. The channels may be zeroed, or may have failed to open. */
void ps_channels_close(struct ps_channels *channels);

/* Every request is reaped in the end, also if its source could not take it. */
void ps_channels_queue(struct ps_channels *channels, struct ps_request *requests,
		       unsigned int count);

void ps_channels_commit(struct ps_channels *channels);

/* Returns a request that is over, or NULL. Those of a source go to their functions instead. */
struct ps_request *ps_channels_reap(struct ps_channels *channels);

/* Returns whether another commit or reap has work to do at once. */
static inline bool ps_channels_ready(const struct ps_channels *channels)
{
	return channels->busy || !TAILQ_EMPTY(&channels->finished);
}

/* These three are the sources' operations of the same names, over all channels. */
unsigned int ps_channels_watch(const struct ps_channels *channels, struct pollfd *fds,
			       uint64_t *deadline);
void ps_channels_cancel(struct ps_channels *channels, const struct ps_request *request);
void ps_channels_forget_files(struct ps_channels *channels, const struct pinstage_file *kept);

/* A source calls this when a request is over. */
static inline void ps_channel_finish(struct ps_channel *channel, struct ps_request *request)
{
	TAILQ_INSERT_TAIL(&channel->all->finished, request, link);
}

#endif
