/* SPDX-License-Identifier: MIT */
#include "tensor/offload/forecast.h"

#include "base/arith.h"
#include "base/error.h"

#include <stdlib.h>

/* A pass may take its groups several times each, as a model with shared layers does. */
#define TAKES_PER_GROUP 4
#define LEAST_ROOM 4096

/* These bound the cost of a take that was not foreseen. */
#define MOST_CANDIDATES 32
#define LONGEST_MATCH 64

/* A wrong load delays the right one, so the depth starts low after a surprise. */
#define LEAST_DEPTH 2
#define MOST_DEPTH 256

int ps_forecast_init(struct ps_forecast *forecast, uint32_t groups)
{
	uint64_t room = ps_max((uint64_t)groups * TAKES_PER_GROUP, LEAST_ROOM);

	*forecast = (struct ps_forecast){ .history = calloc(room, sizeof(*forecast->history)),
					  .room = room,
					  .count = groups,
					  .period = groups,
					  .streak = MOST_DEPTH };
	if (!forecast->history)
		return ps_fail_memory();
	for (uint32_t group = 0; group < groups; group++)
		forecast->history[group] = group;
	return 0;
}

void ps_forecast_free(struct ps_forecast *forecast)
{
	free(forecast->history);
}

static uint64_t count_remembered(const struct ps_forecast *forecast)
{
	return ps_min(forecast->count, forecast->room);
}

/* The latest take has the age 0. */
static uint32_t group_of_age(const struct ps_forecast *forecast, uint64_t age)
{
	return forecast->history[(forecast->count - 1 - age) % forecast->room];
}

/* Returns how many of the latest takes repeat those of one period before. */
static uint64_t count_repeated(const struct ps_forecast *forecast, uint64_t period)
{
	uint64_t most = ps_min(count_remembered(forecast) - period, LONGEST_MATCH), age = 0;

	while (age < most && group_of_age(forecast, age) == group_of_age(forecast, age + period))
		age++;
	return age;
}

/* A group that the history lacks counts as an insertion, after which the old order goes on. */
static uint64_t find_period(const struct ps_forecast *forecast)
{
	uint64_t remembered = count_remembered(forecast), longest = 0, candidates = 0;
	uint64_t best = ps_min(forecast->period + 1, remembered);

	for (uint64_t period = 1; period < remembered && candidates < MOST_CANDIDATES; period++) {
		uint64_t repeated = count_repeated(forecast, period);

		candidates += repeated > 0;
		if (repeated > longest) {
			longest = repeated;
			best = period;
		}
	}
	return best;
}

void ps_forecast_record(struct ps_forecast *forecast, uint32_t group)
{
	bool foreseen = ps_forecast_peek(forecast, 0) == group;

	forecast->history[forecast->count++ % forecast->room] = group;
	forecast->streak = foreseen ? forecast->streak + 1 : 0;
	if (!foreseen)
		forecast->period = find_period(forecast);
}

uint64_t ps_forecast_depth(const struct ps_forecast *forecast)
{
	return ps_min(ps_min(LEAST_DEPTH + forecast->streak, MOST_DEPTH), forecast->period);
}

uint32_t ps_forecast_peek(const struct ps_forecast *forecast, uint64_t ahead)
{
	return group_of_age(forecast, forecast->period - 1 - ahead);
}
