/* SPDX-License-Identifier: MIT */
/*
 * Public structs, which start with their size so that they can grow. A caller's struct may be
 * shorter or longer than ours. One that is shorter than in the release that introduced it is a
 * slip, such as the size of a pointer, and is refused rather than half read.
 */
#ifndef PS_BASE_SIZED_H
#define PS_BASE_SIZED_H

#include <stddef.h>
#include <stdint.h>

/* The size of each struct in the release that introduced it. These numbers never change. */
#define PS_FIRST_SIZE_batch_field_info 48
#define PS_FIRST_SIZE_batch_info 48
#define PS_FIRST_SIZE_box 80
#define PS_FIRST_SIZE_buffer_info 88
#define PS_FIRST_SIZE_cast 64
#define PS_FIRST_SIZE_chunk_cache_info 48
#define PS_FIRST_SIZE_chunked_array 112
#define PS_FIRST_SIZE_chunks_info 64
#define PS_FIRST_SIZE_codec 48
#define PS_FIRST_SIZE_device_info 360
#define PS_FIRST_SIZE_dtype_info 56
#define PS_FIRST_SIZE_embedded_file 32
#define PS_FIRST_SIZE_extent 120
#define PS_FIRST_SIZE_field 96
#define PS_FIRST_SIZE_file_info 24
#define PS_FIRST_SIZE_file_options 24
#define PS_FIRST_SIZE_image_shape 56
#define PS_FIRST_SIZE_loader_field_info 40
#define PS_FIRST_SIZE_loader_info 144
#define PS_FIRST_SIZE_loader_options 72
#define PS_FIRST_SIZE_memory_options 56
#define PS_FIRST_SIZE_metadata_info 40
#define PS_FIRST_SIZE_offload_group 24
#define PS_FIRST_SIZE_offload_info 56
#define PS_FIRST_SIZE_offload_options 16
#define PS_FIRST_SIZE_pack_options 24
#define PS_FIRST_SIZE_page_info 8224
#define PS_FIRST_SIZE_patch_array 32
#define PS_FIRST_SIZE_pool_info 120
#define PS_FIRST_SIZE_pool_options 40
#define PS_FIRST_SIZE_queue_info 56
#define PS_FIRST_SIZE_queue_options 48
#define PS_FIRST_SIZE_raw_array 48
#define PS_FIRST_SIZE_records_info 48
#define PS_FIRST_SIZE_region_info 120
#define PS_FIRST_SIZE_region_options 48
#define PS_FIRST_SIZE_shape 56
#define PS_FIRST_SIZE_system_info 48
#define PS_FIRST_SIZE_tensor_info 96
#define PS_FIRST_SIZE_tensor_source 64
#define PS_FIRST_SIZE_tensor_target 48
#define PS_FIRST_SIZE_tensors_info 56
#define PS_FIRST_SIZE_tensors_options 16
#define PS_FIRST_SIZE_texture_options 40
#define PS_FIRST_SIZE_transfer_info 64
#define PS_FIRST_SIZE_transfer_options 40
#define PS_FIRST_SIZE_url_info 296
#define PS_FIRST_SIZE_zarr_array 72

struct ps_sized {
	const char *name;
	size_t size; /* in this library */
	size_t first_size;
};

/* Describes struct pinstage_<name>. */
#define PS_SIZED(name)                                                                \
	(&(const struct ps_sized){ "pinstage_" #name, sizeof(struct pinstage_##name), \
				   PS_FIRST_SIZE_##name })

/* Reads a caller's struct into ours. Members that it lacks become zero, as all do for NULL. */
int ps_sized_import(void *ours, const void *theirs, const struct ps_sized *type);

/* The same for one of a caller's array, in which all have one size. Kind is what errors call it. */
int ps_sized_import_nth(void *ours, const void *array, uint64_t index, const struct ps_sized *type,
			const char *kind);

/* Fills a caller's struct from ours, as far as it reaches. Members that we lack become zero. */
int ps_sized_export(void *theirs, const void *ours, const struct ps_sized *type);

/* The same for one of a caller's array, which gets the size of the first. */
int ps_sized_export_nth(void *array, uint64_t index, const void *ours, const struct ps_sized *type);

int ps_check_flags(uint64_t flags, uint64_t known, const char *name);

#endif
