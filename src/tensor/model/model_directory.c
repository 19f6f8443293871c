/* SPDX-License-Identifier: MIT */
#include "tensor/model/model_directory.h"

#include "base/url.h"
#include "format/signatures.h"
#include "tensor/model/candidates.h"
#include "tensor/model/huggingface.h"
#include "tensor/model/model_name.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* By name first, so that a damaged file gives an error and is not left out. */
static int add_by_suffix(struct ps_candidates *candidates, const struct ps_listing *listing,
			 const char *suffix, int format)
{
	int err = 0;

	for (uint64_t i = 0; !err && i < listing->count; i++)
		if (ps_path_ends(listing->paths[i], suffix) &&
		    !ps_listing_is_directory(listing, listing->paths[i]))
			err = ps_candidates_add_file(candidates, listing->paths[i], format);
	return err;
}

/* These are often empty, and are never tensors. */
static bool is_text_or_marker(const char *path)
{
	static const char *const suffixes[] = { ".txt", ".md",	".json", ".yaml",    ".yml",
						".py",	".log", ".lock", "/_SUCCESS" };

	for (size_t i = 0; i < PS_COUNT(suffixes); i++)
		if (ps_path_ends(path, suffixes[i]))
			return true;
	return false;
}

static bool is_archive(const struct ps_format *format)
{
	return format == &ps_pytorch_format || format == &ps_npz_format;
}

/* Where only content tells tensor files from others, one that lacks its content may be either. */
static int add_by_content(struct ps_candidates *candidates, const struct ps_listing *listing)
{
	const char *unfinished = NULL;
	int err = 0;

	for (uint64_t i = 0; !err && i < listing->count; i++) {
		const char *path = listing->paths[i];
		struct ps_input_file input;

		if (ps_listing_is_directory(listing, path))
			continue;
		err = ps_listing_peek(path, &input);
		if (!err && input.format && !is_archive(input.format))
			err = ps_candidates_add_file(candidates, path, input.format->id);
		else if (!err && !unfinished && !is_text_or_marker(path) &&
			 (input.reader.file ? ps_looks_unfinished(&input.reader)
					    : access(path, F_OK) != 0))
			unfinished = path;
		ps_input_file_close(&input);
	}
	if (!err && unfinished && candidates->file_count)
		return ps_fail(ENODATA,
			       "%s is empty or was never fetched, and lies among tensor files; "
			       "fetch it again, or remove it",
			       unfinished);
	return err;
}

static bool is_empty(const struct ps_candidates *candidates)
{
	return !candidates->count && !candidates->file_count;
}

static int finish_candidates(struct ps_candidates *candidates)
{
	int err = ps_candidates_group(candidates);

	return err ? err : ps_candidates_mark_auxiliary(candidates);
}

/* This leaves out the archives of PyTorch and NumPy. */
static int find_plain_files(const struct ps_listing *listing, struct ps_candidates *candidates)
{
	int err = 0;

	for (uint64_t i = 0; !err && i < listing->count; i++)
		err = ps_candidates_add_index(candidates, listing->paths[i],
					      PINSTAGE_TENSORS_FORMAT_SAFETENSORS);
	if (!err)
		err = add_by_suffix(candidates, listing, ".safetensors",
				    PINSTAGE_TENSORS_FORMAT_SAFETENSORS);
	if (!err)
		err = add_by_suffix(candidates, listing, ".gguf", PINSTAGE_TENSORS_FORMAT_GGUF);
	if (!err && is_empty(candidates))
		err = add_by_suffix(candidates, listing, ".npy", PINSTAGE_TENSORS_FORMAT_NPY);
	if (!err && is_empty(candidates))
		err = add_by_content(candidates, listing);
	return err ? err : finish_candidates(candidates);
}

