/* SPDX-License-Identifier: MIT */
/*
 * The driver is never called under the list's lock. A call can wait for the driver's own lock, and
 * every lane that queues or ends a piece would wait behind it.
 */
#include "device/opencl/commands.h"

#include <stdatomic.h>
#include <stdlib.h>

struct ps_opencl_command {
	cl_event event;
	atomic_uint references; /* the list's, and one for each thread that is asking about it */
	STAILQ_ENTRY(ps_opencl_command) link;
};

/*
 * The list need not have the order of the queue. Whatever is ahead of a command in it was queued
 * before this returns, and so has ended once the caller's next command on the queue has.
 */
int ps_opencl_enqueue_watched(struct pinstage_device *device, ps_opencl_enqueuer *enqueue,
			      const void *what, cl_command_queue queue)
{
	struct ps_opencl_device *opencl = (struct ps_opencl_device *)device;
	struct ps_opencl_command *command;
	int err;

	if (queue != opencl->queue)
		return enqueue(device, what, queue, NULL);
	command = malloc(sizeof(*command));
	if (!command)
		return ps_fail_memory();
	err = enqueue(device, what, queue, &command->event);
	if (err) {
		free(command);
		return err;
	}
	atomic_init(&command->references, 1);
	pthread_mutex_lock(&opencl->commands_lock);
	STAILQ_INSERT_TAIL(&opencl->commands, command, link);
	pthread_mutex_unlock(&opencl->commands_lock);
	return 0;
}

/* Returns NULL if the list is empty. */
static struct ps_opencl_command *retain_first(struct ps_opencl_device *opencl)
{
	struct ps_opencl_command *command;

	pthread_mutex_lock(&opencl->commands_lock);
	command = STAILQ_FIRST(&opencl->commands);
	if (command)
		command->references++;
	pthread_mutex_unlock(&opencl->commands_lock);
	return command;
}

static void release_command(struct ps_opencl_command *command)
{
	if (--command->references)
		return;
	ps_cl.ReleaseEvent(command->event);
	free(command);
}

/*
 * Takes a command that the caller has retained off the list, unless another thread has. A failure
 * is recorded under the same lock, so a thread that no longer finds the command finds the failure.
 */
static void retire_command(struct ps_opencl_device *opencl, struct ps_opencl_command *command,
			   cl_int status)
{
	pthread_mutex_lock(&opencl->commands_lock);
	if (opencl->failure == CL_SUCCESS)
		opencl->failure = status;
	if (STAILQ_FIRST(&opencl->commands) == command) {
		STAILQ_REMOVE_HEAD(&opencl->commands, link);
		command->references--;
	}
	pthread_mutex_unlock(&opencl->commands_lock);
}

static cl_int reap_commands(struct pinstage_device *device, bool may_wait)
{
	struct ps_opencl_device *opencl = (struct ps_opencl_device *)device;
	struct ps_opencl_command *command;
	cl_int result = CL_SUCCESS, status, failure;
	bool has_ended = true;

	while (has_ended && (command = retain_first(opencl))) {
		result = ps_cl.GetEventInfo(command->event, CL_EVENT_COMMAND_EXECUTION_STATUS,
					    sizeof(status), &status, NULL);
		if (result != CL_SUCCESS && may_wait) {
			result = ps_cl.WaitForEvents(1, &command->event);
			status = CL_COMPLETE;
		}
		has_ended = result == CL_SUCCESS && status <= CL_COMPLETE;
		if (has_ended)
			retire_command(opencl, command, status);
		release_command(command);
	}
	failure = opencl->failure;
	return failure == CL_SUCCESS ? result : failure;
}

cl_int ps_opencl_reap_commands(struct pinstage_device *device)
{
	return reap_commands(device, false);
}

void ps_opencl_drain(struct pinstage_device *device, void *stream)
{
	ps_cl.Finish(stream);
	reap_commands(device, stream == ps_opencl_queue(device));
}

void ps_opencl_drop_commands(struct pinstage_device *device)
{
	struct ps_opencl_device *opencl = (struct ps_opencl_device *)device;
	struct ps_opencl_command *command;

	while ((command = STAILQ_FIRST(&opencl->commands))) {
		STAILQ_REMOVE_HEAD(&opencl->commands, link);
		release_command(command);
	}
}
