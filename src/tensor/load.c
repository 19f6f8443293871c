/* SPDX-License-Identifier: MIT */
/* Targets: their memory, and their extents. */
#include "base/sized.h"
#include "device/device.h"
#include "engine/job.h"
#include "tensor/chunks/parts.h"
#include "tensor/gather.h"

#include <pinstage/buffer.h>
#include <stdlib.h>

static int check_targets(const struct pinstage_tensors *tensors,
			 const struct pinstage_tensor_target *targets, uint64_t count)
{
	if (count && !targets)
		return ps_fail(EINVAL, "the targets must not be NULL");
	return ps_catalogue_check(tensors);
}

struct layout {
	uint64_t alignment;
	uint64_t end;
	struct pinstage_buffer *buffer; /* NULL while it is only measured */
};

static int lay_out(const struct pinstage_tensors *tensors, struct pinstage_tensor_target *targets,
		   uint64_t count, struct layout *layout)
{
	struct ps_tensor_slice selection;
	struct ps_target target;

	layout->end = 0;
	for (uint64_t i = 0; i < count; i++) {
		int err = ps_target_import(tensors, targets, i, &target);

		if (err)
			return err;
		if (target.given.strides)
			return ps_fail(EINVAL,
				       "target %" PRIu64 " is to be packed; give it no strides", i);
		selection = ps_target_selection(&target);
		err = ps_catalogue_blame(tensors, target.tensor, ps_tensor_slice_check(&selection));
		if (err)
			return err;
		target.given.buffer = layout->buffer;
		target.given.offset = ps_round_up(layout->end, layout->alignment);
		if (!ps_range_within(target.given.offset, target.bytes, INT64_MAX))
			return ps_fail(EOVERFLOW,
				       "the size of the targets overflows; load fewer at a time");
		layout->end = target.given.offset + target.bytes;
		if (layout->buffer)
			ps_sized_export_nth(targets, i, &target.given, PS_SIZED(tensor_target));
	}
	return 0;
}

int pinstage_tensors_alloc(struct pinstage_device *device, const struct pinstage_tensors *tensors,
			   struct pinstage_tensor_target *targets, uint64_t count,
			   uint64_t alignment, struct pinstage_buffer **buffer)
{
	struct layout layout = { 0 };
	int err = buffer ? ps_check(device) : ps_fail_null("the out-pointer");

	if (!err)
		err = check_targets(tensors, targets, count);
	if (err)
		return err;
	if (alignment & (alignment - 1))
		return ps_fail(EINVAL, "an alignment of %" PRIu64 " is not a power of two",
			       alignment);
	layout.alignment = alignment ? alignment : device->info.alignment;
	err = lay_out(tensors, targets, count, &layout);
	if (!err)
		err = pinstage_buffer_alloc(device, layout.end, &layout.buffer);
	if (err)
		return err;
	*buffer = layout.buffer;
	return lay_out(tensors, targets, count, &layout);
}

/* The casts that a load's extents point to. Neighbours of one type share theirs. */
struct casts {
	struct ps_arena arena;
	struct cast {
		struct pinstage_cast cast;
		double scale, bias;
	} * last;
};

static int find_cast(struct casts *casts, const struct ps_target *target,
		     const struct pinstage_cast **cast)
{
	const char *from = target->tensor->dtype->name, *to = target->cast->name;
	double scale = target->given.scale, bias = target->given.bias;
	struct cast *last = casts->last;

	if (!last || last->cast.from != from || last->cast.to != to || last->scale != scale ||
	    last->bias != bias) {
		last = casts->last = ps_arena_take(&casts->arena, sizeof(*last));
		if (!last)
			return ps_fail_memory();
		last->scale = scale;
		last->bias = bias;
		last->cast = (struct pinstage_cast){ .struct_size = sizeof(last->cast),
						     .from = from,
						     .to = to,
						     .scale = &last->scale,
						     .scale_count = scale != 0,
						     .bias = &last->bias,
						     .bias_count = bias != 0 };
	}
	*cast = &last->cast;
	return 0;
}

/* A listing keeps what a load's extents point to, until the load has been submitted. */
struct listing {
	struct ps_extents extents;
	struct casts casts;
	struct pinstage_file **gathers;
	uint64_t gather_count;
};

static int redirect_to_rows(struct listing *listing, struct ps_target *target,
			    struct pinstage_extent *pattern)
{
	struct pinstage_file **gathers =
		ps_grow(listing->gathers, listing->gather_count, sizeof(struct pinstage_file *));
	int err;

	if (!gathers)
		return ps_fail_memory();
	listing->gathers = gathers;
	err = ps_gather_redirect(target, pattern);
	if (!err)
		gathers[listing->gather_count++] = pattern->file;
	return err;
}

static int list_target(const struct pinstage_tensors *tensors, struct ps_target *target,
		       uint32_t group, struct listing *listing)
{
	struct ps_tensor_slice selection;
	struct pinstage_extent pattern;
	int err = ps_target_pattern(target, tensors->files[target->tensor->file].file, &pattern);

	pattern.group = group;
	if (!err && target->cast)
		err = find_cast(&listing->casts, target, &pattern.cast);
	if (!err && target->tensor->chunks && target->bytes)
		return ps_catalogue_blame(
			tensors, target->tensor,
			ps_chunk_target_list(target, &pattern, &listing->extents));
	if (!err && target->given.ids && target->bytes)
		err = redirect_to_rows(listing, target, &pattern);
	selection = ps_target_selection(target);
	if (!err)
		err = ps_tensor_slice_list(&selection, &pattern, &listing->extents);
	return ps_catalogue_blame(tensors, target->tensor, err);
}

static void free_listing(struct listing *listing)
{
	for (uint64_t i = 0; i < listing->gather_count; i++)
		pinstage_file_release(listing->gathers[i]);
	free(listing->gathers);
	ps_arena_free(&listing->casts.arena);
	free(listing->extents.all);
}

int ps_tensors_load_in_turn(struct pinstage_queue *queue, const void *fifo_group,
			    const struct pinstage_tensors *tensors,
			    const struct pinstage_tensor_target *targets, uint64_t count,
			    const struct pinstage_transfer_options *options,
			    struct pinstage_transfer **transfer)
{
	struct listing listing = { 0 };
	uint64_t checked_file = UINT64_MAX;
	struct ps_target target;
	int err = check_targets(tensors, targets, count);

	for (uint64_t i = 0; !err && i < count; i++) {
		err = ps_target_import(tensors, targets, i, &target);
		if (!err && target.tensor->file != checked_file) {
			checked_file = target.tensor->file;
			err = ps_tensor_file_check_fresh(&tensors->files[checked_file]);
		}
		if (!err)
			err = list_target(tensors, &target, (uint32_t)(i + 1), &listing);
	}
	if (!err)
		err = ps_transfer_load_in_turn(queue, fifo_group, listing.extents.all,
					       listing.extents.count, options, transfer);
	free_listing(&listing);
	return err;
}

int pinstage_tensors_load(struct pinstage_queue *queue, const struct pinstage_tensors *tensors,
			  const struct pinstage_tensor_target *targets, uint64_t count,
			  const struct pinstage_transfer_options *options,
			  struct pinstage_transfer **transfer)
{
	return ps_tensors_load_in_turn(queue, NULL, tensors, targets, count, options, transfer);
}
