/* SPDX-License-Identifier: MIT */
/* What a consumer spends on a batch that is already there. */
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
#define STEP_SECONDS 200e-6 /* in which the loader refills the ring and falls asleep */

struct taker {
	struct pinstage_loader *loader;
	struct kernel *kernel; /* that the stream belongs to, on OpenCL */
	struct pinstage_stream *stream;
	bool puts_back; /* within the time */
	double seconds[WARM_UP + TAKES];
};

/* The stream that this benchmark's kernels run on. The host has none. */
static int open_stream(const struct rig *rig, struct taker *taker, struct trial *trial)
{
	int status;

	if (rig->device_info.backend == PINSTAGE_BACKEND_HOST)
		return STATUS_OK;
	if (rig->device_info.backend == PINSTAGE_BACKEND_CUDA)
		return check(pinstage_stream_wrap_cuda(rig->device, NULL, &taker->stream));
	status = kernel_open(rig->device, &copy_source, &taker->kernel, &trial->impossible);
	if (status || trial->impossible)
		return status;
	return check(pinstage_stream_wrap_opencl(rig->device, kernel_opencl_queue(taker->kernel),
						 &taker->stream));
}

/* Busy, as a training loop is. After a sleep, the time would be that of waking a core. */
static void step(void)
{
	double end = meter_clock() + STEP_SECONDS;

	while (meter_clock() < end)
		continue;
}

/* Gives the library's result, which is -ETIMEDOUT if the batch was not there yet. */
static int take_once(const struct taker *taker, double *seconds)
{
	struct pinstage_batch *batch = NULL;
	double start = meter_clock();
	int err = pinstage_loader_next(taker->loader, 0, &batch);

	*seconds = meter_clock() - start;
	if (err)
		return err;
	err = pinstage_batch_put(batch, taker->stream);
	if (taker->puts_back)
		*seconds = meter_clock() - start;
	if (err)
		pinstage_batch_put(batch, NULL);
	return err;
}

static int take_all(struct taker *taker, struct trial *trial)
{
	double *seconds = taker->seconds + WARM_UP;

	for (size_t taken = 0; taken < WARM_UP + TAKES; step()) {
		int err = take_once(taker, &taker->seconds[taken]);

		if (interrupted() || (err != -ETIMEDOUT && check(err)))
			return STATUS_FAILED;
		taken += !err;
	}
	sort_seconds(seconds, TAKES);
	trial->cost.seconds = seconds[TAKES / 2];
	trial->takes.p99_seconds = seconds[TAKES - TAKES / 100 - 1];
	for (size_t i = 0; i < TAKES; i++)
		trial->takes.mean_seconds += seconds[i] / TAKES;
	trial->takes.behind_stream = taker->stream;
	return STATUS_OK;
}

static int verify_next(const struct taker *taker, const struct pinstage_field *field)
{
	struct pinstage_batch_info info = { .struct_size = sizeof(info) };
	struct pinstage_batch_field_info data = { .struct_size = sizeof(data) };
	struct pinstage_batch *batch = NULL;
	struct records records;
	int status = records_open(&records, field);

	if (!status)
		status = check(pinstage_loader_next(taker->loader, PINSTAGE_FOREVER, &batch) ||
			       pinstage_batch_query(batch, &info) ||
			       pinstage_batch_query_field(batch, 0, &data));
	if (!status)
		status = records_verify(&records, data.buffer, info.records, info.count);
	pinstage_batch_put(batch, NULL);
	records_close(&records);
	return status;
}

static int time_loader(const struct rig *rig, struct taker *taker, struct trial *trial)
{
	struct fd_path own = fd_path(rig->fd);
	const char *path = rig->path ? rig->path : own.text;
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
		.route = trial->route,
	};
	int status = check(pinstage_loader_create(rig->queue, &field, 1, &options, &taker->loader));

	if (!status)
		status = take_all(taker, trial);
	if (!status)
		status = verify_next(taker, &field);
	pinstage_loader_release(taker->loader);
	return status;
}

static int time_takes(const struct rig *rig, bool puts_back, struct trial *trial)
{
	struct taker taker = { .puts_back = puts_back };
	int status = STATUS_OK;

	if (rig->bytes < BATCH_RECORDS * RECORD_BYTES)
		trial->impossible = "there is too little of the file for one batch";
	else if (puts_back)
		status = open_stream(rig, &taker, trial);
	if (!status && !trial->impossible)
		status = time_loader(rig, &taker, trial);
	pinstage_stream_release(taker.stream);
	if (taker.kernel)
		kernel_close(taker.kernel);
	return status;
}

int try_take(const struct rig *rig, struct trial *trial)
{
	return time_takes(rig, false, trial);
}

int try_take_put(const struct rig *rig, struct trial *trial)
{
	return time_takes(rig, true, trial);
}
