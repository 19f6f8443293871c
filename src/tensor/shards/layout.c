/* SPDX-License-Identifier: MIT */
#include "tensor/shards/layout.h"

#include "base/thread.h"
#include "format/json/json.h"
#include "os/path.h"
#include "tensor/save/saving.h"
#include "tensor/slice.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#define MAX_SHARDS 99999
#define NUMBER_GLOB "[0-9][0-9][0-9][0-9][0-9]"
#define HALF_TAG_GLOB "[0-9a-f][0-9a-f][0-9a-f][0-9a-f]"
#define TAG_GLOB PS_SHARD_TAG_MARK HALF_TAG_GLOB HALF_TAG_GLOB
#define LONGEST_TAIL PS_SHARD_TAG_MARK "01234567-00001-of-00002" PS_SHARD_SUFFIX

static int find_stem(struct ps_shard_layout *layout, const char *path)
{
	const char *name = ps_path_last(path);
	size_t length = strlen(name) - strlen(PS_SHARD_SUFFIX);

	if (!ps_path_ends(name, PS_SHARD_SUFFIX) || !length)
		return ps_fail(EINVAL,
			       "cannot name shards after %s; give a path such as "
			       "model" PS_SHARD_SUFFIX,
			       path);
	if (length + strlen(LONGEST_TAIL) > NAME_MAX)
		return ps_fail_errno(ENAMETOOLONG, "cannot name shards after %s", path);
	memcpy(layout->stem, name, length);
	if (fnmatch("*" TAG_GLOB, layout->stem, 0) == 0)
		return ps_fail(EINVAL,
			       "shards of %s would pass for those of another save, as the name "
			       "ends in a tag; choose another name",
			       path);
	return 0;
}

/* A source that has no size is refused by the save of its shard, which says why. */
static uint64_t size_of(const struct pinstage_tensor_source *source)
{
	const struct ps_dtype *dtype = ps_dtype_of_safetensors(source->dtype);
	uint64_t strides[PINSTAGE_TENSOR_MAX_RANK], bytes;

	if (!dtype || source->rank > PINSTAGE_TENSOR_MAX_RANK || (source->rank && !source->shape) ||
	    ps_pack(dtype, source->shape, (uint32_t)source->rank, false, strides, &bytes))
		return 0;
	return bytes;
}

static int fill_shards(struct ps_shard_layout *layout, const struct pinstage_tensor_source *sources,
		       uint64_t count, uint64_t max_shard_bytes)
{
	uint64_t filled = 0;

	layout->count = 1;
	for (uint64_t i = 0; i < count; i++) {
		struct pinstage_tensor_source source;
		int err = ps_source_import(&source, sources, i);
		uint64_t bytes;

		if (err)
			return err;
		layout->names[i] = source.name;
		bytes = size_of(&source);
		if (filled && bytes && !ps_range_within(filled, bytes, max_shard_bytes)) {
			layout->starts[layout->count++] = i;
			filled = 0;
		}
		filled += bytes;
		layout->total_bytes += bytes;
	}
	layout->starts[layout->count] = count;
	return 0;
}

int ps_shard_layout_plan(struct ps_shard_layout *layout, const char *path,
			 const struct pinstage_tensor_source *sources, uint64_t count,
			 uint64_t max_shard_bytes)
{
	int err = find_stem(layout, path);

	if (err)
		return err;
	if (!max_shard_bytes)
		return ps_fail(EINVAL, "max_shard_bytes must be at least 1");
	if (count > PS_MAX_TENSORS)
		return ps_fail(EFBIG, "cannot save %" PRIu64 " tensors in %s; split them", count,
			       path);
	layout->names = calloc(count + 1, sizeof(*layout->names));
	layout->starts = calloc(count + 2, sizeof(*layout->starts));
	if (!layout->names || !layout->starts)
		return ps_fail_memory();
	err = fill_shards(layout, sources, count, max_shard_bytes);
	if (!err && layout->count > MAX_SHARDS)
		err = ps_fail(EFBIG, "%s would have %" PRIu64 " shards; raise max_shard_bytes",
			      path, layout->count);
	return err ? err
		   : ps_save_check_unique(path, layout->names, sizeof(*layout->names), count,
					  "name");
}

void ps_shard_layout_choose_tag(struct ps_shard_layout *layout)
{
	uint32_t tag;

	if (getrandom(&tag, sizeof(tag), GRND_NONBLOCK) != sizeof(tag))
		tag = (uint32_t)ps_now();
	snprintf(layout->tag, sizeof(layout->tag), PS_SHARD_TAG_MARK "%08" PRIx32, tag);
}

void ps_shard_layout_name(const struct ps_shard_layout *layout, uint64_t shard, char name[PATH_MAX])
{
	snprintf(name, PATH_MAX, "%s%s-%05" PRIu64 "-of-%05" PRIu64 PS_SHARD_SUFFIX, layout->stem,
		 layout->tag, shard + 1, layout->count);
}

void ps_shard_layout_glob(const struct ps_shard_layout *layout, bool tagged,
			  char glob[PS_SHARD_GLOB_BYTES])
{
	size_t length = 0;

	for (const char *letter = layout->stem; *letter; letter++) {
		if (strchr("*?[\\", *letter))
			glob[length++] = '\\';
		glob[length++] = *letter;
	}
	snprintf(glob + length, PS_SHARD_GLOB_BYTES - length,
		 "%s-" NUMBER_GLOB "-of-" NUMBER_GLOB PS_SHARD_SUFFIX, tagged ? TAG_GLOB : "");
}

static int put_string(struct ps_text *index, const char *before, const char *text)
{
	json_t *string;

	if (ps_json_string(text, strlen(text), &string) == -EILSEQ)
		return ps_fail(EINVAL, "cannot put " PS_NAME " in an index, as it is not UTF-8",
			       text);
	ps_text_add(index, before, strlen(before));
	ps_json_put(index, string);
	return 0;
}

int ps_shard_layout_write_index(const struct ps_shard_layout *layout, struct ps_text *index)
{
	char name[PATH_MAX];
	int err = 0;

	ps_text_print(index,
		      "{\n  \"metadata\": {\n    \"total_size\": %" PRIu64 "\n  },\n"
		      "  \"weight_map\": {",
		      layout->total_bytes);
	for (uint64_t shard = 0; shard < layout->count; shard++) {
		ps_shard_layout_name(layout, shard, name);
		for (uint64_t i = layout->starts[shard]; !err && i < layout->starts[shard + 1];
		     i++) {
			err = put_string(index, i ? ",\n    " : "\n    ", layout->names[i]);
			if (!err)
				err = put_string(index, ": ", name);
		}
	}
	ps_text_print(index, "\n  }\n}\n");
	return !err && index->lost ? ps_fail_memory() : err;
}

void ps_shard_layout_free(struct ps_shard_layout *layout)
{
	free(layout->names);
	free(layout->starts);
}
