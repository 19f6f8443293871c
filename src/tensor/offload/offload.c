/* SPDX-License-Identifier: MIT */
/* This file makes and releases an offload, and divides its buffer. */
#include "tensor/offload/offload.h"

#include "base/sized.h"
#include "base/thread.h"
#include "device/buffer.h"
#include "engine/job.h"

#include <stdlib.h>

/* New residents must save so many times what the old ones do, since all have to be loaded. */
#define WORTHWHILE_GAIN 1.3

bool ps_offload_take_turn(struct pinstage_offload *offload, uint64_t deadline)
{
	bool in_time = true;

	pthread_mutex_lock(&offload->lock);
	while (in_time && offload->turn_taken)
		in_time = ps_wait_until(&offload->turn_passed, &offload->lock, deadline);
	offload->turn_taken |= in_time;
	pthread_mutex_unlock(&offload->lock);
	return in_time;
}

void ps_offload_pass_turn(struct pinstage_offload *offload)
{
	pthread_mutex_lock(&offload->lock);
	offload->turn_taken = false;
	pthread_cond_broadcast(&offload->turn_passed);
	pthread_mutex_unlock(&offload->lock);
}

static void evict_all(struct pinstage_offload *offload)
{
	for (uint64_t i = 0; i < offload->count; i++)
		pinstage_transfer_cancel(offload->groups[i].transfer);
	for (uint64_t i = 0; i < offload->count; i++)
		ps_offload_ring_evict(&offload->ring, &offload->groups[i]);
}

static void choose_residents(struct pinstage_offload *offload)
{
	for (uint32_t i = 0; i < offload->count; i++) {
		struct ps_group *group = &offload->groups[i];

		offload->candidates[i] = (struct ps_candidate){
			.group = i,
			.bytes = ps_round_up(group->bytes, offload->ring.alignment),
			.uses = group->uses,
		};
		group->uses = 0;
	}
	offload->used_bytes = 0;
	ps_residency_choose(offload->candidates, offload->count, offload->ring.end);
}

/* The residents lie at the start of the buffer, and the ring has the rest. */
static void adopt_residents(struct pinstage_offload *offload)
{
	uint64_t end = 0;

	evict_all(offload);
	for (uint64_t i = 0; i < offload->count; i++) {
		offload->groups[i].resident = offload->candidates[i].resident;
		offload->groups[i].offset = end;
		end += offload->candidates[i].resident ? offload->candidates[i].bytes : 0;
	}
	offload->ring.start = offload->ring.head = end;
	offload->info.resident_bytes = end;
	offload->info.ring_bytes = offload->ring.end - end;
}

void ps_offload_review_residents(struct pinstage_offload *offload)
{
	double saved_now = 0, saved_then = 0;

	choose_residents(offload);
	for (uint64_t i = 0; i < offload->count; i++) {
		const struct ps_candidate *candidate = &offload->candidates[i];
		double bytes = (double)candidate->bytes * (double)candidate->uses;

		saved_now += offload->groups[i].resident ? bytes : 0;
		saved_then += candidate->resident ? bytes : 0;
	}
	if (saved_then > saved_now * WORTHWHILE_GAIN)
		adopt_residents(offload);
}

static int check_fit(const struct pinstage_offload *offload)
{
	const struct ps_group *largest = offload->groups;
	const struct pinstage_tensors *tensors = offload->route.tensors;

	for (uint64_t i = 1; i < offload->count; i++)
		if (offload->groups[i].bytes > largest->bytes)
			largest = &offload->groups[i];
	if (largest->bytes <= offload->ring.end)
		return 0;
	return ps_catalogue_blame(
		tensors, &tensors->all[largest->targets->index],
		ps_fail(ENOBUFS,
			"its group takes %s, but the buffer has %s; enlarge the buffer, or split "
			"the group",
			PS_SIZE(largest->bytes), PS_SIZE(offload->ring.end)));
}

static int import_groups(struct pinstage_offload *offload,
			 const struct pinstage_offload_group *groups, uint64_t count)
{
	struct pinstage_offload_group given;
	int err = 0;

	offload->groups = calloc(count, sizeof(*offload->groups));
	offload->candidates = calloc(count, sizeof(*offload->candidates));
	if (!offload->groups || !offload->candidates)
		return ps_fail_memory();
	offload->count = count;
	for (uint64_t i = 0; !err && i < count; i++) {
		struct ps_group *group = &offload->groups[i];

		err = ps_sized_import_nth(&given, groups, i, PS_SIZED(offload_group), "group");
		if (!err)
			err = ps_group_import(group, offload->route.tensors, &given,
					      &offload->arena);
		group->uses = 1;
		offload->all_bytes += (double)group->bytes;
	}
	return err ? err : check_fit(offload);
}

