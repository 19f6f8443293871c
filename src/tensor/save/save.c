/* SPDX-License-Identifier: MIT */
/* Writing a safetensors file. Its header is one more extent, from host memory. */
#include "base/sized.h"
#include "format/json/json.h"
#include "format/safetensors/safetensors.h"
#include "source/output.h"
#include "tensor/pack/ranges.h"
#include "tensor/save/saving.h"

#include <endian.h>
#include <pinstage/buffer.h>
#include <stdlib.h>
#include <string.h>

/* The safetensors library reads no longer one. */
#define LONGEST_HEADER 100000000

/* Of the widest type, and so of the data's start. */
#define ALIGNMENT 8

struct entry {
	const char *name; /* first, for ps_names_sort() */
	struct pinstage_tensor_source source;
	const struct ps_dtype *dtype;
};

struct saving {
	struct pinstage_file *file;
	struct pinstage_transfer_options options;
	struct entry *entries;
	uint64_t count;
	struct ps_text header;
	bool has_members;
	uint64_t data_bytes;
	struct ps_extents
		extents; /* with offsets from the start of the data, until that is known */
	struct ps_pack_range *ranges; /* Only a packed save has these, one for each extent. */
};

static int blame(const struct saving *saving, const struct entry *entry, int err)
{
	if (err)
		ps_error_word("cannot save tensor " PS_NAME " in %s: %s", entry->name,
			      saving->file->name, pinstage_last_error());
	return err;
}

static int check_entry(struct entry *entry)
{
	const struct pinstage_tensor_source *source = &entry->source;

	if (strcmp(source->name, PS_SAFETENSORS_METADATA) == 0)
		return ps_fail(EINVAL, "the format keeps that name for itself");
	if (source->rank > PINSTAGE_TENSOR_MAX_RANK || (source->rank && !source->shape))
		return ps_fail(EINVAL, "it needs a shape of at most %d sizes",
			       PINSTAGE_TENSOR_MAX_RANK);
	entry->dtype = ps_dtype_of_safetensors(source->dtype);
	if (!entry->dtype)
		return ps_fail(EINVAL, "safetensors has no type " PS_NAME, source->dtype);
	return 0;
}

static int import_sources(struct saving *saving, const struct pinstage_tensor_source *sources)
{
	if (saving->count > PS_MAX_TENSORS)
		return ps_fail(EFBIG, "cannot save %" PRIu64 " tensors in %s; split them",
			       saving->count, saving->file->name);
	saving->entries = calloc(saving->count + 1, sizeof(*saving->entries));
	if (!saving->entries)
		return ps_fail_memory();
	for (uint64_t i = 0; i < saving->count; i++) {
		struct entry *entry = &saving->entries[i];
		int err = ps_source_import(&entry->source, sources, i);

		entry->name = entry->source.name;
		if (!err)
			err = blame(saving, entry, check_entry(entry));
		if (err)
			return err;
	}
	return ps_save_check_unique(saving->file->name, saving->entries, sizeof(*saving->entries),
				    saving->count, "name");
}

static int put_text(struct saving *saving, const char *before, const char *text)
{
	json_t *string;

	if (ps_json_string(text, strlen(text), &string) == -EILSEQ)
		return ps_fail(EINVAL, "cannot save " PS_NAME " in %s, as it is not UTF-8", text,
			       saving->file->name);
	ps_text_add(&saving->header, before, strlen(before));
	ps_json_put(&saving->header, string);
	return saving->header.lost ? ps_fail_memory() : 0;
}

static int begin_member(struct saving *saving, const char *name)
{
	const char *before = saving->has_members ? "," : "";

	saving->has_members = true;
	return put_text(saving, before, name);
}

