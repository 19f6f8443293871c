/* SPDX-License-Identifier: MIT */
/* Zip archives and PyTorch's pickles, written byte by byte. All is owned by the scope. */
#ifndef TESTS_SUPPORT_TENSOR_ARCHIVE_H
#define TESTS_SUPPORT_TENSOR_ARCHIVE_H

#include "support/tensor/tensor_file.h"

/* Takes members, and then ends. */
struct zip {
	struct blob *blob, *directory;
	uint64_t count;
	bool zip64;
	uint64_t base; /* the offset in the file at which the blob is going to lie */
};

struct zip *begin_zip(bool zip64);

/* Gives the offset of the member's data. */
uint64_t zip_member(struct zip *zip, const char *name, const struct blob *data);

/* The same for a member whose stored bytes are a deflate stream, unless they are the data itself.
 */
uint64_t zip_stream(struct zip *zip, const char *name, const struct blob *data,
		    const struct blob *stored);

struct blob *end_zip(struct zip *zip);

/* Appends opcodes, which may hold NUL. */
#define PUT(pickle, opcodes) put_bytes(pickle, opcodes, sizeof(opcodes) - 1)

void pickle_string(struct blob *pickle, const char *text);
void pickle_integer(struct blob *pickle, int64_t number);

/* A view of a storage, in elements. */
struct torch_view {
	const char *storage_class, *key;
	int64_t storage_count, offset;
	uint32_t rank;
	int64_t shape[MOST_AXES], strides[MOST_AXES];
};

/* Appends the call that rebuilds the view. */
void pickle_view(struct blob *pickle, const struct torch_view *view);

/* The whole pickle of a dictionary that has the view under a name. */
struct blob *pickle_one_view(const char *name, const struct torch_view *view);

/* An archive that has the pickle and then the storage "0", and has yet to be ended. */
struct zip *begin_torch_zip(const struct blob *pickle, const struct blob *storage);

/* The format from before PyTorch 1.6, with the one storage "0" of so many elements. */
struct blob *frame_torch_legacy(const struct blob *pickle, const struct blob *storage,
				uint64_t count);

/* Writes an archive that holds just this tensor, of the type I8 or F32. */
const char *write_torch(const char *path, struct tensor *tensor);

struct blob *make_random_blob(uint64_t size);

#endif
