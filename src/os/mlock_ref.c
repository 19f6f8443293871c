/* SPDX-License-Identifier: MIT */
#include "os/mlock_ref.h"

#include "base/object.h"
#include "os/limits.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/queue.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A reference lists the pages that the library is to unlock. */
struct ps_mlock_ref {
	struct ps_pages pages;
	struct ps_mlock_ref *rest;
	LIST_ENTRY(ps_mlock_ref) link;
};

/* The process's lock guards the references. A child of fork() inherits no locked memory. */
static struct {
	unsigned int generation;
	LIST_HEAD(, ps_mlock_ref) list;
} all;

static void lock_all(void)
{
	if (ps_process_lock(&all.generation))
		LIST_INIT(&all.list);
}

static bool mlock_refs(const char *page)
{
	const struct ps_mlock_ref *mlock_ref;

	LIST_FOREACH(mlock_ref, &all.list, link)
	if ((uintptr_t)page - (uintptr_t)mlock_ref->pages.data < mlock_ref->pages.bytes)
		return true;
	return false;
}

/* MS_INVALIDATE does nothing on Linux but refuse memory that is locked. */
static bool is_locked(struct ps_pages pages)
{
	return msync(pages.data, pages.bytes, MS_INVALIDATE) && errno == EBUSY;
}

static int note_pages(struct ps_mlock_ref **mlock_ref, struct ps_pages pages)
{
	struct ps_mlock_ref *part;

	if (is_locked(pages) && !(pages.bytes == ps_page_size() && mlock_refs(pages.data)))
		return 0;
	part = malloc(sizeof(*part));
	if (!part)
		return ps_fail_memory();
	*part = (struct ps_mlock_ref){ .pages = pages, .rest = *mlock_ref };
	LIST_INSERT_HEAD(&all.list, part, link);
	*mlock_ref = part;
	return 0;
}

/* Regions do not overlap, so only the first and the last page can be another reference's too. */
int ps_mlock_ref_add(struct ps_mlock_ref **mlock_ref, struct ps_pages pages)
{
	uint64_t page = ps_page_size();
	int err;

	lock_all();
	err = note_pages(mlock_ref, (struct ps_pages){ pages.data, page });
	if (!err && pages.bytes > 2 * page)
		err = note_pages(mlock_ref,
				 (struct ps_pages){ pages.data + page, pages.bytes - 2 * page });
	if (!err && pages.bytes > page)
		err = note_pages(mlock_ref,
				 (struct ps_pages){ pages.data + pages.bytes - page, page });
	ps_process_unlock();
	return err;
}

/* Neighbours are unlocked in one call, since a border inside a huge page would split it. */
void ps_mlock_ref_release(struct ps_mlock_ref *mlock_ref)
{
	struct ps_pages run = { 0 };

	if (!mlock_ref)
		return;
	lock_all();
	while (mlock_ref) {
		struct ps_mlock_ref *part = mlock_ref;

		mlock_ref = part->rest;
		LIST_REMOVE(part, link);
		if (!mlock_refs(part->pages.data))
			run = (struct ps_pages){ part->pages.data, part->pages.bytes + run.bytes };
		if (run.bytes &&
		    (!mlock_ref || mlock_ref->pages.data + mlock_ref->pages.bytes != run.data)) {
			syscall(SYS_munlock, run.data, run.bytes);
			run.bytes = 0;
		}
		free(part);
	}
	ps_process_unlock();
}
