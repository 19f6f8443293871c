/* SPDX-License-Identifier: MIT */
#include "base/object.h"

#include <pthread.h>

/* Forks between the first object and this process. Written only while a child has one thread. */
static unsigned int generation;

static void count_fork(void)
{
	generation++;
}

static void watch_forks(void)
{
	pthread_atfork(NULL, NULL, count_fork);
}

void ps_object_init(struct ps_object *object)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, watch_forks);
	atomic_init(&object->references, 1);
	object->generation = generation;
}

bool ps_object_inherited(const struct ps_object *object)
{
	return object->generation != generation;
}
