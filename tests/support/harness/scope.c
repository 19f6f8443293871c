/* SPDX-License-Identifier: MIT */
#include "support/harness/scope.h"

#include "support/harness/check.h"

#include <stdlib.h>
#include <unistd.h>

static _Thread_local struct owned {
	void *object;
	void (*release)(void *); /* NULL once it has been dropped */
} owned[16384];
static _Thread_local size_t owned_count;

static void release_once(struct owned *entry)
{
	struct owned was = *entry;

	/* Forgotten, so that the leak sanitizer finds it if releasing does not free it. */
	*entry = (struct owned){ 0 };
	if (was.release)
		was.release(was.object);
}

size_t scope_open(void)
{
	return owned_count;
}

void scope_close(size_t scope)
{
	while (owned_count > scope)
		release_once(&owned[--owned_count]);
}

void *own(void *object, void (*release)(void *))
{
	CHECK(owned_count < COUNT(owned));
	owned[owned_count++] = (struct owned){ object, release };
	return object;
}

void drop(void *object)
{
	size_t i = owned_count;

	while (i && owned[i - 1].object != object)
		i--;
	CHECK(i > 0);
	release_once(&owned[i - 1]);
}

void *own_memory(size_t bytes)
{
	void *memory = calloc(1, bytes ? bytes : 1);

	CHECK(memory);
	return own(memory, free);
}

static void release_descriptor(void *fd)
{
	CHECK_EQ(close((int)(intptr_t)fd), 0);
}

int own_descriptor(int fd)
{
	CHECK(fd >= 0);
	own((void *)(intptr_t)fd, release_descriptor);
	return fd;
}

#define DEFINE_OWN(kind)                                                   \
	static void release_##kind(void *object)                           \
	{                                                                  \
		pinstage_##kind##_release(object);                         \
	}                                                                  \
	struct pinstage_##kind *own_##kind(struct pinstage_##kind *(kind)) \
	{                                                                  \
		return own(kind, release_##kind);                          \
	}

DEFINE_OWN(buffer)
DEFINE_OWN(device)
DEFINE_OWN(file)
DEFINE_OWN(image)
DEFINE_OWN(queue)
DEFINE_OWN(region)
DEFINE_OWN(stream)
DEFINE_OWN(texture)
DEFINE_OWN(transfer)
