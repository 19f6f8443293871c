/* SPDX-License-Identifier: MIT */
/* Faulting pages in. */
#ifndef PS_OS_POPULATE_H
#define PS_OS_POPULATE_H

#include "os/node.h"
#include "os/pages.h"

enum ps_touch {
	PS_TOUCH_FRESH, /* ordinary anonymous pages that hold nothing yet */
	/* The rest leave the contents alone, and give -EFAULT where a touch would raise SIGBUS. */
	PS_TOUCH_WRITE,
	PS_TOUCH_COPY, /* a write to a private mapping of a file, which must be read first */
	PS_TOUCH_READ,
};

/* On this thread, and whether there is room or not. */
int ps_touch(struct ps_pages pages, enum ps_touch touch);

struct ps_population {
	struct ps_pages pages;
	enum ps_touch touch;
	uint64_t unit;	    /* the size of a page, which no two threads share */
	uint64_t new_bytes; /* of ordinary memory that it will take */
	struct ps_placement placement;
};

/* On as many threads as are worth starting, for as long as there is room. */
int ps_populate(const struct ps_population *population);

#endif
