/* SPDX-License-Identifier: MIT */
/*
 * The files of a data set, of which only so many are open at a time. Nothing here takes a lock, so
 * several threads may use them only if all are open.
 */
#ifndef PS_LOADER_MEMBERS_H
#define PS_LOADER_MEMBERS_H

#include "stage/plan.h"

struct ps_member {
	struct pinstage_file *file; /* NULL while it is closed */
	struct ps_pin pin;
	struct pinstage_region *region; /* behind that */
	char *path;
	uint64_t bytes; /* these two are as it was first seen */
	struct ps_stamp stamp;
};

struct ps_members {
	struct ps_member *all;
	uint64_t count;
	uint64_t open;
	uint64_t max_open;
	uint64_t hand;	 /* the next to be closed */
	uint64_t flags;	 /* enum pinstage_file_flag */
	char *directory; /* the working one, when the paths were given */
	bool random;	 /* read-ahead would be wasted */
};

/* Makes room for so many. */
int ps_members_init(struct ps_members *members, uint64_t capacity, uint64_t flags);

int ps_members_add(struct ps_members *members, const char *path, struct ps_member **out);

/* Opens one that is closed. 1 if others must be closed first. */
int ps_members_open(struct ps_members *members, struct ps_member *member);

/* Closes as many others as it takes, so no transfer may be using any. */
int ps_members_force_open(struct ps_members *members, struct ps_member *member);

/* Both are for before the first transfer. A file that is read directly takes two descriptors. */
void ps_members_expect_direct(struct ps_members *members);
void ps_members_expect_random(struct ps_members *members);

/* For one that is open and will stay so. */
int ps_member_pin(struct ps_member *member, struct pinstage_device *device);
void ps_members_unpin(struct ps_members *members);

void ps_members_free(struct ps_members *members);

#endif
