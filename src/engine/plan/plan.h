/* SPDX-License-Identifier: MIT */
/*
 * The planner. It cuts a transfer's items into segments, each of which one lane works through on
 * one route, and a segment into pieces, each of which fits a slot. It makes no system or driver
 * call, and never looks inside a file or reads a slot.
 */
#ifndef PS_ENGINE_PLAN_PLAN_H
#define PS_ENGINE_PLAN_PLAN_H

#include "device/buffer.h"
#include "source/local/channel.h"

#include <pinstage/transfer.h>

/* Enough scattered pages to make a copy worth its overhead, and enough entries for a kernel. */
#define PS_PIECE_IO_OPS 1024
#define PS_PIECE_COPY_OPS 4096

/* A kernel, with its table, costs about as much as so many copies. */
#define PS_WORTH_A_KERNEL 8

/* The driver may copy a range this small with the CPU, even from registered memory. */
#define PS_SMALL_COPY (256 * PS_KIB)

/* All of a file that stays registered, as the host and a kernel find it. */
struct ps_pin {
	char *data;
	uintptr_t address;
};

/*
 * An extent that has been checked and is not empty. If its conversion widens, the buffer's side of
 * the box is scaled down to match the file's, here and in its copies until they are converted.
 */
struct ps_item {
	struct ps_box box;
	struct pinstage_file *file;
	struct pinstage_buffer *buffer;
	char *address;		  /* of the buffer, if buffered I/O may use it in place of a slot */
	char *mirror;		  /* where the host keeps a copy of the buffer, if it does */
	const struct ps_pin *pin; /* in place of a window, for a straight mapped range */
	uint64_t gap;		  /* a read may run through this much before a row */
	bool direct_in_place;	  /* aligned direct I/O may use the address too */
	bool on_host;
	bool saved;    /* so its requests can hold nothing but its bytes */
	bool in_order; /* it is saved to a file that may take only sequential writes */
	bool sparse;   /* it leaves out many of the pages between its ends in the file */
	uint32_t unit; /* no cut may divide one of these: an element that is converted, a pixel */
	uint32_t group;
	uint32_t alignment; /* of direct I/O, if its route may be direct */
	enum pinstage_conversion conversion;
	enum pinstage_route route; /* AUTO leaves buffered or direct open, segment by segment */
};

static inline uint64_t ps_item_whole_units(const struct ps_item *item, uint64_t bytes)
{
	return ps_round_down(bytes, item->unit);
}

/* Whether one request serves many of its rows. */
static inline bool ps_item_rows_join(const struct ps_item *item)
{
	const struct ps_box *box = &item->box;

	return box->rows > 1 && box->file.row_stride >= box->length &&
	       box->file.row_stride - box->length <= item->gap;
}

/* How many separate ranges of its file it has, which are all of one size. */
static inline uint64_t ps_item_ranges(const struct ps_item *item)
{
	return item->box.planes * (ps_item_rows_join(item) ? 1 : item->box.rows);
}

/* Who copies to and from its buffer: the host for its own, else the queue's device. */
static inline struct pinstage_device *ps_item_device(const struct ps_item *item,
						     struct pinstage_device *queue_device)
{
	return item->on_host ? item->buffer->device : queue_device;
}

/* So many bytes of consecutive items, from the nth byte of the first, as if all were packed. */
struct ps_segment {
	const struct ps_item *item;
	uint64_t nth;
	uint64_t bytes;
	enum pinstage_route route;
};

/* A read or write, and how many of its bytes belong to items. */
struct ps_io_op {
	struct ps_request request;
	uint64_t payload;
	bool sparse;
};

/* Rows that cross the link in one copy. The strides mean nothing while there is only one. */
struct ps_copy_op {
	const struct ps_memory *memory;
	uint64_t offset;
	char *host;
	char *mirror;
	uintptr_t pinned_at; /* where a kernel finds the host side, if that is in a pin */
	uint64_t length;
	uint64_t rows;
	uint64_t memory_stride;
	uint64_t host_stride;
	enum pinstage_conversion conversion;
};

/*
 * The requests of a mapped piece are never read, and only say how far it reaches into each file.
 * Without a pin it has one of them, and one copy, which has no host side yet.
 */
struct ps_piece {
	struct ps_segment source;
	char *slot;
	uint64_t used; /* of the slot, at its fullest */
	struct ps_kernel_entry
		*table; /* room there for an entry a copy, if a kernel may be of use */
	unsigned int io_op_count;
	unsigned int copy_op_count;
	struct ps_io_op io_ops[PS_PIECE_IO_OPS];
	struct ps_copy_op copy_ops[PS_PIECE_COPY_OPS + 1]; /* a cut inside a row makes two of one */
};

/* Drops bytes from the front of a segment. */
void ps_segment_skip(struct ps_segment *segment, uint64_t bytes);

/* Bytes of the segment that lie in its first item. */
uint64_t ps_segment_head(const struct ps_segment *segment);

/*
 * Takes the next segment from the front of all that is left. It has at most limit bytes, or window
 * bytes if it needs one; such an item is cut evenly, so that no window is under half of that.
 */
struct ps_segment ps_plan_segment(struct ps_segment *rest, uint64_t limit, uint64_t window);

/*
 * Takes the next piece from the front of a segment whose route is not AUTO. The slot is aligned to
 * a page, and on the direct route holds any item's alignment times its growth: twice, unless its
 * unit is 1.
 */
void ps_plan_piece(struct ps_segment *segment, char *slot, uint64_t slot_bytes,
		   struct ps_piece *piece);

/* Whether a buffered piece may end after so many bytes: that divides no unit. */
bool ps_plan_may_cut(const struct ps_piece *piece, uint64_t bytes);

/* Makes it end there. Its bytes stay where they are in the slot. */
void ps_plan_cut(struct ps_piece *piece, uint64_t bytes);

#endif
