/* SPDX-License-Identifier: MIT */
/* An item is an extent that has been checked and is not empty. */
#ifndef PS_ENGINE_PLAN_ITEM_H
#define PS_ENGINE_PLAN_ITEM_H

#include "codec/codec.h"
#include "device/buffer.h"
#include "memory/region/pin.h"
#include "source/source.h"

/* The driver may copy a range this small with the CPU, even from registered memory. */
#define PS_SMALL_COPY (256 * PS_KIB)

/* Where an item's codec runs. */
enum ps_decoder {
	PS_DECODE_NOWHERE,
	PS_DECODE_IN_SLOT,   /* on the lane, before the copy; or after it, in a save */
	PS_DECODE_TO_HOST,   /* on the lane, in place of the copy */
	PS_DECODE_ON_DEVICE, /* by its kernel, so that the stored bytes cross the link */
};

struct ps_item {
	/* Both sides count stored bytes, so the buffer's is scaled if the codec changes lengths. */
	struct ps_box box;
	struct pinstage_file *file;
	struct pinstage_buffer *buffer;
	const struct ps_codec *codec;
	char *address;		  /* of the buffer, if buffered I/O may use it in place of a slot */
	char *mirror;		  /* where the host keeps a copy of the buffer, if it does */
	const struct ps_pin *pin; /* in place of a window, for a straight mapped range */
	uint64_t gap;		  /* a read may run through this much before a row */
	bool direct_in_place;	  /* aligned direct I/O may use the address too */
	bool on_host;
	bool saved;	 /* so its requests can hold nothing but its bytes */
	bool in_order;	 /* it is saved to a file that may take only sequential writes */
	bool sparse;	 /* it leaves out many of the pages between its ends in the file */
	uint8_t decoder; /* enum ps_decoder */
	uint32_t unit;	 /* no cut may divide one of these: the codec's unit, or a pixel */
	uint32_t group;
	uint32_t alignment;	   /* of direct I/O, if its route may be direct */
	enum pinstage_route route; /* AUTO leaves buffered or direct open, segment by segment */
};

/* How many times their stored length its bytes take of a slot. */
static inline uint32_t ps_item_growth(const struct ps_item *item)
{
	return item->decoder == PS_DECODE_IN_SLOT ? ps_codec_growth(item->codec) : 1;
}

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

#endif
