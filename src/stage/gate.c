/* SPDX-License-Identifier: MIT */
#include "base/thread.h"
#include "stage/lane.h"
#include "stage/schedule.h"

#define SHORTEST_NAP (20 * PS_MICROSECOND)
#define LONGEST_NAP (500 * PS_MICROSECOND)

/* Drops the lock for the driver's sake. True if the transfer has no more to wait for. */
static bool may_go(struct pinstage_transfer *transfer)
{
	struct pinstage_queue *queue = transfer->queue;
	int passed;

	if (transfer->stopping)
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
	TAILQ_REMOVE(&queue->gate.parked, transfer, link);
	ps_schedule_start_locked(transfer);
	pthread_mutex_unlock(&queue->lock);
	ps_lanes_start(queue);
	pthread_mutex_lock(&queue->lock);
}

static void let_through(struct pinstage_queue *queue)
{
	struct pinstage_transfer *transfer, *next;

	for (transfer = TAILQ_FIRST(&queue->gate.parked); transfer; transfer = next) {
		bool go = may_go(transfer);

		next = TAILQ_NEXT(transfer, link);
		if (go)
			let_go(queue, transfer);
	}
}

/* The longer even the youngest transfer has waited, the less a little more matters. */
static uint64_t next_look(const struct ps_gate *gate)
{
	const struct pinstage_transfer *youngest = TAILQ_LAST(&gate->parked, ps_transfer_list);
	uint64_t now = ps_now();

	if (!youngest)
		return PS_NEVER;
	return now + ps_clamp((now - youngest->submitted_at) / 4, SHORTEST_NAP, LONGEST_NAP);
}

static void *run(void *argument)
{
	struct pinstage_queue *queue = argument;
	struct ps_gate *gate = &queue->gate;

	pthread_setname_np(pthread_self(), "pinstage-gate");
	ps_device_adopt_thread(queue->device);
	pthread_mutex_lock(&queue->lock);
	for (let_through(queue); !queue->closing; let_through(queue))
		ps_wait_until(&gate->changed, &queue->lock, next_look(gate));
	pthread_mutex_unlock(&queue->lock);
	return NULL;
}

int ps_gate_park(struct pinstage_transfer *transfer, const struct pinstage_stream *stream)
{
	struct pinstage_queue *queue = transfer->queue;
	struct pinstage_device *device = queue->device;
	struct ps_gate *gate = &queue->gate;
	int err = device->backend->event_mark(device, stream->native, &transfer->gate_event);

	if (err)
		return err;
	pthread_mutex_lock(&queue->lock);
	if (!gate->started)
		err = ps_thread_start(&gate->thread, run, queue);
	if (!err) {
		gate->started = true;
		transfer->state = PS_PARKED;
		TAILQ_INSERT_TAIL(&gate->parked, transfer, link);
		pthread_cond_signal(&gate->changed);
	}
	pthread_mutex_unlock(&queue->lock);
	return err;
}
