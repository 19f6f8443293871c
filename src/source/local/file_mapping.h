/* SPDX-License-Identifier: MIT */
/*
 * A file can be mapped whole. Copying a short, cached range out of the mapping takes a third of the
 * time of reading it. For an uncached range, the thread waits for the disk a page at a time. The
 * CPU reads only the mapping of an immutable file. Any other file is mapped only for a gather, and
 * is then read by the kernel.
 */
#ifndef PS_SOURCE_LOCAL_FILE_MAPPING_H
#define PS_SOURCE_LOCAL_FILE_MAPPING_H

#include "source/local/file.h"

/*
 * Returns whether the mapping can serve a request, which is a read through the page cache. A file
 * is mapped once it has had enough requests that a mapping could have served.
 */
bool ps_file_mapping_covers(const struct ps_request *request);

/* Returns true unless the page at an offset in the mapping is known to be uncached. */
bool ps_file_mapping_seems_cached(struct ps_local_file *file, uint64_t offset);

/* This is the source's operation. */
bool ps_local_gather(struct pinstage_file *base, const struct ps_gathered *ranges,
		     unsigned int count, bool wait);

void ps_file_mapping_close(struct ps_local_file *file);

#endif
