/* SPDX-License-Identifier: MIT */
/* From a batch's records to its transfer. */
#include "codec/convert.h"
#include "engine/prepare/route.h"
#include "loader/loader.h"

struct filling {
	struct pinstage_loader *loader;
	struct pinstage_batch *batch;
	struct ps_prepared_items prepared;
};

static int go_direct(struct filling *filling, struct ps_item *item)
{
	const struct pinstage_loader *loader = filling->loader;

	if (ps_route_open_direct(loader->queue, item))
		return 0;
	item->route = PINSTAGE_ROUTE_BUFFERED;
	filling->batch->earlier.fallbacks |= PINSTAGE_FALLBACK_DIRECT;
	return ps_route_refused(loader->queue, loader->set.route, item->file->name,
				"pinstage(7) says when it is");
}

/* The pattern is an item with all but the range. */
static int add_range(struct filling *filling, struct ps_item *pattern, struct ps_range range)
{
	struct ps_prepared_items *prepared = &filling->prepared;
	struct ps_item *item = prepared->items + prepared->count;
	uint64_t offset = pattern->box.memory.offset;

	prepared->bytes += range.length;
	pattern->box.memory.offset += range.length;
	if (prepared->count && item[-1].box.file.offset + item[-1].box.length == range.offset &&
	    item[-1].file == range.cached->file && item[-1].buffer == pattern->buffer) {
		item[-1].box.length += range.length;
		return 0;
	}
	prepared->count++;
	*item = *pattern;
	item->file = range.cached->file;
	item->box.length = range.length;
	item->box.file.offset = range.offset;
	item->box.memory.offset = offset;
	if (item->route == PINSTAGE_ROUTE_MAPPED)
		item->pin = &range.cached->pin;
	return item->route == PINSTAGE_ROUTE_DIRECT ? go_direct(filling, item) : 0;
}

static struct ps_item item_for(struct pinstage_buffer *buffer, enum pinstage_route route,
			       enum pinstage_conversion conversion)
{
	struct ps_item item = { .box = { .rows = 1, .planes = 1 },
				.buffer = buffer,
				.on_host = ps_device_is_host(buffer->device),
				.unit = ps_conversion_unit(conversion),
				.conversion = conversion,
				.route = route };

	if (item.on_host && !conversion && route == PINSTAGE_ROUTE_BUFFERED)
		item.address = (char *)ps_buffer_address(buffer);
	return item;
}

/* A batch that outgrows its column is likely to be followed by a slightly larger one. */
static int add_offsets(struct filling *filling, const struct ps_field *field,
		       struct ps_column *column)
{
	struct pinstage_batch *batch = filling->batch;
	uint64_t growth = ps_conversion_growth(field->conversion), count = batch->info.count;
	struct ps_item pattern =
		item_for(column->offset_buffer, PINSTAGE_ROUTE_BUFFERED, PINSTAGE_CONVERT_NONE);
	struct ps_cached_file memory = { .file = column->offset_file };
	struct ps_range all = { &memory, 0, (count + 1) * sizeof(*column->offsets) };
	uint64_t *offsets = column->offsets;
	int err = 0;

	for (uint64_t i = 0; i < count; i++)
		offsets[i + 1] = offsets[i] + field->table[batch->records[i]].length * growth;
	if (!column->buffer || offsets[count] > column->buffer->memory.bytes)
		err = ps_column_resize(column, filling->loader->device,
				       offsets[count] + offsets[count] / 4);
	batch->earlier.done_bytes -= all.length;
	batch->earlier.buffered_bytes -= all.length;
	return err ? err : add_range(filling, &pattern, all);
}

static int add_field(struct filling *filling, const struct ps_field *field,
		     struct ps_column *column)
{
	const struct pinstage_batch *batch = filling->batch;
	int err = field->table ? add_offsets(filling, field, column) : 0;
	struct ps_item pattern;

	if (err)
		return err;
	pattern = item_for(column->buffer, field->route, field->conversion);
	pattern.mirror = column->mirror;
	for (uint64_t i = 0; !err && i < batch->info.count; i++) {
		struct ps_range range = ps_field_locate(field, batch->records[i]);

		if (range.length)
			err = add_range(filling, &pattern, range);
	}
	column->bytes = pattern.box.memory.offset * ps_conversion_growth(field->conversion);
	return err;
}

void ps_loader_fill(struct pinstage_loader *loader, struct pinstage_batch *batch, uint64_t position)
{
	const struct ps_dataset *set = &loader->set;
	struct filling filling = { loader,
				   batch,
				   { .fifo_group = loader,
				     .items = batch->items,
				     .route = set->route,
				     .scatters = set->scatters } };
	int err = 0;

	ps_batch_settle(batch);
	ps_order_list(&loader->order, batch->info.epoch, position, batch->info.count,
		      batch->records);
	batch->earlier = (struct pinstage_transfer_info){ 0 };
	for (uint64_t i = 0; !err && i < set->field_count; i++)
		err = add_field(&filling, &set->fields[i], &batch->columns[i]);
	if (!err)
		err = ps_transfer_submit_prepared(loader->queue, &filling.prepared,
						  &batch->transfer);
	ps_error_save_outcome(&batch->error, err);
}
