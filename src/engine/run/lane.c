/* SPDX-License-Identifier: MIT */
#include "engine/run/lane.h"

#include "base/thread.h"
#include "engine/run/slot.h"

#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <unistd.h>

/*
 * A lane polls its copies and sleeps in between. The drivers' own waits either spin or cannot be
 * woken by anything else.
 */
#define TIMER_SLACK (5 * PS_MICROSECOND)

/* In one piece: enough to take longer than its bytes do. */
#define MANY_READS 32

_Static_assert(PS_SLOTS <= PS_CHANNEL_FDS, "each slot may wait for a pipe of its own");

struct lane {
	struct ps_lane_shared *shared;
	struct ps_channels channels;
	int wake_fd;
	uint64_t slot_bytes; /* that it uses */
	uint64_t piece_bytes;
	bool waited_for_link;	     /* since its last claim */
	unsigned int small_requests; /* its part of the queue's */
	struct ps_stopwatch watch;
	struct ps_slot slots[PS_SLOTS];
};

static struct ps_slot *free_slot(struct lane *lane)
{
	for (struct ps_slot *slot = lane->slots; slot < lane->slots + PS_SLOTS; slot++)
		if (slot->state == PS_SLOT_FREE)
			return slot;
	return NULL;
}

/* The slot that has been copying longest, unless no more than spared are copying. */
static struct ps_slot *oldest_copy(struct lane *lane, unsigned int spared)
{
	struct ps_slot *oldest = NULL;
	unsigned int count = 0;

	for (struct ps_slot *slot = lane->slots; slot < lane->slots + PS_SLOTS; slot++) {
		if (slot->state != PS_SLOT_COPYING)
			continue;
		count++;
		if (!oldest || slot->since < oldest->since)
			oldest = slot;
	}
	return count > spared ? oldest : NULL;
}

static bool collect_copies(struct lane *lane, unsigned int spared)
{
	struct ps_slot *slot;
	bool any = false;

	while ((slot = oldest_copy(lane, spared)) && ps_slot_poll_copies(slot))
		any = true;
	return any;
}

static enum ps_piece_kind kind_of(const struct ps_piece *piece)
{
	if (piece->request_count <= MANY_READS)
		return PS_PIECE_LONG_READS;
	return piece->source.item->file->flags & PINSTAGE_FILE_IMMUTABLE ? PS_PIECE_SHORT_COPIES
									 : PS_PIECE_SHORT_READS;
}

static enum ps_claim_result take_work(struct lane *lane)
{
	struct ps_slot *slot = free_slot(lane);
	enum ps_claim_result result;

	if (!slot) {
		/* With reads still to start, it has not been held up. */
		lane->waited_for_link |=
			oldest_copy(lane, 0) && !ps_channels_ready(&lane->channels);
		return PS_NO_WORK;
	}
	result = ps_schedule_claim(lane->shared, slot->data, lane->slot_bytes, lane->piece_bytes,
				   &slot->claim);
	ps_channels_forget_files(
		&lane->channels,
		result == PS_CLAIMED ? ps_item_stored_file(slot->claim.piece.source.item) : NULL);
	if (result == PS_CLAIMED) {
		lane->piece_bytes =
			ps_sizing_tune(&lane->shared->queue->sizing, lane->piece_bytes,
				       lane->waited_for_link, kind_of(&slot->claim.piece));
		lane->waited_for_link = false;
		ps_meter_work(&lane->shared->queue->meter, &lane->watch);
		ps_slot_start(slot);
	}
	return result;
}

/* With nothing left to start, those that are not over are with the disk. */
static void count_small_requests(struct lane *lane)
{
	unsigned int count = 0;

	for (const struct ps_slot *slot = lane->slots; slot < lane->slots + PS_SLOTS; slot++)
		if (slot->state == PS_SLOT_IO && slot->claim.transfer->job->small_ranges)
			count = lane->channels.at_disk;
	if (count != lane->small_requests)
		lane->shared->queue->small_requests += count - lane->small_requests;
	lane->small_requests = count;
}

