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

struct cuda_fixture fixture;

void set_up_fixture(void)
{
	static _Alignas(64 * KIB) uint8_t host[2 * SIZE];

	require_cuda();
	fixture.host = host;
	CU(DevicePrimaryCtxRetain(&fixture.context, 0));
	CU(CtxSetCurrent(fixture.context));
	CU(MemAlloc(&fixture.device, SIZE));
	CU(MemHostRegister(fixture.host, SIZE, 0));
}

void tear_down_fixture(void)
{
	CU(MemHostUnregister(fixture.host));
	CU(MemFree(fixture.device));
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
		set_up_fixture();
		mistake();
		tear_down_fixture();
		exit(0);
	}
	CHECK_EQ(waitpid(child, &status, 0), child);
	CHECK(preadv(log->fd, &(struct iovec){ printed, sizeof(printed) - 1 }, 1, 0) >= 0);
	note_case("wanted \"%s\", got \"%s\"", message, printed);
	CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
	CHECK(strstr(printed, message));
}
