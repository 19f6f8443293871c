/* SPDX-License-Identifier: MIT */
#include "tensor/gguf_parts.h"

#include "source/url.h"
#include "tensor/input_file.h"
#include "tensor/shard_name.h"

#include <stdlib.h>

static bool belong_together(const struct ps_gguf_part *a, const struct ps_gguf_part *b)
{
	return a->parts == b->parts && a->tensors == b->tensors;
}

static int add_part(struct pinstage_tensors *tensors, const struct pinstage_file *first,
		    const struct ps_shard_name *given, struct ps_gguf_part expected)
{
	const struct ps_gguf_part *found;
	char path[PATH_MAX];
	int err;

	ps_shard_name_path(given, expected.number + 1, true, path);
	if (!ps_file_share_secrets(path, first))
		return ps_fail_errno(errno, "cannot open %s", path);
	err = ps_shard_add(tensors, path, NULL, given->path);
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

int ps_gguf_parts_follow(struct pinstage_tensors *tensors, uint64_t count, uint64_t metadata_count)
{
	struct ps_tensor_file given = tensors->files[tensors->file_count - 1];
	struct ps_gguf_part split = given.split;
	struct ps_shard_name numbered;
	int err = 0;

	if (!split.parts || !ps_shard_name_read(&numbered, given.file->name) ||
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
		err = add_part(tensors, given.file, &numbered, split);
	if (!err && split.tensors && split.tensors != tensors->count - count)
		err = ps_fail(EBADMSG,
			      "%s: its parts have %" PRIu64 " tensors, but should have %" PRIu64,
			      given.file->name, tensors->count - count, split.tensors);
	if (given.split.number)
		pinstage_file_release(given.file);
	return err;
}

static int compare_splits(const void *left, const void *right)
{
	const struct ps_gguf_part *a = left, *b = right;

	if (a->parts != b->parts)
		return ps_compare(a->parts, b->parts);
	return a->tensors != b->tensors ? ps_compare(a->tensors, b->tensors)
					: ps_compare(a->number, b->number);
}

static int check_next(const struct ps_tensor_file *part, const struct ps_gguf_part *sorted,
		      uint64_t count)
{
	struct ps_gguf_part next = part->split;

	if (!next.parts)
		return 0;
	next.number = (next.number + 1) % next.parts;
	if (bsearch(&next, sorted, count, sizeof(next), compare_splits))
		return 0;
	return ps_fail(ENOENT,
		       "%s is part %" PRIu64 " of %" PRIu64 ", and part %" PRIu64
		       " is missing; name every part, or call them "
		       "NAME-00001-of-%05" PRIu64 ".gguf and so on",
		       part->file->name, part->split.number + 1, next.parts, next.number + 1,
		       next.parts);
}

int ps_gguf_parts_check(const struct pinstage_tensors *tensors)
{
	uint64_t count = tensors->file_count;
	struct ps_gguf_part *sorted = calloc(count + 1, sizeof(*sorted));
	int err = 0;

	if (!sorted)
		return ps_fail_memory();
	for (uint64_t i = 0; i < count; i++)
		sorted[i] = tensors->files[i].split;
	qsort(sorted, count, sizeof(*sorted), compare_splits);
	for (uint64_t i = 0; !err && i < count; i++)
		err = check_next(&tensors->files[i], sorted, count);
	free(sorted);
	return err;
}
