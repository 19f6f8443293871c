/* SPDX-License-Identifier: MIT */
#include "load/load_job.h"

#include "common/command.h"
#include "common/units.h"
#include "common/verify/verify.h"
#include "load/input_header.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A pipe of unknown length is loaded in chunks that grow with what has come so far. */
#define FIRST_CHUNK (4 * MIB)

static struct part *add_part(struct cargo *cargo, const struct input *input, uint64_t offset,
			     uint64_t length)
{
	size_t count = cargo->part_count;
	struct part *parts = cargo->parts;

	/* The array doubles whenever the count reaches a power of two. */
	if (!(count & (count - 1)))
		parts = reallocarray(parts, count ? 2 * count : 1, sizeof(*parts));
	if (!parts)
		return NULL;
	cargo->parts = parts;
	parts[count] = (struct part){ .input = input,
				      .extent = { .struct_size = sizeof(struct pinstage_extent),
						  .file = input->file,
						  .file_offset = offset,
						  .length = length } };
	return &parts[cargo->part_count++];
}

/* One buffer for a run of parts, which have their offsets in it. */
static int give_buffer(const struct cargo *cargo, struct part *first, struct part *last)
{
	struct pinstage_buffer *buffer;

	if (pinstage_buffer_alloc(cargo->device, last->extent.buffer_offset + last->extent.length,
				  &buffer))
		return fail("cannot load %s%s: %s", first->input->name,
			    first == last ? "" : " and the files after it", pinstage_last_error());
	first->destination.buffer = buffer;
	for (struct part *part = first; part <= last; part++)
		part->extent.buffer = buffer;
	return STATUS_OK;
}

/* Neighbours share a buffer, so that many small files cross the link in few copies. */
static int give_buffers(const struct cargo *cargo)
{
	size_t first = 0;
	uint64_t used = 0;
	int status = STATUS_OK;

	for (size_t i = 0; !status && i < cargo->part_count; i++) {
		struct part *part = &cargo->parts[i];

		part->extent.buffer_offset = used;
		used += part->extent.length;
		if (i + 1 < cargo->part_count &&
		    used + part[1].extent.length <= cargo->device_info.max_buffer_bytes)
			continue;
		status = give_buffer(cargo, &cargo->parts[first], part);
		first = i + 1;
		used = 0;
	}
	return status;
}

static int give_destinations(const struct cargo *cargo)
{
	for (size_t i = 0; i < cargo->part_count; i++) {
		struct part *part = &cargo->parts[i];

		if (destination_make(&part->destination, cargo->device, &cargo->array, cargo->into))
			return fail("cannot load %s with --into %s: %s", part->input->name,
				    into_names[cargo->into], pinstage_last_error());
		part->extent.buffer = part->destination.buffer;
	}
	return STATUS_OK;
}

/* Of device memory, apart from any padding. */
static uint64_t length_of(const struct cargo *cargo, const struct input *input)
{
	return cargo->array.dtype ? array_box_bytes(&cargo->array) : input->length;
}

int cargo_allocate(struct cargo *cargo)
{
	uint64_t room = cargo->device_info.memory_bytes;
	uint64_t total = 0;

	for (size_t i = 0; i < cargo->input_count; i++) {
		const struct input *input = &cargo->inputs[i];

		if (input->length == TO_THE_END)
			continue;
		if (!add_part(cargo, input, input->offset, length_of(cargo, input)))
			return fail_memory();
		total += length_of(cargo, input);
		if (i && total > room)
			return fail("the files up to %s come to %s, and %s has %s; load fewer at a "
				    "time",
				    input->name, SIZE(total), cargo->device_info.name, SIZE(room));
	}
	/* Only linear memory can be empty. */
	return cargo->into == INTO_LINEAR || !total ? give_buffers(cargo)
						    : give_destinations(cargo);
}

/* NULL if out of memory. */
static struct pinstage_extent *list_extents(const struct cargo *cargo)
{
	struct pinstage_extent *extents = calloc(cargo->part_count + 1, sizeof(*extents));

	for (size_t i = 0; extents && i < cargo->part_count; i++)
		extents[i] = cargo->parts[i].extent;
	return extents;
}

static int load_extents(struct cargo *cargo, const struct pinstage_extent *extents, size_t count,
			uint32_t flags, struct progress *progress)
{
	struct pinstage_transfer_options options = { .struct_size = sizeof(options),
						     .flags = flags,
						     .route = cargo->route };
	struct pinstage_transfer_info info;
	struct pinstage_transfer *transfer;
	int err = pinstage_transfer_load(cargo->queue, extents, count, &options, &transfer);

	if (!err)
		err = progress_follow(progress, transfer, &info);
	if (err)
		return check(err);
	cargo->sums.done_bytes += info.done_bytes;
	cargo->sums.buffered_bytes += info.buffered_bytes;
	cargo->sums.direct_bytes += info.direct_bytes;
	cargo->sums.mapped_bytes += info.mapped_bytes;
	cargo->sums.fallbacks |= info.fallbacks;
	return STATUS_OK;
}

/* A pipe is peeked at only once the inputs before it are loaded, since one writer may feed all. */
static int load_sized_parts(struct cargo *cargo, const struct pinstage_extent *extents,
			    struct progress *progress)
{
	size_t first = 0;
	int status = STATUS_OK;

