/* SPDX-License-Identifier: MIT */
/* pinstage batches */
#include "batches/batches.h"

#include "common/array/array_options.h"
#include "common/catalogue.h"
#include "common/command.h"
#include "common/npy_output.h"
#include "common/options.h"
#include "common/output.h"
#include "common/records/record_index.h"
#include "common/system/descriptor_limit.h"
#include "common/transfer_report.h"
#include "common/units.h"
#include "common/verify/reference_io.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char help[] =
	"Usage: pinstage batches FILE... [--record SIZE] --batch N [OPTION]...\n"
	"Deliver an epoch of records to device memory in batches, and say how fast that was.\n"
	"Records are numbered from 0, through the files in the order given.\n"
	"Of NumPy's .npy files only the arrays are read, in the machine's byte order.\n"
	"Of Megatron's .bin and .idx, name either file or their prefix; a record is a sequence.\n"
	"Files with any other known header are refused, unless --offset is given.\n"
	"\n"
	"  --record SIZE   the size of a record (default for .npy: one index of the first axis)\n"
	"  --stride SIZE   from the start of one to that of the next; leaves out each file's tail\n"
	"  --offset SIZE   read raw records from this offset of each file, whatever its format\n"
	"  --dtype TYPE    the elements of raw records, such as uint16 or F32, for a .npy output\n"
	"  --member EXT    the FILEs are tar shards, and a record is a member such as KEY.EXT\n"
	"  --files         each FILE is a record\n"
	"  --files-from LIST  each file in LIST is a record, one to a line; '-' is standard input\n"
	"  --patch D,D,D   a record is a random box of this shape, from Zarr or any tensor files\n"
	"  --count N       so many boxes make an epoch (default: as many as the arrays' size "
	"holds)\n"
	"  --tensor GLOB   take the boxes from the arrays whose names match; may be repeated\n"
	"  --level N       or from this level of OME-Zarr images (default: 0, the finest)\n"
	"  --batch N       records in a batch\n"
	"  --seed S        shuffle, by this number and the epoch\n"
	"  --epoch E       the epoch, from 0\n"
	"  --rank R        take only the share of this rank, from 0,\n"
	"  --world W       out of so many; the end of the epoch is spread over their last batches\n"
	"  --drop-last     leave out the records that do not give every rank a full batch\n"
	"  --pad           fill the last batches with records from the start of the epoch\n"
	"  --skip N        start after so many batches\n"
	"  --prefetch N    load so many batches ahead (default: 128MiB of them, from 2 to 63)\n"
	"  --verify        read each batch back and compare it with the files\n"
	"  --ids           print each batch's record numbers; the report goes to standard error\n"
	"  --out PATH      write the batches to a file, or with '-' to standard output;\n"
	"                  a name that ends in .npy gets that format\n"
	"  --follow-symlinks  write to the target of a symbolic link, instead of replacing the "
	"link\n"
	"\n"
	"Examples:\n"
	"  pinstage batches images-*.npy --batch 256 --seed 1\n"
	"  pinstage batches train-*.tar --member jpg --batch 256 --seed 1\n"
	"  pinstage batches scans/*.zarr --patch 64,64,64 --batch 16 --seed 1\n"
	"  find images -name '*.jpg' | sort | pinstage batches --files-from - --batch 256\n"
	"  pinstage batches train-*.bin --record 4k --batch 1024 --seed 1\n"
	"  pinstage batches train.bin --record 4k --batch 1024 --seed 1 --route mapped --verify\n"
	"  pinstage batches tokens.bin --record 2050 --stride 2 --batch 12 --seed 0 --ids | head\n"
	"  pinstage batches train.bin --record 3073 --batch 64 --seed 7 --out shuffled.bin\n"
	"  pinstage batches train.bin --record 4k --batch 256 --rank 3 --world 8 --skip 100\n";

/* A file that cannot be opened passes, so that the library words the error. */
static bool may_be_npy(const char *path)
{
	static const char magic[] = "\x93NUMPY";
	char start[sizeof(magic)] = "";
	int fd = pinstage_is_url(path) ? -1
				       : open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC | O_NOCTTY);

	if (fd < 0)
		return true;
	read_at(fd, start, strlen(magic), 0);
	close(fd);
	return strcmp(start, magic) == 0;
}

