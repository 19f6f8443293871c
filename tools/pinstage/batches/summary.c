/* SPDX-License-Identifier: MIT */
#include "batches/batches.h"
#include "common/printable.h"
#include "common/report.h"
#include "common/units.h"

#include <inttypes.h>
#include <string.h>

/* This table is indexed by enum pinstage_limit. */
static const struct limit {
	const char *name, *description;
} limits[] = {
	{ "unknown", "nothing to load" },  { "consumer", "limited by this command's use of them" },
	{ "disk", "limited by the disk" }, { "cpu", "limited by the CPU" },
	{ "link", "limited by the link" },
};

json_t *batches_json(const struct batches *batches)
{
	const struct pinstage_loader_info *info = &batches->info;
	const struct pinstage_loader_field_info *record = &batches->record;
	json_t *object = transfer_report_json(&batches->report);

	/* clang-format off */
	json_object_update_new(object, json_pack("{sI sI sI sf sI sI si ss sf s{sf sf sf}}",
		"record_bytes", (json_int_t)batches->record.bytes,
		"records", (json_int_t)batches->consumer.records,
		"batches", (json_int_t)info->taken_batches,
		"records_per_second",
			transfer_report_rate(&batches->report, batches->consumer.records),
		"total_records", (json_int_t)info->records,
		"epoch_batches", (json_int_t)info->batches,
		"prefetch", (int)info->prefetch,
		"limit", limits[info->limit].name,
		"starved_seconds", (double)info->starved_ns / 1e9,
		"lane_seconds",
			"cpu", (double)info->cpu_ns / 1e9,
			"disk", (double)info->disk_ns / 1e9,
			"link", (double)info->link_ns / 1e9));
	/* clang-format on */
	if (batches->index.format)
		json_object_update_new(object, json_pack("{sI sI}", "shortest_record_bytes",
							 (json_int_t)batches->index.shortest,
							 "longest_record_bytes",
							 (json_int_t)batches->index.longest));
	if (record->dtype)
		json_object_update_new(object, json_pack("{so so}", "dtype",
							 text_json(record->dtype), "record_shape",
							 shape_json(record->shape, record->rank)));
	return object;
}

static void print_record(const struct pinstage_loader_field_info *record, FILE *stream)
{
	fprintf(stream, "each record is %s ", shape_text(record->shape, record->rank).text);
	print_text(record->dtype, strlen(record->dtype), LONGEST_DTYPE, stream);
	fputc('\n', stream);
}

/* Large records, such as patches, come by the hundred, which would round to no millions. */
static void print_record_rate(double per_second, FILE *stream)
{
	if (per_second < 1e6)
		fprintf(stream, "%.0f records/s", per_second);
	else
		fprintf(stream, "%.3f M records/s", per_second / 1e6);
}

void batches_print_summary(const struct batches *batches, FILE *stream)
{
	const struct pinstage_loader_info *info = &batches->info;
	const struct transfer_report *report = &batches->report;
	uint64_t records = batches->consumer.records;

	fprintf(stream, "loaded %" PRIu64 " batch%s into %s (%s) in %.3f s: %.2f GB/s%s\n",
		info->taken_batches, info->taken_batches == 1 ? "" : "es", report->device->name,
		report->device->model, report->cost.seconds,
		transfer_report_rate(report, info->taken_bytes) / GB,
		report->verified ? ", verified" : "");
	fprintf(stream, "%" PRIu64 " of %" PRIu64 " records of ", records, info->records);
	if (batches->index.format)
		fprintf(stream, "%s to %s", SIZE(batches->index.shortest),
			SIZE(batches->index.longest));
	else
		fputs(SIZE(batches->field.record_bytes), stream);
	fprintf(stream, ", %s, ",
		batches->options.flags & PINSTAGE_LOADER_SHUFFLE ? "shuffled" : "in order");
	print_record_rate(transfer_report_rate(report, records), stream);
	fprintf(stream, ", %s\n", limits[info->limit].description);
	if (batches->record.dtype)
		print_record(&batches->record, stream);
	if (info->pinned_bytes)
		fprintf(stream, "the data set was pinned in the page cache: %s, beside --pinned\n",
			SIZE(info->pinned_bytes));
	print_costs(report, stream);
}
