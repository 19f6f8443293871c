/* SPDX-License-Identifier: MIT */
/* Files that go with a model and are none: adapters, projectors, importance matrices. */
#include "tensor/model/candidates.h"
#include "tensor/model/model_name.h"

#include <string.h>

static bool marks_auxiliary(const struct ps_metadata *entry)
{
	static const char *const marks[][2] = {
		{ "general.type", "adapter" },
		{ "general.type", "mmproj" },
		{ "general.type", "imatrix" },
		{ "general.architecture", "clip" },
		{ "general.architecture", "controlvector" },
		{ "adapter.type", "lora" },
	};

	for (size_t i = 0; entry->value && i < PS_COUNT(marks); i++)
		if (strcmp(entry->key, marks[i][0]) == 0 && strcmp(entry->value, marks[i][1]) == 0)
			return true;
	return false;
}

/* A damaged file stays a candidate, so that it is not passed over in silence. */
static int read_gguf_keys(struct ps_candidate *candidate)
{
	struct ps_arena arena = { 0 };
	struct ps_input_file input;
	struct ps_contents contents = { .reader = &input.reader, .arena = &arena };
	int err = ps_listing_peek(candidate->path, &input);

	if (!err && input.format == &ps_gguf_format)
		err = ps_format_read(input.format, &contents);
	ps_input_file_close(&input);
	for (uint64_t i = 0; i < contents.metadata_count; i++)
		candidate->auxiliary |= marks_auxiliary(&contents.metadata[i]);
	candidate->split = contents.split;
	ps_contents_free(&contents);
	ps_arena_free(&arena);
	return ps_is_content_error(err) ? 0 : err;
}

int ps_candidates_mark_auxiliary(struct ps_candidates *candidates)
{
	int err = 0;

	for (uint64_t i = 0; !err && i < candidates->count; i++) {
		struct ps_candidate *candidate = &candidates->all[i];
		bool is_gguf = candidate->format == PINSTAGE_TENSORS_FORMAT_GGUF;

		candidate->auxiliary = is_gguf ? ps_label_is_auxiliary(candidate->label)
					       : ps_label_stem(candidate->label) == PS_STEM_ADAPTER;
		if (is_gguf && !candidate->auxiliary && candidates->count > 1)
			err = read_gguf_keys(candidate);
	}
	return err;
}
