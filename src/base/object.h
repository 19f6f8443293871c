/* SPDX-License-Identifier: MIT */
/* What every public object starts with: its references, and the process that made it. */
#ifndef PS_BASE_OBJECT_H
#define PS_BASE_OBJECT_H

#include "base/error.h"

#include <stdatomic.h>
#include <stdbool.h>

struct ps_object {
	atomic_ulong references;
	atomic_uint generation;
};

void ps_object_init(struct ps_object *object);

/* True in a child of fork(), which has none of the threads and driver state behind the object. */
bool ps_object_inherited(const struct ps_object *object);

/* Makes an object that has neither the child's own. */
void ps_object_inherit(struct ps_object *object);

/*
 * Guards what the whole process shares, and is safe across fork(). No other lock is taken under it.
 * Each such thing keeps a generation, which starts at 0. True says that it is a parent's, and must
 * be forgotten.
 */
bool ps_process_lock(unsigned int *its_generation);
void ps_process_unlock(void);

static inline void ps_object_hold(struct ps_object *object)
{
	atomic_fetch_add_explicit(&object->references, 1, memory_order_relaxed);
}

/* True if the caller must now destroy the object. */
static inline bool ps_object_drop(struct ps_object *object)
{
	return !ps_object_inherited(object) &&
	       atomic_fetch_sub_explicit(&object->references, 1, memory_order_acq_rel) == 1;
}

/* A call that only reports takes a const object, which it may still lock or bring up to date. */
static inline void *ps_mutable(const void *part)
{
	return (void *)part;
}

static inline int ps_object_check(const struct ps_object *object, const char *name)
{
	if (ps_object_inherited(object))
		return ps_fail(ECHILD,
			       "cannot use the %s from before fork(); make another in the child",
			       name);
	return 0;
}

/* 0 if a caller's object can be used. The error calls it by the name of the variable. */
#define ps_check(pointer) \
	((pointer) ? ps_object_check(&(pointer)->object, #pointer) : ps_fail_null("the " #pointer))

#endif
