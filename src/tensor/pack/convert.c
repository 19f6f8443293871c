/* SPDX-License-Identifier: MIT */
/*
 * Packing and unpacking a whole file of a catalogue. The original passes through two windows of the
 * queue's device, so that one is loaded while the other is saved.
 */
#include "base/sized.h"
#include "engine/job.h"
#include "format/compressed/decompressed.h"
#include "source/output.h"
#include "tensor/pack/ranges.h"
#include "tensor/save/saving.h"
#include "tensor/target.h"

#include <pinstage/buffer.h>
#include <pinstage/pack.h>
#include <pinstage/queue.h>

/* What is left of this when it is packed is still large enough for a direct save. */
#define WINDOW_BYTES (96 * PS_MIB)

struct window {
	struct pinstage_buffer *buffer;
	struct pinstage_transfer *load;
	uint64_t offset, bytes;
};

struct conversion {
	struct pinstage_queue *queue;
	struct pinstage_pack_options options;
	struct pinstage_file *input;
	struct pinstage_file *output; /* This is a view if the file is being packed. */
	struct window windows[2];
};

/* Tensors may share bytes, or lie apart. Bytes that are of no tensor's own come out the same. */
static int add_tensor_span(struct ps_blocks *blocks, const struct ps_tensor *tensor,
			   uint64_t file_bytes)
{
	uint64_t end = ps_min(tensor->offset + tensor->bytes, file_bytes), start = tensor->offset;
	bool swapped = tensor->flags & PINSTAGE_TENSOR_BIG_ENDIAN;
	int err;

	if (start < blocks->bytes && tensor->dtype->block_bytes)
		start += ps_round_up(blocks->bytes - start, tensor->dtype->block_bytes);
	if (start < blocks->bytes || start >= end)
		return 0;
	err = ps_blocks_add_span(blocks, start - blocks->bytes, PS_BLOCK_PLAIN);
	return err ? err
		   : ps_blocks_add_span(
			     blocks, end - start,
			     ps_block_type_of(swapped ? NULL : tensor->dtype, end - start));
}

static int plan_blocks(struct ps_blocks *blocks, const struct pinstage_tensors *tensors,
		       uint64_t file)
{
	uint64_t bytes = tensors->files[file].bytes;
	int err = 0;

	for (uint64_t i = 0; !err && i < tensors->count; i++)
		if (tensors->all[i].file == file)
			err = add_tensor_span(blocks, &tensors->all[i], bytes);
	if (!err)
		err = ps_blocks_add_span(blocks, bytes - blocks->bytes, PS_BLOCK_PLAIN);
	return err ? err : ps_blocks_begin_measuring(blocks);
}

static struct pinstage_extent extent_of(const struct window *window, struct pinstage_file *file)
{
	return (struct pinstage_extent){ .struct_size = sizeof(struct pinstage_extent),
					 .file = file,
					 .buffer = window->buffer,
					 .file_offset = window->offset,
					 .length = window->bytes };
}

/* A window ends with a block. Its buffer is made on first use, when it is at its fullest. */
static int load_window(const struct conversion *conversion, struct window *window, uint64_t offset,
		       uint64_t total)
{
	const struct ps_blocks *blocks = ps_view_blocks(conversion->output);
	uint64_t room = ps_min(total - offset, WINDOW_BYTES), end = offset + room;
	struct pinstage_extent extent;
	int err = 0;

	window->offset = offset;
	window->bytes = (blocks && end < total ? ps_blocks_at(blocks, end).offset : end) - offset;
	if (!window->buffer)
		err = pinstage_buffer_alloc(ps_queue_device(conversion->queue), room,
					    &window->buffer);
	extent = extent_of(window, conversion->input);
	return err ? err
		   : pinstage_transfer_load(conversion->queue, &extent, 1, NULL, &window->load);
}

static int save_window(const struct conversion *conversion, struct window *window)
{
	struct pinstage_extent extent = extent_of(window, conversion->output);
	int err = pinstage_transfer_wait(window->load, PINSTAGE_FOREVER);

	pinstage_transfer_release(window->load);
	window->load = NULL;
	if (!err && ps_view_blocks(conversion->output))
		err = ps_queue_measure(conversion->queue, &extent, 1, NULL);
	return err ? err : ps_save_and_wait(conversion->queue, &extent, 1, NULL);
}

static int report_progress(const struct conversion *conversion, uint64_t done, uint64_t total)
{
	const struct pinstage_pack_options *options = &conversion->options;

	if (options->progress && options->progress(options->context, done, total))
		return ps_fail(ECANCELED, "writing %s was cancelled", conversion->output->name);
	return 0;
}

