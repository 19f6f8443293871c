/* SPDX-License-Identifier: MIT */
/* This file has the calls on a transfer that has been submitted. */
#include "base/sized.h"
#include "base/thread.h"
#include "engine/run/schedule.h"
#include "engine/submit.h"

#include <sys/eventfd.h>

static bool has_ended(const struct pinstage_transfer *transfer, uint32_t unused)
{
	(void)unused;
	return transfer->state == PS_ENDED;
}

static bool has_arrived(const struct pinstage_transfer *transfer, uint32_t group)
{
	return transfer->state != PS_PARKED && !transfer->job->groups[group].left;
}

static bool has_copied_all(const struct pinstage_transfer *transfer, uint32_t unused)
{
	(void)unused;
	return transfer->state != PS_PARKED && !transfer->progress.uncopied;
}

static bool has_queued_all(const struct pinstage_transfer *transfer, uint32_t unused)
{
	(void)unused;
	return transfer->state == PS_RUNNING && !transfer->progress.unqueued &&
	       !transfer->error.code;
}

/*
 * Returns 1 once the condition holds, or else the result of a transfer that has ended without it.
 */
static int wait_until(struct pinstage_transfer *transfer,
		      bool (*holds)(const struct pinstage_transfer *, uint32_t), uint32_t argument,
		      int64_t timeout_ns)
{
	pthread_mutex_t *lock = &transfer->queue->lock;
	uint64_t deadline = ps_deadline(timeout_ns);
	int result;

	pthread_mutex_lock(lock);
	for (;;) {
		if (holds && holds(transfer, argument))
			result = 1;
		else if (transfer->state == PS_ENDED)
			result = ps_error_raise(&transfer->error);
		else if (ps_wait_until(&transfer->changed, lock, deadline))
			continue;
		else
			result = ps_fail(ETIMEDOUT, "the transfer is still running; wait again");
		break;
	}
	pthread_mutex_unlock(lock);
	return result;
}

int pinstage_transfer_wait(struct pinstage_transfer *transfer, int64_t timeout_ns)
{
	int err = ps_check(transfer);

	return err ? err : wait_until(transfer, NULL, 0, timeout_ns);
}

int pinstage_transfer_wait_group(struct pinstage_transfer *transfer, uint32_t group,
				 int64_t timeout_ns)
{
	int err = ps_check(transfer);

	if (err)
		return err;
	if (!group || group >= transfer->job->group_count || !transfer->job->groups[group].used)
		return ps_fail(ERANGE, "no extent of the transfer is in group %u", group);
	err = wait_until(transfer, has_arrived, group, timeout_ns);
	return err < 0 ? err : 0;
}

int pinstage_transfer_wait_reusable(struct pinstage_transfer *transfer, int64_t timeout_ns)
{
	int err = ps_check(transfer);

	if (err)
		return err;
	if (transfer->job->direction == PS_TO_DEVICE)
		return ps_fail(EINVAL, "a load has no source to reuse; use pinstage_transfer_wait");
	err = wait_until(transfer, has_copied_all, 0, timeout_ns);
	return err < 0 ? err : 0;
}

int pinstage_transfer_precede(struct pinstage_transfer *transfer, struct pinstage_stream *stream,
			      int64_t timeout_ns)
{
	int err = ps_check(transfer);

	if (!err)
		err = ps_stream_check(stream, transfer->queue->device);
	if (!err)
		err = wait_until(transfer, has_queued_all, 0, timeout_ns);
	if (err != 1)
		return err;
	return ps_link_precede(&transfer->queue->link, transfer->job->direction,
			       transfer->job->decodes_on_device, stream->native);
}

int pinstage_transfer_get_fd(struct pinstage_transfer *transfer, int *fd)
{
	int err = fd ? ps_check(transfer) : ps_fail_null("the out-pointer");

	if (err)
		return err;
	pthread_mutex_lock(&transfer->queue->lock);
	if (transfer->ended_fd < 0)
		transfer->ended_fd =
			eventfd(transfer->state == PS_ENDED, EFD_CLOEXEC | EFD_NONBLOCK);
	if (transfer->ended_fd < 0)
		err = ps_fail_errno(errno, "cannot make a descriptor for the transfer");
	else
		*fd = transfer->ended_fd;
	pthread_mutex_unlock(&transfer->queue->lock);
	return err;
}

int pinstage_transfer_query(const struct pinstage_transfer *transfer,
			    struct pinstage_transfer_info *info)
{
	struct pinstage_transfer_info ours;
	int err = ps_check(transfer);

	if (err)
		return err;
	pthread_mutex_lock(&transfer->queue->lock);
	ours = transfer->info;
	if (transfer->state != PS_ENDED)
		ours.elapsed_ns = ps_now() - transfer->job->begun_at;
	pthread_mutex_unlock(&transfer->queue->lock);
	return ps_sized_export(info, &ours, PS_SIZED(transfer_info));
}

void pinstage_transfer_cancel(struct pinstage_transfer *transfer)
{
	static const struct ps_error cancelled = { -ECANCELED, "the transfer was cancelled" };

	if (transfer && !ps_object_inherited(&transfer->object))
		ps_schedule_stop(transfer, &cancelled);
}

/* Leaves the thread's last error alone, so that a caller can clean up and then report. */
void pinstage_transfer_release(struct pinstage_transfer *transfer)
{
	if (!transfer || !ps_object_drop(&transfer->object))
		return;
	pinstage_transfer_cancel(transfer);
	wait_until(transfer, has_ended, 0, PINSTAGE_FOREVER);
	ps_transfer_free(transfer);
}
