/* SPDX-License-Identifier: MIT */
/* Every later release must read a loader's saved state. pinstage-design(7) defines its format. */
#ifndef PS_LOADER_STATE_STATE_H
#define PS_LOADER_STATE_STATE_H

#include "loader/dataset/dataset.h"
#include "loader/order/order.h"

/* A saved position means something only in a loader of the same identity. */
struct ps_loader_identity {
	uint64_t kind;
	uint64_t seed;
	uint64_t records;
	uint64_t length;
	uint64_t files;
	uint64_t data_digest;
	uint64_t order_digest;
	uint64_t files_digest; /* States have this digest from version 2 on. */
};

/* Takes a loader's identity, which reads a little of every file. */
int ps_loader_identity_take(struct ps_loader_identity *identity, struct ps_dataset *set,
			    const struct ps_order *order);

void ps_state_write(const struct ps_loader_identity *identity, struct ps_cursor cursor,
		    void *state);

/* Gives the cursor from which the order goes on. The name is that of the data set's first file. */
int ps_state_read(const struct ps_loader_identity *identity, const struct ps_order *order,
		  const char *name, const void *state, uint64_t size, struct ps_cursor *cursor);

#endif
