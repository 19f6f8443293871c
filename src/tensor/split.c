/* SPDX-License-Identifier: MIT */
/* A GGUF file in parts. Each says which it is, and only its name says where the others are. */
#include "tensor/formats.h"
#include "tensor/numbered.h"
#include "tensor/sources.h"

#include <string.h>

bool ps_split_has(const struct pinstage_tensors *tensors, const char *path)
{
	for (uint64_t i = 0;
	     tensors->format == PINSTAGE_TENSORS_FORMAT_GGUF && i < tensors->file_count; i++)
		if (tensors->files[i].split.parts &&
		    strcmp(tensors->files[i].file->name, path) == 0)
			return true;
	return false;
}

static bool belong_together(const struct ps_split *a, const struct ps_split *b)
{
	return a->parts == b->parts && a->tensors == b->tensors;
}

static int add_part(struct pinstage_tensors *tensors, const struct ps_numbered *given,
		    struct ps_split expected)
{
	const struct ps_split *found;
	char path[PATH_MAX];
	int err;

	ps_numbered_path(given, expected.number + 1, true, path);
	err = ps_format_add_shard(tensors, path, given->path);
	if (err)
		return err;
	found = &tensors->files[tensors->file_count - 1].split;
	if (found->number != expected.number || !belong_together(found, &expected))
		return ps_fail(EBADMSG,
			       "%s is not part %" PRIu64
			       " of the split that %s belongs to; get all parts from one place",
			       path, expected.number + 1, given->path);
	return 0;
}

int ps_split_follow(struct pinstage_tensors *tensors, uint64_t count, uint64_t metadata_count)
{
	struct ps_holder given = tensors->files[tensors->file_count - 1];
	struct ps_split split = given.split;
	struct ps_numbered numbered;
	int err = 0;

	if (!split.parts || !ps_numbered_read(&numbered, given.file->name) ||
	    numbered.total != split.parts)
		return 0;
	if (numbered.number != split.number + 1)
		return ps_fail(EBADMSG, "%s is part %" PRIu64 ", whatever its name says; rename it",
			       given.file->name, split.number + 1);

	/* A later part is read again in its turn. */
	if (split.number) {
		tensors->file_count--;
		tensors->count = count;
		tensors->metadata_count = metadata_count;
	}
	for (split.number = !split.number; !err && split.number < split.parts; split.number++)
		err = add_part(tensors, &numbered, split);
	if (!err && split.tensors && split.tensors != tensors->count - count)
		err = ps_fail(EBADMSG,
			      "%s: its parts have %" PRIu64 " tensors, but should have %" PRIu64,
			      given.file->name, tensors->count - count, split.tensors);
	if (given.split.number)
		pinstage_file_release(given.file);
	return err;
}

int ps_split_check(const struct pinstage_tensors *tensors)
{
	const struct ps_holder *end =
		tensors->file_count ? tensors->files + tensors->file_count : NULL;

	for (const struct ps_holder *part = tensors->files; part < end; part++) {
		uint64_t next =
			part->split.parts ? (part->split.number + 1) % part->split.parts : 0;
		bool found = !part->split.parts;

		for (const struct ps_holder *other = tensors->files; !found && other < end; other++)
			found = other->split.number == next &&
				belong_together(&other->split, &part->split);
		if (!found)
			return ps_fail(ENOENT,
				       "%s is part %" PRIu64 " of %" PRIu64 ", and part %" PRIu64
				       " is missing; name every part, or call them "
				       "NAME-00001-of-%05" PRIu64 ".gguf and so on",
				       part->file->name, part->split.number + 1, part->split.parts,
				       next + 1, part->split.parts);
	}
	return 0;
}