/* Sizes make raw records even of a file that has an index. */
static int choose_records(struct batches *batches)
{
	struct record_index *index = &batches->index;
	bool sized = batches->field.record_bytes || batches->field.stride || batches->has_offset;
	bool boxes = batches->patches.rank;
	int status = sized || boxes ? STATUS_OK : record_index_choose(index, &batches->common);

	if (boxes && (sized || batches->dtype || record_index_has_options(index)))
		return fail_usage(
			"--patch makes the records, so no other option can describe them; "
			"drop one");
	if (sized && record_index_has_options(index))
		return fail_usage(
			"--record, --stride and --offset cannot go with --member, --files "
			"or --files-from; drop one");
	if (index->format == RECORDS_TAR && !index->member)
		return fail_usage("%s is a tar archive; give --member one of the extensions that "
				  "'pinstage inspect' lists",
				  batches->common.operands[0]);
	return status;
}

static int check_usage(const struct batches *batches, bool has_rank)
{
	const struct pinstage_loader_options *options = &batches->options;
	bool needs_npy =
		!batches->field.record_bytes && !batches->index.format && !batches->patches.rank;

	if (!batches->field.path_count && !batches->index.format)
		return fail_usage("batches needs a FILE; see 'pinstage batches --help'");
	for (uint64_t i = 0; i < batches->field.path_count; i++)
		if (strcmp(batches->field.paths[i], "-") == 0)
			return fail_usage("batches cannot read '-', as it seeks; name a FILE");
	if (batches->has_offset && !batches->field.record_bytes)
		return fail_usage("--offset needs --record, the size of a record in bytes");
	if (batches->dtype && !batches->field.record_bytes)
		return fail_usage("--dtype needs --record, the size of a record in bytes");
	if (batches->dtype && batches->field.record_bytes % (batches->dtype->bits / 8))
		return fail_usage("--record %" PRIu64
				  " is not whole elements of %s; give the size in bytes",
				  batches->field.record_bytes, batches->dtype->name);
	if (batches->drop_last && batches->pad)
		return fail_usage("--drop-last cannot go with --pad; drop one");
	for (uint64_t i = 0; needs_npy && i < batches->field.path_count; i++)
		if (!may_be_npy(batches->field.paths[i]))
			return fail_usage(
				"batches needs --record, the size of a record in bytes, "
				"as %s is not a .npy file; or give --patch for boxes of its arrays",
				batches->field.paths[i]);
	if (!options->batch_size)
		return fail_usage("batches needs --batch, the number of records in a batch");
	if (has_rank && !options->world)
		return fail_usage("--rank needs --world, the number of ranks");
	if (!has_rank && options->world)
		return fail_usage("--world needs --rank, from 0 to %u", options->world - 1);
	if (has_rank && options->rank >= options->world)
		return fail_usage("--rank %u is outside --world %u; give one from 0 to %u",
				  options->rank, options->world, options->world - 1);
	return STATUS_OK;
}

static int parse_arguments(struct batches *batches, int argc, char **argv)
{
	struct pinstage_loader_options *options = &batches->options;
	struct common_options *common = &batches->common;
	const char *dtype = NULL;
	bool has_seed = false, has_rank = false;
	const struct option_spec specs[] = {
		{ "record", .size = &batches->field.record_bytes, .min = 1 },
		{ "stride", .size = &batches->field.stride, .min = 1 },
		{ "offset", .size = &batches->offset, .given = &batches->has_offset },
		{ "dtype", .text = &dtype },
		{ "member", .text = &batches->index.member },
		{ "files", .flag = &batches->index.each_file },
		{ "files-from", .text = &batches->index.list },
		{ "patch", .text = &batches->patches.shape_text },
		{ "count", .count = &batches->patches.count, .min = 1, .max = UINT64_C(1) << 62 },
		{ "tensor", .words = &batches->patches.patterns },
		{ "level", .number = &batches->patches.level.number, .max = UINT32_MAX,
		  .given = &batches->patches.level.given },
		{ "batch", .count = &options->batch_size, .min = 1, .max = INT64_MAX },
		{ "seed", .count = &options->seed, .max = UINT64_MAX, .given = &has_seed },
		{ "epoch", .count = &options->epoch, .max = UINT64_MAX },
		{ "rank", .number = &options->rank, .max = UINT32_MAX - 1, .given = &has_rank },
		{ "world", .number = &options->world, .min = 1, .max = UINT32_MAX },
		{ "drop-last", .flag = &batches->drop_last },
		{ "pad", .flag = &batches->pad },
		{ "skip", .count = &batches->skip, .max = UINT64_MAX },
		{ "prefetch", .number = &options->prefetch, .min = 1, .max = 4096 },
		{ "verify", .flag = &batches->report.verified },
		{ "ids", .flag = &batches->consumer.ids },
		{ "out", .text = &batches->out },
		{ "follow-symlinks", .flag = &common->follow_symlinks },
		{ 0 },
	};
	int status = parse_options(argc, argv, specs, help, common);

	batches->field.paths = (const char *const *)common->operands;
	batches->field.path_count = (uint64_t)common->operand_count;
	options->route = common->route;
	options->flags = (has_seed ? PINSTAGE_LOADER_SHUFFLE : 0) |
			 (batches->drop_last ? PINSTAGE_LOADER_DROP_REMAINDER : 0) |
			 (batches->pad ? PINSTAGE_LOADER_PAD_REMAINDER : 0) |
			 (common->immutable ? PINSTAGE_LOADER_IMMUTABLE : 0) |
			 (common->growing ? PINSTAGE_LOADER_GROWING : 0);
	/* A file that is being written may end in the middle of a record. */
	batches->field.flags = common->growing ? PINSTAGE_FIELD_ALLOW_TAIL : 0;
	if (!status && dtype)
		status = parse_dtype(dtype, &batches->dtype);
	if (!status)
		status = patches_parse(&batches->patches);
	if (!status)
		status = choose_records(batches);
	return status ? status : check_usage(batches, has_rank);
}

