/* SPDX-License-Identifier: MIT */
/* A store writes a box or rows of a tensor in place. */
#include "base/sort.h"
#include "tensor/save/saving.h"
#include "tensor/target.h"

#include <stdlib.h>

static int open_writer(const struct pinstage_tensors *tensors, const struct ps_tensor *tensor,
		       struct pinstage_file **writer)
{
	struct pinstage_file *file = tensors->files[tensor->file].file;

	if (tensor->chunks)
		return ps_fail(
			ENOTSUP,
			"%s: tensor " PS_NAME
			" is stored in chunks, which cannot be changed in place; write them anew",
			file->name, tensor->name);
	if (tensors->format == &ps_pytorch_format || tensors->format == &ps_npz_format)
		return ps_fail(ENOTSUP,
			       "%s is a %s file, whose tensors cannot be changed in place; convert "
			       "it to safetensors or .npy",
			       file->name, tensors->format->name);
	return ps_file_open_writer(file, writer);
}

/* Sorts the positions by row, and keeps the last of each row. The caller frees the result. */
static struct ps_keyed *last_of_each_row(const struct ps_target *target, uint64_t *count)
{
	uint64_t all = target->given.id_count;
	struct ps_keyed *order = reallocarray(NULL, all, 2 * sizeof(*order));

	if (!order)
		return NULL;
	for (uint64_t i = 0; i < all; i++)
		order[i] = (struct ps_keyed){ ps_target_row(target, i), i };
	ps_sort(order, order + all, all);
	*count = 0;
	for (uint64_t i = 0; i < all; i++)
		if (i + 1 == all || order[i + 1].key != order[i].key)
			order[(*count)++] = order[i];
	return order;
}

/* Rows that follow each other both in the file and in memory make one box. */
static uint64_t count_run(const struct ps_keyed *first, const struct ps_keyed *past)
{
	uint64_t count = 1;

	while (first + count < past && first[count].key == first->key + count &&
	       first[count].value == first->value + count)
		count++;
	return count;
}

static int list_rows(struct ps_target *target, struct ps_tensor_slice selection,
		     const struct pinstage_extent *pattern, struct ps_extents *extents)
{
	uint64_t axis = target->given.id_axis, count = 0;
	struct ps_keyed *order = last_of_each_row(target, &count);
	int err = order ? 0 : ps_fail_memory();

	for (uint64_t i = 0; !err && i < count; i += target->counts[axis]) {
		struct pinstage_extent row = *pattern;
		uint64_t skipped;

		target->counts[axis] = count_run(order + i, order + count);
		selection.first = target->first + order[i].key * target->file_strides[axis];
		if (!ps_dtype_bytes(selection.dtype,
				    order[i].value * selection.memory_strides[axis], &skipped))
			err = ps_fail_divided(selection.dtype);
		else if (!ps_add(row.buffer_offset, skipped, &row.buffer_offset))
			err = ps_fail_overflow();
		else
			err = ps_tensor_slice_list(&selection, &row, extents);
	}
	free(order);
	return err;
}

static int list_target(struct ps_target *target, struct pinstage_file *writer,
		       struct ps_extents *extents)
{
	struct ps_tensor_slice selection = ps_target_selection(target);
	struct pinstage_extent pattern;
	int err;

	if (target->cast)
		return ps_fail(EINVAL, "a store cannot cast; convert the memory to %s first",
			       selection.dtype->name);
	selection.saved = true;
	err = ps_target_pattern(target, writer, &pattern);
	if (err || !target->given.ids || !target->bytes)
		return err ? err : ps_tensor_slice_list(&selection, &pattern, extents);
	err = ps_tensor_slice_check(&selection);
	return err ? err : list_rows(target, selection, &pattern, extents);
}

/* A file server may stamp the file only when the writer is closed, so that comes before the end. */
static int write_as_own(struct pinstage_queue *queue, struct pinstage_file *file,
			struct pinstage_file *writer, const struct ps_extents *extents,
			const struct pinstage_transfer_options *options)
{
	struct ps_error outcome = { 0 };

	ps_file_begin_own_write(file);
	ps_error_save_outcome(&outcome,
			      ps_save_and_wait(queue, extents->all, extents->count, options));
	pinstage_file_release(writer);
	ps_file_end_own_write(file);
	return ps_error_raise(&outcome);
}

int pinstage_tensors_store(struct pinstage_queue *queue, const struct pinstage_tensors *tensors,
			   const struct pinstage_tensor_target *target,
			   const struct pinstage_transfer_options *options)
{
	struct ps_extents extents = { 0 };
	struct pinstage_file *writer;
	struct ps_target ours;
	int err = queue && target ? ps_catalogue_check(tensors)
				  : ps_fail_null("the queue and the target");

	if (!err)
		err = ps_target_import(tensors, target, 0, &ours);
	if (!err)
		err = open_writer(tensors, ours.tensor, &writer);
	if (err)
		return err;
	err = ps_catalogue_blame(tensors, ours.tensor, list_target(&ours, writer, &extents));
	if (!err)
		err = ps_tensor_file_check_fresh(&tensors->files[ours.tensor->file]);
	if (!err && ours.bytes)
		err = write_as_own(queue, tensors->files[ours.tensor->file].file, writer, &extents,
				   options);
	else
		pinstage_file_release(writer);
	free(extents.all);
	return err;
}

int pinstage_tensors_sync(const struct pinstage_tensors *tensors, uint64_t index)
{
	struct pinstage_file *writer;
	int err = ps_catalogue_check(tensors);

	if (!err)
		err = ps_check_index(index, tensors->count, "tensor");
	if (!err)
		err = open_writer(tensors, &tensors->all[index], &writer);
	if (err)
		return err;
	err = pinstage_file_commit(writer, PINSTAGE_FOREVER);
	pinstage_file_release(writer);
	return err;
}
