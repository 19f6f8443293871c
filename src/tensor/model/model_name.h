/* SPDX-License-Identifier: MIT */
/*
 * What a file's name says of its model. A label is the name less its extensions and the numbers of
 * a shard, so every file of a model and its index have the same: "model", or "model.fp16".
 */
#ifndef PS_TENSOR_MODEL_MODEL_NAME_H
#define PS_TENSOR_MODEL_MODEL_NAME_H

#include <limits.h>
#include <stdbool.h>

#define PS_LABEL_BYTES (NAME_MAX + 1)

/* The names that loaders look for. */
enum ps_stem {
	PS_STEM_UNKNOWN,
	PS_STEM_TRANSFORMERS, /* also that of timm and sentence-transformers */
	PS_STEM_DIFFUSERS,
	PS_STEM_ALTERNATIVE, /* the same weights for another library, such as Mistral's */
	PS_STEM_ADAPTER,
};

void ps_label_make(const char *path, char label[PS_LABEL_BYTES]);

enum ps_stem ps_label_stem(const char *label);

/* What follows a known stem and a dot. NULL if nothing does. */
const char *ps_label_variant(const char *label);

/* A label without a known stem has each of its words as a variant. Case does not matter. */
bool ps_label_has_variant(const char *label, const char *variant);

/* Whether llama.cpp takes a GGUF file of this name for a projector or a draft model. */
bool ps_label_is_auxiliary(const char *label);

/* Whether a loader looks for PyTorch weights, or their index, under this name. */
bool ps_name_is_pytorch_weights(const char *path);

/* Whether a trainer saves its own state under this name, beside the model. */
bool ps_name_is_trainer_state(const char *path);

#endif
