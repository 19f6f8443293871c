/* SPDX-License-Identifier: MIT */
#ifndef PS_MEMORY_REGION_REGION_H
#define PS_MEMORY_REGION_REGION_H

#include "device/buffer.h"
#include "os/mlock_ref.h"
#include "os/node.h"

#include <pthread.h>

/* A region's attachment to one device. It does not change once it has been made. */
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
	bool pitched;	/* its shape was given a height or a depth, if only of 1 */
	bool writable;	/* by the CPU, and by a device without the kernel losing track */
	bool divisible; /* see struct ps_registration */
	bool internal;	/* a queue's or a pool's, made where the caller cannot be called back */
	bool locked;
	uint64_t claimed_bytes; /* of room, which the kernel still counts as available */
	bool abandoned;		/* to work that may still use it, so it is never unmapped */
	bool listed;		/* in the registry */

	struct ps_pages own;		/* the mapping, if it is ours to remove */
	struct ps_mlock_ref *mlock_ref; /* if it was adopted */
	struct pinstage_file *file;	/* if it maps one, up to file_end */
	uint64_t file_end;
	uint64_t mapped_at; /* by ps_now() */

	pthread_mutex_t
		lock; /* guards these two, once the region has been handed out. Taken alone */
	struct ps_attachment *attachments; /* oldest first */
	uint64_t fallbacks;

	char label[];
};

/* Reads and checks a caller's options. Errors are not labelled yet. */
int ps_region_import_options(struct pinstage_region_options *ours,
			     const struct pinstage_region_options *theirs,
			     enum pinstage_origin origin);

struct ps_placement ps_region_placement(const struct pinstage_region_options *options);

/* One that has no memory yet. Whatever fails from here on, it can be released. */
int ps_region_new(enum pinstage_origin origin, const struct pinstage_region_options *options,
		  uint64_t size, struct pinstage_region **out);

/* Gives the region, which may be NULL, to the caller; or releases it, and labels the error. */
int ps_region_hand_out(struct pinstage_region *region, int err, const char *label,
		       struct pinstage_region **out);

/* Turns an error into a fallback, unless the region is strict. */
int ps_region_tolerate(struct pinstage_region *region, int err, enum pinstage_fallback fallback);

/*
 * Claims room until the region is locked. Page cache looks available even while CUDA has it pinned,
 * so one that cannot be locked keeps its claim.
 */
int ps_region_claim(struct pinstage_region *region, struct ps_placement placement, uint64_t bytes);
void ps_region_unclaim(struct pinstage_region *region);

int ps_region_lock_pages(struct pinstage_region *region);

/* Does nothing for a NULL device. It takes the region's lock, and may call the caller back. */
int ps_region_attach(struct pinstage_region *region, struct pinstage_device *device);

/* Gives a region that has no memory some of the driver's. */
int ps_region_attach_new(struct pinstage_region *region, struct pinstage_device *device);

/* False if a driver may still use the memory. */
bool ps_region_detach_all(struct pinstage_region *region);

/* All of the report that cannot fail. */
struct pinstage_region_info ps_region_describe(struct pinstage_region *region);

/* For a pool, with options that have been imported. */
int ps_region_alloc_internal(uint64_t size, const struct pinstage_region_options *options,
			     struct pinstage_region **out);

/*
 * For a queue's slots, in steps, so that lanes can touch the pages in between: the first maps and
 * places them, the second locks and attaches them, in several registrations if need be.
 */
int ps_region_begin(uint64_t bytes, struct pinstage_device *device, struct pinstage_region **out);
int ps_region_finish(struct pinstage_region *region, struct pinstage_device *device);

/*
 * For the mapped route: a range of a file, not locked, and attached only if the device reads it by
 * DMA. Cold says that it has yet to be read from disk.
 */
int ps_region_map_window(struct pinstage_file *file, uint64_t offset, uint64_t size, bool cold,
			 struct pinstage_device *device, struct pinstage_region **out);

/* -ESTALE or -ENODATA if the file that the region maps has been written or cut since. */
int ps_region_check_file(const struct pinstage_region *region);

#endif
