/* SPDX-License-Identifier: MIT */
/* The list of an OpenCL queue's commands, where a second lane acts during a call of the driver. */
#include "device/opencl/commands.h"

#include <criterion/criterion.h>
#include <errno.h>

struct fake_event {
	cl_int status;
	int releases;
};

static struct ps_opencl_device opencl = { .commands_lock = PTHREAD_MUTEX_INITIALIZER,
					  .commands = STAILQ_HEAD_INITIALIZER(opencl.commands) };
static struct fake_event events[2];
static void (*other_lane)(void); /* runs once, within a call of the driver */
static int calls_before_it;
static cl_int query_result;

static void enter_driver(void)
{
	void (*act)(void) = other_lane;

	cr_assert_eq(pthread_mutex_trylock(&opencl.commands_lock), 0, "other lanes must wait");
	pthread_mutex_unlock(&opencl.commands_lock);
	if (!act || calls_before_it-- > 0)
		return;
	other_lane = NULL;
	act();
}

static int enqueue(struct pinstage_device *device, const void *what, cl_command_queue queue,
		   cl_event *event)
{
	(void)device;
	(void)queue;
	*event = (cl_event)what;
	enter_driver();
	return what ? 0 : -EIO;
}

static cl_int CL_API_CALL get_event_info(cl_event event, cl_event_info name, size_t size,
					 void *value, size_t *needed)
{
	const struct fake_event *fake = (struct fake_event *)event;

	(void)name;
	(void)size;
	(void)needed;
	enter_driver();
	cr_assert_eq(fake->releases, 0, "the event was released while the driver had it");
	*(cl_int *)value = fake->status;
	return query_result;
}

static cl_int CL_API_CALL wait_for_events(cl_uint count, const cl_event *awaited)
{
	(void)count;
	(void)awaited;
	enter_driver();
	return CL_SUCCESS;
}

static cl_int CL_API_CALL finish_queue(cl_command_queue queue)
{
	(void)queue;
	enter_driver();
	return CL_SUCCESS;
}

static cl_int CL_API_CALL release_event(cl_event event)
{
	enter_driver();
	((struct fake_event *)event)->releases++;
	return CL_SUCCESS;
}

static void play_driver(void)
{
	ps_cl.GetEventInfo = get_event_info;
	ps_cl.WaitForEvents = wait_for_events;
	ps_cl.Finish = finish_queue;
	ps_cl.ReleaseEvent = release_event;
}

TestSuite(opencl_commands, .init = play_driver);

static void queue_command(size_t index, cl_int status)
{
	events[index].status = status;
	cr_assert_eq(ps_opencl_enqueue_watched(&opencl.common, enqueue, &events[index], NULL), 0);
}

static cl_int reap(void)
{
	return ps_opencl_reap_commands(&opencl.common);
}

static void see_the_failure(void)
{
	cr_assert_eq(reap(), CL_OUT_OF_RESOURCES);
}

Test(opencl_commands, two_lanes_that_ask_at_once_both_see_a_failure)
{
	queue_command(0, CL_OUT_OF_RESOURCES);
	queue_command(1, CL_COMPLETE);
	other_lane = see_the_failure;
	see_the_failure();
	cr_assert(!other_lane && events[0].releases == 1 && events[1].releases == 1);
}

Test(opencl_commands, a_failure_is_seen_while_another_lane_releases_its_event)
{
	queue_command(0, CL_OUT_OF_RESOURCES);
	other_lane = see_the_failure;
	calls_before_it = 1;
	see_the_failure();
	cr_assert(!other_lane);
}

Test(opencl_commands, a_failure_that_another_lane_finds_meanwhile_is_seen)
{
	queue_command(0, CL_COMPLETE);
	queue_command(1, CL_OUT_OF_RESOURCES);
	other_lane = see_the_failure;
	see_the_failure();
}

Test(opencl_commands, a_later_command_that_still_runs_hides_no_failure)
{
	queue_command(0, CL_OUT_OF_RESOURCES);
	queue_command(1, CL_RUNNING);
	see_the_failure();
	ps_opencl_drop_commands(&opencl.common);
}

Test(opencl_commands, a_command_whose_status_is_refused_stays_until_a_drain_waits_for_it)
{
	queue_command(0, CL_COMPLETE);
	query_result = CL_OUT_OF_HOST_MEMORY;
	cr_assert_eq(reap(), CL_OUT_OF_HOST_MEMORY);
	cr_assert_eq(events[0].releases, 0);
	ps_opencl_drain(&opencl.common, NULL);
	cr_assert_eq(events[0].releases, 1);
	cr_assert_eq(reap(), CL_SUCCESS);
}

static void reap_and_queue_another(void)
{
	cr_assert_eq(reap(), CL_SUCCESS);
	queue_command(1, CL_RUNNING);
}

Test(opencl_commands, a_command_that_two_lanes_see_end_takes_no_other_with_it)
{
	queue_command(0, CL_COMPLETE);
	other_lane = reap_and_queue_another;
	cr_assert_eq(reap(), CL_SUCCESS);
	cr_assert(events[0].releases == 1 && events[1].releases == 0);
	events[1].status = CL_OUT_OF_RESOURCES;
	see_the_failure();
}

static void queue_one_that_completes(void)
{
	queue_command(1, CL_COMPLETE);
}

Test(opencl_commands, a_failure_is_seen_behind_a_command_that_overtook_it_in_the_list)
{
	other_lane = queue_one_that_completes;
	queue_command(0, CL_OUT_OF_RESOURCES);
	see_the_failure();
	cr_assert(events[0].releases == 1 && events[1].releases == 1);
}

Test(opencl_commands, a_refused_command_is_not_kept_and_a_running_one_is_until_the_end)
{
	cr_assert_eq(ps_opencl_enqueue_watched(&opencl.common, enqueue, NULL, NULL), -EIO);
	queue_command(0, CL_RUNNING);
	cr_assert_eq(reap(), CL_SUCCESS);
	cr_assert_eq(events[0].releases, 0);
	ps_opencl_drop_commands(&opencl.common);
	cr_assert_eq(events[0].releases, 1);
}