static bool drive_io(struct lane *lane)
{
	struct ps_request *request;
	bool any = false;

	ps_channels_commit(&lane->channels);
	for (unsigned int i = 0; i < PS_SLOTS; i++)
		ps_slot_check_stall(&lane->slots[i]);
	while ((request = ps_channels_reap(&lane->channels))) {
		ps_slot_take_request(request->owner, request);
		any = true;
	}
	if (ps_channels_ready(&lane->channels))
		return true;
	count_small_requests(lane);
	return any;
}

/* When to look at the slots again, should no descriptor say so first. */
static uint64_t next_look(struct lane *lane, uint64_t now)
{
	const struct ps_slot *copying = oldest_copy(lane, 0);
	uint64_t look = PS_NEVER;

	if (copying)
		look = now + ps_nap(now - copying->since);
	for (unsigned int i = 0; i < PS_SLOTS; i++)
		look = ps_min(look, ps_slot_patience(&lane->slots[i]));
	return look;
}

static enum ps_use awaited_use(const struct lane *lane)
{
	enum ps_use use = PS_USE_NONE;

	for (const struct ps_slot *slot = lane->slots; slot < lane->slots + PS_SLOTS; slot++) {
		if (slot->state == PS_SLOT_IO)
			return PS_USE_DISK;
		if (slot->state == PS_SLOT_COPYING)
			use = PS_USE_LINK;
	}
	return use;
}

static void sleep_until_ready(struct lane *lane)
{
	struct pollfd fds[1 + PS_CHANNELS_FDS] = { { .fd = lane->wake_fd, .events = POLLIN } };
	uint64_t now = ps_now();
	uint64_t look = next_look(lane, now);
	unsigned int count = 1 + ps_channels_watch(&lane->channels, fds + 1, &look);
	struct timespec nap = ps_timespec(look - ps_min(look, now));
	eventfd_t wakes;

	ps_meter_work(&lane->shared->queue->meter, &lane->watch);
	ppoll(fds, count, look == PS_NEVER ? NULL : &nap, NULL);
	ps_meter_rest(&lane->shared->queue->meter, &lane->watch, awaited_use(lane));
	if (fds[0].revents)
		eventfd_read(lane->wake_fd, &wakes);
}

/* A queue closes only after its last transfer, so by then every slot is free. */
static void serve_queue(struct lane *lane)
{
	for (;;) {
		enum ps_claim_result work;

		/* The newest copy has only just been queued, and asking costs a driver call. */
		collect_copies(lane, 1);
		work = take_work(lane);
		if (work == PS_CLOSING)
			return;
		if (!drive_io(lane) && work == PS_NO_WORK && !collect_copies(lane, 0))
			sleep_until_ready(lane);
	}
}

static int open_channels(struct lane *lane)
{
	const struct pinstage_queue *queue = lane->shared->queue;
	struct ps_channels *channels = &lane->channels;

	channels->wants_uring = queue->engine == PINSTAGE_ENGINE_URING;
	channels->insists = queue->strict_engine;
	channels->slots = (struct ps_pages){ lane->shared->slots, ps_lane_bytes(&queue->sizing) };
	return ps_channels_open(channels);
}

static int set_up_lane(struct lane *lane)
{
	struct ps_lane_shared *shared = lane->shared;
	struct pinstage_queue *queue = shared->queue;
	const struct ps_registration *registration = NULL;
	int err;

	/* The thread that happened to submit may be tied to other CPUs than the queue's. */
	if (CPU_COUNT(&queue->cpus))
		sched_setaffinity(0, sizeof(queue->cpus), &queue->cpus);
	pthread_setname_np(pthread_self(), "pinstage-lane");
	prctl(PR_SET_TIMERSLACK, TIMER_SLACK);
	ps_device_adopt_thread(queue->device);

	lane->piece_bytes = ps_sizing_tune(&queue->sizing, queue->sizing.slot_bytes / 2, false,
					   PS_PIECE_LONG_READS);
	err = ps_slots_take(shared);
	if (err)
		return err;
	lane->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (lane->wake_fd < 0)
		return ps_fail_errno(errno, "cannot make a descriptor for a lane");
	err = open_channels(lane);
	if (!err)
		err = ps_slots_wait(shared, &registration);
	for (unsigned int i = 0; i < PS_SLOTS; i++) {
		lane->slots[i].channels = &lane->channels;
		lane->slots[i].data = shared->slots + i * queue->sizing.slot_bytes;
	}
	/* No copy may span two registrations, and each slot starts one or lies within one. */
	lane->slot_bytes = queue->sizing.slot_bytes;
	if (registration && registration->stride)
		lane->slot_bytes = ps_min(lane->slot_bytes, registration->stride);
	return err;
}

