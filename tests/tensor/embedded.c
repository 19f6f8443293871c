/* SPDX-License-Identifier: MIT */
/* These tests open tensor files that lie within larger files. */
#include "support/tensor/archive.h"
#include "support/tensor/catalogue.h"

#include <errno.h>

#define EMBEDDED(...) SIZED(pinstage_embedded_file, __VA_ARGS__)

/* Appends a few bytes and then the tensor's file, and moves the tensor to its place there. */
static struct pinstage_embedded_file embed(struct blob *larger, const char *path,
					   struct tensor *tensor, const char *name)
{
	const struct blob *inner = read_blob(tensor->path);

	put_text(larger, "between");
	tensor->path = path;
	tensor->name = name;
	tensor->offset += larger->size;
	put_bytes(larger, inner->bytes, inner->size);
	return EMBEDDED(.path = path, .offset = larger->size - inner->size, .bytes = inner->size);
}

static void check_embedded(const struct pinstage_embedded_file *files, const struct tensor *tensors,
			   uint64_t count)
{
	struct setup setup = make_setup(SMALLEST_QUEUE);
	struct pinstage_tensors *catalogue;

	OK(pinstage_tensors_open_embedded(files, count, NULL, &catalogue));
	check_loads(&setup, own_tensors(catalogue), tensors, count);
}

TEST(embedded, archives_with_the_same_names_load_from_two_files)
{
	struct tensor tensors[] = { TENSOR("w", "F32", 70, 30), TENSOR("w", "I8", 3),
				    TENSOR("w", "F32", 5) };
	const char *one = make_named_path("one"), *two = make_named_path("two");
	struct blob *first = make_blob(""), *second = make_blob("");
	struct pinstage_embedded_file files[COUNT(tensors)];

	for (size_t i = 0; i < COUNT(tensors); i++)
		write_torch(make_named_path("inner.pt"), &tensors[i]);
	files[0] = embed(first, one, &tensors[0], "0/w");
	files[1] = embed(first, one, &tensors[1], "1/w");
	files[2] = embed(second, two, &tensors[2], "2/w");
	put_text(second, "after");
	write_blob(one, first);
	write_blob(two, second);
	check_embedded(files, tensors, COUNT(tensors));
}

TEST(embedded, safetensors_may_be_followed_by_other_bytes)
{
	struct tensor tensor = TENSOR("w", "F32", 9, 4);
	const char *path = make_named_path("larger");
	struct pinstage_embedded_file file;
	struct blob *larger = make_blob("");

	write_safetensors(make_named_path("inner"), &tensor, 1, NULL);
	file = embed(larger, path, &tensor, "0/w");
	put_text(larger, "after");
	write_blob(path, larger);
	check_embedded(&file, &tensor, 1);
}

static void check_range_refused(struct pinstage_embedded_file file, int errnum, const char *cause)
{
	struct pinstage_tensors *catalogue;

	FAILS(pinstage_tensors_open_embedded(&file, 1, NULL, &catalogue), errnum);
	MENTIONS(file.path);
	MENTIONS(cause);
}

TEST(embedded, a_range_that_is_not_a_whole_file_is_refused)
{
	struct tensor tensor = TENSOR("w", "F32", 2000);
	const char *path = make_named_path("larger");
	struct pinstage_embedded_file file;
	struct blob *larger = make_blob("");

	write_torch(make_named_path("inner.pt"), &tensor);
	file = embed(larger, path, &tensor, "0/w");
	check_range_refused(file, ENOENT, "");
	write_blob(path, larger);
	file.bytes++;
	check_range_refused(file, ENODATA, "too few");
	file.bytes -= 2;
	check_range_refused(file, ENODATA, "at offset 7: ");
	file.offset = UINT64_MAX;
	check_range_refused(file, ENODATA, "too few");
}
