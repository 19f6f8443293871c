/* SPDX-License-Identifier: MIT */
/* These functions start and free transfers. */
#ifndef PS_ENGINE_SUBMIT_H
#define PS_ENGINE_SUBMIT_H

#include "engine/run/queue.h"

/* Starts a job whose items have their routes. The transfer owns it, unless it has a FIFO group. */
int ps_transfer_start(struct pinstage_queue *queue, struct ps_job *job,
		      struct pinstage_transfer **out);

/* Frees a transfer that has ended. */
void ps_transfer_free(struct pinstage_transfer *transfer);

#endif
