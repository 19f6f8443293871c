/* SPDX-License-Identifier: MIT */
#include "common/verify/random_data.h"

#include "common/units.h"
#include "common/verify/reference_io.h"

#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

/* SplitMix64 */
#define STEP UINT64_C(0x9e3779b97f4a7c15)

#define CHUNK (2 * MIB)
#define THREADS 16

uint64_t random_data_seed(void)
{
	static uint32_t count;

	return (uint64_t)getpid() << 32 | ++count;
}

uint64_t random_data_next(uint64_t *state)
{
	uint64_t word = *state += STEP;

	word = (word ^ word >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	word = (word ^ word >> 27) * UINT64_C(0x94d049bb133111eb);
	return word ^ word >> 31;
}

void random_data_fill(void *data, uint64_t length, uint64_t seed, uint64_t offset)
{
	uint64_t word, state = seed + offset / sizeof(word) * STEP;
	char *to = data;

	for (; length >= sizeof(word); length -= sizeof(word), to += sizeof(word)) {
		word = random_data_next(&state);
		memcpy(to, &word, sizeof(word));
	}
	word = random_data_next(&state);
	memcpy(to, &word, length);
}

struct fill_job {
	char *data;
	uint64_t length, seed, offset;
	_Atomic uint64_t next;
};

static void *fill_chunks(void *argument)
{
	struct fill_job *fill_job = argument;
	uint64_t at;

	while ((at = atomic_fetch_add(&fill_job->next, CHUNK)) < fill_job->length)
		random_data_fill(fill_job->data + at, smaller(CHUNK, fill_job->length - at),
				 fill_job->seed, fill_job->offset + at);
	return NULL;
}

void random_data_fill_in_parallel(void *data, uint64_t length, uint64_t seed, uint64_t offset)
{
	struct fill_job fill_job = {
		.data = data, .length = length, .seed = seed, .offset = offset
	};

	run_in_parallel((unsigned int)smaller(THREADS, length / CHUNK), fill_chunks, &fill_job);
}
