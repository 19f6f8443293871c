/* SPDX-License-Identifier: MIT */
#include "engine/run/write_order.h"

#include "source/output.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A file gets as many zeros for its gaps as it has had data, and this many more. */
#define SPARE_ZEROS (64 * PS_MIB)
#define ZEROS_PER_WRITE PS_MIB

/* One lock for all files gives two saves the same order in every line, so they cannot deadlock. */
static void lock_lines(void)
{
	static unsigned int generation;

	ps_process_lock(&generation);
}

int ps_write_order_join(struct pinstage_transfer *transfer)
{
	transfer->order.turns =
		calloc(transfer->job->held.file_count, sizeof(*transfer->order.turns));
	if (!transfer->order.turns)
		return ps_fail_memory();
	lock_lines();
	for (uint64_t i = 0; i < transfer->job->held.file_count; i++) {
		struct ps_output *output = transfer->job->held.files[i]->output;

		if (output->in_order) {
			transfer->order.turns[i].transfer = transfer;
			TAILQ_INSERT_TAIL(&output->turns, &transfer->order.turns[i], link);
		}
	}
	ps_process_unlock();
	return 0;
}

void ps_write_order_leave(const struct pinstage_transfer *transfer)
{
	if (!transfer->order.turns)
		return;
	lock_lines();
	for (uint64_t i = 0; i < transfer->job->held.file_count; i++)
		if (transfer->order.turns[i].transfer)
			TAILQ_REMOVE(&transfer->job->held.files[i]->output->turns,
				     &transfer->order.turns[i], link);
	ps_process_unlock();
}

bool ps_write_order_is_first(const struct pinstage_transfer *transfer)
{
	bool first = true;

	if (!transfer->order.turns)
		return true;
	lock_lines();
	for (uint64_t i = 0; first && i < transfer->job->held.file_count; i++)
		first = !transfer->order.turns[i].transfer ||
			TAILQ_FIRST(&transfer->job->held.files[i]->output->turns)->transfer ==
				transfer;
	ps_process_unlock();
	return first;
}

static int write_zeros(struct pinstage_file *file, uint64_t end)
{
	struct ps_output *output = file->output;
	char *zeros = calloc(1, ps_min(end - output->written_end, ZEROS_PER_WRITE));
	int err = zeros ? 0 : ps_fail_memory();

	while (!err && output->written_end < end) {
		uint64_t length = ps_min(end - output->written_end, ZEROS_PER_WRITE);

		err = file->source->output->write(file, zeros, output->written_end, length);
		output->written_end += length;
		output->zeros_written += length;
	}
	free(zeros);
	return err;
}

/* Only an atomic file is known to have nothing past the end of its writes. */
static bool may_fill_gap(const struct pinstage_transfer *transfer, const struct pinstage_file *file,
			 uint64_t offset)
{
	const struct ps_output *output = file->output;

	return ps_file_is_atomic(file) && offset > output->written_end &&
	       offset - output->written_end + output->zeros_written <=
		       SPARE_ZEROS + output->data_written + transfer->info.total_bytes;
}

int ps_write_order_prepare(struct pinstage_transfer *transfer, const struct ps_piece *piece)
{
	struct pinstage_file *file = piece->requests[0].file;
	uint64_t offset = piece->requests[0].offset;
	struct ps_output *output = file->output;
	int err;

	if (!piece->source.item->in_order)
		return 0;
	err = ps_output_check_atomic(file);
	if (!err && may_fill_gap(transfer, file, offset))
		err = write_zeros(file, offset);
	transfer->order.broken = !err && offset != output->written_end;
	output->written_end = ps_max(output->written_end, offset + piece->source.bytes);
	output->data_written += piece->source.bytes;
	return err;
}

void ps_write_order_explain(const struct pinstage_transfer *transfer, struct ps_error *error)
{
	size_t used = strlen(error->text);

	if (transfer->order.broken && error->code != -ECANCELED && error->code != -ENOSPC)
		snprintf(error->text + used, sizeof(error->text) - used,
			 "; if the mount takes only sequential writes, submit the saves in the "
			 "order "
			 "of their offsets");
}
