/* SPDX-License-Identifier: MIT */
#include "engine/run/queue.h"

#include "base/sized.h"
#include "base/thread.h"
#include "engine/job.h"
#include "engine/run/lane.h"
#include "memory/pool/pool.h"
#include "os/limits.h"
#include "os/node.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#define DEFAULT_BUDGET (256 * PS_MIB)

/* About this many cores copy the page cache at the speed of PCIe 5. */
#define DEFAULT_LANES 16

#define DESCRIPTORS_PER_LANE 2

static uint64_t least_budget(void)
{
	return ps_max(PS_MIN_BUDGET, 2 * ps_page_size());
}

static int settle_budget(struct pinstage_queue_options *ours, const struct pinstage_device *device)
{
	uint64_t usual = DEFAULT_BUDGET;

	if (ours->pool) {
		int err = ps_pool_check_for_slots(ours->pool, device);

		if (err)
			return err;
		usual = ps_clamp(ours->pool->counts.max_bytes / 2, least_budget(), usual);
	}
	if (!ours->max_pinned_bytes)
		ours->max_pinned_bytes = usual;
	if (ours->max_pinned_bytes < least_budget())
		return ps_fail(EINVAL, "a pinned budget of %s is too small; allow at least %s",
			       PS_SIZE(ours->max_pinned_bytes), PS_SIZE(least_budget()));
	return 0;
}

static uint32_t default_lanes(const struct pinstage_queue_options *options)
{
	uint64_t cpus = ps_cpus_usable() / options->processes;

	if (options->flags & PINSTAGE_QUEUE_SPARE_CPUS)
		cpus -= cpus / 4;
	return (uint32_t)ps_clamp(cpus, 1, DEFAULT_LANES);
}

static int import_options(struct pinstage_queue_options *ours,
			  const struct pinstage_queue_options *theirs)
{
	int err = ps_sized_import(ours, theirs, PS_SIZED(queue_options));

	if (err)
		return err;
	if (ours->engine > PINSTAGE_ENGINE_THREADS)
		return ps_fail(EINVAL, "unknown engine %u; use one of enum pinstage_engine",
			       ours->engine);
	if (ours->reserved)
		return ps_fail(EINVAL, "the queue's reserved option must be 0");
	if (ours->max_lanes > PS_MAX_LANES)
		return ps_fail(EINVAL, "%u lanes are too many; ask for at most %d", ours->max_lanes,
			       PS_MAX_LANES);
	if (!ours->processes)
		ours->processes = 1;
	if (!ours->max_lanes)
		ours->max_lanes = default_lanes(ours);
	return ps_check_flags(ours->flags, PINSTAGE_QUEUE_STRICT | PINSTAGE_QUEUE_SPARE_CPUS,
			      "queue");
}

static void apply_options(struct pinstage_queue *queue,
			  const struct pinstage_queue_options *options)
{
	pthread_mutexattr_t brief;

	queue->pool = options->pool;
	if (queue->pool)
		ps_object_hold(&queue->pool->object);
	for (unsigned int i = 0; i < queue->sizing.lanes; i++)
		queue->lanes[i].queue = queue;
	queue->engine = options->engine ? options->engine : PINSTAGE_ENGINE_URING;
	queue->strict = options->flags & PINSTAGE_QUEUE_STRICT;
	queue->strict_engine = queue->strict && options->engine;
	queue->shared = options->processes > 1;
	if (sched_getaffinity(0, sizeof(queue->cpus), &queue->cpus) == 0)
		ps_node_narrow(queue->device->info.numa_node, &queue->cpus, queue->sizing.lanes);

	/* The lock is held for less time than a thread takes to go to sleep. */
	pthread_mutexattr_init(&brief);
	pthread_mutexattr_settype(&brief, PTHREAD_MUTEX_ADAPTIVE_NP);
	pthread_mutex_init(&queue->lock, &brief);
	pthread_mutexattr_destroy(&brief);
	pthread_cond_init(&queue->lanes_changed, NULL);
	pthread_cond_init(&queue->unmap_thread.changed, NULL);
	TAILQ_INIT(&queue->running);
}

/* Where the pool is nearly spent, smaller slots are better than no queue. */
static int draw_first_slots(struct pinstage_queue *queue)
{
	int err;

	while ((err = ps_slots_draw(queue->lanes)) == -ENOMEM &&
	       ps_lane_bytes(&queue->sizing) > least_budget())
		queue->sizing.slot_bytes /= 2;
	queue->link.staging_bytes = queue->sizing.slot_bytes;
	return err;
}

/* Every transfer can count on the first lane, so the queue fails without it. */
static int start_first_lane(struct pinstage_queue *queue)
{
	int err = queue->pool ? draw_first_slots(queue) : 0;

	if (err)
		return err;
	queue->lanes_wanted = 1;
	ps_lanes_start(queue);
	pthread_mutex_lock(&queue->lock);
	while (!queue->lanes[0].running && !queue->lane_error.code)
		pthread_cond_wait(&queue->lanes_changed, &queue->lock);
	err = ps_error_raise(&queue->lane_error);
	if (queue->fallbacks & PINSTAGE_FALLBACK_URING)
		queue->engine = PINSTAGE_ENGINE_THREADS;
	pthread_mutex_unlock(&queue->lock);
	return err;
}

/*
 * When a threaded process outgrows its descriptor table, all who need the new part wait ten or
 * twenty milliseconds for an RCU grace period. So that begins now, on a thread which has nothing
 * else to do, and passes while the caller submits and the lanes pin their slots.
 */
