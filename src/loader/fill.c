/* SPDX-License-Identifier: MIT */
/* This file turns a batch's records into its transfer. */
#include "loader/loader.h"

#include "loader/patches/patch_field.h"

/* Gives the field that holds one of a batch's records, given that field of the first source. */
static const struct ps_field *field_of_record(const struct pinstage_batch *batch,
					      const struct ps_field *first, uint64_t index)
{
	return batch->sources ? first + batch->sources[index] * batch->column_count : first;
}

/* A batch that outgrows its column is likely to be followed by a slightly larger one. */
static int append_offsets(struct pinstage_batch *batch, const struct ps_field *first,
			  struct ps_column *column)
{
	uint64_t count = batch->info.count, *offsets = column->offsets;
	uint64_t bytes = (count + 1) * sizeof(*offsets);
	int err = 0;

	for (uint64_t i = 0; i < count; i++) {
		const struct ps_field *field = field_of_record(batch, first, i);

		offsets[i + 1] =
			offsets[i] + ps_codec_delivered(field->conversion.codec,
							field->table[batch->records[i]].length);
	}
	if (!column->buffer || offsets[count] > column->buffer->memory.bytes)
		err = ps_column_resize(column, batch->loader->device,
				       offsets[count] + offsets[count] / 4);
	if (err)
		return err;
	batch->offset_bytes += bytes;
	ps_job_aim(batch->job, NULL, column->offset_buffer, NULL);
	return ps_job_append(batch->job, column->offset_file, NULL, 0, bytes);
}

static int append_file(struct pinstage_batch *batch, const struct ps_field *field,
		       struct ps_column *column, uint64_t record)
{
	struct pinstage_file **file = &column->files[column->file_count];
	int err;

	if (!field->table[record].length)
		return 0;
	err = ps_records_open_stamped(field->index, record, field->shards->cached->file->flags,
				      file);
	if (err)
		return err;
	column->file_count++;
	return ps_job_append(batch->job, *file, NULL, 0, field->table[record].length);
}

static int append_record(struct pinstage_batch *batch, const struct ps_field *field,
			 struct ps_column *column, uint64_t record)
{
	struct ps_range range;

	if (ps_field_is_stamped(field))
		return append_file(batch, field, column, record);
	range = ps_field_locate(field, record);
	return range.length ? ps_job_append(batch->job, range.cached->file, &range.cached->pin,
					    range.offset, range.length)
			    : 0;
}

/* The batch starts at this position of the order. */
static int append_field(struct pinstage_batch *batch, const struct ps_field *field,
			struct ps_column *column, uint64_t position)
{
	const struct ps_order *order = &batch->loader->order;
	int err = field->table ? append_offsets(batch, field, column) : 0;
	const struct ps_field *first = field;

	if (err)
		return err;
	if (field->lookahead && !order->mixture)
		ps_lookahead_advance(field->lookahead, order, batch->end);
	ps_job_aim(batch->job, &field->template, column->buffer, column->mirror);
	for (uint64_t i = 0; !err && i < batch->info.count; i++) {
		const struct ps_field *next = field_of_record(batch, first, i);
		struct ps_cursor at = { batch->info.epoch, position + i };

		if (next != field)
			ps_job_change_template(batch->job, &next->template);
		field = next;
		err = field->patches ? ps_patch_field_append(field, batch->job, order, at,
							     batch->records[i])
				     : append_record(batch, field, column, batch->records[i]);
	}
	column->bytes = field->table
				? column->offsets[batch->info.count]
				: ps_codec_delivered(field->conversion.codec, field->part_bytes) *
					  batch->info.count;
	return err;
}

void ps_loader_fill(struct pinstage_loader *loader, struct pinstage_batch *batch, uint64_t position)
{
	const struct ps_dataset *set = &loader->set;
	int err = 0;

	ps_batch_settle(batch);
	ps_job_clear(batch->job);
	batch->offset_bytes = 0;
	ps_order_list(&loader->order, batch->info.epoch, position, batch->info.count,
		      batch->sources, batch->records);
	for (uint64_t i = 0; !err && i < set->column_count; i++)
		err = append_field(batch, &set->fields[i], &batch->columns[i], position);
	if (!err)
		err = ps_job_submit(batch->job, loader->queue, &batch->transfer);
	ps_error_save_outcome(&batch->error, err);
}
