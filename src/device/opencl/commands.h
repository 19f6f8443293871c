/* SPDX-License-Identifier: MIT */
/*
 * The commands on a device's own queue whose events nobody asked for. OpenCL lets a later command
 * complete although an earlier one has failed, so each must be looked at.
 */
#ifndef PS_DEVICE_OPENCL_COMMANDS_H
#define PS_DEVICE_OPENCL_COMMANDS_H

#include "device/opencl/context.h"

typedef int ps_opencl_enqueuer(struct pinstage_device *device, const void *what,
			       cl_command_queue queue, cl_event *event);

/* Has a command queued, and keeps its event if the queue is the device's. */
int ps_opencl_enqueue_watched(struct pinstage_device *device, ps_opencl_enqueuer *enqueue,
			      const void *what, cl_command_queue queue);

/*
 * Forgets the commands that have ended. Once one has failed this always gives its status, because
 * nothing tells whose bytes it was to move.
 */
cl_int ps_opencl_reap_commands(struct pinstage_device *device);

/*
 * Waits for a command-queue after an error, and forgets the commands that have ended. Where the
 * driver will not tell a command's status, waiting for the command says whether it succeeded.
 */
void ps_opencl_drain(struct pinstage_device *device, void *stream);

/* Forgets all of them. */
void ps_opencl_drop_commands(struct pinstage_device *device);

#endif
