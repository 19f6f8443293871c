/* SPDX-License-Identifier: MIT */
#include "fuzz/fuzz.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define MOST_LOADED_BYTES 4096 /* of a tensor */
#define MOST_LOADED_TENSORS 256

void broken(const char *file, int line, const char *condition)
{
	fprintf(stderr, "%s:%d: %s is false\nlast error: %s\n", file, line, condition,
		pinstage_last_error());
	abort();
}

void check_refusal(int err)
{
	const char *message = pinstage_last_error();

	/* The last four are those of opening a shard. */
	REQUIRE(err == -EBADMSG || err == -ENODATA || err == -ENOTSUP || err == -EFBIG ||
		err == -EOVERFLOW || err == -EINVAL || err == -ENOENT || err == -ENOTDIR ||
		err == -EISDIR || err == -ENAMETOOLONG);
	REQUIRE(message[0]);
	for (; *message; message++)
		REQUIRE((unsigned char)*message >= ' ');
}

/* A frame has either a window's size, or that of its contents in one to eight bytes. */
bool asks_for_large_window(const uint8_t *data, size_t size)
{
	for (size_t at = 0; at + 6 <= size; at++)
		if (memcmp(data + at, "\x28\xb5\x2f\xfd", 4) == 0 &&
		    (data[at + 4] & 0x20 ? data[at + 4] >> 6 > 1 : data[at + 5] >> 3 > 12))
			return true;
	return false;
}

/* In the file, a tensor is packed in the order that its flags say, unless it is strided. */
static void check_shape(const struct pinstage_tensor_info *tensor)
{
	const bool fortran = tensor->flags & PINSTAGE_TENSOR_FORTRAN_ORDER;
	uint64_t elements = 1, bytes;

	REQUIRE(tensor->rank <= PINSTAGE_TENSOR_MAX_RANK && tensor->block_elements);
	for (uint32_t axis = 0; axis < tensor->rank; axis++)
		if (!tensor->shape[axis])
			elements = 0;
	for (uint32_t n = 0; elements && n < tensor->rank; n++) {
		const uint32_t axis = fortran ? n : tensor->rank - 1 - n;

		REQUIRE(tensor->strides[axis] == elements ||
			(tensor->flags & PINSTAGE_TENSOR_STRIDED));
		REQUIRE(!__builtin_mul_overflow(elements, tensor->shape[axis], &elements));
	}
	REQUIRE(elements % tensor->block_elements == 0);
	REQUIRE(!__builtin_mul_overflow(elements / tensor->block_elements, tensor->block_bytes,
					&bytes));
	REQUIRE(tensor->flags & PINSTAGE_TENSOR_UNKNOWN_TYPE ? !bytes : tensor->bytes == bytes);
}

static struct pinstage_device *the_host(void)
{
	static struct pinstage_device *host;

	if (!host)
		REQUIRE(pinstage_device_open("host", &host) == 0);
	return host;
}

struct pinstage_queue *the_queue(void)
{
	static struct pinstage_queue *queue;
	const struct pinstage_queue_options options = { .struct_size = sizeof(options),
							.max_pinned_bytes = 65536,
							.engine = PINSTAGE_ENGINE_THREADS };

	if (!queue)
		REQUIRE(pinstage_queue_create(the_host(), &options, &queue) == 0);
	return queue;
}

struct pinstage_buffer *wrap_memory(void *memory, uint64_t size)
{
	struct pinstage_buffer *buffer;

	REQUIRE(pinstage_buffer_wrap_host(the_host(), memory, size, &buffer) == 0);
	return buffer;
}

static int load(const struct pinstage_tensors *tensors, uint64_t index, void *to, uint64_t size)
{
	struct pinstage_tensor_target target = { .struct_size = sizeof(target),
						 .index = index,
						 .buffer = wrap_memory(to, size) };
	struct pinstage_transfer *transfer = NULL;
	int err = pinstage_tensors_load(the_queue(), tensors, &target, 1, NULL, &transfer);

	if (!err)
		err = pinstage_transfer_wait(transfer, PINSTAGE_FOREVER);
	pinstage_transfer_release(transfer);
	pinstage_buffer_release(target.buffer);
	return err;
}

/* Whether they are the same once each run of so many bytes is reversed. */
static bool is_mirrored(const uint8_t *one, const uint8_t *other, uint64_t size, uint64_t unit)
{
	if (size % unit)
		return false;
	for (uint64_t i = 0; i < size; i++)
		if (one[i] != other[i ^ (unit - 1)])
			return false;
	return true;
}

