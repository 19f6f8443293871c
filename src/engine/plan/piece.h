/* SPDX-License-Identifier: MIT */
/*
 * The second half of the planner cuts a segment into pieces, each of which fits a slot and lists
 * its own steps. The planner makes no system or driver call, and never reads a file or a slot.
 */
#ifndef PS_ENGINE_PLAN_PIECE_H
#define PS_ENGINE_PLAN_PIECE_H

#include "device/kernels/table.h"
#include "engine/plan/segment.h"

/*
 * A piece has enough scattered pages to be worth a copy's overhead, and enough entries for a
 * kernel.
 */
#define PS_PIECE_REQUESTS 1024
#define PS_PIECE_COPY_OPS 4096

/* A kernel, with its table, costs about as much as so many copies. */
#define PS_WORTH_A_KERNEL 8

/* A codec's kernel finds a status word after the table, and then its parameters. */
#define PS_STATUS_BYTES 16

enum ps_step {
	PS_STEP_END,
	PS_STEP_MAP, /* Opens a window on the page cache. */
	PS_STEP_READ,
	PS_STEP_CHECK_VERSIONS, /* Checks the files that were read. */
	PS_STEP_DECODE,		/* Decodes in the slot. */
	PS_STEP_COPY,		/* Crosses the link, with any kernel. */
	PS_STEP_CHECK_STATUS,	/* Checks that kernel's status. */
	PS_STEP_ENCODE,
	PS_STEP_PACK,		/* Packs blocks into the slot, in place of a copy. */
	PS_STEP_RELEASE_SOURCE, /* A save has no more use for these bytes of its buffer. */
	PS_STEP_FILL_GAP, /* Fills the gap before the piece, in a file that is written in order. */
	PS_STEP_WRITE,
};

/* A save with a pool first copies its pieces to a save buffer, and later writes them from there. */
enum ps_save_phase {
	PS_PHASE_WHOLE,
	PS_PHASE_TO_BUFFER,
	PS_PHASE_FROM_BUFFER,
};

/*
 * These rows cross the link in one copy. The strides mean nothing while there is only one row. The
 * length counts bytes in the slot, while the offset and its stride count bytes of the buffer.
 */
struct ps_copy_op {
	const struct ps_memory *memory;
	uint64_t offset;
	char *host;
	char *mirror;
	uintptr_t pinned_at; /* A kernel finds the host side here, if that is in a pin. */
	uint64_t length;
	uint64_t rows;
	uint64_t memory_stride;
	uint64_t host_stride;
	const struct ps_codec *codec; /* This is NULL once the codec has run in the slot. */
	enum ps_decoder decoder;
	/* The copy of a packed block starts here in the original. Its host side is the whole block.
	 */
	uint64_t original_offset;
};

/*
 * The requests of a mapped piece are never read, and only say how far it reaches into each file.
 * Without a pin it has one of them, and one copy, which has no host side yet.
 */
struct ps_piece {
	struct ps_segment source;
	char *slot;
	uint64_t used; /* The piece takes this much of the slot at its fullest. */
	/* The table is in the slot, or NULL if no kernel is of use. */
	struct ps_kernel_entry *table;
	const struct ps_codec *device_codec; /* The copies run no other codec on the device. */
	const uint32_t *status; /* That codec's status is copied back here, unless this is NULL. */
	unsigned int request_count;
	unsigned int copy_op_count;
	struct ps_request requests[PS_PIECE_REQUESTS];
	/* A cut inside a row makes two copies of one. */
	struct ps_copy_op copy_ops[PS_PIECE_COPY_OPS + 1];
};

/*
 * Takes the next piece from the front of a segment whose route is not AUTO. The slot is aligned to
 * a page, and on the direct route holds ps_plan_least_slot() of any item.
 */
void ps_plan_piece(struct ps_segment *segment, char *slot, uint64_t slot_bytes,
		   struct ps_piece *piece);

/* A unit can straddle two blocks, and a codec's table and parameters can take two more. */
static inline uint64_t ps_plan_least_slot(const struct ps_item *item)
{
	if (ps_item_blocks(item))
		return PS_BLOCK_BYTES + 3 * ps_max(item->alignment, PS_KIB);
	if (item->decoder == PS_DECODE_ON_DEVICE)
		return 2 *
		       ps_max(2 * (uint64_t)item->alignment, 2 * (uint64_t)PS_MAX_PARAMETER_BYTES);
	return (uint64_t)item->alignment * ps_item_growth(item) * ps_min(item->unit, 2);
}

/* Returns the steps of a piece, which end with PS_STEP_END. */
const enum ps_step *ps_plan_steps(const struct ps_piece *piece, enum ps_save_phase phase);

/* Returns whether a buffered piece can end after so many bytes without dividing a unit. */
bool ps_plan_may_cut(const struct ps_piece *piece, uint64_t bytes);

/* Makes the piece end after so many bytes, which stay where they are in the slot. */
void ps_plan_cut(struct ps_piece *piece, uint64_t bytes);

#endif
