/* SPDX-License-Identifier: MIT */
/* Where the lanes' time goes, for those who want to know what holds them up. */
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
	atomic_uint readers; /* it runs while there are any */
	_Atomic uint64_t spent_ns[PS_USES];
};

/* A lane's own. */
struct ps_stopwatch {
	uint64_t at; /* 0 while the meter stands still */
	uint64_t cpu_ns;
	uint64_t blocks_read;
};

/* The thread has been at work since the last call. That includes reads that made it wait. */
void ps_meter_work(struct ps_meter *meter, struct ps_stopwatch *watch);

/* It has been asleep since then. */
void ps_meter_rest(struct ps_meter *meter, struct ps_stopwatch *watch, enum ps_use use);

#endif
