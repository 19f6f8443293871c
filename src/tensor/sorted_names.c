/* SPDX-License-Identifier: MIT */
#include "tensor/sorted_names.h"

#include "base/arith.h"

#include <stdlib.h>
#include <string.h>

/* A struct ps_name starts with such a pointer too. */
int ps_compare_texts(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static int compare_texts_and_indexes(const void *a, const void *b)
{
	int order = ps_compare_texts(a, b);

	return order ? order
		     : ps_compare(((const struct ps_name *)a)->index,
				  ((const struct ps_name *)b)->index);
}

struct ps_name *ps_names_sort(const void *array, size_t element_bytes, uint64_t count)
{
	struct ps_name *names = calloc(count + 1, sizeof(*names));

	if (!names)
		return NULL;
	for (uint64_t i = 0; i < count; i++) {
		memcpy(&names[i].text, (const char *)array + i * element_bytes,
		       sizeof(names->text));
		names[i].index = i;
	}
	qsort(names, count, sizeof(*names), compare_texts_and_indexes);
	return names;
}

uint64_t ps_names_repeat(const struct ps_name *names, uint64_t count, uint64_t from)
{
	for (uint64_t i = ps_max(from, 1); i < count; i++)
		if (ps_compare_texts(&names[i - 1], &names[i]) == 0)
			return i;
	return count;
}

const struct ps_name *ps_names_find(const struct ps_name *names, uint64_t count, const char *text)
{
	const struct ps_name wanted = { .text = text };

	return bsearch(&wanted, names, count, sizeof(*names), ps_compare_texts);
}