static int put_metadata(struct saving *saving, const char *const *metadata)
{
	uint64_t count = 0;
	int err;

	for (; metadata && metadata[2 * count]; count++)
		if (!metadata[2 * count + 1])
			return ps_fail(EINVAL, "the value of key " PS_NAME " must not be NULL",
				       metadata[2 * count]);
	if (!count)
		return 0;
	err = ps_save_check_unique(saving->file->name, metadata, 2 * sizeof(*metadata), count,
				   "key");
	if (!err)
		err = begin_member(saving, PS_SAFETENSORS_METADATA);
	for (uint64_t i = 0; !err && i < 2 * count; i++)
		err = put_text(saving, i % 2 ? ":" : i ? "," : ":{", metadata[i]);
	ps_text_add(&saving->header, "}", 1);
	return err;
}

/* The tensor's extents start at this one. */
static int list_range(struct saving *saving, const struct entry *entry, uint64_t first)
{
	const struct pinstage_extent *extent = &saving->extents.all[first];

	if (saving->extents.count > first + 1 || extent->rows > 1 || extent->planes > 1)
		return ps_fail(EINVAL,
			       "only a contiguous tensor can be packed; copy it to one first");
	saving->ranges[first] = (struct ps_pack_range){ extent->buffer, extent->buffer_offset,
							extent->length, entry->dtype };
	return 0;
}

static int list_extents(struct saving *saving, const struct entry *entry)
{
	const struct pinstage_tensor_source *source = &entry->source;
	uint64_t strides[PINSTAGE_TENSOR_MAX_RANK], bytes, first = saving->extents.count;
	struct ps_tensor_slice selection = { .dtype = entry->dtype,
					     .rank = (uint32_t)source->rank,
					     .counts = source->shape,
					     .file_strides = strides,
					     .memory_strides =
						     source->strides ? source->strides : strides,
					     .saved = true,
					     .packed = !source->strides };
	struct pinstage_extent pattern = { .struct_size = sizeof(pattern),
					   .file = saving->file,
					   .buffer = source->buffer,
					   .file_offset = saving->data_bytes,
					   .buffer_offset = source->offset };
	int err = ps_pack(entry->dtype, source->shape, selection.rank, false, strides, &bytes);

	if (!err && !ps_range_within(saving->data_bytes, bytes, INT64_MAX))
		err = ps_fail(EOVERFLOW, "with it the file's size overflows");
	if (!err)
		err = ps_dtype_reorder(entry->dtype, false, &pattern.conversion);
	if (err)
		return err;
	saving->data_bytes += bytes;
	err = ps_tensor_slice_list(&selection, &pattern, &saving->extents);
	return err || !saving->ranges ? err : list_range(saving, entry, first);
}

static int put_tensor(struct saving *saving, const struct entry *entry)
{
	uint64_t start = saving->data_bytes;
	int err = blame(saving, entry, list_extents(saving, entry));

	if (!err)
		err = begin_member(saving, entry->name);
	if (err)
		return err;
	ps_text_print(&saving->header, ":{\"dtype\":\"%s\",\"shape\":[", entry->dtype->name);
	for (uint64_t axis = 0; axis < entry->source.rank; axis++)
		ps_text_print(&saving->header, "%s%" PRIu64, axis ? "," : "",
			      entry->source.shape[axis]);
	ps_text_print(&saving->header, "],\"data_offsets\":[%" PRIu64 ",%" PRIu64 "]}", start,
		      saving->data_bytes);
	return 0;
}

static uint64_t alignment_of(const struct ps_dtype *dtype)
{
	return dtype->block_elements == 1 ? dtype->block_bytes : 1;
}

/* The format allows no padding between tensors, so only their order can align them. */
static int put_all(struct saving *saving, const char *const *metadata)
{
	int err;

	ps_text_print(&saving->header, "%*s{", PS_SAFETENSORS_LENGTH_BYTES, "");
	err = put_metadata(saving, metadata);
	for (uint64_t alignment = ALIGNMENT; alignment; alignment /= 2)
		for (uint64_t i = 0; !err && i < saving->count; i++)
			if (alignment_of(saving->entries[i].dtype) == alignment)
				err = put_tensor(saving, &saving->entries[i]);
	ps_text_add(&saving->header, "}", 1);
	ps_text_print(&saving->header, "%*s", (int)(-saving->header.bytes & (ALIGNMENT - 1)), "");
	return !err && saving->header.lost ? ps_fail_memory() : err;
}

