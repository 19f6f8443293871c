/* SPDX-License-Identifier: MIT */
#include "load/load_job.h"

#include "common/command.h"
#include "common/units.h"
#include "common/verify/url_copy.h"
#include "common/verify/verify.h"
#include "load/input_header.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A pipe of unknown length is loaded in chunks that grow with what has come so far. */
#define FIRST_CHUNK (4 * MIB)

static struct part *add_part(struct load_job *job, const struct input *input, uint64_t offset,
			     uint64_t length)
{
	size_t count = job->part_count;
	struct part *parts = job->parts;

	/* The array doubles whenever the count reaches a power of two. */
	if (!(count & (count - 1)))
		parts = reallocarray(parts, count ? 2 * count : 1, sizeof(*parts));
	if (!parts)
		return NULL;
	job->parts = parts;
	parts[count] = (struct part){ .input = input,
				      .extent = { .struct_size = sizeof(struct pinstage_extent),
						  .file = input->file,
						  .file_offset = offset,
						  .length = length } };
	return &parts[job->part_count++];
}

/* Allocates one buffer for a run of parts, whose offsets in the buffer are already set. */
static int allocate_buffer(const struct load_job *job, struct part *first, struct part *last)
{
	struct pinstage_buffer *buffer;

	if (pinstage_buffer_alloc(job->device, last->extent.buffer_offset + last->extent.length,
				  &buffer))
		return fail("cannot load %s%s: %s", first->input->name,
			    first == last ? "" : " and the files after it", pinstage_last_error());
	first->destination.buffer = buffer;
	for (struct part *part = first; part <= last; part++)
		part->extent.buffer = buffer;
	return STATUS_OK;
}

/* Neighbouring parts share a buffer, so that many small files cross the link in few copies. */
static int allocate_buffers(const struct load_job *job)
{
	size_t first = 0;
	uint64_t used = 0;
	int status = STATUS_OK;

	for (size_t i = 0; !status && i < job->part_count; i++) {
		struct part *part = &job->parts[i];

		part->extent.buffer_offset = used;
		used += part->extent.length;
		if (i + 1 < job->part_count &&
		    used + part[1].extent.length <= job->device_info.max_buffer_bytes)
			continue;
		status = allocate_buffer(job, &job->parts[first], part);
		first = i + 1;
		used = 0;
	}
	return status;
}

static int allocate_destinations(const struct load_job *job)
{
	for (size_t i = 0; i < job->part_count; i++) {
		struct part *part = &job->parts[i];

		if (destination_make(&part->destination, job->device, &job->array, job->into))
			return fail("cannot load %s with --into %s: %s", part->input->name,
				    into_names[job->into], pinstage_last_error());
		part->extent.buffer = part->destination.buffer;
	}
	return STATUS_OK;
}

/* Returns the bytes of an input that are loaded. */
static uint64_t stored_length_of(const struct load_job *job, const struct input *input)
{
	return job->array.dtype ? array_box_bytes(&job->array) : input->length;
}

/* Returns the device memory that an input needs, apart from any padding. */
static uint64_t length_of(const struct load_job *job, const struct input *input)
{
	return cast_delivered_bytes(&job->array.cast, stored_length_of(job, input));
}

int load_job_allocate(struct load_job *job)
{
	uint64_t room = job->device_info.memory_bytes;
	uint64_t total = 0;

	for (size_t i = 0; i < job->input_count; i++) {
		const struct input *input = &job->inputs[i];

		if (input->length == TO_THE_END)
			continue;
		if (!add_part(job, input, input->offset, length_of(job, input)))
			return fail_memory();
		total += length_of(job, input);
		if (i && total > room)
			return fail("the files up to %s come to %s, and %s has %s; load fewer at a "
				    "time",
				    input->name, SIZE(total), job->device_info.name, SIZE(room));
	}
	/* Only linear memory can be empty. */
	return job->into == INTO_LINEAR || !total ? allocate_buffers(job)
						  : allocate_destinations(job);
}

/* Returns NULL if memory ran out. */
static struct pinstage_extent *list_extents(const struct load_job *job)
{
	struct pinstage_extent *extents = calloc(job->part_count + 1, sizeof(*extents));

	for (size_t i = 0; extents && i < job->part_count; i++)
		extents[i] = job->parts[i].extent;
	return extents;
}

static int load_extents(struct load_job *job, const struct pinstage_extent *extents, size_t count,
			uint32_t flags, struct progress *progress)
{
	struct pinstage_transfer_options options = { .struct_size = sizeof(options),
						     .flags = flags,
						     .route = job->route };
	struct pinstage_transfer_info info;
	struct pinstage_transfer *transfer;
	int err = pinstage_transfer_load(job->queue, extents, count, &options, &transfer);

	if (!err)
		err = progress_wait(progress, transfer, &info);
	if (err)
		return check(err);
	job->sums.done_bytes += info.done_bytes;
	job->sums.buffered_bytes += info.buffered_bytes;
	job->sums.direct_bytes += info.direct_bytes;
	job->sums.mapped_bytes += info.mapped_bytes;
	job->sums.fallbacks |= info.fallbacks;
	return STATUS_OK;
}

