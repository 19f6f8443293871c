/* SPDX-License-Identifier: MIT */
/* An item is an extent that has been checked and is not empty. */
#ifndef PS_ENGINE_PLAN_ITEM_H
#define PS_ENGINE_PLAN_ITEM_H

#include "codec/pack/blocks.h"
#include "device/buffer.h"
#include "memory/region/pin.h"
#include "source/source.h"

/* The driver may copy a range this small with the CPU, even from registered memory. */
#define PS_SMALL_COPY (256 * PS_KIB)

/* A decoder says where an item's codec runs. */
enum ps_decoder {
	PS_DECODE_NOWHERE,
	PS_DECODE_IN_SLOT,   /* The lane decodes before the copy, or encodes after it in a save. */
	PS_DECODE_TO_HOST,   /* The lane decodes in place of the copy. */
	PS_DECODE_ON_DEVICE, /* A kernel decodes, so the stored bytes cross the link. */
};

struct ps_item {
	/*
	 * Both sides count stored bytes, so the buffer's is scaled if the codec changes lengths.
	 * With packed blocks a load counts original bytes, and a save's buffer side is only a
	 * start.
	 */
	struct ps_box box;
	struct pinstage_file *file;
	struct pinstage_buffer *buffer;
	const struct ps_codec *codec;
	/* This is the buffer's address, if buffered I/O may use it in place of a slot. */
	char *address;
	char *mirror;		  /* The host keeps a copy of the buffer here, if anywhere. */
	const struct ps_pin *pin; /* A straight mapped range may have this in place of a window. */
	uint64_t gap;		  /* A read may run through this much before a row. */
	bool direct_in_place;	  /* Aligned direct I/O may use the address too. */
	bool on_host;
	bool saved;	 /* The requests of a saved item can hold nothing but its bytes. */
	bool in_order;	 /* The item is saved to a file that may take only sequential writes. */
	bool sparse;	 /* The item leaves out many of the pages between its ends in the file. */
	uint8_t decoder; /* enum ps_decoder */
	uint32_t unit;	 /* No cut may divide a unit, which is the codec's or a pixel. */
	uint32_t group;
	uint32_t alignment; /* Direct I/O needs this, if the route may be direct. */
	/* AUTO leaves the choice of buffered or direct to each segment. */
	enum pinstage_route route;
};

static inline const struct ps_blocks *ps_item_blocks(const struct ps_item *item)
{
	return item->codec ? item->codec->blocks : NULL;
}

/* Returns the file that the item's requests are for. */
static inline struct pinstage_file *ps_item_stored_file(const struct ps_item *item)
{
	return ps_item_blocks(item) ? ps_item_blocks(item)->stored : item->file;
}

/* Returns whether the item's blocks cross the link from where they lie, without being read. */
static inline bool ps_item_skips_slot(const struct ps_item *item)
{
	return !item->saved && ps_item_blocks(item) && ps_item_blocks(item)->stored->pinned;
}

static inline bool ps_item_packs_on_lane(const struct ps_item *item)
{
	return ps_item_blocks(item) && item->decoder == PS_DECODE_IN_SLOT;
}

/* Returns how many times their stored length the item's bytes take of a slot. */
static inline uint32_t ps_item_growth(const struct ps_item *item)
{
	return item->decoder == PS_DECODE_IN_SLOT ? ps_codec_growth(item->codec) : 1;
}

static inline uint64_t ps_item_whole_units(const struct ps_item *item, uint64_t bytes)
{
	return ps_round_down(bytes, item->unit);
}

/* Returns whether one request serves many of the item's rows. */
static inline bool ps_item_rows_join(const struct ps_item *item)
{
	const struct ps_box *box = &item->box;

	return box->rows > 1 && box->file.row_stride >= box->length &&
	       box->file.row_stride - box->length <= item->gap;
}

/* Returns how many separate ranges of its file the item has. They are all of one size. */
static inline uint64_t ps_item_ranges(const struct ps_item *item)
{
	return item->box.planes * (ps_item_rows_join(item) ? 1 : item->box.rows);
}

/* Returns whether an item lies in the same chunk as another. Each lies within one. */
static inline bool ps_items_share_chunk(const struct ps_item *a, const struct ps_item *b)
{
	return ps_file_same_chunk(a->file, a->box.file.offset, b->file, b->box.file.offset);
}

/*
 * Returns the device that copies the item: the host for a host buffer, and otherwise the queue's.
 */
static inline struct pinstage_device *ps_item_device(const struct ps_item *item,
						     struct pinstage_device *queue_device)
{
	return item->on_host ? item->buffer->device : queue_device;
}

#endif
