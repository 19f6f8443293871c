/* SPDX-License-Identifier: MIT */
/* Streams: a thread each, which does the work in order. */
#include "libcuda/standin.h"

#include <signal.h>
#include <stdlib.h>
#include <time.h>

#define SECOND_NS UINT64_C(1000000000)

/* Long enough for a program that does not wait to spoil the source or miss the result. */
#define LATENCY_NS 300000

struct CUstream_st {
	LIST_ENTRY(CUstream_st) link;
	CUcontext context;
	bool blocking; /* it takes turns with the legacy stream */
	bool destroyed;
	bool capturing;		   /* into a graph, which can hold no work here */
	STAILQ_HEAD(, work) queue; /* work leaves it once it is complete */
	pthread_cond_t filled;
};

static LIST_HEAD(, CUstream_st) streams;
static pthread_cond_t progress = PTHREAD_COND_INITIALIZER;
static uint64_t last_ticket;

static uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * SECOND_NS + (uint64_t)now.tv_nsec;
}

static bool has_work_up_to(CUstream stream, uint64_t ticket)
{
	return !STAILQ_EMPTY(&stream->queue) && STAILQ_FIRST(&stream->queue)->ticket <= ticket;
}

static bool take_turns(CUstream one, CUstream other)
{
	CUstream legacy = one->context->legacy;

	return one->context == other->context && one->blocking && other->blocking &&
	       (one == legacy || other == legacy);
}

static bool may_start(CUstream stream, const struct work *work)
{
	if (settings.hold_copies && work->holdable)
		return false;
	for (CUstream other = LIST_FIRST(&streams); other; other = LIST_NEXT(other, link))
		if (take_turns(stream, other) && has_work_up_to(other, work->ticket - 1))
			return false;
	return !work->awaited_ticket || !ticket_pending(work->awaited_ticket);
}

static void perform(struct work *work)
{
	struct timespec start = { .tv_sec = (time_t)(work->not_before_ns / SECOND_NS),
				  .tv_nsec = (long)(work->not_before_ns % SECOND_NS) };

	pthread_mutex_unlock(&lock);
	if (now_ns() < work->not_before_ns)
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &start, NULL);
	work->run(work);
	pthread_mutex_lock(&lock);
}

static void complete_first(CUstream stream)
{
	struct work *work = STAILQ_FIRST(&stream->queue);

	while (!settings.broken && !may_start(stream, work))
		pthread_cond_wait(&progress, &lock);
	if (work->run && !settings.broken)
		perform(work);
	if (work->counted) {
		side_count_copies(&work->copy.to, -1);
		side_count_copies(&work->copy.from, -1);
	}
	STAILQ_REMOVE_HEAD(&stream->queue, link);
	free(work);
	streams_wake();
}

static void *serve(void *argument)
{
	CUstream stream = argument;

	pthread_mutex_lock(&lock);
	while (!stream->destroyed || !STAILQ_EMPTY(&stream->queue)) {
		if (STAILQ_EMPTY(&stream->queue))
			pthread_cond_wait(&stream->filled, &lock);
		else
			complete_first(stream);
	}
	LIST_REMOVE(stream, link);
	pthread_cond_destroy(&stream->filled);
	free(stream);
	pthread_mutex_unlock(&lock);
	return NULL;
}

CUstream stream_create(CUcontext context, bool blocking)
{
	CUstream stream = allocate(sizeof(*stream));
	sigset_t all, before;
	pthread_t thread;

	stream->context = context;
	stream->blocking = blocking;
	STAILQ_INIT(&stream->queue);
	pthread_cond_init(&stream->filled, NULL);
	LIST_INSERT_HEAD(&streams, stream, link);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	if (pthread_create(&thread, NULL, serve, stream))
		die("cannot start a thread");
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	pthread_detach(thread);
	return stream;
}

void stream_destroy(CUstream stream)
{
	stream->destroyed = true;
	pthread_cond_signal(&stream->filled);
}

static CUstream find(CUstream handle)
{
	if (!handle || handle == CU_STREAM_LEGACY)
		return context_current()->legacy;
	for (CUstream stream = LIST_FIRST(&streams); stream; stream = LIST_NEXT(stream, link))
		if (stream == handle && !stream->destroyed)
			return stream;
	die("%p is not a live stream", (void *)handle);
}

static CUstream find_in_context(CUstream handle)
{
	CUstream stream = find(handle);

	context_require(stream->context, "stream");
	return stream;
}

CUcontext stream_context(CUstream stream)
{
	return find(stream)->context;
}

uint64_t stream_submit(CUstream stream, struct work *work)
{
	stream = find_in_context(stream);
	if (stream->capturing)
		die("the stream is being captured, so this work would not run");
	work->ticket = ++last_ticket;
	work->not_before_ns = now_ns() + LATENCY_NS;
	STAILQ_INSERT_TAIL(&stream->queue, work, link);
	pthread_cond_signal(&stream->filled);
	return work->ticket;
}

void stream_submit_counted(CUstream stream, struct work *work)
{
	work->counted = true;
	side_count_copies(&work->copy.to, 1);
	side_count_copies(&work->copy.from, 1);
	stream_submit(stream, work);
}