/* A pipe is peeked at only once the inputs before it are loaded, since one writer may feed all. */
static int load_sized_parts(struct load_job *job, const struct pinstage_extent *extents,
			    struct progress *progress)
{
	size_t first = 0;
	int status = STATUS_OK;

	for (size_t i = 0; !status && i < job->part_count; i++) {
		const struct input *input = job->parts[i].input;

		if (!input->sequential || !input->may_have_header)
			continue;
		status = load_extents(job, extents + first, i - first, 0, progress);
		first = i;
		if (!status)
			status = input_refuse_header(input);
	}
	return status ? status
		      : load_extents(job, extents + first, job->part_count - first, 0, progress);
}

static int load_to_the_end(struct load_job *job, struct input *input, struct progress *progress)
{
	uint64_t loaded = 0, wanted, came;

	do {
		uint64_t before = job->sums.done_bytes;
		struct part *part;
		int status;

		wanted = smaller(FIRST_CHUNK + loaded / 4, job->device_info.max_buffer_bytes);
		part = add_part(job, input, input->offset + loaded, wanted);
		status = part ? allocate_buffer(job, part, part) : fail_memory();
		if (!status)
			status = load_extents(job, &part->extent, 1, PINSTAGE_TRANSFER_UNTIL_END,
					      progress);
		if (status)
			return status;
		came = job->sums.done_bytes - before;
		part->extent.length = came;
		loaded += came;
	} while (came == wanted);
	input->length = loaded;
	return STATUS_OK;
}

static int compare_parts(const void *left, const void *right)
{
	const struct part *a = left, *b = right;

	if (a->input != b->input)
		return a->input < b->input ? -1 : 1;
	return (a->extent.file_offset > b->extent.file_offset) -
	       (a->extent.file_offset < b->extent.file_offset);
}

static uint64_t total_length(const struct load_job *job)
{
	uint64_t total = 0;

	for (size_t i = 0; i < job->input_count; i++) {
		if (job->inputs[i].length == TO_THE_END)
			return TOTAL_UNKNOWN;
		total += stored_length_of(job, &job->inputs[i]);
	}
	return total;
}

int load_job_run(struct load_job *job, bool quiet)
{
	struct progress progress = progress_start("loading", total_length(job), quiet);
	struct pinstage_extent *extents = list_extents(job);
	int status;

	if (!extents)
		return fail_memory();
	for (size_t i = 0; job->array.dtype && i < job->part_count; i++)
		extent_for_load(&extents[i], &job->parts[i].geometry, &job->array,
				&job->parts[i].destination);
	status = load_sized_parts(job, extents, &progress);
	free(extents);
	for (size_t i = 0; !status && i < job->input_count; i++)
		if (job->inputs[i].length == TO_THE_END)
			status = load_to_the_end(job, &job->inputs[i], &progress);
	progress_clear();
	if (!status)
		qsort(job->parts, job->part_count, sizeof(*job->parts), compare_parts);
	return status;
}

int load_job_drain_pipes(const struct load_job *job)
{
	int status = STATUS_OK;

	for (size_t i = 0; !status && job->array.dtype && i < job->input_count; i++)
		status = input_drain(&job->inputs[i], job->queue);
	return status;
}

static int verify_part(const struct part *part, const struct array *array,
		       struct progress *progress)
{
	const struct input *input = part->input;
	int kept = input->contents_fd >= 0 ? input->contents_fd : input->fd;
	int fd = kept >= 0 ? kept : open_to_verify(input->name);
	int status;

	if (fd < 0)
		return fail("cannot open %s again to verify it: %s", input->name, strerror(errno));
	status = verify_extent(&part->extent, array->dtype ? array : NULL, fd, input->name,
			       progress);
	if (fd != kept)
		close(fd);
	return status;
}

int load_job_verify(const struct load_job *job, bool quiet)
{
	uint64_t total = cast_delivered_bytes(&job->array.cast, job->sums.done_bytes);
	struct progress progress = progress_start("verifying", total, quiet);
	int status = STATUS_OK;

	for (size_t i = 0; !status && i < job->part_count; i++)
		status = verify_part(&job->parts[i], &job->array, &progress);
	progress_clear();
	return status;
}

int load_job_save(const struct load_job *job, const struct output *output, bool quiet)
{
	struct pinstage_extent *extents = list_extents(job);
	struct pinstage_transfer *transfer;
	uint64_t offset = output->header_bytes;
	int err;

	if (!extents)
		return fail_memory();
	for (size_t i = 0; i < job->part_count; i++) {
		extents[i].file = output->file;
		extents[i].file_offset = offset;
		offset += extents[i].length;
		extent_for_save(&extents[i], &job->parts[i].geometry, &job->parts[i].destination);
	}
	err = pinstage_transfer_save(job->queue, extents, job->part_count, NULL, &transfer);
	free(extents);
	return err ? check(err) : output_wait(transfer, quiet);
}

void load_job_release(struct load_job *job)
{
	for (size_t i = 0; i < job->part_count; i++)
		destination_release(&job->parts[i].destination);
	for (size_t i = 0; i < job->input_count; i++)
		input_close(&job->inputs[i]);
	pinstage_queue_release(job->queue);
	pinstage_device_release(job->device);
	free(job->parts);
	free(job->inputs);
}
