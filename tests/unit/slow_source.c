/* SPDX-License-Identifier: MIT */
/* A source that answers late and out of order, as a server does, and has no descriptor to poll. */
#include "base/thread.h"
#include "source/channels.h"

#include <criterion/criterion.h>
#include <pinstage.h>
#include <stdlib.h>
#include <string.h>

#define FILE_BYTES (3 * PS_MIB)
#define LONGEST_DELAY (400 * PS_MICROSECOND)

struct slow_file {
	struct pinstage_file base;
	uint64_t bad_offset; /* a request that covers it fails */
	atomic_bool replaced;
	atomic_uint pending;   /* requests that have not been handed back */
	atomic_uint overtaken; /* requests that were handed back before an earlier one */
};

struct slow_channel {
	struct ps_channel base;
	struct ps_request_list waiting; /* oldest first */
	uint64_t next_answer;
	unsigned int seed;
};

static uint8_t byte_at(uint64_t offset)
{
	return (uint8_t)(offset * 2654435761U >> 13);
}

static int open_channel(struct ps_channel *base)
{
	TAILQ_INIT(&((struct slow_channel *)base)->waiting);
	return 0;
}

static void queue_requests(struct ps_channel *base, struct ps_request *requests, unsigned int count)
{
	struct slow_channel *channel = (struct slow_channel *)base;

	for (unsigned int i = 0; i < count; i++) {
		((struct slow_file *)requests[i].file)->pending++;
		TAILQ_INSERT_TAIL(&channel->waiting, &requests[i], link);
	}
	channel->next_answer = ps_now() + (uint64_t)rand_r(&channel->seed) % LONGEST_DELAY;
}

static void answer(struct slow_channel *channel, struct ps_request *request)
{
	struct slow_file *file = (struct slow_file *)request->file;

	if (file->bad_offset - request->offset < request->length)
		request->errnum = EHOSTDOWN;
	for (; !request->errnum && request->done < request->length; request->done++)
		request->data[request->done] = (char)byte_at(request->offset + request->done);
	file->overtaken += request != TAILQ_FIRST(&channel->waiting);
	file->pending--;
	TAILQ_REMOVE(&channel->waiting, request, link);
	ps_channel_finish(&channel->base, request);
}

/* Answers the newest request, and each of the others with even odds. */
static bool answer_some(struct ps_channel *base)
{
	struct slow_channel *channel = (struct slow_channel *)base;
	struct ps_request *request = TAILQ_LAST(&channel->waiting, ps_request_list), *before;

	if (ps_now() < channel->next_answer)
		return false;
	for (bool newest = true; request; request = before, newest = false) {
		before = TAILQ_PREV(request, ps_request_list, link);
		if (newest || rand_r(&channel->seed) % 2)
			answer(channel, request);
	}
	channel->next_answer = ps_now() + (uint64_t)rand_r(&channel->seed) % LONGEST_DELAY;
	return false;
}

static unsigned int watch_clock(const struct ps_channel *base, struct pollfd *fds,
				uint64_t *deadline)
{
	const struct slow_channel *channel = (const struct slow_channel *)base;

	(void)fds;
	if (!TAILQ_EMPTY(&channel->waiting))
		*deadline = ps_min(*deadline, channel->next_answer);
	return 0;
}

static int get_size(struct pinstage_file *file, uint64_t *bytes)
{
	*bytes = file->bytes;
	return 0;
}

static int check_version(struct pinstage_file *file, uint64_t launched_at, uint64_t bytes,
			 uint64_t end)
{
	(void)launched_at, (void)bytes, (void)end;
	return ((struct slow_file *)file)->replaced ? ps_fail(ESTALE, "it was replaced") : 0;
}

static void close_file(struct pinstage_file *file)
{
	cr_expect_eq(((struct slow_file *)file)->pending, 0);
}

static const struct ps_source slow_source = {
	.channel_bytes = sizeof(struct slow_channel),
	.open_channel = open_channel,
	.queue = queue_requests,
	.commit = answer_some,
	.watch = watch_clock,
	.size = get_size,
	.check_version = check_version,
	.close = close_file,
};

static struct slow_file file;
static struct pinstage_device *host;
static struct pinstage_queue *queue;
static struct pinstage_buffer *buffer;
static uint16_t memory[FILE_BYTES];

static void set_up(void)
{
	const struct pinstage_queue_options small = { .struct_size = sizeof(small),
						      .max_pinned_bytes = 128 * PS_KIB };

	ps_file_init(&file.base, &slow_source, "slow", 0);
	file.base.readable = true;
	file.base.bytes = FILE_BYTES;
	file.bad_offset = UINT64_MAX;
	cr_assert_eq(pinstage_device_open("host", &host), 0);
	cr_assert_eq(pinstage_queue_create(host, &small, &queue), 0);
	cr_assert_eq(pinstage_buffer_wrap_host(host, memory, sizeof(memory), &buffer), 0);
}

static void tear_down(void)
{
	pinstage_file_release(&file.base);
	pinstage_buffer_release(buffer);
	pinstage_queue_release(queue);
	pinstage_device_release(host);
}

TestSuite(slow_source, .init = set_up, .fini = tear_down);

/* Every other row of the file, widened. The mapped route is asked for, which the source lacks. */
static struct pinstage_transfer *start_load(void)
{
	const struct pinstage_transfer_options options = { .struct_size = sizeof(options),
							   .route = PINSTAGE_ROUTE_MAPPED };
	const struct pinstage_extent rows = { .struct_size = sizeof(rows),
					      .file = &file.base,
					      .buffer = buffer,
					      .length = 1000,
					      .rows = FILE_BYTES / 2000,
					      .file_row_stride = 2000,
					      .conversion = PINSTAGE_CONVERT_U8_TO_16 };
	struct pinstage_transfer *transfer;

	cr_assert_eq(pinstage_transfer_load(queue, &rows, 1, &options, &transfer), 0);
	return transfer;
}

/* Once a transfer has ended, no request may be left to touch its memory. */
static int end_load(struct pinstage_transfer *transfer)
{
	int err = pinstage_transfer_wait(transfer, PINSTAGE_FOREVER);

	cr_assert_eq(file.pending, 0);
	pinstage_transfer_release(transfer);
	return err;
}

Test(slow_source, ranges_that_come_back_in_any_order_arrive_in_their_places)
{
	cr_assert_eq(end_load(start_load()), 0);
	cr_assert_gt(file.overtaken, 0);
	for (uint64_t i = 0; i < FILE_BYTES / 2000 * 1000; i++)
		if (memory[i] != byte_at(i / 1000 * 2000 + i % 1000))
			cr_assert_fail("element %" PRIu64 " is wrong", i);
}

Test(slow_source, one_failed_request_fails_the_load_once_the_others_are_back)
{
	file.bad_offset = 500 * UINT64_C(2000);
	cr_assert_eq(end_load(start_load()), -EHOSTDOWN);
	cr_assert_not_null(strstr(pinstage_last_error(), "cannot read slow at offset 1000000"));
}

Test(slow_source, a_new_version_fails_the_load)
{
	file.replaced = true;
	cr_assert_eq(end_load(start_load()), -ESTALE);
}

Test(slow_source, a_cancelled_load_waits_for_its_requests)
{
	struct pinstage_transfer *transfer = start_load();
	int err;

	pinstage_transfer_cancel(transfer);
	err = end_load(transfer);
	cr_assert(err == -ECANCELED || !err);
}