static int new_offload(struct ps_group_route route, struct pinstage_offload **out)
{
	struct pinstage_offload *offload = calloc(1, sizeof(*offload));
	int err = offload ? ps_queue_enter(route.queue) : ps_fail_memory();

	if (err) {
		free(offload);
		return err;
	}
	ps_object_init(&offload->object);
	ps_object_hold(&route.tensors->object);
	ps_object_hold(&route.buffer->object);
	pthread_mutex_init(&offload->lock, NULL);
	pthread_cond_init(&offload->turn_passed, NULL);
	offload->route = route;
	offload->fence.device = ps_queue_device(route.queue);
	offload->ring.end = pinstage_buffer_size(route.buffer);
	offload->ring.alignment =
		ps_max(route.buffer->device->info.alignment, PINSTAGE_OFFLOAD_ALIGNMENT);
	TAILQ_INIT(&offload->ring.groups);
	*out = offload;
	return 0;
}

static int check_arguments(const struct pinstage_tensors *tensors,
			   const struct pinstage_offload_group *groups, uint64_t count,
			   const struct pinstage_buffer *buffer)
{
	int err = ps_check(buffer);

	if (err)
		return err;
	if (!groups || !count || count >= UINT32_MAX)
		return ps_fail(EINVAL, "an offload of %" PRIu64 " groups; give from 1 to 2^32 - 2",
			       groups ? count : 0);
	if (buffer->memory.image)
		return ps_fail(EINVAL,
			       "an offload cannot use the pixels of an image; give a buffer");
	return ps_catalogue_check(tensors);
}

int pinstage_offload_create(struct pinstage_queue *queue, const struct pinstage_tensors *tensors,
			    const struct pinstage_offload_group *groups, uint64_t count,
			    struct pinstage_buffer *buffer,
			    const struct pinstage_offload_options *options,
			    struct pinstage_offload **out)
{
	struct pinstage_offload_options ours;
	struct pinstage_offload *offload;
	int err = out ? check_arguments(tensors, groups, count, buffer)
		      : ps_fail_null("the out-pointer");

	if (!err)
		err = ps_sized_import(&ours, options, PS_SIZED(offload_options));
	if (!err)
		err = new_offload((struct ps_group_route){ queue, ps_mutable(tensors), buffer },
				  &offload);
	if (err)
		return err;
	offload->max_host_bytes = ours.host_bytes;
	err = ps_device_check_shared(offload->fence.device, buffer->device, "the buffer");
	if (!err)
		err = import_groups(offload, groups, count);
	if (!err)
		err = ps_forecast_init(&offload->forecast, (uint32_t)count);
	if (err) {
		pinstage_offload_release(offload);
		return err;
	}
	choose_residents(offload);
	adopt_residents(offload);
	*out = offload;
	return 0;
}

int pinstage_offload_query(const struct pinstage_offload *offload,
			   struct pinstage_offload_info *info)
{
	struct pinstage_offload_info ours;
	int err = ps_check(offload);

	if (err)
		return err;
	ps_offload_take_turn(ps_mutable(offload), PS_NEVER);
	ours = offload->info;
	ps_offload_pass_turn(ps_mutable(offload));
	return ps_sized_export(info, &ours, PS_SIZED(offload_info));
}

void pinstage_offload_release(struct pinstage_offload *offload)
{
	if (!offload || !ps_object_drop(&offload->object))
		return;
	evict_all(offload);
	ps_offload_fence_close(&offload->fence);
	for (uint64_t i = 0; i < offload->count; i++)
		pinstage_file_release(offload->groups[i].host_copy);
	pinstage_buffer_release(offload->route.buffer);
	pinstage_tensors_release(offload->route.tensors);
	ps_queue_leave(offload->route.queue);
	ps_forecast_free(&offload->forecast);
	ps_arena_free(&offload->arena);
	pthread_cond_destroy(&offload->turn_passed);
	pthread_mutex_destroy(&offload->lock);
	free(offload->candidates);
	free(offload->groups);
	free(offload);
}
