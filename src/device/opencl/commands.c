/* SPDX-License-Identifier: MIT */
#include "device/opencl/commands.h"

#include <stdlib.h>

struct ps_opencl_command {
	cl_event event;
	STAILQ_ENTRY(ps_opencl_command) link;
};

/* The lock is held across the call, so that the list has the order of the queue. */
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
	pthread_mutex_lock(&opencl->commands_lock);
	err = enqueue(device, what, queue, &command->event);
	if (!err)
		STAILQ_INSERT_TAIL(&opencl->commands, command, link);
	pthread_mutex_unlock(&opencl->commands_lock);
	if (err)
		free(command);
	return err;
}

static void drop_oldest(struct ps_opencl_device *opencl)
{
	struct ps_opencl_command *command = STAILQ_FIRST(&opencl->commands);

	STAILQ_REMOVE_HEAD(&opencl->commands, link);
	ps_cl.ReleaseEvent(command->event);
	free(command);
}

static cl_int reap_commands(struct pinstage_device *device, bool may_wait)
{
	struct ps_opencl_device *opencl = (struct ps_opencl_device *)device;
	cl_int result = CL_SUCCESS, status;

	pthread_mutex_lock(&opencl->commands_lock);
	while (!STAILQ_EMPTY(&opencl->commands)) {
		cl_event event = STAILQ_FIRST(&opencl->commands)->event;

		result = ps_cl.GetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS,
					    sizeof(status), &status, NULL);
		if (result != CL_SUCCESS && may_wait) {
			result = ps_cl.WaitForEvents(1, &event);
			status = CL_COMPLETE;
		}
		if (result != CL_SUCCESS || status > CL_COMPLETE)
			break;
		if (opencl->failure == CL_SUCCESS)
			opencl->failure = status;
		drop_oldest(opencl);
	}
	if (opencl->failure != CL_SUCCESS)
		result = opencl->failure;
	pthread_mutex_unlock(&opencl->commands_lock);
	return result;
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

	while (!STAILQ_EMPTY(&opencl->commands))
		drop_oldest(opencl);
}
