/* SPDX-License-Identifier: MIT */
#include "common/transfer_report.h"

#include "common/options.h"
#include "common/units.h"

json_t *transfer_report_json(const struct transfer_report *report)
{
	const struct pinstage_transfer_info *sums = &report->sums;

	/* clang-format off */
	return json_pack("{ss so ss si sI sf sf sf sI sI sI sI si s{sI sI sI} so sb}",
		"device", report->device->name,
		"model", text_json(report->device->model),
		"engine", engine_names[report->queue.engine],
		"files", report->files,
		"bytes", (json_int_t)sums->done_bytes,
		"seconds", report->cost.seconds,
		"setup_seconds", report->setup.seconds,
		"cpu_seconds", report->cost.cpu_seconds,
		"disk_bytes", (json_int_t)report->cost.disk_bytes,
		"pinned_bytes", (json_int_t)report->queue.pinned_bytes,
		"peak_mapped_bytes", (json_int_t)report->queue.peak_mapped_bytes,
		"peak_resident_bytes", (json_int_t)peak_resident_bytes(),
		"lanes", (int)report->queue.lanes,
		"routes",
			"buffered", (json_int_t)sums->buffered_bytes,
			"direct", (json_int_t)sums->direct_bytes,
			"mapped", (json_int_t)sums->mapped_bytes,
		"fallbacks", fallbacks_json(sums->fallbacks | report->queue.fallbacks),
		"verified", report->verified);
	/* clang-format on */
}

double transfer_report_rate(const struct transfer_report *report, uint64_t amount)
{
	return report->cost.seconds > 0 ? (double)amount / report->cost.seconds : 0;
}

void print_loaded(const struct transfer_report *report, FILE *stream)
{
	uint64_t bytes = report->sums.done_bytes;

	fprintf(stream, "loaded %s into %s (%s) in %.3f s: %.2f GB/s%s\n", SIZE(bytes),
		report->device->name, report->device->model, report->cost.seconds,
		transfer_report_rate(report, bytes) / GB, report->verified ? ", verified" : "");
}

void print_costs(const struct transfer_report *report, FILE *stream)
{
	const struct pinstage_queue_info *queue = &report->queue;
	const struct pinstage_transfer_info *sums = &report->sums;
	const uint64_t by_route[] = { [PINSTAGE_ROUTE_BUFFERED] = sums->buffered_bytes,
				      [PINSTAGE_ROUTE_DIRECT] = sums->direct_bytes,
				      [PINSTAGE_ROUTE_MAPPED] = sums->mapped_bytes };

	for (int route = PINSTAGE_ROUTE_BUFFERED; route <= PINSTAGE_ROUTE_MAPPED; route++)
		if (by_route[route])
			fprintf(stream, "%s %s, ", SIZE(by_route[route]), route_names[route]);
	fprintf(stream, "%u %s lane%s, %s pinned, %.2f s of CPU, %.2f s of set-up\n", queue->lanes,
		engine_names[queue->engine], plural(queue->lanes), SIZE(queue->pinned_bytes),
		report->cost.cpu_seconds, report->setup.seconds);
	fflush(stream);
	print_fallbacks(sums->fallbacks | queue->fallbacks);
}
