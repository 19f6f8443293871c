/* SPDX-License-Identifier: MIT */
#include "support/tensor/catalogue.h"

#include <string.h>

void check_text(struct place place, const char *actual, const char *expected)
{
	if (!actual || strcmp(actual, expected) != 0)
		fail(place, "is \"%s\", not \"%s\"", actual ? actual : "NULL", expected);
}

const char *make_named_path(const char *name)
{
	return path_beside(make_scratch_path(), name);
}

static void release_tensors(void *tensors)
{
	pinstage_tensors_release(tensors);
}

struct pinstage_tensors *own_tensors(struct pinstage_tensors *tensors)
{
	return own(tensors, release_tensors);
}

struct pinstage_tensors *open_all_tensors(const char *const *paths, uint64_t count)
{
	struct pinstage_tensors *tensors;

	OK(pinstage_tensors_open(paths, count, NULL, &tensors));
	return own_tensors(tensors);
}

struct pinstage_tensors *open_tensors(const char *path)
{
	return open_all_tensors(&path, 1);
}

struct pinstage_tensors *open_tensors_for(const struct setup *setup, const char *path)
{
	struct pinstage_tensors_options options = { .struct_size = sizeof(options) };
	struct pinstage_tensors *tensors;

	if (setup->file_flags & PINSTAGE_FILE_IMMUTABLE)
		options.flags = PINSTAGE_TENSORS_IMMUTABLE;
	OK(pinstage_tensors_open(&path, 1, &options, &tensors));
	return own_tensors(tensors);
}

int try_open(const char *const *paths, uint64_t count)
{
	struct pinstage_tensors *tensors = NULL;
	int err = pinstage_tensors_open(paths, count, NULL, &tensors);

	CHECK_EQ(tensors == NULL, err != 0);
	pinstage_tensors_release(tensors);
	return err;
}

void check_refused(struct place place, const char *path, int errnum, const char *cause)
{
	check_result(place, try_open(&path, 1), -errnum);
	check_mentions(place, path);
	if (!strcasestr(strcasestr(pinstage_last_error(), path) + strlen(path), cause))
		fail(place, "\"%s\" does not follow the path", cause);
}

struct pinstage_tensors_info tensors_info(const struct pinstage_tensors *tensors)
{
	struct pinstage_tensors_info info = { .struct_size = sizeof(info) };

	OK(pinstage_tensors_query(tensors, &info));
	return info;
}

struct pinstage_tensor_info tensor_info(const struct pinstage_tensors *tensors, uint64_t index)
{
	struct pinstage_tensor_info info = { .struct_size = sizeof(info) };

	OK(pinstage_tensors_query_tensor(tensors, index, &info));
	return info;
}

struct pinstage_metadata_info metadata_info(struct pinstage_tensors *tensors, uint64_t index)
{
	struct pinstage_metadata_info info = { .struct_size = sizeof(info) };
	uint64_t found;

	OK(pinstage_tensors_query_metadata(tensors, index, &info));
	OK(pinstage_tensors_find_metadata(tensors, info.key, &found));
	CHECK_EQ(found, index);
	CHECK_EQ(info.value[info.value_bytes], '\0');
	return info;
}

uint64_t index_of(const struct pinstage_tensors *tensors, const char *name)
{
	uint64_t index;

	OK(pinstage_tensors_find(tensors, name, &index));
	return index;
}

void check_metadata_string(struct pinstage_tensors *tensors, uint64_t index, const char *key,
			   const char *value)
{
	struct pinstage_metadata_info info = metadata_info(tensors, index);

	CHECK_TEXT(info.key, key);
	CHECK_TEXT(info.value, value);
	CHECK_EQ(info.value_bytes, strlen(value));
	CHECK_EQ(info.flags, 0);
}

static void check_tensor(struct pinstage_tensor_info info, const struct tensor *expected)
{
	const struct tensor_type *type = type_named(expected->dtype);
	/* Single bytes have no order. */
	const uint32_t ignored = type->block_bytes == 1 ? PINSTAGE_TENSOR_BIG_ENDIAN : 0;

	CHECK_TEXT(info.name, expected->name);
	CHECK_TEXT(info.dtype, expected->dtype);
	CHECK_EQ(info.flags & ~ignored, expected->flags & ~ignored);
	CHECK_EQ(info.rank, expected->rank);
	for (uint32_t axis = 0; axis < info.rank; axis++) {
		CHECK_EQ(info.shape[axis], expected->shape[axis]);
		if (expected->size)
			CHECK_EQ(info.strides[axis], tensor_stride(expected, axis));
	}
	CHECK_EQ(info.block_elements, type->block_elements);
	CHECK_EQ(info.block_bytes, type->block_bytes);
	CHECK_EQ(info.bytes, expected->size);
	CHECK_EQ(info.offset, expected->offset);
}

