/* SPDX-License-Identifier: MIT */
/* The meter records where the lanes' time goes, for those who want to know what holds them up. */
#ifndef PS_ENGINE_RUN_METER_H
#define PS_ENGINE_RUN_METER_H

#include <stdatomic.h>
#include <stdint.h>

enum ps_use {
	PS_USE_CPU,
	PS_USE_DISK,
	PS_USE_LINK,
	PS_USES,
	PS_USE_NONE = PS_USES,
};

struct ps_meter {
	atomic_uint readers; /* The meter runs while it has readers. */
	_Atomic uint64_t spent_ns[PS_USES];
};

/* Each lane has a stopwatch of its own. */
struct ps_stopwatch {
	uint64_t at; /* This is 0 while the meter stands still. */
	uint64_t cpu_ns;
	uint64_t blocks_read;
};

/*
 * Records that the thread has been at work since the last call, including reads that made it wait.
 */
void ps_meter_work(struct ps_meter *meter, struct ps_stopwatch *watch);

/* Records that the thread has been asleep since the last call. */
void ps_meter_rest(struct ps_meter *meter, struct ps_stopwatch *watch, enum ps_use use);

#endif
