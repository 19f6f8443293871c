/* SPDX-License-Identifier: MIT */
/* Pools whose lent blocks are copied for children of fork(). */
#include "support/fault/inject.h"
#include "support/files/sample.h"
#include "support/harness/usage.h"
#include "support/memory/pool.h"
#include "support/memory/region.h"

#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <sysexits.h>

struct child {
	pid_t pid;
	int go;
};

static struct pinstage_pool *make_copying_pool(uint64_t reserve_bytes, uint64_t region_flags)
{
	struct pinstage_pool *pool;

	OK(try_pool(
		&SIZED(pinstage_pool_options, .flags = PINSTAGE_POOL_COPY_ON_FORK,
		       .max_bytes = 8 * MIB, .reserve_bytes = reserve_bytes,
		       .regions = &REGION_OPTIONS(.device = the_device(), .flags = region_flags)),
		&pool));
	return pool;
}

static bool holds(const uint8_t *block, uint64_t size, uint8_t value)
{
	return block[0] == value && memcmp(block, block + 1, size - 1) == 0;
}

static bool exits_cleanly(pid_t pid)
{
	int status;

	return waitpid(pid, &status, 0) == pid && status == 0;
}

/* It looks at the block only when it is told to, and so does a child of its own. Then it writes. */
static struct child start_child(uint8_t *block, uint64_t size, uint8_t value)
{
	struct child child;
	int ends[2];
	char byte;

	CHECK_EQ(pipe(ends), 0);
	own_descriptor(ends[0]);
	child = (struct child){ fork(), own_descriptor(ends[1]) };
	if (child.pid == 0) {
		pid_t grandchild;
		bool right;

		close(ends[1]); /* Otherwise the child would outlive a test that has failed. */
		grandchild = read(ends[0], &byte, 1) == 1 ? fork() : -1;
		right = holds(block, size, value);
		memset(block, 0xff, size);
		_exit(!right || (grandchild && !exits_cleanly(grandchild)));
	}
	return child;
}

static void end_child(struct child child)
{
	CHECK_EQ(write(child.go, "", 1), 1);
	CHECK(exits_cleanly(child.pid));
}

static void fork_while_changing(struct pinstage_pool *pool, uint64_t size)
{
	uint8_t *neighbour = memset(get_block(pool, PAGE), 9, PAGE);
	uint8_t *block = memset(get_block(pool, size), 1, size);
	struct child children[4];

	children[0] = start_child(block, size, 1);
	memset(block, 2, size);
	children[1] = start_child(block, size, 2);
	memset(block, 0, size);
	children[2] = start_child(block, size, 0);
	put_block(pool, block);
	block = memset(get_block(pool, size), 3, size);
	children[3] = start_child(neighbour, PAGE, 9);
	for (size_t i = 0; i < COUNT(children); i++)
		end_child(children[i]);
	CHECK(holds(block, size, 3) && holds(neighbour, PAGE, 9));
	put_block(pool, block);
	put_block(pool, neighbour);
}

TEST(pool_fork, each_child_has_the_values_of_its_own_fork_and_its_writes_stay_its_own)
{
	fork_while_changing(make_copying_pool(0, 0), 100);
	fork_while_changing(make_copying_pool(0, 0), 2 * MIB + 1);
	fork_while_changing(make_copying_pool(4 * MIB, 0), MIB);
	if (on_backend(PINSTAGE_BACKEND_CUDA))
		fork_while_changing(make_copying_pool(0, PINSTAGE_REGION_FROM_DRIVER), MIB);
}

TEST(pool_fork, pinned_pages_stay_withheld_and_the_copy_goes_with_the_block)
{
	struct pinstage_pool *pool = make_copying_pool(0, 0);
	uint8_t *block = memset(get_block(pool, MIB), 1, MIB);
	int64_t mapped = usage_now().mapped_bytes;

	end_child(start_child(block, MIB, 1));
	end_child(start_child(block, MIB, 1));
	CHECK_EQ(smaps_of(block, MIB).withheld_from_children, MIB);
	CHECK_EQ(usage_now().mapped_bytes, mapped + MIB);
	put_block(pool, block);
	CHECK_EQ(usage_now().mapped_bytes, mapped);
}

TEST(pool_fork, a_block_that_outlives_its_pool_is_copied_too)
{
	struct pinstage_pool *pool = make_copying_pool(0, 0);
	uint8_t *block = memset(get_block(pool, KIB), 1, KIB);

	drop(pool);
	end_child(start_child(block, KIB, 1));
	put_block(pool, block);
}

/* The memory guard refuses a large request whenever it cannot read the limits. */
static void leave_no_memory(void)
{
	plan_fault((struct fault){ "fopen", 1, true });
}

TEST(pool_fork, a_child_has_its_values_also_where_memory_has_no_room_for_the_copy)
{
	const uint64_t size = 5 * MIB + 1;
	struct pinstage_pool *pool = make_copying_pool(8 * MIB, 0);
	uint8_t *neighbour = memset(get_block(pool, PAGE), 9, PAGE);
	uint8_t *block = memset(get_block(pool, size), 1, size);
	struct child children[4];

	require_direct(); /* Scratch files are then on a disk. */
	leave_no_memory();
	children[0] = start_child(block, size, 1);
	memset(block, 2, size);
	children[1] = start_child(block, size, 2);
	children[2] = start_child(neighbour, PAGE, 9);
	CHECK(withdraw_fault());
	memset(block, 3, size);
	children[3] = start_child(block, size, 3);
	for (size_t i = 0; i < COUNT(children); i++)
		end_child(children[i]);
	put_block(pool, block);
	put_block(pool, neighbour);
}

/* Forks with the child's standard error on a pipe, where no file may grow. */
static pid_t fork_without_a_disk(int error_pipe)
{
	int standard_error = own_descriptor(dup(STDERR_FILENO));
	struct rlimit usual;
	pid_t pid;

	CHECK_EQ(getrlimit(RLIMIT_FSIZE, &usual), 0);
	CHECK_EQ(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 0, usual.rlim_max }), 0);
	dup2(error_pipe, STDERR_FILENO);
	pid = fork();
	if (pid == 0)
		_exit(0);
	dup2(standard_error, STDERR_FILENO);
	CHECK_EQ(setrlimit(RLIMIT_FSIZE, &usual), 0);
	return pid;
}

TEST(pool_fork, a_child_that_cannot_have_its_values_says_why_and_does_not_start)
{
	struct pinstage_pool *pool = make_copying_pool(0, 0);
	uint8_t *block = memset(get_block(pool, 5 * MIB), 1, 5 * MIB);
	char line[256] = "";
	int ends[2], status;

	CHECK_EQ(pipe(ends), 0);
	own_descriptor(ends[0]);
	leave_no_memory();
	CHECK(waitpid(fork_without_a_disk(own_descriptor(ends[1])), &status, 0) > 0);
	CHECK(withdraw_fault());
	CHECK(WIFEXITED(status) && WEXITSTATUS(status) == EX_OSERR);
	CHECK(read(ends[0], line, sizeof(line) - 1) > 0 && strstr(line, "set TMPDIR"));
	end_child(start_child(block, 5 * MIB, 1));
	put_block(pool, block);
}
