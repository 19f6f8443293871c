/* SPDX-License-Identifier: MIT */
#include "inspect/records.h"

#include "common/command.h"
#include "common/interrupt.h"
#include "common/printable.h"
#include "common/report.h"
#include "common/units.h"

#include <inttypes.h>
#include <string.h>

#define LONGEST_EXTENSION 60

struct shard_totals {
	json_t *extensions; /* This object has each extension's totals under its name. */
	uint64_t samples, latest_samples, bytes;
	bool lost; /* Memory has run out. */
};

static json_int_t number_at(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

static void add_extension(const struct pinstage_extension_info *info, void *context)
{
	struct shard_totals *totals = context;
	const json_t *old = json_object_get(totals->extensions, info->name);
	json_t *sums = json_pack("{so sI sI}", "name", text_json(info->name), "members",
				 number_at(old, "members") + (json_int_t)info->members, "bytes",
				 number_at(old, "bytes") + (json_int_t)info->bytes);

	totals->lost |= json_object_set_new_nocheck(totals->extensions, info->name, sums) != 0;
	totals->latest_samples = info->samples;
	totals->bytes += info->bytes;
}

static int add_shard(struct shard_totals *totals, const char *path)
{
	int status;

	totals->latest_samples = 0;
	status = check(pinstage_records_list_extensions(path, add_extension, totals));
	totals->samples += totals->latest_samples;
	if (status || interrupted())
		return STATUS_FAILED;
	if (!totals->latest_samples)
		return fail(
			"%s is a tar archive with no member named KEY.EXTENSION; unpack it, or if "
			"an early PyTorch wrote it, load it there and save it again",
			path);
	return totals->lost ? fail_memory() : STATUS_OK;
}

static json_t *shards_json(const struct shard_totals *totals, int files)
{
	json_t *list = json_array(), *sums;
	const char *name;

	json_object_foreach(totals->extensions, name, sums) {
		if (json_array_append(list, sums)) {
			json_decref(list);
			return NULL;
		}
	}
	return json_pack("{ss si sI sI so}", "format", record_format_names[RECORDS_TAR], "files",
			 files, "records", (json_int_t)totals->samples, "bytes",
			 (json_int_t)totals->bytes, "extensions", list);
}

static void print_shards(const struct shard_totals *totals, const struct common_options *common)
{
	const char *name;
	json_t *sums;

	if (!common->quiet)
		printf("%12s  %12s  %s\n", "members", "size", "extension");
	json_object_foreach(totals->extensions, name, sums) {
		printf("%12lld  %12s  ", number_at(sums, "members"),
		       SIZE(number_at(sums, "bytes")));
		print_text(name, strlen(name), LONGEST_EXTENSION, stdout);
		putchar('\n');
	}
	if (!common->quiet)
		printf("%" PRIu64 " key%s in %d tar shard%s, %s\n", totals->samples,
		       plural(totals->samples), common->operand_count,
		       plural(common->operand_count), SIZE(totals->bytes));
}

static int inspect_shards(const struct common_options *common)
{
	struct shard_totals totals = { .extensions = json_object() };
	int status = totals.extensions ? STATUS_OK : fail_memory();

	for (int i = 0; !status && i < common->operand_count; i++)
		status = add_shard(&totals, common->operands[i]);
	if (!status && common->json)
		status = print_json(shards_json(&totals, common->operand_count), stdout);
	else if (!status)
		print_shards(&totals, common);
	json_decref(totals.extensions);
	return status;
}

static json_t *index_json(const struct record_index *index)
{
	/* clang-format off */
	return json_pack("{ss sI sI sI sI sI ss*}",
		"format", record_format_names[index->format],
		"files", (json_int_t)index->info.path_count,
		"records", (json_int_t)index->info.count,
		"bytes", (json_int_t)index->bytes,
		"shortest_record_bytes", (json_int_t)index->shortest,
		"longest_record_bytes", (json_int_t)index->longest,
		"dtype", index->info.dtype);
	/* clang-format on */
}

static void print_index(const struct record_index *index)
{
	const struct pinstage_records_info *info = &index->info;

	printf("%" PRIu64 " record%s of %s to %s in %" PRIu64 " file%s, %s in all\n", info->count,
	       plural(info->count), SIZE(index->shortest), SIZE(index->longest), info->path_count,
	       plural(info->path_count), SIZE(index->bytes));
	if (info->dtype)
		printf("each record is a sequence of %s\n", info->dtype);
}

int inspect_records(struct record_index *index, const struct common_options *common)
{
	int status;

	if (common->variant)
		return fail_usage("--variant is for models, not for records; drop it");
	if (index->format == RECORDS_TAR && !index->member)
		return inspect_shards(common);
	status = record_index_open(index, common);
	if (!status && common->json)
		status = print_json(index_json(index), stdout);
	else if (!status)
		print_index(index);
	record_index_close(index);
	return status;
}
