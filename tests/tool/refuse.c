/* SPDX-License-Identifier: MIT */
/* usage: refuse EPERM|ENOSYS|KILL CALL[,CALL]... COMMAND...   Exits 77 where there is no seccomp.
 */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

struct word {
	const char *name;
	unsigned int value;
};

static const struct word answers[] = {
	{ "EPERM", SECCOMP_RET_ERRNO | EPERM },
	{ "ENOSYS", SECCOMP_RET_ERRNO | ENOSYS },
	{ "KILL", SECCOMP_RET_KILL_PROCESS },
	{ 0 },
};

static const struct word calls[] = {
	{ "io_uring_setup", SYS_io_uring_setup },
	{ "io_uring_enter", SYS_io_uring_enter },
	{ "io_uring_register", SYS_io_uring_register },
	{ "mbind", SYS_mbind },
	{ "mlock", SYS_mlock },
	{ 0 },
};

static unsigned int look_up(const struct word *words, const char *name)
{
	for (; words->name; words++)
		if (strcmp(words->name, name) == 0)
			return words->value;
	fprintf(stderr, "refuse: '%s' is unknown\n", name);
	_exit(2);
}

static int refuse(unsigned int call, unsigned int answer)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, answer),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	const struct sock_fprog program = { sizeof(filter) / sizeof(filter[0]), filter };

	return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	       prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
}

int main(int argc, char **argv)
{
	if (argc < 4)
		return 2;
	for (char *list = argv[2]; list;)
		if (refuse(look_up(calls, strsep(&list, ",")), look_up(answers, argv[1])))
			return 77;
	execvp(argv[3], argv + 3);
	perror(argv[3]);
	return 127;
}
