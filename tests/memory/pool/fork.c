/* SPDX-License-Identifier: MIT */
/* Pools whose lent blocks are copied for children of fork(). */
#include "support/harness/usage.h"
#include "support/memory/pool.h"
#include "support/memory/region.h"

#include <string.h>
#include <sys/wait.h>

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
		pid_t grandchild = read(ends[0], &byte, 1) == 1 ? fork() : -1;
		bool right = holds(block, size, value);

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
