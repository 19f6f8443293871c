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

uint64_t noise_seed(void)
{
	static uint32_t count;

	return (uint64_t)getpid() << 32 | ++count;
}

uint64_t noise_next(uint64_t *state)
{
	uint64_t word = *state += STEP;

	word = (word ^ word >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	word = (word ^ word >> 27) * UINT64_C(0x94d049bb133111eb);
	return word ^ word >> 31;
}

void noise_fill(void *data, uint64_t length, uint64_t seed, uint64_t offset)
{
	uint64_t word, state = seed + offset / sizeof(word) * STEP;
	char *to = data;

	for (; length >= sizeof(word); length -= sizeof(word), to += sizeof(word)) {
		word = noise_next(&state);
		memcpy(to, &word, sizeof(word));
	}
	word = noise_next(&state);
	memcpy(to, &word, length);
}

struct filling {
	char *data;
	uint64_t length, seed, offset;
	_Atomic uint64_t next;
};

static void *fill_chunks(void *argument)
{
	struct filling *filling = argument;
	uint64_t at;

	while ((at = atomic_fetch_add(&filling->next, CHUNK)) < filling->length)
		noise_fill(filling->data + at, smaller(CHUNK, filling->length - at), filling->seed,
			   filling->offset + at);
	return NULL;
}

void noise_fill_in_parallel(void *data, uint64_t length, uint64_t seed, uint64_t offset)
{
	struct filling filling = { .data = data, .length = length, .seed = seed, .offset = offset };

	run_in_parallel((unsigned int)smaller(THREADS, length / CHUNK), fill_chunks, &filling);
}
