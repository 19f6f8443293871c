/* SPDX-License-Identifier: MIT */
/*
 * The scheduler decides which lane moves which piece, and keeps the accounts of every transfer.
 * Each function takes the queue's lock, unless its name says that the caller holds it.
 */
#ifndef PS_ENGINE_RUN_SCHEDULE_H
#define PS_ENGINE_RUN_SCHEDULE_H

#include "engine/run/queue.h"

/* A claim is a piece that a lane has taken. Its transfer cannot end until it has been retired. */
struct ps_claim {
	struct pinstage_transfer *transfer;
	struct ps_segment *segment;
	enum ps_save_phase phase;
	bool has_turn; /* The claim has a serial transfer's one turn. */
	bool queued;
	bool copied;
	struct ps_piece piece;
};

enum ps_claim_result {
	PS_CLAIMED,
	PS_NO_WORK, /* The lane will be woken when there is work. */
	PS_CLOSING,
};

/* Says how many lanes the running transfers want, and wakes at most so many that are idle. */
void ps_schedule_wake_lanes_locked(struct pinstage_queue *queue, unsigned int most);

/* Lets a transfer run, and wakes lanes. Starting new lanes is left to ps_lanes_start(). */
void ps_schedule_start_locked(struct pinstage_transfer *transfer);

/* Stops handing out pieces. The transfer ends when those in slots have been retired. */
void ps_schedule_stop(struct pinstage_transfer *transfer, const struct ps_error *error);

/* Stops the transfer with this thread's last error. */
void ps_schedule_fail(struct pinstage_transfer *transfer, int err);

/*
 * Plans the next piece into a slot or a save buffer. Only a buffered piece keeps to the preferred
 * size.
 */
enum ps_claim_result ps_schedule_claim(struct ps_lane_shared *shared, char *slot,
				       uint64_t slot_bytes, uint64_t preferred_bytes,
				       struct ps_claim *claim);

/* The copies of a piece are on the queue's stream. */
void ps_schedule_queued(struct ps_claim *claim);

/*
 * A save has no more use for the piece's source. Another lane may now write the piece from a save
 * buffer.
 */
void ps_schedule_copied(struct ps_claim *claim);

/* A sequential file has ended after so many bytes of the piece, and so does the transfer. */
void ps_schedule_shorten(struct ps_claim *claim, uint64_t bytes);

/*
 * A pipe has stalled after so many bytes of the piece. The piece ends there, and the rest of the
 * transfer waits at the waiter, which resumes it.
 */
void ps_schedule_stall(struct ps_claim *claim, uint64_t bytes, struct pollfd pipe);
void ps_schedule_resume_locked(struct pinstage_transfer *transfer);

/* Each of these two ends a claim, after which its transfer may be gone. */
void ps_schedule_retire(struct ps_claim *claim, bool delivered);
/* The piece's bytes go the buffered way instead. */
void ps_schedule_unmappable(struct ps_claim *claim);

#endif
