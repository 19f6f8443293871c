/* SPDX-License-Identifier: MIT */
#include "source/channels.h"

#include "source/local/file.h"

#include <stdlib.h>

static int add_channel(struct ps_channels *channels, const struct ps_source *source)
{
	struct ps_channel *channel =
		channels->count < PS_MAX_CHANNELS ? calloc(1, source->channel_bytes) : NULL;
	int err;

	if (!channel)
		return ps_fail_memory();
	*channel = (struct ps_channel){ source, channels };
	err = source->open_channel ? source->open_channel(channel) : 0;
	if (err)
		free(channel);
	else
		channels->open[channels->count++] = channel;
	return err;
}

static struct ps_channel *find_channel(const struct ps_channels *channels,
				       const struct ps_source *source)
{
	for (unsigned int i = 0; i < channels->count; i++)
		if (channels->open[i]->source == source)
			return channels->open[i];
	return NULL;
}

int ps_channels_open(struct ps_channels *channels)
{
	TAILQ_INIT(&channels->finished);
	return add_channel(channels, &ps_local_source);
}

void ps_channels_count_descriptors(struct ps_channels *channels, int count)
{
	channels->descriptors += count;
	ps_fd_budget_count_fixed(count);
}

void ps_channels_close(struct ps_channels *channels)
{
	ps_channels_count_descriptors(channels, -channels->descriptors);
	while (channels->count) {
		struct ps_channel *channel = channels->open[--channels->count];

		if (channel->source->close_channel)
			channel->source->close_channel(channel);
		free(channel);
	}
}

/* The requests are all of one source. */
static void queue_batch(struct ps_channels *channels, struct ps_request *requests,
			unsigned int count)
{
	const struct ps_source *source = requests->file->source;
	int err = find_channel(channels, source) ? 0 : add_channel(channels, source);

	if (!err)
		source->queue(find_channel(channels, source), requests, count);
	for (unsigned int i = 0; err && i < count; i++) {
		requests[i].errnum = -err;
		TAILQ_INSERT_TAIL(&channels->finished, &requests[i], link);
	}
}

void ps_channels_queue(struct ps_channels *channels, struct ps_request *requests,
		       unsigned int count)
{
	for (unsigned int first = 0, i = 0; i < count; i++) {
		requests[i].done = 0;
		requests[i].errnum = 0;
		if (i + 1 == count || requests[i + 1].file->source != requests[i].file->source) {
			queue_batch(channels, requests + first, i + 1 - first);
			first = i + 1;
		}
	}
	channels->busy = true;
}

void ps_channels_commit(struct ps_channels *channels)
{
	channels->busy = false;
	for (unsigned int i = 0; i < channels->count; i++) {
		struct ps_channel *channel = channels->open[i];

		if (channel->source->commit && channel->source->commit(channel))
			channels->busy = true;
	}
}

struct ps_request *ps_channels_reap(struct ps_channels *channels)
{
	struct ps_request *request;

	while ((request = TAILQ_FIRST(&channels->finished))) {
		TAILQ_REMOVE(&channels->finished, request, link);
		if (!request->finished)
			break;
		request->finished(request);
	}
	return request;
}

unsigned int ps_channels_watch(const struct ps_channels *channels, struct pollfd *fds,
			       uint64_t *deadline)
{
	unsigned int count = 0;

	for (unsigned int i = 0; i < channels->count; i++) {
		const struct ps_channel *channel = channels->open[i];

		if (channel->source->watch)
			count += channel->source->watch(channel, fds + count, deadline);
	}
	return count;
}

void ps_channels_cancel(struct ps_channels *channels, const struct ps_request *request)
{
	struct ps_channel *channel = find_channel(channels, request->file->source);

	if (channel && channel->source->cancel)
		channel->source->cancel(channel, request);
}

void ps_channels_forget_files(struct ps_channels *channels, const struct pinstage_file *kept)
{
	for (unsigned int i = 0; i < channels->count; i++)
		if (channels->open[i]->source->forget_files)
			channels->open[i]->source->forget_files(channels->open[i], kept);
}