static int find_pytorch_weights(const struct ps_listing *listing, struct ps_candidates *candidates)
{
	const char *const *paths = listing->paths;
	int err = 0;

	for (uint64_t i = 0; !err && i < listing->count; i++)
		if (ps_name_is_pytorch_weights(paths[i]))
			err = ps_candidates_add_index(candidates, paths[i],
						      PINSTAGE_TENSORS_FORMAT_PYTORCH);
	for (uint64_t i = 0; !err && i < listing->count; i++)
		if (ps_path_ends(paths[i], ".bin") && ps_name_is_pytorch_weights(paths[i]) &&
		    !ps_listing_is_directory(listing, paths[i]))
			err = ps_candidates_add_file(candidates, paths[i],
						     PINSTAGE_TENSORS_FORMAT_PYTORCH);
	return err ? err : finish_candidates(candidates);
}

/* A damaged archive is known by its name, so that it gives an error and is not left out. */
static int add_archive(struct ps_candidates *candidates, const char *path)
{
	bool is_named = ps_path_ends(path, ".pt") || ps_path_ends(path, ".pth") ||
			ps_path_ends(path, ".ckpt") || ps_path_ends(path, ".npz");
	struct ps_input_file input;
	int err = ps_listing_peek(path, &input);

	if (!err && (is_named || is_archive(input.format)))
		err = ps_candidates_add_file(candidates, path,
					     input.format ? (int)input.format->id
							  : PINSTAGE_TENSORS_FORMAT_PYTORCH);
	ps_input_file_close(&input);
	return err;
}

static int find_other_archives(const struct ps_listing *listing, struct ps_candidates *candidates)
{
	int err = 0;

	for (uint64_t i = 0; !err && i < listing->count; i++)
		if (!ps_name_is_trainer_state(listing->paths[i]) &&
		    !ps_listing_is_directory(listing, listing->paths[i]))
			err = add_archive(candidates, listing->paths[i]);
	return err ? err : finish_candidates(candidates);
}

/* Loaders turn to pytorch_model.bin and its like only where they find no model in safetensors. */
static bool prefers_pytorch(const struct ps_candidates *plain, const struct ps_candidates *pytorch,
			    const char *variant)
{
	enum ps_fitness fitness = ps_candidates_fitness(pytorch, variant);

	return !plain->count ||
	       fitness < ps_min(ps_candidates_fitness(plain, variant), PS_FITNESS_FALLBACK) ||
	       (fitness == PS_FITNESS_FALLBACK &&
		ps_candidates_fitness(plain, variant) == PS_FITNESS_NONE);
}

static int find_candidates(const struct ps_listing *listing, const char *variant,
			   struct ps_candidates *candidates)
{
	struct ps_candidates other = { .listing = listing };
	int err = find_plain_files(listing, candidates);

	if (!err && ps_candidates_fitness(candidates, variant) != PS_FITNESS_MODEL)
		err = find_pytorch_weights(listing, &other);
	if (!err && other.count && prefers_pytorch(candidates, &other, variant)) {
		struct ps_candidates plain = *candidates;

		*candidates = other;
		other = plain;
	}
	ps_candidates_free(&other);
	return err || candidates->count ? err : find_other_archives(listing, candidates);
}

static int fail_no_tensors(const char *directory, const struct ps_listing *listing)
{
	struct ps_name_list names = { 0 };

	for (uint64_t i = 0; i < listing->count; i++)
		if (ps_listing_is_directory(listing, listing->paths[i]))
			ps_name_list_add(&names, listing->paths[i]);
	return ps_fail(ENOENT,
		       "%s has no safetensors, PyTorch, GGUF or NumPy file; check the path, or "
		       "name a directory inside it%s%s",
		       directory, names.bytes ? ": " : "", names.text);
}

/* Arrays are one model, and so are the parts of one split GGUF file, whatever they are called. */
static bool are_one_model(const struct ps_candidates *candidates)
{
	uint64_t arrays = 0, parts = 0, models = 0;

	for (uint64_t i = 0; i < candidates->count; i++)
		models += !candidates->all[i].auxiliary;
	for (uint64_t i = 0; i < candidates->count; i++) {
		const struct ps_candidate *candidate = &candidates->all[i];

		arrays += candidate->format == PINSTAGE_TENSORS_FORMAT_NPY;
		parts += !candidate->auxiliary && candidate->form == PS_CANDIDATE_FILE &&
			 candidate->split.parts == models;
	}
	return arrays == candidates->count || (parts > 1 && parts == models);
}