static int open_output(struct batches *batches)
{
	int status = output_open(&batches->output, batches->out, batches->common.follow_symlinks);

	batches->consumer.out = &batches->output;
	if (status || !batches->consumer.ids)
		return status;
	if (batches->output.is_stdout)
		return fail_usage("--ids and --out %s both need standard output; give --out a file",
				  batches->out);
	/* If the reader of --ids leaves, the command must live to abandon the output and say so. */
	signal(SIGPIPE, SIG_IGN);
	return STATUS_OK;
}

static int list_header_bytes(struct batches *batches)
{
	batches->header_bytes = calloc(batches->field.path_count, sizeof(*batches->header_bytes));
	if (!batches->header_bytes)
		return fail_memory();
	for (uint64_t i = 0; i < batches->field.path_count; i++)
		batches->header_bytes[i] = batches->offset;
	batches->field.header_bytes = batches->header_bytes;
	return STATUS_OK;
}

static int open_index(struct batches *batches)
{
	int status = record_index_open(&batches->index, &batches->common);

	batches->field = (struct pinstage_field){ .struct_size = sizeof(batches->field),
						  .records = batches->index.records };
	return status;
}

static int open_patches(struct batches *batches)
{
	int status = patches_open(&batches->patches, &batches->common);

	batches->patches.seed = batches->options.seed;
	batches->patches.epoch = batches->options.epoch;
	batches->field = (struct pinstage_field){ .struct_size = sizeof(batches->field),
						  .patches = batches->patches.patches };
	return status;
}

static int open_reference(struct batches *batches)
{
	struct consumer *consumer = &batches->consumer;

	if (batches->patches.rank) {
		consumer->patches = &batches->patches;
		return STATUS_OK;
	}
	consumer->reference = &batches->reference;
	if (batches->index.format)
		return records_open_index(consumer->reference, &batches->index.info);
	return batches->reads_arrays
		       ? records_open_arrays(consumer->reference, &batches->field, &batches->common)
		       : records_open(consumer->reference, &batches->field);
}

static int start_npy_output(struct batches *batches)
{
	const struct pinstage_loader_field_info *record = &batches->record;
	struct npy_array array = { .dtype = record->dtype, .rank = (unsigned int)record->rank + 1 };
	int status;

	if (batches->index.format)
		return fail(
			"cannot write %s: records that vary in length are no array; give --out a "
			"name that does not end in .npy",
			batches->out);
	if (!record->dtype)
		return fail(
			"cannot write %s: raw records have no type; give --dtype, or give --out a "
			"name that does not end in .npy",
			batches->out);
	for (uint64_t i = 0; i < record->rank; i++)
		array.shape[i + 1] = record->shape[i];
	status = npy_check(batches->out, &array);
	if (!status)
		status = count_records(&batches->consumer, &batches->options, batches->skip,
				       batches->info.batches, &array.shape[0]);
	return status ? status
		      : npy_write_header(&batches->output, batches->consumer.queue, &array);
}

static int make_loader(struct batches *batches)
{
	struct consumer *consumer = &batches->consumer;
	int err = pinstage_loader_create(consumer->queue, &batches->field, 1, &batches->options,
					 &consumer->loader);

	if (!err)
		err = pinstage_loader_query(consumer->loader, &batches->info);
	if (!err)
		err = pinstage_loader_query_field(consumer->loader, 0, &batches->record);
	batches->field.record_bytes = batches->record.bytes;
	batches->reads_arrays = batches->record.dtype;
	return check(err);
}

