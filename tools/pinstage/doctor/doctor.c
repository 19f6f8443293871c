/* SPDX-License-Identifier: MIT */
/* pinstage doctor: gathers facts, derives findings from them, and prints both. */
#include "common/command.h"
#include "common/interrupt.h"
#include "common/options.h"
#include "common/report.h"
#include "common/units.h"
#include "doctor/devices.h"
#include "doctor/diagnose.h"
#include "doctor/path.h"
#include "doctor/print.h"
#include "doctor/probe.h"
#include "doctor/sysfs.h"
#include "doctor/url.h"

#include <stdio.h>

/* This budget replaces the size of a queue where no queue can be made. */
#define DEFAULT_BUDGET (256 * MIB)

static const char help[] =
	"Usage: pinstage doctor [PATH] [OPTION]...\n"
	"Find what holds this machine back, what that costs, and how to mend it: devices and\n"
	"their links, io_uring, locked memory, NUMA, huge pages and cgroup limits. For a PATH,\n"
	"also its filesystem and direct I/O, or for a URL its server. Changes nothing, and exits\n"
	"0 whatever it finds.\n"
	"\n"
	"Here --device looks at that device alone, --pinned and --threads size the queue that\n"
	"limits are held against, and --quiet prints only the findings.\n"
	"\n"
	"Examples:\n"
	"  pinstage doctor\n"
	"  pinstage doctor /data/model.bin --device cuda:1\n"
	"  pinstage doctor s3://models/llama/\n"
	"  pinstage doctor --json | jq -r '.findings[].id'\n";

/* The queue uses threads, so that it runs even where calling io_uring kills the process. */
static int make_queue(const struct common_options *common, struct pinstage_queue **queue)
{
	struct pinstage_queue_options options = common->queue;
	struct pinstage_device *host = NULL;
	int err = pinstage_device_open("host", &host);

	options.flags = PINSTAGE_QUEUE_STRICT;
	options.engine = PINSTAGE_ENGINE_THREADS;
	if (!err)
		err = pinstage_queue_create(host, &options, queue);
	pinstage_device_release(host);
	return err;
}

/* A machine that cannot even start a queue needs its report most, so that is no failure. */
static void gather_with_queue(const struct common_options *common, struct facts *facts)
{
	const char *path = common->operand_count ? common->operands[0] : NULL;
	struct pinstage_queue_info info = { .struct_size = sizeof(info) };
	struct pinstage_queue *queue = NULL;

	if (make_queue(common, &queue) || pinstage_queue_query(queue, &info)) {
		snprintf(facts->queue_error, sizeof(facts->queue_error), "%s",
			 pinstage_last_error());
		facts->queue_bytes = common->queue.max_pinned_bytes ? common->queue.max_pinned_bytes
								    : DEFAULT_BUDGET;
	} else {
		facts->queue_bytes = info.slot_bytes * info.slots_per_lane * info.max_lanes;
	}
	if (path)
		facts->path = pinstage_is_url(path) ? examine_url(common->operands[0])
						    : examine_path(path, queue);
	pinstage_queue_release(queue);
}

static int gather_facts(const struct common_options *common, struct facts *facts)
{
	int status;

	facts->system.struct_size = sizeof(facts->system);
	status = check(pinstage_system_query(&facts->system));
	if (status)
		return status;
	facts->kernel = read_kernel("");
	gather_with_queue(common, facts);
	facts->probes = probe_system(&facts->kernel, facts->queue_bytes);
	status = list_devices(common->device, &facts->kernel, &facts->inventory);
	return interrupted() ? STATUS_FAILED : status;
}

static int print_report(const struct common_options *common, const struct facts *facts,
			const struct findings *findings)
{
	if (common->json)
		return print_json(doctor_json(facts, findings), stdout);
	if (!common->quiet)
		print_facts(facts);
	print_findings(findings);
	if (!common->quiet)
		print_finding_counts(findings);
	return STATUS_OK;
}

int command_doctor(int argc, char **argv)
{
	static const struct option_spec no_options[] = { { 0 } };
	static struct findings findings;
	static struct facts facts;
	struct common_options common;
	int status = parse_options(argc, argv, no_options, help, &common);

	if (status)
		return status;
	if (common.operand_count > 1)
		return fail_usage("doctor takes one PATH; run it once for each");
	status = gather_facts(&common, &facts);
	if (status)
		return status;
	diagnose(&facts, &findings);
	return print_report(&common, &facts, &findings);
}
