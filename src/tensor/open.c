/* SPDX-License-Identifier: MIT */
/* From paths to a catalogue. */
#include "base/sized.h"
#include "io/path.h"
#include "tensor/formats.h"
#include "tensor/sniff.h"
#include "tensor/sources.h"

static int add_file(struct pinstage_tensors *tensors, const char *path)
{
	uint64_t count = tensors->count, metadata_count = tensors->metadata_count;
	struct ps_header header;
	int format, err;

	if (ps_split_has(tensors, path))
		return 0;
	format = ps_format_open(path, tensors->file_flags, &header);
	if (format == PS_FORMAT_INDEX)
		err = ps_index_follow(tensors, &header);
	else
		err = format < 0 ? format : ps_format_read(tensors, &header, format);
	ps_format_close(&header);
	if (!err && format == PINSTAGE_TENSORS_FORMAT_GGUF)
		err = ps_split_follow(tensors, count, metadata_count);
	return err;
}

static int add_directory(struct pinstage_tensors *tensors, const char *path)
{
	struct ps_listing listing = { 0 };
	int err = ps_directory_list(path, &listing);

	for (uint64_t i = 0; !err && i < listing.count; i++)
		err = add_file(tensors, listing.paths[i]);
	ps_listing_free(&listing);
	return err;
}

static int fill(struct pinstage_tensors *tensors, const char *const *paths, uint64_t count)
{
	int err = 0;

	for (uint64_t i = 0; !err && i < count; i++) {
		if (!paths[i])
			return ps_fail(EINVAL, "path %" PRIu64 " must not be NULL", i);
		err = ps_path_is_directory(paths[i]) ? add_directory(tensors, paths[i])
						     : add_file(tensors, paths[i]);
	}
	if (!err)
		err = ps_split_check(tensors);
	return err ? err : ps_catalogue_seal(tensors);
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
	err = ps_sized_import(&ours, options, PS_SIZED(tensors_options));
	if (!err)
		err = ps_check_flags(ours.flags, PINSTAGE_TENSORS_IMMUTABLE, "tensors");
	if (err)
		return err;
	made = ps_catalogue_new(ours.flags & PINSTAGE_TENSORS_IMMUTABLE ? PINSTAGE_FILE_IMMUTABLE
									: 0);
	err = made ? fill(made, paths, count) : ps_fail_memory();
	if (err)
		pinstage_tensors_release(made);
	else
		*tensors = made;
	return err;
}
