/* SPDX-License-Identifier: MIT */
/* What a caller asks of a catalogue. */
#include "base/sized.h"
#include "format/gguf/gguf.h"
#include "tensor/catalogue.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

int pinstage_tensors_query(const struct pinstage_tensors *tensors,
			   struct pinstage_tensors_info *info)
{
	struct pinstage_tensors_info ours;
	int err = ps_catalogue_check(tensors);

	if (err)
		return err;
	ours = (struct pinstage_tensors_info){ .format = tensors->format->id,
					       .count = tensors->count,
					       .bytes = tensors->bytes,
					       .file_count = tensors->file_count,
					       .files = tensors->paths,
					       .metadata_count = tensors->metadata_count,
					       .file_bytes = tensors->file_bytes,
					       .packed_bytes = tensors->packed_bytes };
	return ps_sized_export(info, &ours, PS_SIZED(tensors_info));
}

int pinstage_tensors_query_tensor(const struct pinstage_tensors *tensors, uint64_t index,
				  struct pinstage_tensor_info *info)
{
	const struct ps_tensor *tensor;
	struct pinstage_tensor_info ours;
	int err = ps_catalogue_check(tensors);

	if (!err)
		err = ps_check_index(index, tensors->count, "tensor");
	if (err)
		return err;
	tensor = &tensors->all[index];
	ours = (struct pinstage_tensor_info){ .name = tensor->name,
					      .dtype = tensor->dtype->name,
					      .flags = tensor->flags,
					      .rank = tensor->rank,
					      .shape = tensor->shape,
					      .strides = tensor->strides,
					      .block_elements = tensor->dtype->block_elements,
					      .block_bytes = tensor->dtype->block_bytes,
					      .bytes = tensor->bytes,
					      .file = tensor->file,
					      .offset = tensor->offset,
					      .refusal = tensor->refusal };
	return ps_sized_export(info, &ours, PS_SIZED(tensor_info));
}

int pinstage_tensors_query_chunks(const struct pinstage_tensors *tensors, uint64_t index,
				  struct pinstage_chunks_info *info)
{
	const struct ps_chunked_array *array;
	struct pinstage_chunks_info ours;
	int err = ps_catalogue_check(tensors);

	if (!err)
		err = ps_check_index(index, tensors->count, "tensor");
	if (err)
		return err;
	array = tensors->all[index].chunks;
	if (!array)
		return ps_catalogue_blame(tensors, &tensors->all[index],
					  ps_fail(EINVAL, "it is not stored in chunks"));
	ours = (struct pinstage_chunks_info){ .chunk_shape = array->layout.chunk_shape,
					      .shard_shape = array->layout.sharding.shape,
					      .chunk_bytes = array->chunk_bytes,
					      .chunk_count = array->chunk_count,
					      .fill = array->layout.fill,
					      .codec_count = array->layout.chain.count,
					      .codecs = array->codec_names };
	return ps_sized_export(info, &ours, PS_SIZED(chunks_info));
}

int pinstage_tensors_query_metadata(const struct pinstage_tensors *tensors, uint64_t index,
				    struct pinstage_metadata_info *info)
{
	struct pinstage_metadata_info ours;
	struct ps_metadata *entry;
	int err = ps_catalogue_check(tensors);

	if (!err)
		err = ps_check_index(index, tensors->metadata_count, "key");
	if (err)
		return err;
	entry = &tensors->metadata[index];
	pthread_mutex_lock(ps_mutable(&tensors->lock));
	if (!entry->value)
		err = ps_gguf_decode(entry, ps_mutable(&tensors->arena));
	ours = (struct pinstage_metadata_info){ .flags = entry->flags,
						.key = entry->key,
						.value = entry->value,
						.value_bytes = entry->bytes,
						.raw = entry->raw,
						.raw_bytes = entry->raw_bytes,
						.raw_big_endian = entry->big_endian };
	pthread_mutex_unlock(ps_mutable(&tensors->lock));
	return err ? err : ps_sized_export(info, &ours, PS_SIZED(metadata_info));
}

static int fail_absent(const struct pinstage_tensors *tensors, const char *verb, const char *name)
{
	return ps_fail(ENOENT, "no tensor in %s%s %s " PS_NAME "; check it against their names",
		       tensors->file_count ? tensors->paths[0] : "the catalogue",
		       tensors->file_count > 1 ? " or the files after it" : "", verb, name);
}

int pinstage_tensors_find(const struct pinstage_tensors *tensors, const char *name, uint64_t *index)
{
	const struct ps_name *found;
	int err = name && index ? ps_catalogue_check(tensors)
				: ps_fail_null("the name and the out-pointer");

	if (err)
		return err;
	found = ps_names_find(tensors->names, tensors->count, name);
	if (!found)
		return fail_absent(tensors, "is called", name);
	*index = found->index;
	return 0;
}

