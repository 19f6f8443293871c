/* SPDX-License-Identifier: MIT */
#include "common/transfer_report.h"

#include "common/options.h"
#include "common/units.h"

json_t *delivery_json(const struct delivery *delivery)
{
	const struct pinstage_transfer_info *sums = &delivery->sums;

	/* clang-format off */
	return json_pack("{ss so ss si sI sf sf sf sI sI sI sI si s{sI sI sI} so sb}",
		"device", delivery->device->name,
		"model", text_json(delivery->device->model),
		"engine", engine_names[delivery->queue.engine],
		"files", delivery->files,
		"bytes", (json_int_t)sums->done_bytes,
		"seconds", delivery->cost.seconds,
		"setup_seconds", delivery->setup.seconds,
		"cpu_seconds", delivery->cost.cpu_seconds,
		"disk_bytes", (json_int_t)delivery->cost.disk_bytes,
		"pinned_bytes", (json_int_t)delivery->queue.pinned_bytes,
		"peak_mapped_bytes", (json_int_t)delivery->queue.peak_mapped_bytes,
		"peak_resident_bytes", (json_int_t)peak_resident_bytes(),
		"lanes", (int)delivery->queue.lanes,
		"routes",
			"buffered", (json_int_t)sums->buffered_bytes,
			"direct", (json_int_t)sums->direct_bytes,
			"mapped", (json_int_t)sums->mapped_bytes,
		"fallbacks", fallbacks_json(sums->fallbacks | delivery->queue.fallbacks),
		"verified", delivery->verified);
	/* clang-format on */
}

double delivery_rate(const struct delivery *delivery, uint64_t amount)
{
	return delivery->cost.seconds > 0 ? (double)amount / delivery->cost.seconds : 0;
}

void print_loaded(const struct delivery *delivery, FILE *stream)
{
	uint64_t bytes = delivery->sums.done_bytes;

	fprintf(stream, "loaded %s into %s (%s) in %.3f s: %.2f GB/s%s\n", SIZE(bytes),
		delivery->device->name, delivery->device->model, delivery->cost.seconds,
		delivery_rate(delivery, bytes) / GB, delivery->verified ? ", verified" : "");
}

void print_costs(const struct delivery *delivery, FILE *stream)
{
	const struct pinstage_queue_info *queue = &delivery->queue;
	const struct pinstage_transfer_info *sums = &delivery->sums;
	const uint64_t by_route[] = { [PINSTAGE_ROUTE_BUFFERED] = sums->buffered_bytes,
				      [PINSTAGE_ROUTE_DIRECT] = sums->direct_bytes,
				      [PINSTAGE_ROUTE_MAPPED] = sums->mapped_bytes };

	for (int route = PINSTAGE_ROUTE_BUFFERED; route <= PINSTAGE_ROUTE_MAPPED; route++)
		if (by_route[route])
			fprintf(stream, "%s %s, ", SIZE(by_route[route]), route_names[route]);
	fprintf(stream, "%u %s lane%s, %s pinned, %.2f s of CPU, %.2f s of set-up\n", queue->lanes,
		engine_names[queue->engine], plural(queue->lanes), SIZE(queue->pinned_bytes),
		delivery->cost.cpu_seconds, delivery->setup.seconds);
	fflush(stream);
	print_fallbacks(sums->fallbacks | queue->fallbacks);
}
