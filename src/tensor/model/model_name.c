/* SPDX-License-Identifier: MIT */
#include "tensor/model/model_name.h"

#include "base/arith.h"
#include "tensor/shard_name.h"

#include <stdio.h>
#include <string.h>

static const struct known_stem {
	const char *text;
	enum ps_stem stem;
} known_stems[] = {
	{ "model", PS_STEM_TRANSFORMERS },
	{ "diffusion_pytorch_model", PS_STEM_DIFFUSERS },
	{ "consolidated", PS_STEM_ALTERNATIVE },
	{ "pytorch_model", PS_STEM_ALTERNATIVE },
	{ "open_clip_model", PS_STEM_ALTERNATIVE },
	{ "open_clip_pytorch_model", PS_STEM_ALTERNATIVE },
	{ "adapter_model", PS_STEM_ADAPTER },
	{ "pytorch_lora_weights", PS_STEM_ADAPTER },
};

static void remove_range(char *start, const char *end)
{
	memmove(start, end, strlen(end) + 1);
}

static void remove_extension(char *label, const char *extension)
{
	size_t length = strlen(extension);

	for (char *at = label; (at = strstr(at, extension));) {
		if (at[length] && at[length] != '.')
			at += length;
		else
			remove_range(at, at + length);
	}
}

/* A variant can come before or after any extension, and before or after the numbers. */
void ps_label_make(const char *path, char label[PS_LABEL_BYTES])
{
	static const char *const extensions[] = { ".safetensors", ".gguf", ".index", ".json" };
	static const char *const archives[] = { ".bin", ".pt", ".pth", ".ckpt", ".npz" };
	struct ps_shard_name shard;

	snprintf(label, PS_LABEL_BYTES, "%s", ps_path_last(path));
	if (ps_shard_name_read(&shard, label))
		remove_range(label + shard.start -
				     (shard.start && strchr("-_.", label[shard.start - 1])),
			     label + shard.end);
	/* In a name such as model.ckpt.safetensors, the first extension is a part of the label. */
	if (!strstr(label, ".safetensors") && !strstr(label, ".gguf"))
		for (size_t i = 0; i < PS_COUNT(archives); i++)
			remove_extension(label, archives[i]);
	for (size_t i = 0; i < PS_COUNT(extensions); i++)
		remove_extension(label, extensions[i]);
}

enum ps_stem ps_label_stem(const char *label)
{
	size_t length = strcspn(label, ".");

	for (size_t i = 0; i < PS_COUNT(known_stems); i++)
		if (strlen(known_stems[i].text) == length &&
		    strncmp(known_stems[i].text, label, length) == 0)
			return known_stems[i].stem;
	return PS_STEM_UNKNOWN;
}

const char *ps_label_variant(const char *label)
{
	const char *dot = strchr(label, '.');

	return dot && ps_label_stem(label) != PS_STEM_UNKNOWN ? dot + 1 : NULL;
}

/* An underscore does not end a word, or Q4_K would stand for Q4_K_M too. */
bool ps_label_has_variant(const char *label, const char *variant)
{
	size_t length = strlen(variant);

	if (ps_label_stem(label) != PS_STEM_UNKNOWN)
		return ps_label_variant(label) && strcasecmp(ps_label_variant(label), variant) == 0;
	for (const char *at = label; (at = strcasestr(at, variant)); at++)
		if ((at == label || strchr("-._ ", at[-1])) &&
		    (!at[length] || strchr("-. ", at[length])))
			return true;
	return false;
}

bool ps_label_is_auxiliary(const char *label)
{
	static const char *const prefixes[] = { "mtp-", "eagle3-", "dflash-", "dspark-",
						"imatrix" };

	for (size_t i = 0; i < PS_COUNT(prefixes); i++)
		if (strncmp(label, prefixes[i], strlen(prefixes[i])) == 0)
			return true;
	return strcasestr(label, "mmproj");
}

bool ps_name_is_pytorch_weights(const char *path)
{
	char label[PS_LABEL_BYTES];
	enum ps_stem stem;

	ps_label_make(path, label);
	stem = ps_label_stem(label);
	if (stem == PS_STEM_UNKNOWN || !(stem == PS_STEM_ADAPTER || strstr(label, "pytorch_model")))
		return false;
	return ps_path_ends(path, ".bin") ||
	       (ps_path_ends(path, ".json") && strstr(ps_path_last(path), ".bin."));
}

bool ps_name_is_trainer_state(const char *path)
{
	static const char *const prefixes[] = { "training_args", "optimizer", "scheduler",
						"scaler",	 "rng_state", "random_states",
						"sampler" };

	for (size_t i = 0; i < PS_COUNT(prefixes); i++)
		if (strncmp(ps_path_last(path), prefixes[i], strlen(prefixes[i])) == 0)
			return true;
	return false;
}
