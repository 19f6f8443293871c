/* SPDX-License-Identifier: MIT */
/* Which of a directory's candidates its own loader would take, and whether that is in doubt. */
#include "tensor/model/candidates.h"
#include "tensor/model/model_name.h"

#include <string.h>

/* Files that were copied together differ by no more than this, even on FAT. */
#define SAME_TIME_SECONDS 2

/* The first of these that a directory has is its model. */
enum priority {
	USUAL,	     /* what transformers or diffusers load */
	ALTERNATIVE, /* what another library loads */
	OTHER_INDEX,
	OTHER_SAFETENSORS, /* files of other names, and shards without an index */
	GGUF,
	ORPHANED_INDEX,
	UNASKED_VARIANT,
	AUXILIARY,
};

static enum priority priority_of(const struct ps_candidate *candidate, const char *variant)
{
	enum ps_stem stem = ps_label_stem(candidate->label);

	if (candidate->auxiliary)
		return AUXILIARY;
	if (candidate->format == PINSTAGE_TENSORS_FORMAT_GGUF)
		return GGUF;
	if (!variant && ps_label_variant(candidate->label))
		return UNASKED_VARIANT;
	if (candidate->orphaned)
		return ORPHANED_INDEX;
	if (stem == PS_STEM_UNKNOWN || candidate->form == PS_CANDIDATE_SHARDS)
		return candidate->form == PS_CANDIDATE_INDEX ? OTHER_INDEX : OTHER_SAFETENSORS;
	if (candidate->format == PINSTAGE_TENSORS_FORMAT_PYTORCH &&
	    strncmp(candidate->label, PS_MAGIC("pytorch_model")) == 0)
		return USUAL;
	return stem == PS_STEM_ALTERNATIVE ? ALTERNATIVE : USUAL;
}

/* Among saves of one label, transformers takes a single file first, and diffusers an index. */
static int order_of(const struct ps_candidate *candidate)
{
	if (candidate->orphaned)
		return 5;
	if (candidate->form == PS_CANDIDATE_SHARDS)
		return 4;
	if (candidate->form == PS_CANDIDATE_FILE)
		return ps_label_stem(candidate->label) == PS_STEM_DIFFUSERS ? 3 : 0;
	return strstr(ps_path_last(candidate->path), ".safetensors.index.") ? 1 : 2;
}

static bool comes_before(const struct ps_candidate *a, const struct ps_candidate *b,
			 const char *variant)
{
	enum priority first = priority_of(a, variant), second = priority_of(b, variant);

	return first != second ? first < second : order_of(a) < order_of(b);
}

/* Whether another save of the same label is only left over. An index must show that it is newer. */
static bool supersedes_save(const struct ps_candidate *best, const struct ps_candidate *other)
{
	if (other->orphaned)
		return true;
	if (best->form == PS_CANDIDATE_SHARDS || best->format == PINSTAGE_TENSORS_FORMAT_GGUF)
		return false;
	if (other->incomplete || other->damaged || best->damaged)
		return true;
	if (best->form == PS_CANDIDATE_INDEX && other->form != PS_CANDIDATE_INDEX)
		return best->modified > other->modified;
	return best->modified + SAME_TIME_SECONDS >= other->modified;
}

/* Whether the directory may as well mean the other candidate, which does not come first. */
static bool casts_doubt(const struct ps_candidate *best, const struct ps_candidate *other,
			const char *variant)
{
	enum priority priority = priority_of(best, variant), others = priority_of(other, variant);
	bool is_safetensors = other->format != PINSTAGE_TENSORS_FORMAT_GGUF;

	if (best->format == other->format && best->auxiliary == other->auxiliary &&
	    strcmp(best->label, other->label) == 0)
		return !supersedes_save(best, other);
	if (priority == others)
		return true;
	switch (priority) {
	case OTHER_INDEX:
		return others == OTHER_SAFETENSORS &&
		       ps_label_stem(other->label) != PS_STEM_UNKNOWN;
	case OTHER_SAFETENSORS:
		return is_safetensors && ps_label_stem(best->label) == PS_STEM_UNKNOWN;
	case GGUF:
	case UNASKED_VARIANT:
		return is_safetensors && !other->orphaned;
	default:
		return false;
	}
}

static bool is_of_variant(const struct ps_candidate *candidate, const char *variant)
{
	return !variant || ps_label_has_variant(candidate->label, variant);
}

/* A projector or an adapter of the variant does not stand in for a model that lacks it. */
static const struct ps_candidate *find_best(const struct ps_candidates *candidates,
					    const char *variant)
{
	const struct ps_candidate *best = NULL;
	bool has_model = false;

	for (uint64_t i = 0; i < candidates->count; i++) {
		const struct ps_candidate *candidate = &candidates->all[i];

		has_model |= !candidate->auxiliary;
		if (is_of_variant(candidate, variant) &&
		    (!best || comes_before(candidate, best, variant)))
			best = candidate;
	}
	return best && best->auxiliary && has_model ? NULL : best;
}

enum ps_fitness ps_candidates_fitness(const struct ps_candidates *candidates, const char *variant)
{
	const struct ps_candidate *best = find_best(candidates, variant);

	if (!best)
		return PS_FITNESS_NONE;
	if (best->format == PINSTAGE_TENSORS_FORMAT_NPY ||
	    priority_of(best, variant) > ORPHANED_INDEX)
		return PS_FITNESS_FALLBACK;
	return best->orphaned ? PS_FITNESS_ORPHANED : PS_FITNESS_MODEL;
}

static int fail_no_variant(const struct ps_candidates *candidates,
			   const struct ps_model_request *request)
{
	struct ps_name_list names = { 0 };

	for (uint64_t i = 0; i < candidates->count; i++)
		ps_name_list_add(&names, candidates->all[i].path);
	return ps_fail(ENOENT,
		       "%s has no model of the variant " PS_NAME
		       "; ask for another, or name one of: %s",
		       request->directory, request->variant, names.text);
}

int ps_candidates_choose(const struct ps_candidates *candidates,
			 const struct ps_model_request *request, const struct ps_candidate **chosen)
{
	const char *variant = request->variant;
	const struct ps_candidate *best = find_best(candidates, variant);
	struct ps_name_list names = { 0 };
	uint64_t count = 0;

	if (!best)
		return fail_no_variant(candidates, request);
	for (uint64_t i = 0; i < candidates->count; i++) {
		const struct ps_candidate *other = &candidates->all[i];

		if (other == best ||
		    (is_of_variant(other, variant) && casts_doubt(best, other, variant))) {
			ps_name_list_add(&names, other->path);
			count++;
		}
	}
	if (count > 1)
		return ps_fail(EINVAL,
			       "%s holds several models or saves; name the files of one, ask for a "
			       "variant, or remove what is stale: %s",
			       request->directory, names.text);
	*chosen = best;
	return ps_candidate_check_complete(best);
}