	for (size_t i = 0; !status && i < cargo->part_count; i++) {
		const struct input *input = cargo->parts[i].input;

		if (!input->sequential || !input->may_have_header)
			continue;
		status = load_extents(cargo, extents + first, i - first, 0, progress);
		first = i;
		if (!status)
			status = input_refuse_header(input);
	}
	return status ? status
		      : load_extents(cargo, extents + first, cargo->part_count - first, 0,
				     progress);
}

static int load_to_the_end(struct cargo *cargo, struct input *input, struct progress *progress)
{
	uint64_t loaded = 0, wanted, came;

	do {
		uint64_t before = cargo->sums.done_bytes;
		struct part *part;
		int status;

		wanted = smaller(FIRST_CHUNK + loaded / 4, cargo->device_info.max_buffer_bytes);
		part = add_part(cargo, input, input->offset + loaded, wanted);
		status = part ? give_buffer(cargo, part, part) : fail_memory();
		if (!status)
			status = load_extents(cargo, &part->extent, 1, PINSTAGE_TRANSFER_UNTIL_END,
					      progress);
		if (status)
			return status;
		came = cargo->sums.done_bytes - before;
		part->extent.length = came;
		loaded += came;
	} while (came == wanted);
	input->length = loaded;
	return STATUS_OK;
}

static int in_order(const void *left, const void *right)
{
	const struct part *a = left, *b = right;

	if (a->input != b->input)
		return a->input < b->input ? -1 : 1;
	return (a->extent.file_offset > b->extent.file_offset) -
	       (a->extent.file_offset < b->extent.file_offset);
}

static uint64_t total_length(const struct cargo *cargo)
{
	uint64_t total = 0;

	for (size_t i = 0; i < cargo->input_count; i++) {
		if (cargo->inputs[i].length == TO_THE_END)
			return TOTAL_UNKNOWN;
		total += length_of(cargo, &cargo->inputs[i]);
	}
	return total;
}

int cargo_load(struct cargo *cargo, bool quiet)
{
	struct progress progress = progress_start("loading", total_length(cargo), quiet);
	struct pinstage_extent *extents = list_extents(cargo);
	int status;

	if (!extents)
		return fail_memory();
	for (size_t i = 0; cargo->array.dtype && i < cargo->part_count; i++)
		aim_load(&extents[i], &cargo->parts[i].geometry, &cargo->array,
			 &cargo->parts[i].destination);
	status = load_sized_parts(cargo, extents, &progress);
	free(extents);
	for (size_t i = 0; !status && i < cargo->input_count; i++)
		if (cargo->inputs[i].length == TO_THE_END)
			status = load_to_the_end(cargo, &cargo->inputs[i], &progress);
	progress_clear();
	if (!status)
		qsort(cargo->parts, cargo->part_count, sizeof(*cargo->parts), in_order);
	return status;
}

int cargo_drain(const struct cargo *cargo)
{
	int status = STATUS_OK;

	for (size_t i = 0; !status && cargo->array.dtype && i < cargo->input_count; i++)
		status = input_drain(&cargo->inputs[i], cargo->queue);
	return status;
}

static int verify_part(const struct part *part, const struct array *array,
		       struct progress *progress)
{
	const struct input *input = part->input;
	int fd = input->fd >= 0 ? input->fd : open(input->name, O_RDONLY | O_CLOEXEC);
	int status;

	if (fd < 0)
		return fail("cannot open %s again to verify it: %s", input->name, strerror(errno));
	status = verify(&part->extent, array->dtype ? array : NULL, fd, input->name, progress);
	if (fd != input->fd)
		close(fd);
	return status;
}

int cargo_verify(const struct cargo *cargo, bool quiet)
{
	struct progress progress = progress_start("verifying", cargo->sums.done_bytes, quiet);
	int status = STATUS_OK;

	for (size_t i = 0; !status && i < cargo->part_count; i++)
		status = verify_part(&cargo->parts[i], &cargo->array, &progress);
	progress_clear();
	return status;
}

int cargo_save(const struct cargo *cargo, const struct output *output, bool quiet)
{
	struct pinstage_extent *extents = list_extents(cargo);
	struct pinstage_transfer *transfer;
	uint64_t offset = output->header_bytes;
	int err;

	if (!extents)
		return fail_memory();
	for (size_t i = 0; i < cargo->part_count; i++) {
		extents[i].file = output->file;
		extents[i].file_offset = offset;
		offset += extents[i].length;
		aim_save(&extents[i], &cargo->parts[i].geometry, &cargo->parts[i].destination);
	}
	err = pinstage_transfer_save(cargo->queue, extents, cargo->part_count, NULL, &transfer);
	free(extents);
	return err ? check(err) : output_follow(transfer, quiet);
}

void cargo_release(struct cargo *cargo)
{
	for (size_t i = 0; i < cargo->part_count; i++)
		destination_release(&cargo->parts[i].destination);
	for (size_t i = 0; i < cargo->input_count; i++)
		input_close(&cargo->inputs[i]);
	pinstage_queue_release(cargo->queue);
	pinstage_device_release(cargo->device);
	free(cargo->parts);
	free(cargo->inputs);
}
