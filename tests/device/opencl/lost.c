/* SPDX-License-Identifier: MIT */
/* An OpenCL device that stalls and is lost, played in front of one that works. */
#include "device/opencl/icd.h"
#include "support/device/loss.h"
#include "support/device/shaped.h"
#include "support/engine/setup.h"
#include "support/memory/region.h"

#include <pinstage/opencl.h>
#include <stdatomic.h>

static struct ps_opencl_loader real;
static _Atomic enum {
	WORKING,
	STALLED,
	LOST
} state;

static bool is_lost_after_waiting(void)
{
	while (state == STALLED)
		pause_briefly();
	return state == LOST;
}

static cl_int CL_API_CALL get_event_info(cl_event event, cl_event_info name, size_t size,
					 void *value, size_t *needed)
{
	cl_int status = real.GetEventInfo(event, name, size, value, needed);

	if (name == CL_EVENT_COMMAND_EXECUTION_STATUS && state != WORKING)
		*(cl_int *)value = state == LOST ? CL_OUT_OF_RESOURCES : CL_RUNNING;
	return status;
}

static cl_int CL_API_CALL wait_for_events(cl_uint count, const cl_event *events)
{
	cl_int status = real.WaitForEvents(count, events);

	return is_lost_after_waiting() ? CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST : status;
}

static cl_int CL_API_CALL finish_queue(cl_command_queue queue)
{
	cl_int status = real.Finish(queue);

	return is_lost_after_waiting() ? CL_INVALID_COMMAND_QUEUE : status;
}

static void *CL_API_CALL map_buffer(cl_command_queue queue, cl_mem memory, cl_bool blocking,
				    cl_map_flags flags, size_t offset, size_t size, cl_uint waits,
				    const cl_event *after, cl_event *event, cl_int *status)
{
	*status = CL_OUT_OF_RESOURCES;
	if (is_lost_after_waiting())
		return NULL;
	return real.EnqueueMapBuffer(queue, memory, blocking, flags, offset, size, waits, after,
				     event, status);
}

static cl_int CL_API_CALL set_destructor(cl_mem memory, void(CL_CALLBACK *notify)(cl_mem, void *),
					 void *data)
{
	return state == LOST ? CL_OUT_OF_RESOURCES
			     : real.SetMemObjectDestructorCallback(memory, notify, data);
}

static void stall(const struct side_stream *side)
{
	(void)side;
	state = STALLED;
}

static const char *lose(const struct side_stream *side)
{
	(void)side;
	state = LOST;
	return "CL_OUT_OF_RESOURCES (-5)";
}

TEST(opencl_lost, every_waiter_fails_with_the_drivers_code_and_all_is_released)
{
	struct pinstage_region *region;
	struct side_stream side;

	require_backend(PINSTAGE_BACKEND_OPENCL);
	side = native()->make_stream(the_device());
	real = ps_cl;
	ps_cl.GetEventInfo = get_event_info;
	ps_cl.WaitForEvents = wait_for_events;
	ps_cl.Finish = finish_queue;
	ps_cl.EnqueueMapBuffer = map_buffer;
	ps_cl.SetMemObjectDestructorCallback = set_destructor;
	create_buffer(SHAPE(.width = KIB), MEMORY(.flags = PINSTAGE_MEMORY_USE_HOST,
						  .data = own_memory(KIB), .data_bytes = KIB));
	region = alloc_region(KIB, ATTACHED);
	OK(pinstage_region_unmap_opencl(region, NULL));

	lose_the_device(&(struct loss){ side, stall, true, lose });
	FAILS(pinstage_region_map_opencl(region, side.stream, NULL), EIO);
	MENTIONS("CL_OUT_OF_RESOURCES");
}

static _Atomic(cl_event) first_write;
static atomic_uint writes;

static cl_int CL_API_CALL note_write(cl_command_queue queue, cl_mem memory, cl_bool blocking,
				     size_t offset, size_t size, const void *data, cl_uint waits,
				     const cl_event *after, cl_event *event)
{
	cl_int status = real.EnqueueWriteBuffer(queue, memory, blocking, offset, size, data, waits,
						after, event);

	if (writes++ == 0 && event)
		first_write = *event;
	return status;
}

static cl_int CL_API_CALL fail_first_write(cl_event event, cl_event_info name, size_t size,
					   void *value, size_t *needed)
{
	cl_int status = real.GetEventInfo(event, name, size, value, needed);

	if (name == CL_EVENT_COMMAND_EXECUTION_STATUS && event == first_write)
		*(cl_int *)value = CL_OUT_OF_RESOURCES;
	return status;
}

TEST(opencl_lost, a_command_that_fails_is_noticed_though_the_last_of_its_piece_completes)
{
	require_backend(PINSTAGE_BACKEND_OPENCL);
	struct setup setup = make_setup(ONE_LANE);
	struct job job = make_load(&setup, 2 * KIB);
	struct pinstage_extent halves[] = {
		range(job.extent.file, 0, job.extent.buffer, KIB, KIB),
		range(job.extent.file, KIB, job.extent.buffer, 0, KIB),
	};

	real = ps_cl;
	ps_cl.EnqueueWriteBuffer = note_write;
	ps_cl.GetEventInfo = fail_first_write;
	FAILS(try_load(&setup, halves, COUNT(halves)), EIO);
	MENTIONS("CL_OUT_OF_RESOURCES");
	CHECK_EQ(writes, 2);
}