static void *grow_descriptor_table(void *argument)
{
	const struct pinstage_queue *queue = argument;
	int newest = queue->lanes[0].wake_fd;
	int fd = fcntl(newest, F_DUPFD_CLOEXEC,
		       newest + DESCRIPTORS_PER_LANE * (int)queue->sizing.lanes + 8);

	if (fd >= 0)
		close(fd);
	return NULL;
}

int ps_queue_create(struct pinstage_device *device, const struct pinstage_queue_options *options,
		    struct pinstage_queue **out)
{
	struct pinstage_queue_options ours;
	struct pinstage_queue *queue;
	struct ps_sizing sizing;
	int err = ps_check(device);

	if (!err)
		err = import_options(&ours, options);
	if (!err)
		err = settle_budget(&ours, device);
	if (err)
		return err;
	sizing = ps_sizing_fit(ours.max_lanes, ours.max_pinned_bytes);
	queue = calloc(1, sizeof(*queue) + sizing.lanes * sizeof(queue->lanes[0]));
	if (!queue)
		return ps_fail_memory();
	ps_object_init(&queue->object);
	ps_object_hold(&device->object);
	queue->device = device;
	queue->sizing = sizing;
	apply_options(queue, &ours);

	err = ps_link_open(&queue->link, device, sizing.slot_bytes);
	if (!err)
		err = start_first_lane(queue);
	if (err) {
		pinstage_queue_release(queue);
		return err;
	}
	queue->has_grower =
		sizing.lanes > 1 && !ps_thread_start(&queue->grower, grow_descriptor_table, queue);
	*out = queue;
	return 0;
}

/* Loading the kernel waits for the caller's kernels, which a submission is meant not to do. */
int pinstage_queue_create(struct pinstage_device *device,
			  const struct pinstage_queue_options *options,
			  struct pinstage_queue **queue)
{
	int err = queue ? ps_queue_create(device, options, queue) : ps_fail_null("the out-pointer");

	if (!err && device->backend->kernel && device->backend->kernel->load_waits)
		ps_device_load_kernel(device, PS_KERNEL_SCATTER);
	return err;
}

int pinstage_queue_query(const struct pinstage_queue *queue, struct pinstage_queue_info *info)
{
	struct pinstage_queue_info ours = { 0 };
	int err = ps_check(queue);

	if (err)
		return err;
	ours.engine = queue->engine;
	ours.max_lanes = queue->sizing.lanes;
	ours.slots_per_lane = PS_SLOTS;
	ours.slot_bytes = queue->sizing.slot_bytes;
	pthread_mutex_lock(ps_mutable(&queue->lock));
	for (unsigned int i = 0; i < queue->lanes_started; i++)
		ours.lanes += queue->lanes[i].running;
	ours.pinned_bytes = queue->pinned_bytes;
	ours.peak_mapped_bytes = queue->unmap_thread.peak_bytes;
	ours.fallbacks = queue->fallbacks;
	pthread_mutex_unlock(ps_mutable(&queue->lock));
	return ps_sized_export(info, &ours, PS_SIZED(queue_info));
}

/*
 * The waiter and the lanes can start lanes, but only later ones. Joined in this order, no thread is
 * missed.
 */
static void stop_threads(struct pinstage_queue *queue)
{
	if (queue->has_grower)
		pthread_join(queue->grower, NULL);
	pthread_mutex_lock(&queue->lock);
	queue->closing = true;
	for (unsigned int i = 0; i < queue->lanes_started; i++)
		ps_lane_wake_locked(&queue->lanes[i]);
	ps_waiter_wake_locked(&queue->waiter);
	pthread_cond_signal(&queue->unmap_thread.changed);
	pthread_mutex_unlock(&queue->lock);

	ps_waiter_join(&queue->waiter);
	for (unsigned int i = 0; i < queue->lanes_started; i++)
		if (queue->lanes[i].has_thread)
			pthread_join(queue->lanes[i].thread, NULL);
	if (queue->unmap_thread.started)
		pthread_join(queue->unmap_thread.thread, NULL);
}

void pinstage_queue_release(struct pinstage_queue *queue)
{
	if (!queue || !ps_object_drop(&queue->object))
		return;
	stop_threads(queue);
	for (unsigned int i = 0; i < queue->lanes_started; i++)
		ps_slots_close(&queue->lanes[i]);
	pinstage_pool_release(queue->pool);
	ps_link_close(&queue->link);
	pthread_cond_destroy(&queue->unmap_thread.changed);
	pthread_cond_destroy(&queue->lanes_changed);
	pthread_mutex_destroy(&queue->lock);
	pinstage_device_release(queue->device);
	free(queue);
}

int ps_queue_enter(struct pinstage_queue *queue)
{
	int err = ps_check(queue);

	if (err)
		return err;
	ps_object_hold(&queue->object);
	queue->meter.readers++;
	return 0;
}

void ps_queue_leave(struct pinstage_queue *queue)
{
	queue->meter.readers--;
	pinstage_queue_release(queue);
}

struct ps_lane_times ps_queue_times(const struct pinstage_queue *queue)
{
	const _Atomic uint64_t *spent = queue->meter.spent_ns;

	return (struct ps_lane_times){ spent[PS_USE_CPU], spent[PS_USE_DISK], spent[PS_USE_LINK] };
}

struct pinstage_device *ps_queue_device(const struct pinstage_queue *queue)
{
	return queue->device;
}

unsigned int ps_queue_max_lanes(const struct pinstage_queue *queue)
{
	return queue->sizing.lanes;
}

void ps_queue_warm_up(struct pinstage_queue *queue, uint64_t work)
{
	ps_lanes_ready(queue, ps_divide_up(work, PS_WORK_PER_LANE));
}
