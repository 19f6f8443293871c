/* SPDX-License-Identifier: MIT */
#include "device/host_ranges.h"

#include "base/object.h"

#include <stddef.h>

static LIST_HEAD(, ps_loan) loans;

static void lock(void)
{
	static unsigned int generation;

	if (ps_process_lock(&generation))
		LIST_INIT(&loans);
}

int ps_loan_take(struct ps_loan *loan, const void *data, uint64_t bytes)
{
	uintptr_t start = (uintptr_t)data;
	const struct ps_loan *other;

	lock();
	LIST_FOREACH(other, &loans, link)
	if (start - other->start < other->bytes || other->start - start < bytes)
		break;
	if (!other) {
		*loan = (struct ps_loan){ .start = start, .bytes = bytes };
		LIST_INSERT_HEAD(&loans, loan, link);
	}
	ps_process_unlock();
	if (other)
		return ps_fail(EEXIST,
			       "a buffer, an image or a region's OpenCL wrap lives in part of the "
			       "memory at %p "
			       "already; use that one, or copy the data",
			       data);
	return 0;
}

void ps_loan_return(struct ps_loan *loan)
{
	if (!loan->bytes)
		return;
	lock();
	LIST_REMOVE(loan, link);
	ps_process_unlock();
}
