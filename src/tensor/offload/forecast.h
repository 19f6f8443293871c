/* SPDX-License-Identifier: MIT */
/*
 * A forecast says which groups will be taken next. It assumes that the history of takes repeats,
 * and looks for a new period whenever a take proves the old one wrong.
 */
#ifndef PS_TENSOR_OFFLOAD_FORECAST_H
#define PS_TENSOR_OFFLOAD_FORECAST_H

#include <stdint.h>

struct ps_forecast {
	uint32_t *history; /* This circular array has the latest takes. */
	uint64_t room;
	uint64_t count; /* So many takes were ever recorded. */
	uint64_t period;
	uint64_t streak; /* So many of the latest takes were foreseen. */
};

/* The history starts as one pass over all groups, in the order of their numbers. */
int ps_forecast_init(struct ps_forecast *forecast, uint32_t groups);
void ps_forecast_free(struct ps_forecast *forecast);

void ps_forecast_record(struct ps_forecast *forecast, uint32_t group);

/* Returns how many of the coming takes are certain enough to be worth loading. */
uint64_t ps_forecast_depth(const struct ps_forecast *forecast);

/* Returns the group that is expected after so many other takes, which is below the depth. */
uint32_t ps_forecast_peek(const struct ps_forecast *forecast, uint64_t ahead);

#endif
