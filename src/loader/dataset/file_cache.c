/* SPDX-License-Identifier: MIT */
#include "loader/dataset/file_cache.h"

#include <pinstage/cuda.h>
#include <stdlib.h>

int ps_file_cache_init(struct ps_file_cache *files, uint64_t capacity, uint64_t flags)
{
	files->flags = flags;
	files->all = calloc(capacity, sizeof(*files->all));
	return files->all ? 0 : ps_fail_memory();
}

int ps_file_cache_add(struct ps_file_cache *files, const char *path, struct ps_cached_file **out)
{
	const struct pinstage_file_options options = {
		.struct_size = sizeof(options),
		.flags = files->flags | PINSTAGE_FILE_SAME_VERSION,
	};
	struct ps_cached_file *cached = &files->all[files->count];
	int err = pinstage_file_open(path, &options, &cached->file);

	if (err)
		return err;
	files->count++;
	if (ps_file_sequential(cached->file))
		return ps_fail(ESPIPE, "%s cannot seek, which a loader needs; copy it to a file",
			       path);
	cached->path = cached->file->name;
	cached->bytes = cached->file->bytes;
	*out = cached;
	return 0;
}

int ps_cached_file_pin(struct ps_cached_file *cached, struct pinstage_device *device)
{
	bool by_kernel = !ps_device_is_host(device);
	struct pinstage_region_options options = {
		.struct_size = sizeof(options),
		.flags = by_kernel ? PINSTAGE_REGION_DEVICE_MAPPED : 0,
		.device = device,
	};
	unsigned long long address = 0;
	int err;

	if (cached->region || !cached->bytes)
		return 0;
	err = pinstage_region_map_file(cached->file, 0, cached->bytes, &options, &cached->region);
	if (!err && by_kernel)
		err = pinstage_region_get_cuda(cached->region, device, &address);
	cached->pin = (struct ps_pin){ pinstage_region_data(cached->region), address };
	return err;
}

void ps_file_cache_unpin(struct ps_file_cache *files)
{
	for (uint64_t i = 0; i < files->count; i++) {
		pinstage_region_release(files->all[i].region);
		files->all[i].region = NULL;
	}
}

void ps_file_cache_free(struct ps_file_cache *files)
{
	ps_file_cache_unpin(files);
	for (uint64_t i = 0; i < files->count; i++)
		pinstage_file_release(files->all[i].file);
	free(files->all);
}
