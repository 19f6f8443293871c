/* SPDX-License-Identifier: MIT */
/* Files that go with a model and are none: adapters, projectors, importance matrices. */
#include "tensor/model/candidates.h"
#include "tensor/model/model_name.h"
#include "tensor/tensor_file.h"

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
	struct pinstage_tensors *tensors = ps_catalogue_new(0);
	struct ps_reader reader;
	int format, err;

	if (!tensors)
		return ps_fail_memory();
	err = ps_listing_peek(candidate->path, &reader, &format);
	if (!err && format == PINSTAGE_TENSORS_FORMAT_GGUF)
		err = ps_tensor_file_add(tensors, &reader, format);
	ps_tensor_file_close(&reader);
	for (uint64_t i = 0; i < tensors->metadata_count; i++)
		candidate->auxiliary |= marks_auxiliary(&tensors->metadata[i]);
	if (tensors->file_count)
		candidate->split = tensors->files->split;
	pinstage_tensors_release(tensors);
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