void check_catalogue(const struct pinstage_tensors *tensors, const struct tensor *expected,
		     uint64_t count)
{
	const struct pinstage_tensors_info all = tensors_info(tensors);
	uint64_t bytes = 0;

	CHECK_EQ(all.count, count);
	for (uint64_t i = 0; i < count; i++) {
		struct pinstage_tensor_info info = tensor_info(tensors, i);

		check_tensor(info, &expected[i]);
		CHECK(info.file < all.file_count);
		CHECK_TEXT(all.files[info.file], expected[i].path);
		CHECK_EQ(index_of(tensors, expected[i].name), i);
		bytes += expected[i].size;
	}
	CHECK_EQ(all.bytes, bytes);
}

struct pinstage_tensor_target *select_all(const struct pinstage_tensors *tensors)
{
	uint64_t count = tensors_info(tensors).count;
	struct pinstage_tensor_target *targets = own_memory((count + 1) * sizeof(*targets));

	targets->struct_size = sizeof(*targets);
	OK(pinstage_tensors_select(tensors, NULL, 0, targets, &count));
	CHECK_EQ(count, tensors_info(tensors).count);
	return targets;
}

struct pinstage_transfer *start_tensor_load(const struct setup *setup,
					    const struct pinstage_tensors *tensors,
					    const struct pinstage_tensor_target *targets,
					    uint64_t count)
{
	struct pinstage_transfer *transfer;

	OK(pinstage_tensors_load(setup->queue, tensors, targets, count, &setup->options,
				 &transfer));
	return own_transfer(transfer);
}

int try_tensor_load(const struct setup *setup, const struct pinstage_tensors *tensors,
		    const struct pinstage_tensor_target *targets, uint64_t count)
{
	struct pinstage_transfer *transfer = NULL;
	int err = pinstage_tensors_load(setup->queue, tensors, targets, count, &setup->options,
					&transfer);

	CHECK_EQ(transfer == NULL, err != 0);
	return err ? err : pinstage_transfer_wait(own_transfer(transfer), WAIT_LIMIT);
}

void copy_in_order(const struct tensor *tensor, uint8_t *to, const uint8_t *from, uint64_t size)
{
	uint64_t mirror = 0;

	if (tensor->flags & PINSTAGE_TENSOR_BIG_ENDIAN)
		mirror = swapped_bytes(type_named(tensor->dtype)) - 1;
	for (uint64_t i = 0; i < size; i++)
		to[i] = from[i ^ mirror];
}

void check_loads(const struct setup *setup, const struct pinstage_tensors *tensors,
		 const struct tensor *expected, uint64_t count)
{
	const uint64_t alignment = device_info(the_device()).alignment;
	size_t scope = scope_open();
	struct pinstage_tensor_target *targets = select_all(tensors);
	struct pinstage_buffer *buffer;
	uint64_t size, end = 0;
	uint8_t *wanted;

	check_catalogue(tensors, expected, count);
	OK(pinstage_tensors_alloc(the_device(), tensors, targets, count, 0, &buffer));
	size = pinstage_buffer_size(own_buffer(buffer));
	wanted = make_filled(GUARD, size);
	OK(pinstage_buffer_write(buffer, 0, wanted, size, NULL));
	for (uint64_t i = 0; i < count; i++) {
		CHECK(targets[i].buffer == buffer && targets[i].offset % alignment == 0);
		CHECK(targets[i].offset >= end && targets[i].offset < end + alignment);
		end = targets[i].offset + expected[i].size;
		CHECK(end <= size);
		copy_in_order(&expected[i], wanted + targets[i].offset, expected[i].bytes,
			      expected[i].size);
	}
	CHECK_EQ(finish(start_tensor_load(setup, tensors, targets, count)).total_bytes,
		 tensors_info(tensors).bytes);
	CHECK_BUFFER(buffer, 0, wanted, size);
	scope_close(scope);
}
