/* SPDX-License-Identifier: MIT */
/* Events: each remembers the ticket of the marker that was last recorded for it. */
#include "libcuda/standin.h"

#include <stdlib.h>

struct CUevent_st {
	LIST_ENTRY(CUevent_st) link;
	CUcontext context;
	uint64_t ticket; /* 0 until it is recorded, which counts as complete */
};

static LIST_HEAD(, CUevent_st) events;

static CUevent find(CUevent handle)
{
	for (CUevent event = LIST_FIRST(&events); event; event = LIST_NEXT(event, link))
		if (event == handle)
			return event;
	die("%p is not a live event", (void *)handle);
}

static CUevent find_in_context(CUevent handle)
{
	CUevent event = find(handle);

	context_require(event->context, "event");
	return event;
}

CUresult cuEventCreate(CUevent *phEvent, unsigned Flags)
{
	ENTER(EventCreate, CALL_IN_CONTEXT);
	CUevent event = allocate(sizeof(*event));

	(void)Flags;
	event->context = context_current();
	LIST_INSERT_HEAD(&events, event, link);
	ledger_add(event->context, EVENTS, 1);
	*phEvent = event;
	return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent hEvent)
{
	ENTER(EventDestroy, CALL_CLEAN_UP);
	CUevent event = find_in_context(hEvent);

	LIST_REMOVE(event, link);
	ledger_add(event->context, EVENTS, -1);
	free(event);
	return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream)
{
	ENTER(EventRecord, CALL_IN_CONTEXT);
	find_in_context(hEvent)->ticket = stream_submit_marker(hStream);
	return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent hEvent)
{
	ENTER(EventQuery, CALL_IN_CONTEXT);
	return ticket_pending(find_in_context(hEvent)->ticket) ? CUDA_ERROR_NOT_READY
							       : CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent hEvent)
{
	ENTER(EventSynchronize, CALL_IN_CONTEXT);
	ticket_wait(find_in_context(hEvent)->ticket);
	return completion_result();
}

CUresult cuStreamWaitEvent(CUstream hStream, CUevent hEvent, unsigned Flags)
{
	ENTER(StreamWaitEvent, CALL_IN_CONTEXT);
	struct work *work = allocate(sizeof(*work));

	(void)Flags;
	work->awaited_ticket = find(hEvent)->ticket;
	stream_submit(hStream, work);
	return CUDA_SUCCESS;
}
