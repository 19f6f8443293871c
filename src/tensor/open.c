/* SPDX-License-Identifier: MIT */
/* From paths to a catalogue. */
#include "base/sized.h"
#include "source/url.h"
#include "tensor/chunks/table.h"
#include "tensor/embedded/embedded.h"
#include "tensor/gguf_parts.h"
#include "tensor/model/model_directory.h"
#include "tensor/model/model_name.h"
#include "tensor/raw.h"
#include "tensor/shard_index.h"
#include "tensor/zarr/hierarchy.h"

struct opening {
	struct pinstage_tensors *tensors;
	const char *variant; /* or NULL */
	json_t *parts; /* a key for the path of each part of a split file that has been added */
};

static int note_parts(struct opening *opening, uint64_t first)
{
	const struct pinstage_tensors *tensors = opening->tensors;

	for (uint64_t i = first; i < tensors->file_count; i++)
		if (tensors->files[i].split.parts &&
		    json_object_set_new_nocheck(opening->parts, tensors->files[i].file->name,
						json_null()))
			return ps_fail_memory();
	return 0;
}

static int add_file(struct opening *opening, const char *path)
{
	struct pinstage_tensors *tensors = opening->tensors;
	uint64_t count = tensors->count, metadata_count = tensors->metadata_count;
	uint64_t file_count = tensors->file_count;
	struct ps_input_file input;
	int err;

	if (json_object_get(opening->parts, path))
		return 0;
	err = ps_input_file_open_contents(&input, path, tensors->file_flags);
	if (!err)
		err = input.is_json ? ps_shard_index_follow(tensors, &input.reader)
				    : ps_catalogue_add_file(tensors, &input.reader, input.format);
	ps_input_file_close(&input);
	if (!err && input.format == &ps_gguf_format)
		err = ps_gguf_parts_follow(tensors, count, metadata_count);
	return err ? err : note_parts(opening, file_count);
}

static int add_directory(struct opening *opening, const char *path)
{
	struct ps_listing listing = { 0 };
	int err = ps_directory_list(path, opening->variant, &listing);

	for (uint64_t i = 0; !err && i < listing.count; i++)
		err = add_file(opening, listing.paths[i]);
	ps_listing_free(&listing);
	return err;
}

/* Returns what ps_zarr_add() does. */
static int add_zarr(struct opening *opening, const char *path)
{
	int found = ps_zarr_add(opening->tensors, path);

	if (found > 0 && opening->variant)
		return ps_fail(ENOENT,
			       "Zarr has no variants, so there is no " PS_NAME "; ask for none",
			       opening->variant);
	return found;
}

/* Looking for Zarr takes round trips, so a URL is taken for it only once it has shown no model. */
static int add_directory_or_zarr(struct opening *opening, const char *path)
{
	uint64_t file_count = opening->tensors->file_count;
	int err = add_directory(opening, path), found;
	struct ps_error as_model;

	if ((err != -ENOENT && err != -EACCES) || !ps_is_url(path) ||
	    opening->tensors->file_count != file_count)
		return err;
	ps_error_save(&as_model, err);
	found = add_zarr(opening, path);
	if (found && found != -EACCES)
		return found < 0 ? found : 0;
	return ps_error_raise(&as_model);
}

/* A variant that was asked for is never ignored, so a file must be of it. */
static int add_path(struct opening *opening, const char *path)
{
	bool is_directory = !ps_is_url(path) && ps_path_is_directory(path);
	int found = is_directory ? ps_zarr_probe_directory(path) : ps_zarr_is_named(path);
	char label[PS_LABEL_BYTES];
	int err;

	if (found > 0)
		found = add_zarr(opening, path);
	if (found)
		return found < 0 ? found : 0;
	err = ps_is_url(path) ? ps_url_find_directory(path, &is_directory) : 0;
	if (err || is_directory)
		return err ? err : add_directory_or_zarr(opening, path);
	ps_label_make(path, label);
	if (opening->variant && !ps_label_has_variant(label, opening->variant))
		return ps_fail(ENOENT,
			       "%s is not named as the variant " PS_NAME
			       "; name its directory, or ask for no variant",
			       path, opening->variant);
	return add_file(opening, path);
}

