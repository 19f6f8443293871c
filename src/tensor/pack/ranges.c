/* SPDX-License-Identifier: MIT */
#include "tensor/pack/ranges.h"

#include "device/buffer.h"
#include "engine/job.h"
#include "format/packed/packed.h"
#include "tensor/save/saving.h"

#include <stdlib.h>

static int add_range(struct pinstage_file *view, const struct ps_pack_range *range,
		     struct ps_extents *extents)
{
	struct ps_blocks *blocks = ps_view_blocks(view);
	struct pinstage_extent extent = { .struct_size = sizeof(extent),
					  .file = view,
					  .buffer = range->buffer,
					  .file_offset = blocks->bytes,
					  .buffer_offset = range->offset,
					  .length = range->bytes };
	int err = ps_blocks_add_span(blocks, range->bytes,
				     ps_block_type_of(range->dtype, range->bytes));

	return err || !range->bytes ? err : ps_extents_add(extents, &extent);
}

int ps_pack_measure(struct pinstage_queue *queue, const struct ps_pack_range *ranges,
		    uint64_t count, struct pinstage_stream *after, struct pinstage_file **view,
		    struct ps_extents *extents)
{
	uint64_t first = extents->count;
	int err = ps_view_new(view);

	for (uint64_t i = 0; !err && i < count; i++)
		err = add_range(*view, &ranges[i], extents);
	if (!err)
		err = ps_blocks_begin_measuring(ps_view_blocks(*view));
	if (err || extents->count == first)
		return err;
	return ps_queue_measure(queue, extents->all + first, extents->count - first, after);
}

static int make_extent(const struct ps_blocks *blocks, uint64_t offset, uint64_t bytes,
		       void (*put)(const struct ps_blocks *blocks, char *data),
		       struct pinstage_extent *extent)
{
	int err;

	*extent = (struct pinstage_extent){ .struct_size = sizeof(*extent),
					    .file = blocks->stored,
					    .file_offset = offset,
					    .length = bytes };
	err = ps_host_buffer_alloc(bytes, &extent->buffer);
	if (!err)
		put(blocks, (char *)ps_buffer_address(extent->buffer));
	return err;
}

int ps_pack_header_extent(const struct pinstage_file *view, struct pinstage_extent *extent)
{
	return make_extent(ps_view_blocks(view), 0, PS_PACKED_HEADER_BYTES, ps_packed_put_header,
			   extent);
}

int ps_pack_index_extent(const struct pinstage_file *view, struct pinstage_extent *extent)
{
	const struct ps_blocks *blocks = ps_view_blocks(view);

	return make_extent(blocks, ps_blocks_stored_at(blocks, blocks->count),
			   ps_packed_index_bytes(blocks), ps_packed_put_index, extent);
}

/* The header's extent is the first, since a file that cannot seek is written in their order. */
int ps_pack_into_file(struct pinstage_queue *queue, struct pinstage_file *file,
		      const struct ps_pack_range *ranges, uint64_t count,
		      const struct pinstage_transfer_options *options,
		      struct pinstage_transfer **transfer)
{
	struct pinstage_extent header = { 0 }, index = { 0 };
	struct pinstage_file *view = NULL;
	struct ps_extents extents = { 0 };
	int err = ps_extents_add(&extents, &header);

	if (!err)
		err = ps_pack_measure(queue, ranges, count, options->after, &view, &extents);
	if (!err) {
		ps_view_attach(view, file);
		err = ps_pack_header_extent(view, &header);
		extents.all[0] = header;
	}
	if (!err)
		err = ps_pack_index_extent(view, &index);
	if (!err)
		err = ps_extents_add(&extents, &index);
	if (!err)
		err = pinstage_transfer_save(queue, extents.all, extents.count, options, transfer);
	pinstage_buffer_release(index.buffer);
	pinstage_buffer_release(header.buffer);
	pinstage_file_release(view);
	free(extents.all);
	return err;
}
