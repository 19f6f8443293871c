/* SPDX-License-Identifier: MIT */
#include "base/thread.h"
#include "engine/run/lane.h"
#include "engine/run/schedule.h"
#include "engine/run/write_order.h"

#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define SHORTEST_NAP (20 * PS_MICROSECOND)
#define LONGEST_NAP (500 * PS_MICROSECOND)

/* Returns true if the transfer has no more to wait for. It drops the lock to ask the driver. */
static bool is_ready(struct pinstage_transfer *transfer)
{
	struct pinstage_queue *queue = transfer->queue;
	int passed;

	if (transfer->stopping)
		return true;
	if (transfer->state == PS_RUNNING)
		return poll(&transfer->wait.pipe, 1, 0) > 0;
	if (!ps_write_order_is_first(transfer))
		return false;
	if (!transfer->job->options.after)
		return true;
	pthread_mutex_unlock(&queue->lock);
	passed = queue->device->backend->event_poll(queue->device, transfer->wait.event);
	if (passed < 0)
		ps_schedule_fail(transfer, passed);
	pthread_mutex_lock(&queue->lock);
	return passed || transfer->stopping;
}

/* This drops the lock too. The transfer may be gone when it returns. */
static void release_transfer(struct pinstage_queue *queue, struct pinstage_transfer *transfer)
{
	TAILQ_REMOVE(&queue->waiter.waiting, transfer, wait.link);
	queue->waiter.count--;
	if (transfer->state == PS_PARKED)
		ps_schedule_start_locked(transfer);
	else
		ps_schedule_resume_locked(transfer);
	pthread_mutex_unlock(&queue->lock);
	ps_lanes_start(queue);
	pthread_mutex_lock(&queue->lock);
}

static void release_ready_transfers(struct pinstage_queue *queue)
{
	struct pinstage_transfer *transfer, *next;

	for (transfer = TAILQ_FIRST(&queue->waiter.waiting); transfer; transfer = next) {
		bool go = is_ready(transfer);

		next = TAILQ_NEXT(transfer, wait.link);
		if (go)
			release_transfer(queue, transfer);
	}
}

/*
 * Sleeps, without the lock, until a pipe moves or it is time to look at the events. The longer the
 * youngest transfer has waited, the less a little more matters.
 */
static void sleep_until_ready(struct pinstage_queue *queue)
{
	struct ps_waiter *waiter = &queue->waiter;
	struct pollfd *fds = calloc(waiter->count + 1, sizeof(*fds));
	uint64_t nap = fds ? PS_NEVER : LONGEST_NAP;
	const struct pinstage_transfer *transfer;
	struct timespec timeout;
	unsigned int count = 0;
	eventfd_t wakes;

	if (fds)
		fds[count++] = (struct pollfd){ .fd = waiter->wake_fd, .events = POLLIN };
	TAILQ_FOREACH(transfer, &waiter->waiting, wait.link) {
		if (transfer->state == PS_PARKED)
			nap = ps_clamp((ps_now() - transfer->job->begun_at) / 4, SHORTEST_NAP,
				       LONGEST_NAP);
		else if (fds)
			fds[count++] = transfer->wait.pipe;
	}
	pthread_mutex_unlock(&queue->lock);
	timeout = ps_timespec(nap);
	ppoll(fds, count, nap == PS_NEVER ? NULL : &timeout, NULL);
	eventfd_read(waiter->wake_fd, &wakes);
	free(fds);
	pthread_mutex_lock(&queue->lock);
}

static void *run_waiter(void *argument)
{
	struct pinstage_queue *queue = argument;

	pthread_setname_np(pthread_self(), "pinstage-gate");
	ps_device_adopt_thread(queue->device);
	pthread_mutex_lock(&queue->lock);
	while (!queue->closing) {
		sleep_until_ready(queue);
		release_ready_transfers(queue);
	}
	pthread_mutex_unlock(&queue->lock);
	return NULL;
}

int ps_waiter_open_locked(struct pinstage_queue *queue)
{
	struct ps_waiter *waiter = &queue->waiter;
	int err;

	if (waiter->started)
		return 0;
	waiter->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (waiter->wake_fd < 0)
		return ps_fail_errno(errno, "cannot make a descriptor for the queue");
	TAILQ_INIT(&waiter->waiting);
	err = ps_thread_start(&waiter->thread, run_waiter, queue);
	if (err)
		close(waiter->wake_fd);
	waiter->started = !err;
	return err;
}

void ps_waiter_add_locked(struct pinstage_transfer *transfer)
{
	struct ps_waiter *waiter = &transfer->queue->waiter;

	TAILQ_INSERT_TAIL(&waiter->waiting, transfer, wait.link);
	waiter->count++;
	ps_waiter_wake_locked(waiter);
}

void ps_waiter_wake_locked(struct ps_waiter *waiter)
{
	if (waiter->started)
		eventfd_write(waiter->wake_fd, 1);
}

void ps_waiter_join(struct ps_waiter *waiter)
{
	if (!waiter->started)
		return;
	pthread_join(waiter->thread, NULL);
	close(waiter->wake_fd);
}
