/* SPDX-License-Identifier: MIT */
/* The files of a data set, each of which is open for one version. */
#ifndef PS_LOADER_FILE_CACHE_H
#define PS_LOADER_FILE_CACHE_H

#include "engine/plan/plan.h"

struct ps_member {
	struct pinstage_file *file;
	struct ps_pin pin;
	struct pinstage_region *region; /* behind that */
	const char *path;
	uint64_t bytes; /* when it was opened */
};

struct ps_members {
	struct ps_member *all;
	uint64_t count;
	uint64_t flags; /* enum pinstage_file_flag */
};

/* Makes room for so many. */
int ps_members_init(struct ps_members *members, uint64_t capacity, uint64_t flags);

int ps_members_add(struct ps_members *members, const char *path, struct ps_member **out);

int ps_member_pin(struct ps_member *member, struct pinstage_device *device);
void ps_members_unpin(struct ps_members *members);

void ps_members_free(struct ps_members *members);

#endif