/* Keys never change, so this needs no lock. */
int pinstage_tensors_find_metadata(const struct pinstage_tensors *tensors, const char *key,
				   uint64_t *index)
{
	int err = key && index ? ps_catalogue_check(tensors)
			       : ps_fail_null("the key and the out-pointer");

	if (err)
		return err;
	for (uint64_t i = 0; i < tensors->metadata_count; i++) {
		if (strcmp(tensors->metadata[i].key, key) == 0) {
			*index = i;
			return 0;
		}
	}
	return ps_fail(ENOENT, "the metadata has no key " PS_NAME, key);
}

int pinstage_tensors_get_value(const struct pinstage_tensors *tensors, const char *key,
			       struct pinstage_value *value)
{
	struct ps_metadata *entry;
	uint64_t index;
	int err = value ? pinstage_tensors_find_metadata(tensors, key, &index)
			: ps_fail_null("the out-pointer");

	if (err)
		return err;
	entry = &tensors->metadata[index];
	if (!entry->raw) {
		*value = (struct pinstage_value){ PINSTAGE_VALUE_STRING, PINSTAGE_VALUE_STRING,
						  entry->bytes, entry->value };
		return 0;
	}
	pthread_mutex_lock(ps_mutable(&tensors->lock));
	if (!entry->typed)
		err = ps_gguf_decode_typed(entry, ps_mutable(&tensors->arena));
	if (!err)
		*value = *entry->typed;
	pthread_mutex_unlock(ps_mutable(&tensors->lock));
	return err;
}

/* The tensors that have been chosen. Exact names cost nothing in the size of the catalogue. */
struct selection {
	uint64_t *indexes;
	uint64_t count;
	bool *matched; /* by a wildcard, for each tensor, so that many patterns list it once */
};

static int add_index(struct selection *selection, uint64_t index)
{
	uint64_t *indexes = ps_grow(selection->indexes, selection->count, sizeof(*indexes));

	if (!indexes)
		return ps_fail_memory();
	indexes[selection->count++] = index;
	selection->indexes = indexes;
	return 0;
}

static int add_matches(const struct pinstage_tensors *tensors, const char *pattern,
		       struct selection *selection)
{
	bool any = false;
	int err = 0;

	if (!selection->matched)
		selection->matched = calloc(tensors->count + 1, sizeof(*selection->matched));
	if (!selection->matched)
		return ps_fail_memory();
	for (uint64_t i = 0; !err && i < tensors->count; i++) {
		if (fnmatch(pattern, tensors->all[i].name, 0) != 0)
			continue;
		if (!selection->matched[i])
			err = add_index(selection, i);
		any = selection->matched[i] = true;
	}
	return any ? err : fail_absent(tensors, "matches", pattern);
}

/* A name with brackets in it would not match itself as a pattern. */
static int add_pattern(const struct pinstage_tensors *tensors, const char *pattern,
		       struct selection *selection)
{
	const struct ps_name *exact;

	if (!pattern)
		return ps_fail(EINVAL, "a pattern must not be NULL");
	exact = ps_names_find(tensors->names, tensors->count, pattern);
	if (exact)
		return add_index(selection, exact->index);
	return strpbrk(pattern, "*?[\\") ? add_matches(tensors, pattern, selection)
					 : fail_absent(tensors, "matches", pattern);
}

static int compare_indexes(const void *a, const void *b)
{
	return ps_compare(*(const uint64_t *)a, *(const uint64_t *)b);
}

/* Gives how many different indexes there are, which are then the first. */
static uint64_t sort_distinct(uint64_t *indexes, uint64_t count)
{
	uint64_t kept = 0;

	qsort(indexes, count, sizeof(*indexes), compare_indexes);
	for (uint64_t i = 0; i < count; i++)
		if (!kept || indexes[kept - 1] != indexes[i])
			indexes[kept++] = indexes[i];
	return kept;
}

/* Without indexes, the targets count from 0. */
static int make_targets(const uint64_t *indexes, uint64_t needed,
			struct pinstage_tensor_target *targets, uint64_t *count)
{
	int err = 0;

	if (targets && needed > *count)
		return ps_fail(ERANGE, "%" PRIu64 " tensors match, but there is room for %" PRIu64,
			       needed, *count);
	for (uint64_t i = 0; targets && !err && i < needed; i++) {
		struct pinstage_tensor_target target = { .index = indexes ? indexes[i] : i };

		err = ps_sized_export_nth(targets, i, &target, PS_SIZED(tensor_target));
	}
	if (!err)
		*count = needed;
	return err;
}

int pinstage_tensors_select(const struct pinstage_tensors *tensors, const char *const *patterns,
			    uint64_t pattern_count, struct pinstage_tensor_target *targets,
			    uint64_t *count)
{
	struct selection selection = { 0 };
	int err = ps_catalogue_check(tensors);

	if (err)
		return err;
	if (!count || (*count && !targets) || (pattern_count && !patterns))
		return ps_fail_null("the patterns, the targets and their count");
	for (uint64_t i = 0; !err && i < pattern_count; i++)
		err = add_pattern(tensors, patterns[i], &selection);
	if (!err)
		err = make_targets(selection.indexes,
				   selection.indexes
					   ? sort_distinct(selection.indexes, selection.count)
					   : tensors->count,
				   targets, count);
	free(selection.indexes);
	free(selection.matched);
	return err;
}