/* The listing had all these paths, so it has room for them. */
static void add_paths(struct ps_listing *listing, const struct ps_candidate *candidate)
{
	if (candidate->form == PS_CANDIDATE_INDEX)
		listing->paths[listing->count++] = candidate->path;
	for (uint64_t i = 0; i < candidate->count; i++)
		listing->paths[listing->count++] = candidate->files[i].path;
}

/* Leaves only the model's files in the listing. */
static int keep_model(const struct ps_model_request *request,
		      const struct ps_candidates *candidates, struct ps_listing *listing)
{
	const struct ps_candidate *chosen;
	int err = 0;

	listing->count = 0;
	if (!request->variant && are_one_model(candidates)) {
		for (uint64_t i = 0; !err && i < candidates->count; i++) {
			chosen = &candidates->all[i];
			if (chosen->auxiliary && chosen->format != PINSTAGE_TENSORS_FORMAT_NPY)
				continue;
			err = ps_candidate_check_complete(chosen);
			add_paths(listing, chosen);
		}
	} else {
		err = ps_candidates_choose(candidates, request, &chosen);
		if (!err)
			add_paths(listing, chosen);
	}
	qsort(listing->paths, listing->count, sizeof(*listing->paths), ps_compare_texts);
	return err;
}

/* Repositories of large GGUF files keep each quantisation in a directory of that name. */
static const char *find_subdirectory(const struct ps_listing *listing, const char *variant)
{
	for (uint64_t i = 0; i < listing->count; i++)
		if (strcasecmp(ps_path_last(listing->paths[i]), variant) == 0 &&
		    ps_listing_is_directory(listing, listing->paths[i]))
			return listing->paths[i];
	return NULL;
}

/* Gives the model's files, or else the path of the directory that holds the variant. */
static int list_model(const char *directory, const char *variant, struct ps_listing *listing,
		      const char **subdirectory)
{
	struct ps_model_request request = { directory, variant };
	struct ps_candidates candidates = { .listing = listing };
	int err = ps_listing_read(directory, listing);

	*subdirectory = NULL;
	if (!err)
		err = find_candidates(listing, variant, &candidates);
	if (!err && variant && ps_candidates_fitness(&candidates, variant) == PS_FITNESS_NONE)
		*subdirectory = find_subdirectory(listing, variant);
	if (!err && !*subdirectory) {
		if (!candidates.count)
			err = fail_no_tensors(directory, listing);
		else if (candidates.file_count > 1 && ps_huggingface_is_blobs(directory))
			err = ps_fail(
				EINVAL,
				"%s holds the files of every snapshot; name the directory above it",
				directory);
		else if (variant && candidates.all->format == PINSTAGE_TENSORS_FORMAT_NPY)
			err = ps_fail(ENOENT,
				      "%s holds .npy files, which have no variant " PS_NAME
				      "; ask for none",
				      directory, variant);
		else
			err = keep_model(&request, &candidates, listing);
	}
	ps_candidates_free(&candidates);
	return err;
}

int ps_directory_list(const char *directory, const char *variant, struct ps_listing *listing)
{
	char snapshot[PATH_MAX] = "", weights[PATH_MAX] = "";
	const char *subdirectory;
	int err;

	if (ps_url_scheme(directory) == PS_SCHEME_HTTP)
		return ps_listing_guess(directory, variant, listing);
	err = ps_is_url(directory) ? 0 : ps_huggingface_snapshot(directory, snapshot);
	if (*snapshot)
		directory = snapshot;
	if (!err && !variant)
		err = ps_huggingface_configured_weights(directory, weights);
	if (err || *weights)
		return err ? err : ps_listing_add(listing, weights);
	err = list_model(directory, variant, listing, &subdirectory);
	if (err || !subdirectory)
		return err;
	listing->count = 0;
	return list_model(subdirectory, NULL, listing, &subdirectory);
}
