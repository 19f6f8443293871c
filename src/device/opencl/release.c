/* SPDX-License-Identifier: MIT */
#include "device/opencl/release.h"

#include "base/arith.h"
#include "base/thread.h"

#include <semaphore.h>
#include <stdlib.h>

/* Time for a driver to drop the references of commands that have just ended. */
#define WAIT_IF_SHARED (PS_SECOND / 10)

/* With no other reference in sight, only commands or uncounted sub-buffers delay the end. */
#define WAIT_IF_ALONE (10 * PS_SECOND)

struct ps_opencl_watch {
	/* Set by the first of the destruction and a release that gives up. The second frees this.
	 */
	atomic_bool one_ended;
	sem_t destroyed;
	struct ps_pages pages;
};

static void free_watch(struct ps_opencl_watch *watch)
{
	sem_destroy(&watch->destroyed);
	free(watch);
}

static void CL_CALLBACK note_destruction(cl_mem memory, void *context)
{
	struct ps_opencl_watch *watch = context;

	(void)memory;
	if (!atomic_exchange(&watch->one_ended, true)) {
		sem_post(&watch->destroyed);
		return;
	}
	ps_pages_unmap(&watch->pages);
	free_watch(watch);
}

int ps_opencl_watch(struct pinstage_device *device, cl_mem memory, struct ps_opencl_watch **out)
{
	struct ps_opencl_watch *watch = calloc(1, sizeof(*watch));
	int err;

	if (!watch)
		return ps_fail_memory();
	sem_init(&watch->destroyed, 0, 0);
	err = PS_OPENCL(device, SetMemObjectDestructorCallback, memory, note_destruction, watch);
	if (err)
		free_watch(watch);
	else
		*out = watch;
	return err;
}

static bool await_destruction(struct ps_opencl_watch *watch, uint64_t deadline)
{
	struct timespec until = ps_timespec(deadline);

	while (deadline == PS_NEVER ? sem_wait(&watch->destroyed)
				    : sem_clockwait(&watch->destroyed, CLOCK_MONOTONIC, &until))
		if (errno != EINTR)
			return false;
	return true;
}

/* The count may be stale, so it only chooses how long to wait. */
static uint64_t choose_wait(cl_mem memory)
{
	cl_uint references = 0;

	ps_cl.GetMemObjectInfo(memory, CL_MEM_REFERENCE_COUNT, sizeof(references), &references,
			       NULL);
	return references == 1 ? WAIT_IF_ALONE : WAIT_IF_SHARED;
}

bool ps_opencl_release_watched(cl_mem memory, struct ps_opencl_watch *watch, bool exposed,
			       uint64_t deadline, const struct ps_pages *pages)
{
	if (exposed)
		deadline = ps_min(deadline, ps_now() + choose_wait(memory));
	if (pages)
		watch->pages = *pages;
	ps_cl.ReleaseMemObject(memory);
	if (!await_destruction(watch, deadline)) {
		if (!atomic_exchange(&watch->one_ended, true))
			return false;
		await_destruction(watch, PS_NEVER);
	}
	free_watch(watch);
	return true;
}
