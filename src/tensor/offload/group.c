/* SPDX-License-Identifier: MIT */
#include "tensor/offload/group.h"

#include "engine/job.h"
#include "tensor/pack/in_memory.h"
#include "tensor/target.h"

#include <stdlib.h>
#include <string.h>

/* No buffer is this large, and a few such sizes can be added without overflow. */
#define MOST_BYTES (UINT64_C(1) << 56)

static int check_target(const struct ps_target *target, uint64_t position, uint64_t previous_end)
{
	const struct pinstage_tensor_target *given = &target->given;
	struct ps_tensor_slice selection = ps_target_selection(target);

	if (given->buffer || given->strides || given->ids)
		return ps_fail(EINVAL,
			       "the offload places target %" PRIu64
			       " of its group; give the target no buffer, strides or ids",
			       position);
	if (given->offset < previous_end)
		return ps_fail(EINVAL,
			       "target %" PRIu64 " of its group starts at byte %" PRIu64
			       ", and the one before ends at %" PRIu64 "; let the offsets ascend",
			       position, given->offset, previous_end);
	if (!ps_range_within(given->offset, target->bytes, MOST_BYTES))
		return ps_fail(EOVERFLOW, "the size of its group overflows; check the offsets");
	return ps_tensor_slice_check(&selection);
}

/* The copy leaves out what the caller expects, which has been checked. */
static int add_member(struct ps_group *group, const struct ps_target *target,
		      struct ps_arena *arena)
{
	uint64_t slice_bytes = target->tensor->rank * sizeof(*target->given.slices);
	struct pinstage_slice *slices = NULL;

	if (target->given.slices && slice_bytes) {
		slices = ps_arena_take(arena, slice_bytes);
		if (!slices)
			return ps_fail_memory();
		memcpy(slices, target->given.slices, slice_bytes);
	}
	group->targets[group->count] =
		(struct pinstage_tensor_target){ .struct_size = sizeof(*group->targets),
						 .index = target->given.index,
						 .slices = slices,
						 .cast = target->cast ? target->cast->name : NULL };
	group->members[group->count++] =
		(struct ps_member){ .offset = target->given.offset,
				    .bytes = target->bytes,
				    .dtype = target->cast ? target->cast : target->tensor->dtype };
	group->bytes = target->given.offset + target->bytes;
	group->payload_bytes += target->bytes;
	return 0;
}

int ps_group_import(struct ps_group *group, const struct pinstage_tensors *tensors,
		    const struct pinstage_offload_group *given, struct ps_arena *arena)
{
	struct ps_target target;
	int err = 0;

	if (!given->targets || !given->count || given->count >= UINT32_MAX)
		return ps_fail(EINVAL,
			       "a group has %" PRIu64 " targets; give it from 1 to 2^32 - 2",
			       given->targets ? given->count : 0);
	group->targets = ps_arena_take(arena, given->count * sizeof(*group->targets));
	group->members = ps_arena_take(arena, given->count * sizeof(*group->members));
	if (!group->targets || !group->members)
		return ps_fail_memory();
	for (uint64_t i = 0; !err && i < given->count; i++) {
		err = ps_target_import(tensors, given->targets, i, &target);
		if (!err)
			err = ps_catalogue_blame(tensors, target.tensor,
						 check_target(&target, i, group->bytes));
		if (!err)
			err = add_member(group, &target, arena);
	}
	if (!err && !group->payload_bytes)
		return ps_fail(EINVAL, "a group has only empty tensors; leave it out");
	return err;
}

static int load_from_catalogue(struct ps_group *group, const struct ps_group_route *route,
			       const struct pinstage_transfer_options *options)
{
	for (uint64_t i = 0; i < group->count; i++) {
		group->targets[i].buffer = route->buffer;
		group->targets[i].offset = group->offset + group->members[i].offset;
	}
	return ps_tensors_load_in_turn(route->queue, route, route->tensors, group->targets,
				       group->count, options, &group->transfer);
}

static int load_from_host_copy(struct ps_group *group, const struct ps_group_route *route,
			       const struct pinstage_transfer_options *options)
{
	struct pinstage_extent *extents = calloc(group->count, sizeof(*extents));
	uint64_t position = 0;
	int err;

	if (!extents)
		return ps_fail_memory();
	for (uint64_t i = 0; i < group->count; i++) {
		const struct ps_member *member = &group->members[i];

		extents[i] =
			(struct pinstage_extent){ .struct_size = sizeof(*extents),
						  .file = group->host_copy,
						  .file_offset = position,
						  .buffer = route->buffer,
						  .buffer_offset = group->offset + member->offset,
						  .length = member->bytes };
		position += member->bytes;
	}
	err = ps_transfer_load_in_turn(route->queue, route, extents, group->count, options,
				       &group->transfer);
	free(extents);
	return err;
}

int ps_group_load(struct ps_group *group, const struct ps_group_route *route,
		  struct pinstage_stream *after)
{
	/* A host copy has only one route, and naming it spares each load a look at free memory. */
	const struct pinstage_transfer_options options = {
		.struct_size = sizeof(options),
		.route = group->host_copy ? PINSTAGE_ROUTE_BUFFERED : PINSTAGE_ROUTE_AUTO,
		.after = after
	};

	return group->host_copy ? load_from_host_copy(group, route, &options)
				: load_from_catalogue(group, route, &options);
}

uint64_t ps_group_pack(struct ps_group *group, const struct ps_group_route *route,
		       uint64_t max_bytes)
{
	struct ps_pack_range *ranges = calloc(group->count, sizeof(*ranges));
	uint64_t host_bytes = 0;

	group->packing_tried = true;
	if (!ranges)
		return 0;
	for (uint64_t i = 0; i < group->count; i++)
		ranges[i] =
			(struct ps_pack_range){ .buffer = route->buffer,
						.offset = group->offset + group->members[i].offset,
						.bytes = group->members[i].bytes,
						.dtype = group->members[i].dtype };
	if (ps_pack_into_memory(route->queue, ranges, group->count, NULL, max_bytes,
				&group->host_copy, &host_bytes))
		host_bytes = 0;
	free(ranges);
	return host_bytes;
}