static int move_windows(struct conversion *conversion, uint64_t total)
{
	struct window *windows = conversion->windows;
	int err = load_window(conversion, windows, 0, total);
	uint64_t done = 0;

	for (unsigned int i = 0; !err && done < total; i = !i) {
		done += windows[i].bytes;
		if (done < total)
			err = load_window(conversion, &windows[!i], done, total);
		if (!err)
			err = save_window(conversion, &windows[i]);
		if (!err)
			err = report_progress(conversion, done, total);
	}
	for (struct window *window = windows; window < windows + 2; window++) {
		pinstage_transfer_release(window->load);
		pinstage_buffer_release(window->buffer);
	}
	return err;
}

static int save_part(const struct conversion *conversion,
		     int (*make_extent)(const struct pinstage_file *view,
					struct pinstage_extent *extent))
{
	struct pinstage_extent extent;
	int err = make_extent(conversion->output, &extent);

	if (!err)
		err = ps_save_and_wait(conversion->queue, &extent, 1, NULL);
	pinstage_buffer_release(extent.buffer);
	return err;
}

static int pack_file(struct conversion *conversion, const struct pinstage_tensors *tensors,
		     uint64_t file)
{
	struct pinstage_file *stored = conversion->output;
	int err = ps_view_new(&conversion->output);

	if (err)
		return err;
	err = plan_blocks(ps_view_blocks(conversion->output), tensors, file);
	if (!err) {
		ps_view_attach(conversion->output, stored);
		err = save_part(conversion, ps_pack_header_extent);
	}
	if (!err)
		err = move_windows(conversion, tensors->files[file].bytes);
	if (!err)
		err = save_part(conversion, ps_pack_index_extent);
	pinstage_file_release(conversion->output);
	return err;
}

static int unpack_file(struct conversion *conversion, const struct pinstage_tensors *tensors,
		       uint64_t file)
{
	return move_windows(conversion, tensors->files[file].bytes);
}

/* The catalogue of a compressed file has its contents, from which the file could not be restored.
 */
static int check_original(const struct pinstage_tensors *tensors, uint64_t file)
{
	const struct pinstage_file *input = tensors->files[file].file;
	bool chunked = false;

	for (uint64_t i = 0; i < tensors->count; i++)
		chunked |= tensors->all[i].chunks != NULL;
	if (!chunked && !ps_file_is_decompressed(input))
		return 0;
	return ps_fail(ENOTSUP,
		       "%s is compressed or stored in chunks; save its tensors as safetensors, and "
		       "pack those",
		       input->name);
}

/*
 * The conversion counts as one save, so a failure between two of its transfers keeps the part that
 * has been written from being committed.
 */
static int convert(int (*write_file)(struct conversion *conversion,
				     const struct pinstage_tensors *tensors, uint64_t file),
		   struct pinstage_queue *queue, const struct pinstage_tensors *tensors,
		   uint64_t file, struct pinstage_file *output,
		   const struct pinstage_pack_options *options)
{
	struct conversion conversion = { .queue = queue, .output = output };
	struct pinstage_queue_info usable = { .struct_size = sizeof(usable) };
	struct ps_error outcome = { 0 };
	int err = ps_check(output);

	if (err)
		return err;
	err = ps_output_check_empty(output);
	if (!err)
		err = ps_output_begin_save(output);
	if (err) {
		ps_output_note_refusal(output, err);
		return err;
	}
	err = pinstage_queue_query(queue, &usable);
	if (!err)
		err = ps_sized_import(&conversion.options, options, PS_SIZED(pack_options));
	if (!err)
		err = ps_catalogue_check(tensors);
	if (!err)
		err = ps_check_index(file, tensors->file_count, "file");
	if (!err)
		err = ps_tensor_file_check_fresh(&tensors->files[file]);
	if (!err)
		err = check_original(tensors, file);
	if (!err) {
		conversion.input = tensors->files[file].file;
		err = write_file(&conversion, tensors, file);
	}
	ps_error_save_outcome(&outcome, err);
	ps_output_end_save(output, &outcome);
	return ps_error_raise(&outcome);
}

int pinstage_tensors_pack(struct pinstage_queue *queue, const struct pinstage_tensors *tensors,
			  uint64_t file, struct pinstage_file *output,
			  const struct pinstage_pack_options *options)
{
	return convert(pack_file, queue, tensors, file, output, options);
}

int pinstage_tensors_unpack(struct pinstage_queue *queue, const struct pinstage_tensors *tensors,
			    uint64_t file, struct pinstage_file *output,
			    const struct pinstage_pack_options *options)
{
	return convert(unpack_file, queue, tensors, file, output, options);
}
