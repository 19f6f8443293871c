/* SPDX-License-Identifier: MIT */
#include "support/tensor/archive.h"

#include "support/harness/check.h"
#include "support/harness/scope.h"

#include <libdeflate.h>
#include <string.h>

static void put_le(struct blob *blob, uint64_t value, unsigned bytes)
{
	put_number(blob, value, bytes, false);
}

struct zip *begin_zip(bool zip64)
{
	struct zip *zip = (struct zip *)make_random(sizeof(*zip));

	*zip = (struct zip){ .blob = make_blob(""), .directory = make_blob(""), .zip64 = zip64 };
	return zip;
}

/* Appends the fields that a local header and an entry of the directory have in common. */
static void put_common_fields(struct blob *blob, const char *name, const struct blob *data,
			      const struct blob *stored, bool zip64)
{
	PUT(blob, "\x2d\0\0\0"); /* the version and the flags */
	put_le(blob, stored == data ? 0 : 8, 2);
	put_le(blob, 0, 4); /* the time */
	put_le(blob, libdeflate_crc32(0, data->bytes, data->size), 4);
	put_le(blob, zip64 ? UINT32_MAX : stored->size, 4);
	put_le(blob, zip64 ? UINT32_MAX : data->size, 4);
	put_le(blob, strlen(name), 2);
}

uint64_t zip_member(struct zip *zip, const char *name, const struct blob *data)
{
	return zip_stream(zip, name, data, data);
}

uint64_t zip_stream(struct zip *zip, const char *name, const struct blob *data,
		    const struct blob *stored)
{
	uint64_t offset = zip->base + zip->blob->size;

	PUT(zip->blob, "PK\3\4");
	put_common_fields(zip->blob, name, data, stored, false);
	put_le(zip->blob, 5, 2);
	put_text(zip->blob, "%s", name);
	PUT(zip->blob, "FB\1\0Z"); /* padding, which PyTorch puts only in the local header */
	put_bytes(zip->blob, stored->bytes, stored->size);

	PUT(zip->directory, "PK\1\2\0\0");
	put_common_fields(zip->directory, name, data, stored, zip->zip64);
	put_le(zip->directory, zip->zip64 ? 28 : 0, 2);
	PUT(zip->directory, "\0\0\0\0\0\0\0\0\0\0");
	put_le(zip->directory, zip->zip64 ? UINT32_MAX : offset, 4);
	put_text(zip->directory, "%s", name);
	if (zip->zip64) {
		PUT(zip->directory, "\1\0\x18\0");
		put_le(zip->directory, data->size, 8);
		put_le(zip->directory, stored->size, 8);
		put_le(zip->directory, offset, 8);
	}
	zip->count++;
	return zip->base + zip->blob->size - stored->size;
}

struct blob *end_zip(struct zip *zip)
{
	struct blob *blob = zip->blob;
	uint64_t offset = zip->base + blob->size, size = zip->directory->size;

	put_bytes(blob, zip->directory->bytes, size);
	if (zip->zip64) {
		PUT(blob, "PK\6\6\x2c\0\0\0\0\0\0\0\x2d\0\x2d\0\0\0\0\0\0\0\0\0");
		put_le(blob, zip->count, 8);
		put_le(blob, zip->count, 8);
		put_le(blob, size, 8);
		put_le(blob, offset, 8);
		PUT(blob, "PK\6\7\0\0\0\0");
		put_le(blob, offset + size, 8);
		put_le(blob, 1, 4);
	}
	PUT(blob, "PK\5\6\0\0\0\0");
	put_le(blob, zip->zip64 ? UINT16_MAX : zip->count, 2);
	put_le(blob, zip->zip64 ? UINT16_MAX : zip->count, 2);
	put_le(blob, zip->zip64 ? UINT32_MAX : size, 4);
	put_le(blob, zip->zip64 ? UINT32_MAX : offset, 4);
	put_le(blob, 0, 2);
	return blob;
}

void pickle_string(struct blob *pickle, const char *text)
{
	PUT(pickle, "X");
	put_le(pickle, strlen(text), 4);
	put_text(pickle, "%s", text);
}

void pickle_integer(struct blob *pickle, int64_t number)
{
	PUT(pickle, "\x8a\x08");
	put_le(pickle, (uint64_t)number, 8);
}

static void pickle_tuple(struct blob *pickle, const int64_t *numbers, uint32_t count)
{
	PUT(pickle, "(");
	for (uint32_t i = 0; i < count; i++)
		pickle_integer(pickle, numbers[i]);
	PUT(pickle, "t");
}

void pickle_view(struct blob *pickle, const struct torch_view *view)
{
	PUT(pickle, "ctorch._utils\n_rebuild_tensor_v2\n((");
	pickle_string(pickle, "storage");
	put_text(pickle, "ctorch\n%s\n", view->storage_class);
	pickle_string(pickle, view->key);
	pickle_string(pickle, "cuda:0");
	pickle_integer(pickle, view->storage_count);
	PUT(pickle, "tQ");
	pickle_integer(pickle, view->offset);
	pickle_tuple(pickle, view->shape, view->rank);
	pickle_tuple(pickle, view->strides, view->rank);
	PUT(pickle, "\x89"
		    "ccollections\nOrderedDict\n)RtR");
}

struct blob *pickle_one_view(const char *name, const struct torch_view *view)
{
	struct blob *pickle = make_blob("\x80\2}");

	pickle_string(pickle, name);
	pickle_view(pickle, view);
	PUT(pickle, "s.");
	return pickle;
}

struct zip *begin_torch_zip(const struct blob *pickle, const struct blob *storage)
{
	struct zip *zip = begin_zip(false);

	zip_member(zip, "archive/data.pkl", pickle);
	zip_member(zip, "archive/data/0", storage);
	return zip;
}

struct blob *frame_torch_legacy(const struct blob *pickle, const struct blob *storage,
				uint64_t count)
{
	struct blob *file =
		make_blob("\x80\2\x8a\nl\xfc\x9c\x46\xf9 j\xa8P\x19.\x80\2M\xe9\3.\x80\2}.");

	put_bytes(file, pickle->bytes, pickle->size);
	PUT(file, "\x80\2]U\0010a.");
	put_le(file, count, 8);
	put_bytes(file, storage->bytes, storage->size);
	return file;
}

const char *write_torch(const char *path, struct tensor *tensor)
{
	bool is_float = strcmp(tensor->dtype, "F32") == 0;
	struct blob *storage = make_random_blob(tensor_size(tensor));
	struct torch_view view = { is_float ? "FloatStorage" : "CharStorage", "0",
				   (int64_t)storage->size / (is_float ? 4 : 1),
				   .rank = tensor->rank };
	struct zip *zip;

	for (uint32_t axis = 0; axis < tensor->rank; axis++) {
		view.shape[axis] = (int64_t)tensor->shape[axis];
		view.strides[axis] = (int64_t)tensor_stride(tensor, axis);
	}
	zip = begin_torch_zip(pickle_one_view(tensor->name, &view), storage);
	tensor->path = path;
	tensor->size = storage->size;
	tensor->offset = zip->blob->size - storage->size;
	tensor->bytes = (const uint8_t *)storage->bytes;
	return write_blob(path, end_zip(zip));
}

struct blob *make_random_blob(uint64_t size)
{
	struct blob *blob = make_blob("");

	put_bytes(blob, make_random(size), size);
	return blob;
}
