/* SPDX-License-Identifier: MIT */
/* What Hugging Face's tools keep beside the weights: the cache's references, and config.json. */
#ifndef PS_TENSOR_MODEL_HUGGINGFACE_H
#define PS_TENSOR_MODEL_HUGGINGFACE_H

#include <limits.h>
#include <stdbool.h>

/* Gives the current snapshot of a repository in the cache, or leaves the path alone. */
int ps_huggingface_snapshot(const char *repository, char snapshot[PATH_MAX]);

/* Whether the directory is where such a repository keeps the files of all its snapshots. */
bool ps_huggingface_is_blobs(const char *directory);

/* Gives the file that config.json names as the weights, or leaves the path alone. */
int ps_huggingface_configured_weights(const char *directory, char path[PATH_MAX]);

#endif
