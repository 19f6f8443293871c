/* SPDX-License-Identifier: MIT */
/* A group knows its tensors, their packed copy in host memory, and its place in the buffer. */
#ifndef PS_TENSOR_OFFLOAD_GROUP_H
#define PS_TENSOR_OFFLOAD_GROUP_H

#include "tensor/catalogue.h"

#include <pinstage/offload.h>
#include <sys/queue.h>

/* All groups of an offload are loaded from here to there. The offload holds the references. */
struct ps_group_route {
	struct pinstage_queue *queue;
	struct pinstage_tensors *tensors;
	struct pinstage_buffer *buffer;
};

/* A member is one of a group's tensors, as it lies in memory. */
struct ps_member {
	uint64_t offset; /* The offset counts from the group's start. */
	uint64_t bytes;
	const struct ps_dtype *dtype;
};

struct ps_group {
	uint64_t count;
	struct ps_member *members;
	struct pinstage_tensor_target *targets; /* Each load aims these anew. */
	uint64_t bytes;				/* This is the end of the last member. */
	uint64_t payload_bytes;			/* This is the sum of the members' sizes. */
	struct pinstage_file *host_copy;	/* This is NULL unless the group was packed. */
	bool packing_tried;

	bool resident; /* The offset is the group's own, and outside the ring. */
	bool placed;   /* The bytes are at the offset, or the transfer is bringing them. */
	uint64_t offset;
	struct pinstage_transfer *transfer; /* This is a load whose result nobody has taken. */
	TAILQ_ENTRY(ps_group) link;	    /* A placed group is in the ring unless resident. */

	uint64_t holds;
	uint64_t wanted_in; /* The group may not be evicted during this round of loads. */
	uint64_t uses;	    /* The group was wanted so often since the residents were reviewed. */
	uint64_t last_used; /* The forecast had this count when the group was last wanted. */
	uint64_t most_takes_in_a_row; /* This is 0 until another group has followed this one. */
};

/* Checks one of a caller's groups, and copies it into the arena. */
int ps_group_import(struct ps_group *group, const struct pinstage_tensors *tensors,
		    const struct pinstage_offload_group *given, struct ps_arena *arena);

/* Starts the group's transfer to its offset. The loads of one route are served oldest first. */
int ps_group_load(struct ps_group *group, const struct ps_group_route *route,
		  struct pinstage_stream *after);

/*
 * Makes the host copy of a group that has arrived, and returns its size. That is 0 if the copy
 * would pass max_bytes or cannot be made, and the group then keeps coming from the catalogue.
 */
uint64_t ps_group_pack(struct ps_group *group, const struct ps_group_route *route,
		       uint64_t max_bytes);

#endif
