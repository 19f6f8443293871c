/* SPDX-License-Identifier: MIT */
/*
 * A mapping of all of an immutable file. Copying a short range out of it takes a third
 * of the time of reading it, if it is cached; if not, the thread waits for the disk a page at a
 * time.
 */
#ifndef PS_SOURCE_LOCAL_FILE_MAPPING_H
#define PS_SOURCE_LOCAL_FILE_MAPPING_H

#include "source/local/file.h"

/*
 * Whether the mapping can serve a request, which is a read through the page cache. A file gets its
 * mapping once it has had enough requests that it could.
 */
bool ps_file_mapping_covers(const struct ps_request *request);

/* For a request that it covers: true unless its first page is known not to be cached. */
bool ps_file_mapping_seems_cached(const struct ps_request *request);

void ps_file_mapping_close(struct ps_local_file *file);

#endif