/* Reads the tensor from its file as a load packs it. */
static void read_stored(const struct pinstage_tensor_info *tensor, int fd, uint8_t *stored)
{
	const uint64_t unit =
		tensor->flags & PINSTAGE_TENSOR_STRIDED ? tensor->block_bytes : tensor->bytes;

	for (uint64_t at = 0; at < tensor->bytes; at += unit) {
		uint64_t rest = at / unit * tensor->block_elements, element = 0;

		for (uint64_t axis = tensor->rank; axis--; rest /= tensor->shape[axis])
			element += rest % tensor->shape[axis] * tensor->strides[axis];
		REQUIRE(pread(fd, stored + at, unit,
			      (off_t)(tensor->offset + element / tensor->block_elements * unit)) ==
			(ssize_t)unit);
	}
}

static void check_load(const struct pinstage_tensors *tensors, uint64_t index,
		       const struct pinstage_tensor_info *tensor, int fd)
{
	const bool big_endian = tensor->flags & PINSTAGE_TENSOR_BIG_ENDIAN;
	const uint64_t size = tensor->bytes;
	uint8_t stored[MOST_LOADED_BYTES], loaded[MOST_LOADED_BYTES] = { 0 };
	int err = load(tensors, index, loaded, size);
	bool same = false;

	if (tensor->flags & PINSTAGE_TENSOR_UNKNOWN_TYPE) {
		REQUIRE(err == -ENOTSUP);
		return;
	}
	if (err == -ENOTSUP && big_endian)
		return;
	REQUIRE(err == 0);
	read_stored(tensor, fd, stored);
	for (uint64_t unit = 1; unit <= (big_endian ? 8 : 1); unit *= 2)
		same |= is_mirrored(loaded, stored, size, unit);
	REQUIRE(same);
}

/* Gives the bytes from the tensor's first element to the end of its last. */
static uint64_t span_of(const struct pinstage_tensor_info *tensor)
{
	uint64_t last = 0, more;

	if (!(tensor->flags & PINSTAGE_TENSOR_STRIDED))
		return tensor->bytes;
	for (uint32_t axis = 0; axis < tensor->rank; axis++)
		REQUIRE(!__builtin_mul_overflow(tensor->shape[axis] - 1, tensor->strides[axis],
						&more) &&
			!__builtin_add_overflow(last, more, &last));
	REQUIRE(!__builtin_mul_overflow(last / tensor->block_elements + 1, tensor->block_bytes,
					&more));
	return more;
}

static void check_tensor(const struct pinstage_tensors *tensors, uint64_t index,
			 const struct pinstage_tensor_info *tensor, const char *path)
{
	const int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct stat status;
	uint64_t found;

	REQUIRE(fd >= 0 && fstat(fd, &status) == 0);
	REQUIRE(tensor->dtype[0]);
	REQUIRE(pinstage_tensors_find(tensors, tensor->name, &found) == 0 && found == index);
	check_shape(tensor);
	REQUIRE(span_of(tensor) <= (uint64_t)status.st_size);
	REQUIRE(tensor->offset <= (uint64_t)status.st_size - span_of(tensor));
	if (tensor->bytes <= MOST_LOADED_BYTES && index < MOST_LOADED_TENSORS)
		check_load(tensors, index, tensor, fd);
	close(fd);
}

/* No fuzzed folder has chunks, so every element is the fill value. */
static void check_fill(const struct pinstage_tensors *tensors, uint64_t index,
		       const struct pinstage_tensor_info *tensor)
{
	struct pinstage_chunks_info chunks = { .struct_size = sizeof(chunks) };
	uint8_t loaded[MOST_LOADED_BYTES];

	REQUIRE(pinstage_tensors_query_chunks(tensors, index, &chunks) == 0);
	if (chunks.chunk_bytes > MOST_LOADED_BYTES)
		return;
	REQUIRE(load(tensors, index, loaded, tensor->bytes) == 0);
	for (uint64_t at = 0; at < tensor->bytes; at += tensor->block_bytes)
		REQUIRE(memcmp(loaded + at, chunks.fill, tensor->block_bytes) == 0);
}

/* Such a tensor cannot be held against its file, and a load may find that it is damaged. */
static void check_decoded(const struct pinstage_tensors *tensors, uint64_t index,
			  const struct pinstage_tensor_info *tensor)
{
	uint8_t loaded[MOST_LOADED_BYTES];
	int err;

	check_shape(tensor);
	if (tensor->bytes > MOST_LOADED_BYTES || index >= MOST_LOADED_TENSORS)
		return;
	if (tensor->flags & PINSTAGE_TENSOR_CHUNKED) {
		check_fill(tensors, index, tensor);
		return;
	}
	err = load(tensors, index, loaded, tensor->bytes);
	REQUIRE(!tensor->refusal || err == -ENOTSUP);
	if (err)
		check_refusal(err);
}

