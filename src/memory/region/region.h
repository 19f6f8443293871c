/* SPDX-License-Identifier: MIT */
#ifndef PS_MEMORY_REGION_REGION_H
#define PS_MEMORY_REGION_REGION_H

#include "device/buffer.h"
#include "os/mlock_ref.h"
#include "os/node.h"

#include <pthread.h>

/* An attachment ties a region to one device. It does not change once it has been made. */
struct ps_attachment {
	struct pinstage_device *device;
	/* A driver is given the memory once, so later attachments of a back end share the first
	 * one's. */
	struct ps_registration registration;
	bool first;
	struct ps_attachment *next;
};

struct pinstage_region {
	struct ps_object object;
	enum pinstage_origin origin;
	uint64_t wanted; /* enum pinstage_region_flag */
	struct pinstage_shape shape;
	char *data;
	uint64_t bytes;
	bool pitched; /* The region's shape was given a height or a depth, if only of 1. */
	/* The CPU may write the region, and so may a device without the kernel losing track. */
	bool writable;
	bool divisible; /* See struct ps_registration. */
	/* A queue or a pool made the region, where the caller cannot be called back. */
	bool internal;
	bool locked;
	/* The region has claimed this much room, which the kernel still counts as available. */
	uint64_t claimed_bytes;
	bool abandoned; /* Work may still be using the region, so it is never unmapped. */
	bool listed;	/* The region is in the registry. */

	struct ps_pages own;		/* This is the mapping, if the library is to remove it. */
	struct ps_mlock_ref *mlock_ref; /* Only an adopted region has this. */
	struct pinstage_file *file;	/* The region maps this file, if any, up to file_end. */
	uint64_t file_end;
	uint64_t mapped_at; /* This time is from ps_now(). */

	/*
	 * Once the region has been handed out, this lock guards the next two members. No other lock
	 * is taken with it.
	 */
	pthread_mutex_t lock;
	struct ps_attachment *attachments; /* The oldest attachment comes first. */
	uint64_t fallbacks;

	char label[];
};

/* Reads and checks a caller's options. Errors are not labelled yet. */
int ps_region_import_options(struct pinstage_region_options *ours,
			     const struct pinstage_region_options *theirs,
			     enum pinstage_origin origin);

struct ps_placement ps_region_placement(const struct pinstage_region_options *options);

/* Makes a region that has no memory yet. It can be released whatever fails later. */
int ps_region_new(enum pinstage_origin origin, const struct pinstage_region_options *options,
		  uint64_t size, struct pinstage_region **out);

/*
 * Gives the region, which may be NULL, to the caller. After an error it releases the region
 * instead, and labels the error.
 */
int ps_region_hand_out(struct pinstage_region *region, int err, const char *label,
		       struct pinstage_region **out);

/* Turns an error into a fallback, unless the region is strict. */
int ps_region_tolerate(struct pinstage_region *region, int err, enum pinstage_fallback fallback);

/*
 * Claims room until the region is locked. Page cache looks available even while CUDA has it pinned,
 * so a region that cannot be locked keeps its claim.
 */
int ps_region_claim(struct pinstage_region *region, struct ps_placement placement, uint64_t bytes);
void ps_region_unclaim(struct pinstage_region *region);

int ps_region_lock_pages(struct pinstage_region *region);

/* Does nothing for a NULL device. It takes the region's lock, and may call the caller back. */
int ps_region_attach(struct pinstage_region *region, struct pinstage_device *device);

/* Gives the driver's own memory to a region that has none. */
int ps_region_attach_new(struct pinstage_region *region, struct pinstage_device *device);

/* Returns false if a driver may still use the memory. */
bool ps_region_detach_all(struct pinstage_region *region);

/* Returns the part of the region's report that cannot fail. */
struct pinstage_region_info ps_region_describe(struct pinstage_region *region);

/* Allocates a region for a pool, whose options have been imported already. */
int ps_region_alloc_internal(uint64_t size, const struct pinstage_region_options *options,
			     struct pinstage_region **out);

/*
 * These two make a queue's slots in steps, so that lanes can touch the pages in between. The first
 * maps and places the pages. The second locks and attaches them, in several registrations if need
 * be.
 */
int ps_region_begin(uint64_t bytes, struct pinstage_device *device, struct pinstage_region **out);
int ps_region_finish(struct pinstage_region *region, struct pinstage_device *device);

/*
 * Maps a range of a file for the mapped route. The region is not locked, and is attached only if
 * the device reads it by DMA. Cold says that the range has yet to be read from disk.
 */
int ps_region_map_window(struct pinstage_file *file, uint64_t offset, uint64_t size, bool cold,
			 struct pinstage_device *device, struct pinstage_region **out);

/* Gives -ESTALE or -ENODATA if the region's file has been written or cut since it was mapped. */
int ps_region_check_file(const struct pinstage_region *region);

#endif
