/* SPDX-License-Identifier: MIT */
#include "common/catalogue.h"

#include "common/command.h"
#include "common/system/descriptor_limit.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

const char *const format_names[] = { [PINSTAGE_TENSORS_FORMAT_SAFETENSORS] = "safetensors",
				     [PINSTAGE_TENSORS_FORMAT_NPY] = "npy",
				     [PINSTAGE_TENSORS_FORMAT_GGUF] = "gguf",
				     [PINSTAGE_TENSORS_FORMAT_PYTORCH] = "pytorch",
				     [PINSTAGE_TENSORS_FORMAT_NPZ] = "npz",
				     [PINSTAGE_TENSORS_FORMAT_ZARR] = "zarr" };

static bool is_index_name(const char *name)
{
	const char *extension = strrchr(name, '.');

	return extension && strcmp(extension, ".json") == 0 && strstr(name, "index");
}

bool is_http_url(const char *path)
{
	return pinstage_is_url(path) && strncasecmp(path, "http", strlen("http")) == 0;
}

static const char *redacted(char bare[PATH_MAX], const char *url)
{
	snprintf(bare, PATH_MAX, "%s", url);
	pinstage_url_redact(bare);
	return bare;
}

/* A slash before a query makes no folder, as "download/?id=3" is a file. */
bool is_named_as_folder(const char *url)
{
	char bare[PATH_MAX];
	const char *extension = strrchr(redacted(bare, url), '.');

	if (extension && (strcmp(extension, ".zarr") == 0 || strcmp(extension, ".zarr/") == 0))
		return true;
	return !*basename(url) && !strchr(url, '?');
}

static bool is_model_url(const char *url)
{
	struct pinstage_url_info info = { .struct_size = sizeof(info) };
	char bare[PATH_MAX];

	if (is_named_as_folder(url) || is_index_name(basename(redacted(bare, url))))
		return true;
	return !is_http_url(url) && !pinstage_url_query(url, &info) &&
	       (info.flags & PINSTAGE_URL_DIRECTORY);
}

bool is_model_path(const char *path)
{
	struct stat file;

	if (pinstage_is_url(path))
		return is_model_url(path);
	if (is_index_name(basename(path)))
		return true;
	return strcmp(path, "-") != 0 && stat(path, &file) == 0 && S_ISDIR(file.st_mode);
}

int catalogue_open(struct catalogue *catalogue, const char *const *paths, uint64_t count,
		   const struct common_options *common)
{
	const struct pinstage_tensors_options options = {
		.struct_size = sizeof(options),
		.flags = (common->immutable ? PINSTAGE_TENSORS_IMMUTABLE : 0) |
			 (common->growing ? PINSTAGE_TENSORS_GROWING : 0),
		.variant = common->variant,
	};
	int err;

	*catalogue = (struct catalogue){ .info.struct_size = sizeof(catalogue->info) };
	for (uint64_t i = 0; i < count; i++)
		if (strcmp(paths[i], "-") == 0)
			return fail_usage("tensors cannot come from '-', as reading them seeks; "
					  "name a PATH");
	raise_descriptor_limit();
	err = pinstage_tensors_open(paths, count, &options, &catalogue->tensors);
	return check(err ? err : pinstage_tensors_query(catalogue->tensors, &catalogue->info));
}

struct pinstage_tensor_info catalogue_tensor(const struct catalogue *catalogue, uint64_t index)
{
	struct pinstage_tensor_info tensor = { .struct_size = sizeof(tensor) };

	pinstage_tensors_query_tensor(catalogue->tensors, index, &tensor);
	return tensor;
}

int catalogue_metadata(const struct catalogue *catalogue, uint64_t index,
		       struct pinstage_metadata_info *info)
{
	info->struct_size = sizeof(*info);
	return check(pinstage_tensors_query_metadata(catalogue->tensors, index, info));
}

int catalogue_select(const struct catalogue *catalogue, const struct words *patterns,
		     const struct level_option *level, struct pinstage_tensor_target **out,
		     uint64_t *count)
{
	struct pinstage_tensor_target *targets =
		calloc(catalogue->info.count + 1, sizeof(*targets));
	int err = -ENOENT;

	*out = targets;
	if (!targets)
		return fail_memory();
	if (level->given && patterns->count)
		return fail_usage("--level cannot go with --tensor; drop one");
	targets->struct_size = sizeof(*targets);
	*count = 1;
	if (level->given || (level->by_default && !patterns->count))
		err = pinstage_tensors_find_level(catalogue->tensors, level->number,
						  &targets->index);
	if (level->given || err != -ENOENT)
		return check(err);
	*count = catalogue->info.count;
	if (pinstage_tensors_select(catalogue->tensors, patterns->items, patterns->count, targets,
				    count))
		return fail("--tensor: %s", pinstage_last_error());
	return STATUS_OK;
}

struct packed_files catalogue_packed_files(const struct catalogue *catalogue)
{
	const struct pinstage_tensors_info *info = &catalogue->info;
	struct packed_files files = { 0 };

	for (uint64_t i = 0; i < info->file_count; i++) {
		files.count += info->packed_bytes[i] != 0;
		files.bytes += info->packed_bytes[i] ? info->file_bytes[i] : 0;
		files.packed_bytes += info->packed_bytes[i];
	}
	return files;
}

void catalogue_close(struct catalogue *catalogue)
{
	pinstage_tensors_release(catalogue->tensors);
}

uint64_t tensor_swap_bytes(const struct pinstage_tensor_info *tensor)
{
	bool opaque = tensor->flags & PINSTAGE_TENSOR_OPAQUE;

	if (!(tensor->flags & PINSTAGE_TENSOR_BIG_ENDIAN))
		return 1;
	/* NumPy's strings are UTF-32, and a complex number is two. */
	if (opaque && strchr(tensor->dtype, 'U'))
		return sizeof(uint32_t);
	return !opaque && tensor->dtype[0] == 'C' ? tensor->block_bytes / 2 : tensor->block_bytes;
}
