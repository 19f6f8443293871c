/* SPDX-License-Identifier: MIT */
#include "batches/consumer.h"

#include "common/command.h"
#include "common/interrupt.h"
#include "common/units.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static int take_batch(struct consumer *consumer, struct pinstage_batch **batch)
{
	int err;

	do {
		if (interrupted())
			return STATUS_FAILED;
		progress_show(&consumer->progress, consumer->bytes);
		err = pinstage_loader_next(consumer->loader, POLL_INTERVAL_NS, batch);
	} while (err == -ETIMEDOUT);
	return check(err);
}

static int fail_to_print(void)
{
	return fail("cannot write standard output: %s", strerror(errno));
}

static int print_ids(const struct pinstage_batch_info *info)
{
	for (uint64_t i = 0; i < info->count; i++)
		if (printf("%" PRIu64 "%c", info->records[i], i + 1 < info->count ? ' ' : '\n') < 0)
			return fail_to_print();
	return STATUS_OK;
}

/* A pipe takes one save at a time, so each is waited for. Later batches load meanwhile. */
static int append_batch(const struct consumer *consumer,
			const struct pinstage_batch_field_info *field)
{
	const struct pinstage_extent extent = { .struct_size = sizeof(extent),
						.file = consumer->out->file,
						.buffer = field->buffer,
						.file_offset = consumer->out->header_bytes +
							       consumer->bytes,
						.length = field->bytes };
	struct pinstage_transfer *transfer;
	int err = pinstage_transfer_save(consumer->queue, &extent, 1, NULL, &transfer);

	return check(err ? err : wait_for_transfer(transfer));
}

static int process_batch(struct consumer *consumer, const struct pinstage_batch *batch)
{
	struct pinstage_batch_info info = { .struct_size = sizeof(info) };
	struct pinstage_batch_field_info field = { .struct_size = sizeof(field) };
	int status = check(pinstage_batch_query(batch, &info));

	if (!status)
		status = check(pinstage_batch_query_field(batch, 0, &field));
	if (!status && consumer->reference)
		status = records_verify(consumer->reference, &field, info.records, info.count);
	if (!status && consumer->patches)
		status = patches_verify(consumer->patches, &field, info.records, info.count);
	if (!status && consumer->ids)
		status = print_ids(&info);
	if (!status && consumer->out && field.bytes)
		status = append_batch(consumer, &field);
	consumer->records += info.count;
	consumer->bytes += field.bytes;
	return status;
}

/* Only the last two batches of an epoch can be short, and taking them shows by how much. */
int count_records(struct consumer *consumer, const struct pinstage_loader_options *options,
		  uint64_t first, uint64_t end, uint64_t *count)
{
	uint64_t index = end - smaller(2, end - first);
	int status = check(pinstage_loader_seek(consumer->loader, options->epoch, index));

	*count = (index - first) * options->batch_size;
	for (; !status && index < end; index++) {
		struct pinstage_batch_info info = { .struct_size = sizeof(info) };
		struct pinstage_batch *batch = NULL;

		status = take_batch(consumer, &batch);
		if (!status)
			status = check(pinstage_batch_query(batch, &info));
		*count += info.count;
		pinstage_batch_put(batch, NULL);
	}
	return status ? status
		      : check(pinstage_loader_seek(consumer->loader, options->epoch, first));
}

int consume_batches(struct consumer *consumer, uint64_t epoch, uint64_t first, uint64_t end)
{
	struct resource_usage start = resource_usage_now();
	int status = STATUS_OK;

	if (first && first < end)
		status = check(pinstage_loader_seek(consumer->loader, epoch, first));
	for (uint64_t index = first; !status && index < end; index++) {
		struct pinstage_batch *batch = NULL;

		status = take_batch(consumer, &batch);
		if (index + 1 == end)
			consumer->cost = resource_usage_since(start);
		if (!status)
			status = process_batch(consumer, batch);
		pinstage_batch_put(batch, NULL);
	}
	progress_clear();
	return !status && consumer->ids && fflush(stdout) ? fail_to_print() : status;
}
