/* SPDX-License-Identifier: MIT */
#ifndef PS_BASE_PARALLEL_H
#define PS_BASE_PARALLEL_H

#include <stdint.h>

/* A task may run on any thread, and again after it has failed. */
typedef int ps_task(uint64_t number, void *context);

/*
 * Runs the tasks with the numbers below the count, since uncached reads take far longer one after
 * another. There is a thread for every so many tasks. The error is that of the first task to fail.
 */
int ps_run_tasks(uint64_t count, uint64_t tasks_per_thread, ps_task *task, void *context);

#endif
