/* SPDX-License-Identifier: MIT */
#include "base/object.h"

#include <pthread.h>

/* Forks between the first object and this process. Written only while a child has one thread. */
static unsigned int generation;

static pthread_mutex_t process_lock = PTHREAD_MUTEX_INITIALIZER;

static void before_fork(void)
{
	pthread_mutex_lock(&process_lock);
}

static void in_child(void)
{
	generation++;
	ps_process_unlock();
}

static void install_handlers(void)
{
	pthread_atfork(before_fork, ps_process_unlock, in_child);
}

static void watch_forks(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, install_handlers);
}

bool ps_process_lock(unsigned int *its_generation)
{
	bool inherited;

	watch_forks();
	pthread_mutex_lock(&process_lock);
	inherited = *its_generation != generation;
	*its_generation = generation;
	return inherited;
}

void ps_process_unlock(void)
{
	pthread_mutex_unlock(&process_lock);
}

void ps_object_init(struct ps_object *object)
{
	watch_forks();
	atomic_init(&object->references, 1);
	atomic_init(&object->generation, generation);
}

void ps_object_inherit(struct ps_object *object)
{
	object->generation = generation;
}

bool ps_object_inherited(const struct ps_object *object)
{
	return object->generation != generation;
}
