/* SPDX-License-Identifier: MIT */
/* Regions of every origin. All that is made here is owned by the scope. */
#ifndef TESTS_SUPPORT_MEMORY_REGION_H
#define TESTS_SUPPORT_MEMORY_REGION_H

#include "support/device/objects.h"
#include "support/files/sample.h"
#include "support/harness/scope.h"
#include "support/memory/mappings.h"

#define REGION_OPTIONS(...) SIZED(pinstage_region_options, __VA_ARGS__)
#define UNATTACHED REGION_OPTIONS(.flags = 0)
#define ATTACHED REGION_OPTIONS(.device = the_device())

#define FIRST_ORIGIN PINSTAGE_ORIGIN_ALLOCATED
#define LAST_ORIGIN PINSTAGE_ORIGIN_FILE

struct pinstage_region *alloc_region(uint64_t size, struct pinstage_region_options options);
struct pinstage_region *adopt_region(void *data, uint64_t size,
				     struct pinstage_region_options options);
struct pinstage_region *map_region(struct pinstage_file *file, uint64_t offset, uint64_t size,
				   struct pinstage_region_options options);
struct pinstage_buffer *wrap_region(struct pinstage_region *region);

/* Random bytes, ready to become a region. Memory to adopt and files are not aligned. */
struct source {
	enum pinstage_origin origin;
	uint64_t size;
	const uint8_t *bytes;
	uint8_t *memory;
	struct pinstage_file *file; /* immutable */
};

struct source make_source(enum pinstage_origin origin, uint64_t size);

/* On success the region holds the source's bytes. */
int try_region(const struct source *source, struct pinstage_region_options options,
	       struct pinstage_region **region);
struct pinstage_region *make_region(const struct source *source,
				    struct pinstage_region_options options);

struct pinstage_region_info region_info(struct pinstage_region *region);

/* Also checks that the counts add up. */
struct pinstage_page_info page_info(struct pinstage_region *region);

/* Holds the report of a region that is new, or newly attached, against the kernel's. */
void check_locking(struct pinstage_region *region, bool attached);

/* Copies the start of a region to the device, on a stream where there are any. */
void check_device_reads(struct pinstage_device *device, struct pinstage_region *region,
			const void *expected, uint64_t size);

/* Overwrites it from the device in the same way. */
void check_device_writes(struct pinstage_device *device, struct pinstage_region *region,
			 uint64_t size);

#endif
