/* SPDX-License-Identifier: MIT */
#include "tensor/embedded/embedded.h"

#include "base/sized.h"

#include <stdio.h>
#include <string.h>

/* This is the larger file that was opened last. */
struct container {
	const char *path;
	struct pinstage_file *file;
};

static int open_container(struct container *container, const char *path, uint64_t file_flags)
{
	const struct pinstage_file_options options = {
		.struct_size = sizeof(options),
		.flags = file_flags | PINSTAGE_FILE_SAME_VERSION,
	};

	if (!path)
		return ps_fail_null("the path of an embedded file");
	if (container->path && strcmp(container->path, path) == 0)
		return 0;
	pinstage_file_release(container->file);
	*container = (struct container){ .path = path };
	return pinstage_file_open(path, &options, &container->file);
}

static int check_range(const struct pinstage_file *file, const struct pinstage_embedded_file *range)
{
	if (ps_file_sequential(file) || ps_range_within(range->offset, range->bytes, file->bytes))
		return 0;
	return ps_fail(ENODATA,
		       "%s has %" PRIu64 " bytes, too few for %" PRIu64
		       " at offset %" PRIu64 PS_FETCH_AGAIN,
		       file->name, file->bytes, range->bytes, range->offset);
}

/* Gives the tensors their offsets in the larger file, and names that no other range has. */
static int relocate_tensors(struct ps_contents *contents, uint64_t position)
{
	for (uint64_t i = 0; i < contents->count; i++) {
		struct ps_tensor *tensor = &contents->tensors[i];
		size_t room = sizeof("18446744073709551615/") + strlen(tensor->name);
		char *name = ps_arena_take(contents->arena, room);

		if (!name)
			return ps_fail_memory();
		snprintf(name, room, "%" PRIu64 "/%s", position, tensor->name);
		tensor->name = name;
		tensor->offset += ps_contents_base(contents);
	}
	return 0;
}

static int add_range(struct pinstage_tensors *tensors, struct pinstage_file *file,
		     const struct pinstage_embedded_file *range, uint64_t position)
{
	struct ps_contents contents = { 0 };
	const struct ps_format *format;
	struct ps_reader reader;
	int err = ps_reader_open_range(&reader, file, range->offset, range->bytes);

	if (!err)
		err = ps_format_identify(&reader, &format);
	if (!err)
		err = ps_catalogue_parse(tensors, &reader, format, &contents);
	if (!err)
		err = relocate_tensors(&contents, position);
	if (!err)
		err = ps_catalogue_add_contents(tensors, &contents);
	ps_contents_free(&contents);
	ps_reader_close(&reader);
	return err ? ps_fail(-err, "in the %" PRIu64 " bytes at offset %" PRIu64 ": %s",
			     range->bytes, range->offset, pinstage_last_error())
		   : 0;
}

int ps_embedded_files_add(struct pinstage_tensors *tensors,
			  const struct pinstage_embedded_file *files, uint64_t count)
{
	struct container container = { 0 };
	struct pinstage_embedded_file range;
	int err = 0;

	for (uint64_t i = 0; !err && i < count; i++) {
		err = ps_sized_import_nth(&range, files, i, PS_SIZED(embedded_file), "file");
		if (!err)
			err = open_container(&container, range.path, tensors->file_flags);
		if (!err)
			err = check_range(container.file, &range);
		if (!err)
			err = add_range(tensors, container.file, &range, i);
	}
	pinstage_file_release(container.file);
	return err ? err : ps_catalogue_seal(tensors);
}
