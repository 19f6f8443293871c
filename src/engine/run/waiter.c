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

/* Drops the lock for the driver's sake. True if the transfer has no more to wait for. */
static bool may_go(struct pinstage_transfer *transfer)
{
	struct pinstage_queue *queue = transfer->queue;
	int passed;

	if (transfer->stopping)
		return true;
	if (transfer->state == PS_RUNNING)
		return poll(&transfer->gate_pipe, 1, 0) > 0;
	if (!ps_write_order_is_first(transfer))
		return false;
	if (!transfer->options.after)
		return true;
	pthread_mutex_unlock(&queue->lock);
	passed = queue->device->backend->event_poll(queue->device, transfer->gate_event);
	if (passed < 0)
		ps_schedule_fail(transfer, passed);
	pthread_mutex_lock(&queue->lock);
	return passed || transfer->stopping;
}

/* Drops the lock as well. The transfer may be gone when this returns. */
static void let_go(struct pinstage_queue *queue, struct pinstage_transfer *transfer)
{
	TAILQ_REMOVE(&queue->gate.waiting, transfer, gate_link);
	queue->gate.count--;
	if (transfer->state == PS_PARKED)
		ps_schedule_start_locked(transfer);
	else
		ps_schedule_resume_locked(transfer);
	pthread_mutex_unlock(&queue->lock);
	ps_lanes_start(queue);
	pthread_mutex_lock(&queue->lock);
}

static void let_through(struct pinstage_queue *queue)
{
	struct pinstage_transfer *transfer, *next;

	for (transfer = TAILQ_FIRST(&queue->gate.waiting); transfer; transfer = next) {
		bool go = may_go(transfer);

		next = TAILQ_NEXT(transfer, gate_link);
		if (go)
			let_go(queue, transfer);
	}
}

/*
 * Sleeps, without the lock, until a pipe moves or it is time to look at the events. The longer even
 * the youngest has waited, the less a little more matters.
 */
static void rest(struct pinstage_queue *queue)
{
	struct ps_gate *gate = &queue->gate;
	struct pollfd *fds = calloc(gate->count + 1, sizeof(*fds));
	uint64_t nap = fds ? PS_NEVER : LONGEST_NAP;
	const struct pinstage_transfer *transfer;
	struct timespec timeout;
	unsigned int count = 0;
	eventfd_t wakes;

	if (fds)
		fds[count++] = (struct pollfd){ .fd = gate->wake_fd, .events = POLLIN };
	TAILQ_FOREACH(transfer, &gate->waiting, gate_link) {
		if (transfer->state == PS_PARKED)
			nap = ps_clamp((ps_now() - transfer->submitted_at) / 4, SHORTEST_NAP,
				       LONGEST_NAP);
		else if (fds)
			fds[count++] = transfer->gate_pipe;
	}
	pthread_mutex_unlock(&queue->lock);
	timeout = ps_timespec(nap);
	ppoll(fds, count, nap == PS_NEVER ? NULL : &timeout, NULL);
	eventfd_read(gate->wake_fd, &wakes);
	free(fds);
	pthread_mutex_lock(&queue->lock);
}

static void *run(void *argument)
{
	struct pinstage_queue *queue = argument;

	pthread_setname_np(pthread_self(), "pinstage-gate");
	ps_device_adopt_thread(queue->device);
	pthread_mutex_lock(&queue->lock);
	while (!queue->closing) {
		rest(queue);
		let_through(queue);
	}
	pthread_mutex_unlock(&queue->lock);
	return NULL;
}

int ps_gate_open_locked(struct pinstage_queue *queue)
{
	struct ps_gate *gate = &queue->gate;
	int err;

	if (gate->started)
		return 0;
	gate->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (gate->wake_fd < 0)
		return ps_fail_errno(errno, "cannot make a descriptor for the queue");
	TAILQ_INIT(&gate->waiting);
	err = ps_thread_start(&gate->thread, run, queue);
	if (err)
		close(gate->wake_fd);
	gate->started = !err;
	return err;
}

void ps_gate_admit_locked(struct pinstage_transfer *transfer)
{
	struct ps_gate *gate = &transfer->queue->gate;

	TAILQ_INSERT_TAIL(&gate->waiting, transfer, gate_link);
	gate->count++;
	ps_gate_wake_locked(gate);
}

void ps_gate_wake_locked(struct ps_gate *gate)
{
	if (gate->started)
		eventfd_write(gate->wake_fd, 1);
}

void ps_gate_join(struct ps_gate *gate)
{
	if (!gate->started)
		return;
	pthread_join(gate->thread, NULL);
	close(gate->wake_fd);
}
