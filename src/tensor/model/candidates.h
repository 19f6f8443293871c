/* SPDX-License-Identifier: MIT */
/* The saves that a directory holds, each of which could be the model that it means. */
#ifndef PS_TENSOR_MODEL_CANDIDATES_H
#define PS_TENSOR_MODEL_CANDIDATES_H

#include "tensor/catalogue.h"
#include "tensor/model/directory_listing.h"

#include <jansson.h>

enum ps_candidate_form {
	PS_CANDIDATE_FILE,
	PS_CANDIDATE_INDEX,
	PS_CANDIDATE_SHARDS, /* that no index names */
};

/* A file of a candidate. */
struct ps_candidate_file {
	const char *key; /* its name less its number, which the files of one save share */
	const char *path;
	uint64_t number;
	int format;
};

struct ps_candidate {
	enum ps_candidate_form form;
	int format; /* enum pinstage_tensors_format, which for an index is that of its shards */
	const char *label;
	const char *path;		       /* of the index, or of the first file */
	const struct ps_candidate_file *files; /* none for an index */
	uint64_t count;
	double modified;  /* the latest time of any of its files, in seconds */
	bool damaged;	  /* an index that cannot be read */
	bool orphaned;	  /* an index none of whose shards is there */
	bool incomplete;  /* shards of which one is missing */
	uint64_t missing; /* the number of that */
	bool auxiliary;	  /* an adapter, a projector or the like */
	struct ps_gguf_part split;
};

/* Starts as zeros, but for the listing. It borrows the paths that it is given. */
struct ps_candidates {
	const struct ps_listing *listing;
	struct ps_candidate *all;
	uint64_t count;
	struct ps_candidate_file *files;
	uint64_t file_count;
	json_t *indexed; /* a key for each name that an index lists */
	struct ps_arena arena;
};

/* Adds a file if it is an index of shards of the format. All indexes precede the other files. */
int ps_candidates_add_index(struct ps_candidates *candidates, const char *path, int format);

/* Adds a tensor file, unless an index names it. */
int ps_candidates_add_file(struct ps_candidates *candidates, const char *path, int format);

/* Makes candidates of the files, after the last has been added. */
int ps_candidates_group(struct ps_candidates *candidates);

/* Marks what is no model itself. It reads GGUF headers only if there is something to choose. */
int ps_candidates_mark_auxiliary(struct ps_candidates *candidates);

void ps_candidates_free(struct ps_candidates *candidates);

/* -ENOENT if it is incomplete. */
int ps_candidate_check_complete(const struct ps_candidate *candidate);

/* What a directory is asked for. */
struct ps_model_request {
	const char *directory;
	const char *variant; /* or NULL */
};

/* How well the best of the candidates answers a request. The first is the best. */
enum ps_fitness {
	PS_FITNESS_MODEL,
	PS_FITNESS_ORPHANED, /* an index none of whose shards is there */
	PS_FITNESS_FALLBACK, /* an adapter, a variant that was not asked for, or arrays */
	PS_FITNESS_NONE,
};

enum ps_fitness ps_candidates_fitness(const struct ps_candidates *candidates, const char *variant);

/* There must be a candidate. -ENOENT: none is of the variant. -EINVAL: several may be meant. */
int ps_candidates_choose(const struct ps_candidates *candidates,
			 const struct ps_model_request *request,
			 const struct ps_candidate **chosen);

#endif
