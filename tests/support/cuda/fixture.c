/* SPDX-License-Identifier: MIT */
#include "support/cuda/fixture.h"

#include "support/files/sample.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

struct rig rig;

void build_rig(void)
{
	static _Alignas(64 * KIB) uint8_t host[2 * SIZE];

	require_cuda();
	rig.host = host;
	CU(DevicePrimaryCtxRetain(&rig.context, 0));
	CU(CtxSetCurrent(rig.context));
	CU(MemAlloc(&rig.device, SIZE));
	CU(MemHostRegister(rig.host, SIZE, 0));
}

void take_rig_down(void)
{
	CU(MemHostUnregister(rig.host));
	CU(MemFree(rig.device));
	CU(DevicePrimaryCtxRelease(0));
}

void check_aborts(void (*mistake)(void), const char *message)
{
	struct sample *log = make_sparse_sample(0);
	char printed[1024] = "";
	pid_t child = fork();
	int status;

	if (child == 0) {
		prctl(PR_SET_DUMPABLE, 0);
		dup2(log->fd, STDERR_FILENO);
		build_rig();
		mistake();
		take_rig_down();
		exit(0);
	}
	CHECK_EQ(waitpid(child, &status, 0), child);
	CHECK(preadv(log->fd, &(struct iovec){ printed, sizeof(printed) - 1 }, 1, 0) >= 0);
	note_case("wanted \"%s\", got \"%s\"", message, printed);
	CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
	CHECK(strstr(printed, message));
}
