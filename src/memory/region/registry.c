/* SPDX-License-Identifier: MIT */
#include "memory/region/registry.h"

#include "base/arith.h"

#include <pthread.h>
#include <search.h>

/* The process's lock guards the registry. */
static struct {
	unsigned int generation;
	void *tree;
} registry;

static void lock_registry(void)
{
	if (ps_process_lock(&registry.generation))
		registry.tree = NULL;
}

/* Ranges that overlap are equal. */
static int compare_ranges(const void *left, const void *right)
{
	const struct pinstage_region *a = left, *b = right;

	if ((uintptr_t)a->data + a->bytes <= (uintptr_t)b->data)
		return -1;
	return (uintptr_t)b->data + b->bytes <= (uintptr_t)a->data;
}

static void bar_region(const void *node, VISIT visit, int depth)
{
	(void)depth;
	if (visit == postorder || visit == leaf)
		ps_pages_bar(&(*(struct pinstage_region *const *)node)->own);
}

/* The lock was held across the fork, so the tree is whole. */
static void in_child(void)
{
	twalk(registry.tree, bar_region);
}

static void watch_forks(void)
{
	pthread_atfork(NULL, NULL, in_child);
}

int ps_registry_add(struct pinstage_region *region)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct pinstage_region **found;
	int err = 0;

	pthread_once(&once, watch_forks);
	lock_registry();
	found = tsearch(region, &registry.tree, compare_ranges);
	if (!found)
		err = ps_fail_memory();
	else if (*found != region)
		err = ps_fail(EEXIST,
			      "%s at %p overlaps the region '%s' of %s at %p; use that one, or "
			      "release it first",
			      PS_SIZE(region->bytes), (void *)region->data, (*found)->label,
			      PS_SIZE((*found)->bytes), (void *)(*found)->data);
	ps_process_unlock();
	region->listed = !err;
	return err;
}

void ps_registry_remove(struct pinstage_region *region)
{
	if (!region->listed)
		return;
	lock_registry();
	tdelete(region, &registry.tree, compare_ranges);
	ps_process_unlock();
	region->listed = false;
}

bool ps_registry_withheld(const char *data, uint64_t bytes)
{
	const struct pinstage_region range = { .data = (char *)data, .bytes = bytes };
	struct pinstage_region **found;
	bool withheld;

	lock_registry();
	found = tfind(&range, &registry.tree, compare_ranges);
	withheld = found && (*found)->origin == PINSTAGE_ORIGIN_ALLOCATED && (*found)->own.bytes &&
		   ps_range_within((uintptr_t)data - (uintptr_t)(*found)->data, bytes,
				   (*found)->bytes);
	ps_process_unlock();
	return withheld;
}