/* A raw record becomes one row of elements. A .npy file keeps the type that it has. */
static int apply_dtype(struct batches *batches)
{
	struct pinstage_loader_field_info *record = &batches->record;

	if (record->dtype && strcmp(record->dtype, batches->dtype->name) != 0)
		return fail(
			"%s does not hold %s; leave --dtype out, as a .npy file has its own type",
			batches->common.operands[0], batches->dtype->name);
	batches->elements = record->bytes / (batches->dtype->bits / 8);
	record->dtype = batches->dtype->name;
	record->rank = 1;
	record->shape = &batches->elements;
	return STATUS_OK;
}

static int set_up_loader(struct batches *batches)
{
	struct consumer *consumer = &batches->consumer;
	int status = batches->out ? open_output(batches) : STATUS_OK;

	raise_descriptor_limit();
	if (!status && batches->index.format)
		status = open_index(batches);
	else if (!status && batches->patches.rank)
		status = open_patches(batches);
	else if (!status && batches->has_offset)
		status = list_header_bytes(batches);
	if (!status)
		status = open_device(&batches->common, &batches->device, &batches->device_info);
	if (!status)
		status = check(pinstage_queue_create(batches->device, &batches->common.queue,
						     &consumer->queue));
	if (!status)
		status = make_loader(batches);
	if (!status && batches->dtype)
		status = apply_dtype(batches);
	if (!status && batches->skip > batches->info.batches)
		return fail("--skip %" PRIu64 " is more than the %" PRIu64
			    " batches that an epoch gives; lower it",
			    batches->skip, batches->info.batches);
	if (!status && is_npy_name(batches->out))
		status = start_npy_output(batches);
	return status || !batches->report.verified ? status : open_reference(batches);
}

static struct progress start_progress(const struct batches *batches)
{
	uint64_t size = batches->options.batch_size, total;
	uint64_t records =
		smaller(batches->info.batches * size, batches->info.records) - batches->skip * size;
	bool in_the_way = batches->consumer.ids && isatty(STDOUT_FILENO);

	if (batches->index.format)
		total = records == batches->info.records ? batches->index.bytes : TOTAL_UNKNOWN;
	else if (__builtin_mul_overflow(records, batches->field.record_bytes, &total))
		total = TOTAL_UNKNOWN;
	return progress_start("loading", total, batches->common.quiet || in_the_way);
}

static int fill_report(struct batches *batches)
{
	const struct pinstage_loader_info *info = &batches->info;
	struct transfer_report *report = &batches->report;
	int err = pinstage_loader_query(batches->consumer.loader, &batches->info);

	report->device = &batches->device_info;
	report->files = batches->index.format ? (int)batches->index.info.path_count
					      : batches->common.operand_count;
	report->cost = batches->consumer.cost;
	report->sums = (struct pinstage_transfer_info){ .done_bytes = info->taken_bytes,
							.buffered_bytes = info->buffered_bytes,
							.direct_bytes = info->direct_bytes,
							.mapped_bytes = info->mapped_bytes,
							.fallbacks = info->fallbacks };
	report->queue.struct_size = sizeof(report->queue);
	if (!err)
		err = pinstage_queue_query(batches->consumer.queue, &report->queue);
	report->queue.peak_mapped_bytes += info->pinned_bytes;
	return check(err);
}

static int run_epoch(struct batches *batches)
{
	struct resource_usage start = resource_usage_now();
	int status = set_up_loader(batches);

	if (status)
		return status;
	batches->report.setup = resource_usage_since(start);
	batches->consumer.progress = start_progress(batches);
	status = consume_batches(&batches->consumer, batches->options.epoch, batches->skip,
				 batches->info.batches);
	if (!status)
		status = output_commit(&batches->output);
	return status ? status : fill_report(batches);
}

int command_batches(int argc, char **argv)
{
	struct batches batches = { .field.struct_size = sizeof(batches.field),
				   .options.struct_size = sizeof(batches.options),
				   .info.struct_size = sizeof(batches.info),
				   .record.struct_size = sizeof(batches.record) };
	int status = parse_arguments(&batches, argc, argv);
	FILE *results;

	if (!status)
		status = run_epoch(&batches);
	results = batches.output.is_stdout || batches.consumer.ids ? stderr : stdout;
	if (!status && batches.common.json)
		status = print_json(batches_json(&batches), results);
	else if (!status && !batches.common.quiet)
		batches_print_summary(&batches, results);
	records_close(&batches.reference);
	patches_close(&batches.patches);
	record_index_close(&batches.index);
	free(batches.header_bytes);
	output_close(&batches.output);
	pinstage_loader_release(batches.consumer.loader);
	pinstage_queue_release(batches.consumer.queue);
	pinstage_device_release(batches.device);
	return status;
}
