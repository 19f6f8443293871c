/* SPDX-License-Identifier: MIT */
/* A pool that has what is asked for stays out of the kernel and the driver. */
#include "support/device/standin.h"
#include "support/memory/pool.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#define NO_CALL (-1)

/* Made last, to show that the trap works. */
#define CONTROL_CALL SYS_getppid

static atomic_int first_call = NO_CALL;

struct run {
	struct pinstage_pool *pools[2];
	atomic_bool done;
	bool trapped;
	int failures;
	uint64_t driver_calls;
};

static void note_call(int signal_number, siginfo_t *info, void *context)
{
	(void)signal_number;
	(void)context;
	if (first_call == NO_CALL)
		first_call = info->si_syscall;
}

/* From here on the thread can do nothing but return from the handler, and sleep. */
static bool trap_system_calls(void)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_rt_sigreturn, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ppoll, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = { COUNT(filter), filter };

	return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
	       prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

static void get_and_put(struct run *run)
{
	const uint64_t sizes[] = { 1, 64 * KIB, 64 * KIB, MIB + 1, 4 * MIB };
	const int64_t timeouts[] = { 0, WAIT_LIMIT, PINSTAGE_FOREVER };

	for (size_t p = 0; p < COUNT(run->pools); p++) {
		void *blocks[COUNT(sizes)] = { NULL };

		for (size_t i = 0; i < COUNT(sizes); i++)
			run->failures +=
				pinstage_pool_get(run->pools[p], sizes[i],
						  timeouts[i % COUNT(timeouts)], &blocks[i]) != 0;
		for (size_t i = 0; i < COUNT(sizes); i++)
			run->failures += pinstage_pool_put(run->pools[p], blocks[i], NULL) != 0;
	}
}

static void *warm_up_and_go_on_trapped(void *argument)
{
	struct run *run = argument;

	get_and_put(run);
	run->driver_calls = standin() ? standin()->calls() : 0;
	run->trapped = trap_system_calls();
	for (int round = 0; round < 1000; round++)
		get_and_put(run);
	syscall(CONTROL_CALL);
	run->done = true;
	/* Ending a thread takes calls with signals blocked, where a trap is fatal. */
	for (;;)
		syscall(SYS_ppoll, NULL, 0L, NULL, NULL, 0L);
	return NULL;
}

TEST(pool_warm, a_get_and_a_put_make_no_system_call_and_no_driver_call)
{
	struct sigaction action = { .sa_sigaction = note_call, .sa_flags = SA_SIGINFO };
	struct run run = { .pools = { make_pool(16 * MIB, 0), make_pool(8 * MIB, 8 * MIB) } };
	pthread_t thread;

	CHECK_EQ(sigaction(SIGSYS, &action, NULL), 0);
	CHECK_EQ(pthread_create(&thread, NULL, warm_up_and_go_on_trapped, &run), 0);
	EVENTUALLY(run.done);
	if (!run.trapped)
		skip("needs seccomp filters");
	CHECK_EQ(first_call, CONTROL_CALL);
	CHECK_EQ(run.failures, 0);
	if (standin())
		CHECK_EQ(standin()->calls(), run.driver_calls);
}