static void tear_down_lane(struct lane *lane)
{
	struct pinstage_device *device = lane->shared->queue->device;

	for (unsigned int i = 0; i < PS_SLOTS; i++)
		if (lane->slots[i].fence.event)
			device->backend->event_destroy(device, lane->slots[i].fence.event);
	ps_channels_close(&lane->channels);
	if (lane->wake_fd >= 0)
		close(lane->wake_fd);
}

static void report_failure(struct pinstage_queue *queue, int err)
{
	pthread_mutex_lock(&queue->lock);
	ps_error_save(&queue->lane_error, err);
	queue->fallbacks |= PINSTAGE_FALLBACK_LANES;
	pthread_cond_broadcast(&queue->lanes_changed);
	pthread_mutex_unlock(&queue->lock);
}

static void report_running(const struct lane *lane)
{
	struct pinstage_queue *queue = lane->shared->queue;

	pthread_mutex_lock(&queue->lock);
	lane->shared->running = true;
	lane->shared->wake_fd = lane->wake_fd;
	queue->fallbacks |= lane->channels.fallbacks;
	pthread_cond_broadcast(&queue->lanes_changed);
	pthread_mutex_unlock(&queue->lock);
}

/* Its pieces are large, and mostly never touched. */
static void *run_lane(void *argument)
{
	struct ps_lane_shared *shared = argument;
	struct lane *lane = calloc(1, sizeof(*lane));
	int err;

	if (!lane) {
		report_failure(shared->queue, ps_fail_memory());
		ps_slots_forgo(shared);
		return NULL;
	}
	lane->shared = shared;
	lane->wake_fd = -1;
	err = set_up_lane(lane);
	if (err) {
		report_failure(shared->queue, err);
	} else {
		ps_channels_count_descriptors(&lane->channels, 1);
		report_running(lane);
		serve_queue(lane);
	}
	tear_down_lane(lane);
	free(lane);
	return NULL;
}

static unsigned int reserve_lanes(struct pinstage_queue *queue, struct ps_lane_shared **first)
{
	unsigned int count = 0;

	pthread_mutex_lock(&queue->lock);
	if (queue->lanes_wanted > queue->lanes_started && !queue->lane_error.code &&
	    !queue->closing)
		count = queue->lanes_wanted - queue->lanes_started;
	*first = queue->lanes + queue->lanes_started;
	queue->lanes_started += count;
	pthread_mutex_unlock(&queue->lock);
	return count;
}

void ps_lanes_start(struct pinstage_queue *queue)
{
	struct ps_lane_shared *lanes;
	unsigned int count = reserve_lanes(queue, &lanes);
	int err = count ? ps_slots_open(lanes, count) : 0;

	if (err) {
		report_failure(queue, err);
		return;
	}
	for (unsigned int i = 0; i < count; i++) {
		struct ps_lane_shared *shared = &lanes[i];

		err = ps_thread_start(&shared->thread, run_lane, shared);
		shared->has_thread = !err;
		if (err) {
			report_failure(queue, err);
			ps_slots_forgo(shared);
		}
	}
}

/* One that draws on a pool may have to wait for room. */
void ps_lanes_ready(struct pinstage_queue *queue, uint64_t count)
{
	count = ps_min(count, queue->sizing.lanes);
	pthread_mutex_lock(&queue->lock);
	queue->lanes_wanted = (unsigned int)ps_max(queue->lanes_wanted, count);
	pthread_mutex_unlock(&queue->lock);
	ps_lanes_start(queue);

	pthread_mutex_lock(&queue->lock);
	for (unsigned int i = 0; !queue->pool && i < queue->lanes_started; i++)
		while (!queue->lanes[i].running && !queue->lane_error.code)
			pthread_cond_wait(&queue->lanes_changed, &queue->lock);
	pthread_mutex_unlock(&queue->lock);
}

void ps_lane_wake_locked(struct ps_lane_shared *shared)
{
	shared->idle = false;
	if (shared->running)
		eventfd_write(shared->wake_fd, 1);
	else
		pthread_cond_broadcast(&shared->queue->lanes_changed);
}