static void check_tensors(const struct pinstage_tensors *tensors,
			  const struct pinstage_tensors_info *info)
{
	struct pinstage_tensor_info tensor = { .struct_size = sizeof(tensor) }, before = tensor;
	uint64_t bytes = 0, end = 0;

	for (uint64_t i = 0; i < info->count; i++, before = tensor) {
		REQUIRE(pinstage_tensors_query_tensor(tensors, i, &tensor) == 0);
		REQUIRE(tensor.file < info->file_count && tensor.file >= before.file);
		bytes += tensor.bytes;
		if (info->format == PINSTAGE_TENSORS_FORMAT_ZARR ||
		    (tensor.flags & PINSTAGE_TENSOR_DECOMPRESSED)) {
			check_decoded(tensors, i, &tensor);
			continue;
		}
		if (tensor.file > before.file)
			before.offset = end = 0;
		check_tensor(tensors, i, &tensor, info->files[tensor.file]);
		REQUIRE(tensor.offset >= before.offset);
		if (tensor.bytes) {
			REQUIRE(tensor.offset >= end ||
				(info->format == PINSTAGE_TENSORS_FORMAT_PYTORCH &&
				 (tensor.flags & PINSTAGE_TENSOR_SHARED)));
			end = tensor.offset + span_of(&tensor);
		}
	}
	REQUIRE(info->bytes == bytes);
}

static void check_metadata(struct pinstage_tensors *tensors, uint64_t index)
{
	struct pinstage_metadata_info entry = { .struct_size = sizeof(entry) }, earlier = entry;
	struct pinstage_value value;

	REQUIRE(pinstage_tensors_query_metadata(tensors, index, &entry) == 0);
	REQUIRE(entry.value[entry.value_bytes] == '\0');
	REQUIRE(pinstage_tensors_get_value(tensors, entry.key, &value) == 0);
	if (value.type == PINSTAGE_VALUE_STRING)
		REQUIRE(value.count == entry.value_bytes &&
			memcmp(value.data, entry.value, value.count + 1) == 0);
	if (entry.flags & PINSTAGE_METADATA_JSON) {
		json_t *json = json_loadb(
			entry.value, entry.value_bytes,
			JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, NULL);

		REQUIRE(json);
		json_decref(json);
	}
	for (uint64_t i = 0; i < index; i++) {
		REQUIRE(pinstage_tensors_query_metadata(tensors, i, &earlier) == 0);
		REQUIRE(strcmp(earlier.key, entry.key) != 0);
	}
}

/* An index names nothing outside its directory, and no other file names any at all. */
static void check_file(const char *path, const char *file)
{
	const size_t directory = (size_t)(strrchr(path, '/') + 1 - path);

	REQUIRE(strncmp(file, path, directory) == 0 && !strstr(file + directory - 1, "/../"));
}

void examine(const char *path)
{
	struct pinstage_tensors_info info = { .struct_size = sizeof(info) };
	struct pinstage_tensors *tensors;
	/* Without the promise, each open of a file that has just been written waits for a tick. */
	const struct pinstage_tensors_options options = { .struct_size = sizeof(options),
							  .flags = PINSTAGE_TENSORS_IMMUTABLE };
	int err = pinstage_tensors_open(&path, 1, &options, &tensors);

	if (err) {
		check_refusal(err);
		return;
	}
	REQUIRE(pinstage_tensors_query(tensors, &info) == 0);
	for (uint64_t i = 0; i < info.file_count; i++)
		check_file(path, info.files[i]);
	check_tensors(tensors, &info);
	for (uint64_t i = 0; i < info.metadata_count; i++)
		check_metadata(tensors, i);
	pinstage_tensors_release(tensors);
}

void examine_bytes(const void *start, size_t start_size, const void *rest, size_t rest_size)
{
	const int fd = memfd_create("input", MFD_CLOEXEC);
	char path[32];

	REQUIRE(fd >= 0);
	REQUIRE(write(fd, start, start_size) == (ssize_t)start_size);
	REQUIRE(write(fd, rest, rest_size) == (ssize_t)rest_size);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	examine(path);
	close(fd);
}

void examine_framed(const void *magic, size_t magic_size, size_t length_bytes, const uint8_t *data,
		    size_t size)
{
	const size_t length = strnlen((const char *)data, size), skipped = length + (length < size);
	const size_t start_size = magic_size + length_bytes + length;
	uint8_t *start = malloc(start_size);

	REQUIRE(start);
	memcpy(start, magic, magic_size);
	for (size_t i = 0; i < length_bytes; i++)
		start[magic_size + i] = (uint8_t)((uint64_t)length >> 8 * i);
	memcpy(start + magic_size + length_bytes, data, length);
	examine_bytes(start, start_size, data + skipped, size - skipped);
	free(start);
}
