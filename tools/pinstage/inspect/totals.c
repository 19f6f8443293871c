/* SPDX-License-Identifier: MIT */
#include "inspect/totals.h"

#include "common/command.h"

#include <stdlib.h>
#include <string.h>

/*
 * Returns NULL if memory ran out. A linear search will do, since only NumPy's types are open-ended,
 * and a .npy file has one type.
 */
static struct total *total_of(struct totals *totals, const char *dtype)
{
	struct total *list = totals->by_dtype;

	for (size_t i = 0; i < totals->dtype_count; i++)
		if (strcmp(list[i].dtype, dtype) == 0)
			return &list[i];
	list = reallocarray(list, totals->dtype_count + 1, sizeof(*list));
	if (!list)
		return NULL;
	totals->by_dtype = list;
	list[totals->dtype_count] = (struct total){ .dtype = dtype };
	return &list[totals->dtype_count++];
}

static void add_tensor(struct total *total, const struct pinstage_tensor_info *tensor)
{
	uint64_t elements = 1;

	for (uint32_t i = 0; i < tensor->rank; i++)
		elements *= tensor->shape[i];
	total->tensors++;
	total->parameters += elements;
	total->bytes += tensor->bytes;
}

static int compare_totals(const void *left, const void *right)
{
	const struct total *a = left, *b = right;

	if (a->bytes != b->bytes)
		return a->bytes > b->bytes ? -1 : 1;
	return strcmp(a->dtype, b->dtype);
}

int totals_add_up(struct totals *totals, const struct catalogue *catalogue)
{
	*totals = (struct totals){ 0 };
	for (uint64_t i = 0; i < catalogue->info.count; i++) {
		struct pinstage_tensor_info tensor = catalogue_tensor(catalogue, i);
		struct total *total = total_of(totals, tensor.dtype);

		if (!total)
			return fail_memory();
		add_tensor(total, &tensor);
		add_tensor(&totals->all, &tensor);
	}
	if (totals->by_dtype)
		qsort(totals->by_dtype, totals->dtype_count, sizeof(struct total), compare_totals);
	return STATUS_OK;
}

void totals_release(struct totals *totals)
{
	free(totals->by_dtype);
}
