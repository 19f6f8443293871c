/* SPDX-License-Identifier: MIT */
/* The members of a tar archive: ustar, GNU or PAX. */
#ifndef PS_FORMAT_TAR_TAR_H
#define PS_FORMAT_TAR_TAR_H

#include "format/reader.h"

enum ps_tar_kind {
	PS_TAR_FILE,
	PS_TAR_LINK,   /* hard or symbolic */
	PS_TAR_SPARSE, /* Its bytes in the archive are not its contents. */
	PS_TAR_OTHER,  /* a directory, a device or a label */
};

struct ps_tar_member {
	const char *name; /* The name lasts until the visitor returns. */
	uint64_t offset;
	uint64_t bytes;
	enum ps_tar_kind kind;
};

typedef int ps_tar_visitor(const struct ps_tar_member *member, void *context);

/*
 * Visits each member in turn, and then checks that the archive ends as a whole one does.
 * -ENODATA: the archive is cut. -EBADMSG: it is damaged, or is no tar archive. -ENOTSUP: it is
 * compressed, or is one of several volumes.
 */
int ps_tar_walk(const struct ps_reader *reader, ps_tar_visitor *visit, void *context);

#endif