static int fill_catalogue(struct pinstage_tensors *tensors, const char *const *paths,
			  uint64_t count, const char *variant)
{
	struct opening opening = { tensors, variant && *variant ? variant : NULL, json_object() };
	struct ps_arena pinned = { 0 };
	int err = opening.parts ? ps_url_pin_all(&paths, count, &pinned) : ps_fail_memory();

	for (uint64_t i = 0; !err && i < count; i++)
		err = paths[i] ? add_path(&opening, paths[i])
			       : ps_fail(EINVAL, "path %" PRIu64 " must not be NULL", i);
	json_decref(opening.parts);
	ps_arena_free(&pinned);
	if (!err)
		err = ps_gguf_parts_check(tensors);
	return err ? err : ps_catalogue_seal(tensors);
}

static uint64_t file_flags_of(uint64_t flags)
{
	return (flags & PINSTAGE_TENSORS_IMMUTABLE ? PINSTAGE_FILE_IMMUTABLE : 0) |
	       (flags & PINSTAGE_TENSORS_GROWING ? PINSTAGE_FILE_GROWING : 0);
}

static int begin_catalogue(const struct pinstage_tensors_options *theirs,
			   struct pinstage_tensors_options *ours, struct pinstage_tensors **made)
{
	int err = ps_sized_import(ours, theirs, PS_SIZED(tensors_options));

	if (!err)
		err = ps_check_flags(ours->flags,
				     PINSTAGE_TENSORS_IMMUTABLE | PINSTAGE_TENSORS_GROWING,
				     "tensors");
	if (err)
		return err;
	*made = ps_catalogue_new(file_flags_of(ours->flags));
	return *made ? 0 : ps_fail_memory();
}

static int hand_over(int err, struct pinstage_tensors *made, struct pinstage_tensors **tensors)
{
	if (err)
		pinstage_tensors_release(made);
	else
		*tensors = made;
	return err;
}

int pinstage_tensors_open(const char *const *paths, uint64_t count,
			  const struct pinstage_tensors_options *options,
			  struct pinstage_tensors **tensors)
{
	struct pinstage_tensors_options ours;
	struct pinstage_tensors *made;
	int err;

	if (!paths || !tensors)
		return ps_fail_null("the paths and the out-pointer");
	if (!count)
		return ps_fail(EINVAL, "a catalogue needs at least one path");
	err = begin_catalogue(options, &ours, &made);
	return err ? err
		   : hand_over(fill_catalogue(made, paths, count, ours.variant), made, tensors);
}

int pinstage_tensors_open_raw(const char *path, const struct pinstage_raw_array *array,
			      const struct pinstage_tensors_options *options,
			      struct pinstage_tensors **tensors)
{
	struct pinstage_tensors_options ours;
	struct pinstage_tensors *made;
	int err;

	if (!path || !array || !tensors)
		return ps_fail_null("the path, the array and the out-pointer");
	err = begin_catalogue(options, &ours, &made);
	if (err)
		return err;
	if (ours.variant && *ours.variant)
		err = ps_fail(EINVAL, "%s is a raw file, which has no variants; ask for none",
			      path);
	return hand_over(err ? err : ps_raw_array_add(made, path, array), made, tensors);
}

int pinstage_tensors_open_embedded(const struct pinstage_embedded_file *files, uint64_t count,
				   const struct pinstage_tensors_options *options,
				   struct pinstage_tensors **tensors)
{
	struct pinstage_tensors_options ours;
	struct pinstage_tensors *made;
	int err;

	if (!files || !tensors)
		return ps_fail_null("the files and the out-pointer");
	if (!count)
		return ps_fail(EINVAL, "a catalogue needs at least one file");
	err = begin_catalogue(options, &ours, &made);
	if (err)
		return err;
	if (ours.variant && *ours.variant)
		err = ps_fail(EINVAL, "embedded files have no variants; ask for none");
	return hand_over(err ? err : ps_embedded_files_add(made, files, count), made, tensors);
}

int pinstage_tensors_open_chunks(const char *const *paths, uint64_t count,
				 const struct pinstage_chunked_array *array,
				 const struct pinstage_tensors_options *options,
				 struct pinstage_tensors **tensors)
{
	struct pinstage_tensors_options ours;
	struct pinstage_tensors *made;
	int err;

	if (!paths || !array || !tensors)
		return ps_fail_null("the paths, the array and the out-pointer");
	if (!count)
		return ps_fail(EINVAL, "a catalogue needs at least one path");
	err = begin_catalogue(options, &ours, &made);
	if (err)
		return err;
	if (ours.variant && *ours.variant)
		err = ps_fail(EINVAL, "a table of chunks has no variants; ask for none");
	return hand_over(err ? err : ps_chunk_table_add(made, paths, count, array), made, tensors);
}
