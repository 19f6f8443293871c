/* SPDX-License-Identifier: MIT */
#include "pack/conversion.h"

#include "common/command.h"
#include "common/interrupt.h"
#include "common/progress.h"

static int open_queue(struct conversion *conversion)
{
	int status;

	if (conversion->queue)
		return STATUS_OK;
	status = open_device(&conversion->common, &conversion->device, &conversion->device_info);
	return status ? status
		      : check(pinstage_queue_create(conversion->device, &conversion->common.queue,
						    &conversion->queue));
}

static int show_progress(void *progress, uint64_t done_bytes, uint64_t total_bytes)
{
	(void)total_bytes;
	progress_show(progress, done_bytes);
	return interrupted();
}

int convert_file(struct conversion *conversion, const struct catalogue *catalogue, uint64_t file,
		 struct output *output)
{
	struct pinstage_file_info written = { .struct_size = sizeof(written) };
	uint64_t bytes = catalogue->info.file_bytes[file];
	struct progress progress;
	const struct pinstage_pack_options options = { sizeof(options), show_progress, &progress };
	int status = open_queue(conversion);

	if (status)
		return status;
	progress = progress_start(conversion->packs ? "packing" : "unpacking", bytes,
				  conversion->common.quiet);
	status = check((conversion->packs ? pinstage_tensors_pack : pinstage_tensors_unpack)(
		conversion->queue, catalogue->tensors, file, output->file, &options));
	progress_clear();
	if (!status)
		status = check(pinstage_file_query(output->file, &written));
	conversion->files++;
	conversion->bytes += bytes;
	conversion->packed_bytes +=
		conversion->packs ? written.bytes : catalogue->info.packed_bytes[file];
	return status ? status : output_commit(output);
}

void conversion_release(struct conversion *conversion)
{
	pinstage_queue_release(conversion->queue);
	pinstage_device_release(conversion->device);
}
