/* SPDX-License-Identifier: MIT */
#include "source/http/share.h"

#include "base/arith.h"
#include "base/object.h"
#include "os/limits.h"

#include <sys/resource.h>

/* Each byte that is asked for is under way for 50 ms or so, which at 7 GB/s makes this much. */
#define ALL_MEMORY (384 * PS_MIB)
#define LARGEST_WINDOW (64 * PS_MIB)

#define ALL_CONNECTIONS 256
#define MOST_CONNECTIONS 64
#define FEWEST_CONNECTIONS 2

/* The process's lock guards this. */
static struct {
	unsigned int generation;
	unsigned int threads;
	uint64_t memory;
} process;

static void lock_process(void)
{
	if (ps_process_lock(&process.generation)) {
		process.threads = 0;
		process.memory = 0;
	}
}

/* The descriptor cache may take half of the limit, and the program needs some too. */
static uint64_t allowed_connections(void)
{
	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_NOFILE, &limit);
	return ps_min(limit.rlim_cur / 4, ALL_CONNECTIONS);
}

void ps_share_update(struct ps_share *share)
{
	uint64_t threads;

	if (!share->all_connections)
		share->all_connections = allowed_connections();
	lock_process();
	process.threads += !share->joined;
	threads = ps_max(process.threads, 1);
	ps_process_unlock();
	share->joined = true;
	share->connections = (unsigned int)ps_clamp(share->all_connections / threads,
						    FEWEST_CONNECTIONS, MOST_CONNECTIONS);
	share->window = ps_min(ALL_MEMORY / threads, LARGEST_WINDOW);
}

void ps_share_leave(struct ps_share *share)
{
	if (!share->joined)
		return;
	lock_process();
	process.threads--;
	ps_process_unlock();
	share->joined = false;
}

/* Each thread's window ends within a fetch, so the sum of them all passes their share a little. */
bool ps_share_take_memory(struct ps_share *share, uint64_t bytes, bool needed)
{
	bool taken;

	if (!needed && !share->all_memory)
		share->all_memory =
			ps_clamp(ps_memory_available("") / 8, 1, ALL_MEMORY + ALL_MEMORY / 3);
	lock_process();
	taken = needed || process.memory + bytes <= share->all_memory;
	process.memory += taken ? bytes : 0;
	ps_process_unlock();
	return taken;
}

void ps_share_return_memory(uint64_t bytes)
{
	lock_process();
	process.memory -= bytes;
	ps_process_unlock();
}
