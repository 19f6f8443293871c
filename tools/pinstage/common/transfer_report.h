/* SPDX-License-Identifier: MIT */
/* What load and batches both report: the bytes that reached a device, and what that cost. */
#ifndef COMMON_TRANSFER_REPORT_H
#define COMMON_TRANSFER_REPORT_H

#include "common/report.h"
#include "common/system/resource_usage.h"

#include <pinstage.h>
#include <stdbool.h>

struct transfer_report {
	const struct pinstage_device_info *device;
	struct pinstage_queue_info queue;
	struct pinstage_transfer_info sums;
	struct resource_usage setup, cost;
	int files;
	bool verified;
};

json_t *transfer_report_json(const struct transfer_report *report);

/* Returns the amount per second, or 0 if there was nothing to time. */
double transfer_report_rate(const struct transfer_report *report, uint64_t amount);

/* Starts the summary of a load: a line on its size, device and rate. */
void print_loaded(const struct transfer_report *report, FILE *stream);

/* Ends a summary: a line on routes, lanes and costs, then the notes on standard error. */
void print_costs(const struct transfer_report *report, FILE *stream);

#endif