uint64_t stream_submit_marker(CUstream stream)
{
	return stream_submit(stream, allocate(sizeof(struct work)));
}

bool ticket_pending(uint64_t ticket)
{
	for (CUstream stream = LIST_FIRST(&streams); stream; stream = LIST_NEXT(stream, link))
		for (struct work *work = STAILQ_FIRST(&stream->queue);
		     work && work->ticket <= ticket; work = STAILQ_NEXT(work, link))
			if (work->ticket == ticket)
				return true;
	return false;
}

void ticket_wait(uint64_t ticket)
{
	while (ticket_pending(ticket))
		pthread_cond_wait(&progress, &lock);
}

static bool belongs_to(CUstream stream, CUcontext context)
{
	return stream->context == context || stream->context->primary == context;
}

bool streams_capturing(CUcontext context)
{
	for (CUstream stream = LIST_FIRST(&streams); stream; stream = LIST_NEXT(stream, link))
		if (stream->capturing && belongs_to(stream, context))
			return true;
	return false;
}

static bool busy(CUcontext context, uint64_t ticket)
{
	for (CUstream stream = LIST_FIRST(&streams); stream; stream = LIST_NEXT(stream, link))
		if ((!context || belongs_to(stream, context)) && has_work_up_to(stream, ticket))
			return true;
	return false;
}

void streams_drain(CUcontext context)
{
	uint64_t ticket = last_ticket;

	while (busy(context, ticket))
		pthread_cond_wait(&progress, &lock);
}

void streams_wake(void)
{
	pthread_cond_broadcast(&progress);
}

unsigned streams_count_copies(void)
{
	unsigned copies = 0;

	for (CUstream stream = LIST_FIRST(&streams); stream; stream = LIST_NEXT(stream, link))
		for (struct work *w = STAILQ_FIRST(&stream->queue); w; w = STAILQ_NEXT(w, link))
			copies += w->holdable;
	return copies;
}

static CUstream create_for_caller(unsigned flags)
{
	ledger_add(context_current(), STREAMS, 1);
	return stream_create(context_current(), !(flags & CU_STREAM_NON_BLOCKING));
}

CUresult cuStreamCreate(CUstream *phStream, unsigned Flags)
{
	ENTER(StreamCreate, CALL_IN_CONTEXT);
	*phStream = create_for_caller(Flags);
	return CUDA_SUCCESS;
}

/* The driver clamps any priority to its range, and promises no order by it. */
CUresult cuStreamCreateWithPriority(CUstream *phStream, unsigned flags, int priority)
{
	ENTER(StreamCreateWithPriority, CALL_IN_CONTEXT);
	(void)priority;
	*phStream = create_for_caller(flags);
	return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream hStream)
{
	ENTER(StreamDestroy, CALL_CLEAN_UP);
	if (find_in_context(hStream) == context_current()->legacy)
		die("the legacy stream cannot be destroyed");
	stream_destroy(hStream);
	ledger_add(context_current(), STREAMS, -1);
	return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream hStream, CUcontext *pctx)
{
	ENTER(StreamGetCtx, CALL_ANYWHERE);
	*pctx = find(hStream)->context;
	return CUDA_SUCCESS;
}

CUresult cuStreamQuery(CUstream hStream)
{
	ENTER(StreamQuery, CALL_IN_CONTEXT);
	return STAILQ_EMPTY(&find_in_context(hStream)->queue) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuStreamSynchronize(CUstream hStream)
{
	ENTER(StreamSynchronize, CALL_IN_CONTEXT);
	ticket_wait(stream_submit_marker(hStream));
	return completion_result();
}

static void call_host_function(struct work *work)
{
	work->host_function(work->argument);
}

CUresult cuLaunchHostFunc(CUstream hStream, CUhostFn fn, void *userData)
{
	ENTER(LaunchHostFunc, CALL_IN_CONTEXT);
	struct work *work = allocate(sizeof(*work));

	work->run = call_host_function;
	work->host_function = fn;
	work->argument = userData;
	stream_submit(hStream, work);
	return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream hStream, CUstreamCaptureMode mode)
{
	ENTER(StreamBeginCapture, CALL_IN_CONTEXT);
	(void)mode;
	find_in_context(hStream)->capturing = true;
	return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream hStream, CUstreamCaptureStatus *captureStatus)
{
	ENTER(StreamIsCapturing, CALL_IN_CONTEXT);
	*captureStatus = find_in_context(hStream)->capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE
							     : CU_STREAM_CAPTURE_STATUS_NONE;
	return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream hStream, CUgraph *phGraph)
{
	ENTER(StreamEndCapture, CALL_IN_CONTEXT);
	if (!find_in_context(hStream)->capturing)
		die("the stream is not being captured");
	hStream->capturing = false;
	*phGraph = allocate(1);
	return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph hGraph)
{
	ENTER(GraphDestroy, CALL_ANYWHERE);
	free(hGraph);
	return CUDA_SUCCESS;
}