static int keep_header(const struct saving *saving, struct pinstage_buffer **buffer)
{
	char *text = saving->header.data;
	uint64_t bytes = saving->header.bytes;
	uint64_t length = bytes - PS_SAFETENSORS_LENGTH_BYTES, encoded = htole64(length);
	int err;

	if (length > LONGEST_HEADER)
		return ps_fail(EFBIG,
			       "the header of %s would have %" PRIu64
			       " bytes, and readers refuse more than %d; split it",
			       saving->file->name, length, LONGEST_HEADER);
	memcpy(text, &encoded, sizeof(encoded));
	err = ps_host_buffer_alloc(bytes, buffer);
	return err ? err : pinstage_buffer_write(*buffer, 0, text, bytes, NULL);
}

/* Makes the header, as the first extent, and moves the others past it. */
static int compose(struct saving *saving, const char *const *metadata)
{
	struct pinstage_extent first = { .struct_size = sizeof(first), .file = saving->file };
	struct ps_extents *extents = &saving->extents;
	int err = ps_extents_add(extents, &first);

	if (err)
		return err;
	err = put_all(saving, metadata);
	if (!err)
		err = keep_header(saving, &extents->all->buffer);
	free(saving->header.data);
	extents->all->length = saving->header.bytes;
	for (uint64_t i = 1; i < extents->count; i++)
		extents->all[i].file_offset += saving->header.bytes;
	return err;
}

static int check_name(const struct pinstage_file *file)
{
	if (!file->output || !file->output->named_npy)
		return 0;
	return ps_fail(
		EINVAL,
		"cannot save safetensors as %s, since that name says .npy; end it in .safetensors",
		file->name);
}

static int import_options(struct saving *saving, const struct pinstage_transfer_options *options)
{
	int err = ps_sized_import(&saving->options, options, PS_SIZED(transfer_options));

	saving->options.struct_size = sizeof(saving->options);
	if (err || !(saving->options.flags & PINSTAGE_TRANSFER_PACK))
		return err;
	saving->options.flags &= ~(uint64_t)PINSTAGE_TRANSFER_PACK;
	saving->ranges = calloc(saving->count + 1, sizeof(*saving->ranges));
	return saving->ranges ? 0 : ps_fail_memory();
}

static int submit(struct pinstage_queue *queue, struct saving *saving,
		  struct pinstage_transfer **transfer)
{
	const struct ps_extents *extents = &saving->extents;

	if (!saving->ranges)
		return pinstage_transfer_save(queue, extents->all, extents->count, &saving->options,
					      transfer);
	saving->ranges[0] = (struct ps_pack_range){ .buffer = extents->all->buffer,
						    .bytes = extents->all->length };
	return ps_pack_into_file(queue, saving->file, saving->ranges, extents->count,
				 &saving->options, transfer);
}

int pinstage_tensors_save(struct pinstage_queue *queue, struct pinstage_file *file,
			  const struct pinstage_tensor_source *sources, uint64_t count,
			  const char *const *metadata,
			  const struct pinstage_transfer_options *options,
			  struct pinstage_transfer **transfer)
{
	struct saving saving = { .file = file, .count = count };
	int err = ps_check(file);

	if (err)
		return err;
	err = count && !sources ? ps_fail_null("the sources") : check_name(file);
	if (!err)
		err = ps_output_check_empty(file);
	if (!err)
		err = import_sources(&saving, sources);
	if (!err)
		err = import_options(&saving, options);
	if (!err)
		err = compose(&saving, metadata);
	if (!err)
		err = submit(queue, &saving, transfer);
	if (err)
		ps_output_note_refusal(file, err);
	if (saving.extents.count)
		pinstage_buffer_release(saving.extents.all->buffer);
	free(saving.extents.all);
	free(saving.ranges);
	free(saving.entries);
	return err;
}
