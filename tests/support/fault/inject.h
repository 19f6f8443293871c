/* SPDX-License-Identifier: MIT */
/* Faults for the library to meet. The linker's --wrap puts most of them in its way. */
#ifndef TESTS_SUPPORT_FAULT_INJECT_H
#define TESTS_SUPPORT_FAULT_INJECT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

/* A read or write at an offset, on either engine, that is about to reach the kernel. */
struct io_request {
	uintptr_t address;
	uint64_t offset;
	uint64_t length; /* lower it for a short result */
	unsigned number; /* from 1, since intercept_io() */
	int error;	 /* set it to an errno, and no byte moves */
};

/* Shows every request to a function, on the thread that makes it, until the scope ends. */
void intercept_io(void (*hook)(struct io_request *request));
unsigned io_requests_seen(void);

/* In place of a function: stops each request on its thread until resume_io(). */
void hold_io(void);
void resume_io(void);

/* Makes each length odd: the kernel refuses that for O_DIRECT, and is just short otherwise. */
void misalign(struct io_request *request);

enum file_step {
	STEP_OPEN_UNNAMED = 'u', /* openat with O_TMPFILE */
	STEP_OPEN_NAMED = 'n',	 /* openat with O_CREAT */
	STEP_SYNC = 's',
	STEP_LINK = 'l',
	STEP_RENAME = 'r',
	STEP_SYNC_DIRECTORY = 'd',
};

/* Shows every step to a function, until the scope ends. That gives an errno to fail it, or 0. */
void intercept_steps(int (*hook)(enum file_step step));

/* Their letters, since intercept_steps(). */
const char *steps_seen(void);

/*
 * Calls a function each time that this thread is about to read how much memory is free, until the
 * scope ends. What the function itself reads is not shown to it.
 */
void intercept_memory_readings(void (*hook)(void));

/* The coarse clocks stand still, the real-time one at last_tick, until that time of now_ns(). */
void delay_tick(struct timespec last_tick, int64_t until_ns);

/* Stands for malloc and its kin, Jansson's included, and for mmap. */
#define ALLOCATION "an allocation"

/* Of the C library, liburing or OpenCL, on any thread. */
struct fault {
	const char *function;
	unsigned nth; /* from 1. With 0 nothing fails, and every function that is called is noted */
	bool lasting; /* all later calls fail too, unless it is an interruption */
};

void plan_fault(struct fault fault);

/* Gives the errno that the call has failed with, or 0 if it was not reached. */
int withdraw_fault(void);

/* Those that were noted, and then NULL. */
const char *function_called(size_t index);

/* For wrappers: whether this call is to fail. If so, errno has been set. */
bool call_fails(const char *function, int errnum);

/* The same for an ALLOCATION that fails once. Number 0 counts as reached. */
void fail_allocation(unsigned nth);
bool allocation_failed(void);

/* How many objects and mappings of OpenCL's the library holds. */
int opencl_references(void);

/* Until the scope ends, mmap gives ENOMEM rather than hold so much more than it does now. */
void limit_mappings(uint64_t bytes);

/* Whether pthread_create gives EAGAIN. */
void refuse_threads(bool refuse);
unsigned threads_asked_for(void);

/* Of this thread and those that it starts. */
void drop_capability(unsigned capability);

/* Sets RLIMIT_MEMLOCK, and makes it bind this thread and those that it starts even under root. */
void limit_locking(uint64_t bytes);

/* With seccomp: for good, on this thread and those that it starts from now on. */
void refuse_system_call(int number, int errnum);

/* The same for io_uring_register, but for the probe of what the kernel can do. */
void refuse_io_uring_registration(void);

/* Skips the test where the system refuses it already. */
void require_io_uring(void);

#endif
