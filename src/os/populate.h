/* SPDX-License-Identifier: MIT */
/* These functions fault pages in. */
#ifndef PS_OS_POPULATE_H
#define PS_OS_POPULATE_H

#include "os/node.h"
#include "os/pages.h"

enum ps_touch {
	PS_TOUCH_FRESH, /* The pages are ordinary anonymous ones that hold nothing yet. */
	/*
	 * The other kinds leave the contents alone, and give -EFAULT where a touch would raise
	 * SIGBUS.
	 */
	PS_TOUCH_WRITE,
	/* This is a write to a private mapping of a file, which must be read first. */
	PS_TOUCH_COPY,
	PS_TOUCH_READ,
};

/* Touches the pages on this thread, whether there is room or not. */
int ps_touch(struct ps_pages pages, enum ps_touch touch);

struct ps_population {
	struct ps_pages pages;
	enum ps_touch touch;
	uint64_t unit;	    /* This is the size of a page, which no two threads share. */
	uint64_t new_bytes; /* The pages will take this much ordinary memory. */
	struct ps_placement placement;
};

/* Touches the pages on as many threads as are worth starting, for as long as there is room. */
int ps_populate(const struct ps_population *population);

#endif
