/* SPDX-License-Identifier: MIT */
/* Threads, and waiting on the monotonic clock. */
#ifndef PS_BASE_THREAD_H
#define PS_BASE_THREAD_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#define PS_MICROSECOND UINT64_C(1000)
#define PS_SECOND UINT64_C(1000000000)
#define PS_NEVER UINT64_MAX

/* The thread has every signal blocked, so that the caller's handlers never run on it. */
int ps_thread_start(pthread_t *thread, void *(*run)(void *), void *argument);

static inline uint64_t ps_nanoseconds(int64_t seconds, uint64_t nanoseconds)
{
	return (uint64_t)seconds * PS_SECOND + nanoseconds;
}

uint64_t ps_now(void);

/* Returns the time of any clock, in nanoseconds. */
uint64_t ps_read_clock(clockid_t clock);

/* PS_NEVER for a negative timeout. */
uint64_t ps_deadline(int64_t timeout_ns);

struct timespec ps_timespec(uint64_t ns);

/* How long to sleep before polling a driver again: the longer it has taken, the longer. */
uint64_t ps_nap(uint64_t waited_ns);

/* Sleeps that long. */
void ps_take_nap(uint64_t waited_ns);

/* False once the deadline has passed. */
bool ps_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex, uint64_t deadline);

#endif
