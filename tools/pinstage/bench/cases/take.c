/* SPDX-License-Identifier: MIT */
/* The cases that time how long a consumer takes to get a batch that has arrived. */
#include "bench/cases/case.h"

#include "bench/kernel/copy.h"
#include "common/command.h"
#include "common/interrupt.h"
#include "common/verify/record_verify.h"

#include <errno.h>
#include <pinstage/cuda.h>

#define RECORD_BYTES UINT64_C(4096)
#define BATCH_RECORDS 6
#define TAKES 500
#define WARM_UP 100 /* more than the ring holds, so that each of its batches has been used */
#define STEP_SECONDS 200e-6 /* time for the loader to refill the ring and sleep */

struct consumer {
	struct pinstage_loader *loader;
	struct kernel *kernel; /* the stream's owner, on OpenCL */
	struct pinstage_stream *stream;
	bool puts_back; /* the timing includes putting the batch back */
	double seconds[WARM_UP + TAKES];
};

/* Opens the stream that this benchmark's kernels run on. The host has none. */
static int open_stream(const struct fixture *fixture, struct consumer *consumer,
		       struct sample *sample)
{
	int status;

	if (fixture->device_info.backend == PINSTAGE_BACKEND_HOST)
		return STATUS_OK;
	if (fixture->device_info.backend == PINSTAGE_BACKEND_CUDA)
		return check(pinstage_stream_wrap_cuda(fixture->device, NULL, &consumer->stream));
	status =
		kernel_open(fixture->device, &copy_source, &consumer->kernel, &sample->skip_reason);
	if (status || sample->skip_reason)
		return status;
	return check(pinstage_stream_wrap_opencl(
		fixture->device, kernel_opencl_queue(consumer->kernel), &consumer->stream));
}

/*
 * The wait is busy, as a training loop is. After a sleep, the time would be that of waking a core.
 */
static void spin_for_step(void)
{
	double end = monotonic_seconds() + STEP_SECONDS;

	while (monotonic_seconds() < end)
		continue;
}

/* Returns the library's result, which is -ETIMEDOUT if the batch had not arrived. */
static int take_once(const struct consumer *consumer, double *seconds)
{
	struct pinstage_batch *batch = NULL;
	double start = monotonic_seconds();
	int err = pinstage_loader_next(consumer->loader, 0, &batch);

	*seconds = monotonic_seconds() - start;
	if (err)
		return err;
	err = pinstage_batch_put(batch, consumer->stream);
	if (consumer->puts_back)
		*seconds = monotonic_seconds() - start;
	if (err)
		pinstage_batch_put(batch, NULL);
	return err;
}

static int take_all(struct consumer *consumer, struct sample *sample)
{
	double *seconds = consumer->seconds + WARM_UP;

	for (size_t taken = 0; taken < WARM_UP + TAKES; spin_for_step()) {
		int err = take_once(consumer, &consumer->seconds[taken]);

		if (interrupted() || (err != -ETIMEDOUT && check(err)))
			return STATUS_FAILED;
		taken += !err;
	}
	sort_seconds(seconds, TAKES);
	sample->cost.seconds = seconds[TAKES / 2];
	sample->takes.p99_seconds = seconds[TAKES - TAKES / 100 - 1];
	for (size_t i = 0; i < TAKES; i++)
		sample->takes.mean_seconds += seconds[i] / TAKES;
	sample->takes.behind_stream = consumer->stream;
	return STATUS_OK;
}

static int verify_next(const struct consumer *consumer, const struct pinstage_field *field)
{
	struct pinstage_batch_info info = { .struct_size = sizeof(info) };
	struct pinstage_batch_field_info data = { .struct_size = sizeof(data) };
	struct pinstage_batch *batch = NULL;
	struct records records;
	int status = records_open(&records, field);

	if (!status)
		status = check(pinstage_loader_next(consumer->loader, PINSTAGE_FOREVER, &batch) ||
			       pinstage_batch_query(batch, &info) ||
			       pinstage_batch_query_field(batch, 0, &data));
	if (!status)
		status = records_verify(&records, &data, info.records, info.count);
	pinstage_batch_put(batch, NULL);
	records_close(&records);
	return status;
}

static int time_loader(const struct fixture *fixture, struct consumer *consumer,
		       struct sample *sample)
{
	struct fd_path own = fd_path(fixture->fd);
	const char *path = fixture->path ? fixture->path : own.text;
	const struct pinstage_field field = { .struct_size = sizeof(field),
					      .flags = PINSTAGE_FIELD_ALLOW_TAIL,
					      .paths = &path,
					      .path_count = 1,
					      .record_bytes = RECORD_BYTES };
	const struct pinstage_loader_options options = {
		.struct_size = sizeof(options),
		.flags = PINSTAGE_LOADER_SHUFFLE | PINSTAGE_LOADER_ENDLESS |
			 PINSTAGE_LOADER_DROP_REMAINDER,
		.batch_size = BATCH_RECORDS,
		.route = sample->route,
	};
	int status = check(
		pinstage_loader_create(fixture->queue, &field, 1, &options, &consumer->loader));

	if (!status)
		status = take_all(consumer, sample);
	if (!status)
		status = verify_next(consumer, &field);
	pinstage_loader_release(consumer->loader);
	return status;
}

static int time_takes(const struct fixture *fixture, bool puts_back, struct sample *sample)
{
	struct consumer consumer = { .puts_back = puts_back };
	int status = STATUS_OK;

	if (fixture->bytes < BATCH_RECORDS * RECORD_BYTES)
		sample->skip_reason = "there is too little of the file for one batch";
	else if (puts_back)
		status = open_stream(fixture, &consumer, sample);
	if (!status && !sample->skip_reason)
		status = time_loader(fixture, &consumer, sample);
	pinstage_stream_release(consumer.stream);
	if (consumer.kernel)
		kernel_close(consumer.kernel);
	return status;
}

int measure_take(const struct fixture *fixture, struct sample *sample)
{
	return time_takes(fixture, false, sample);
}

int measure_take_put(const struct fixture *fixture, struct sample *sample)
{
	return time_takes(fixture, true, sample);
}
