/* SPDX-License-Identifier: MIT */
#include "load/load_tensors.h"

#include "common/array/array_report.h"
#include "common/command.h"
#include "common/interrupt.h"
#include "common/output.h"
#include "common/progress.h"
#include "common/transfer_report.h"
#include "common/units.h"
#include "load/tensor_output.h"
#include "load/tensor_verify.h"

#include <inttypes.h>
#include <string.h>

struct load {
	const struct common_options *common;
	const struct tensor_options *options;
	struct slice slice;
	struct selection selection;
	struct output out, save;
	struct npy_array npy; /* has a dtype if --out is a .npy file */

	struct pinstage_device *device;
	struct pinstage_device_info device_info;
	struct pinstage_queue *queue;
	struct transfer_report report;
	double open_seconds;
};

static int choose_tensors(struct load *load)
{
	const struct common_options *common = load->common;
	const struct tensor_options *options = load->options;
	int status = options->slice ? slice_parse(&load->slice, options->slice) : STATUS_OK;
	double start = monotonic_seconds();

	if (!status && options->cast)
		status = cast_parse_target(options->cast, &load->selection.floats);
	if (!status)
		status = catalogue_open(&load->selection.catalogue,
					(const char *const *)common->operands,
					(uint64_t)common->operand_count, common);
	load->open_seconds = monotonic_seconds() - start;
	if (!status)
		status = selection_choose(&load->selection, &options->patterns, &options->level,
					  &load->slice);
	if (!status && options->save)
		status = check_savable(&load->selection);
	if (!status && is_npy_name(options->out))
		status = describe_npy_tensor(&load->selection, options->out, &load->npy);
	return interrupted() ? STATUS_FAILED : status;
}

static int open_outputs(struct load *load)
{
	const struct tensor_options *options = load->options;
	bool follow = load->common->follow_symlinks;
	int status = STATUS_OK;

	if (is_npy_name(options->save))
		return fail_usage("--save writes safetensors, but %s is named as a .npy file; use "
				  "--out for that format",
				  options->save);
	if (options->out)
		status = output_open(&load->out, options->out, follow);
	if (!status && options->save)
		status = output_open(&load->save, options->save, follow);
	if (!status && load->out.is_stdout && load->save.is_stdout)
		return fail_usage("--out and --save both need standard output; give one a file");
	if (!status && options->out && options->save && strcmp(options->out, options->save) == 0)
		return fail_usage("--out and --save both name %s; give one another file",
				  options->out);
	return status;
}

/* Paths and names are checked first, so that a typing error need not wait for a GPU to start. */
static int set_up_load(struct load *load)
{
	int status = choose_tensors(load);

	if (!status)
		status = open_outputs(load);
	if (!status)
		status = open_device(load->common, &load->device, &load->device_info);
	if (!status)
		status = selection_allocate(&load->selection, load->device, &load->device_info);
	if (!status)
		status = check(
			pinstage_queue_create(load->device, &load->common->queue, &load->queue));
	if (!status && catalogue_packed_files(&load->selection.catalogue).count)
		status = check(pinstage_unpack_prepare(load->device));
	return status ? status : check(cast_prepare(&load->selection.last_cast, load->device));
}

static int load_selection(struct load *load)
{
	const struct selection *selection = &load->selection;
	const struct pinstage_transfer_options options = { .struct_size = sizeof(options),
							   .route = load->common->route };
	struct progress progress =
		progress_start("loading", selection->stored_bytes, load->common->quiet);
	struct pinstage_transfer *transfer;
	struct resource_usage start = resource_usage_now();
	int err = pinstage_tensors_load(load->queue, selection->catalogue.tensors,
					selection->targets, selection->count, &options, &transfer);

	if (!err)
		err = progress_wait(&progress, transfer, &load->report.sums);
	load->report.cost = resource_usage_since(start);
	progress_clear();
	return check(err);
}

/* Neither file is replaced before both are written. */
static int write_outputs(struct load *load)
{
	bool quiet = load->common->quiet;
	int status = STATUS_OK;

	if (load->save.file)
		status = save_tensors(&load->selection, load->queue, load->save.file,
				      load->options->pack, quiet);
	if (!status && load->npy.dtype)
		status = npy_write_header(&load->out, load->queue, &load->npy);
	if (!status && load->out.file)
		status = write_tensors(&load->selection, load->queue, &load->out, quiet);
	if (!status)
		status = output_commit(&load->save);
	return status ? status : output_commit(&load->out);
}

static int run_load(struct load *load)
{
	struct transfer_report *report = &load->report;
	struct resource_usage start = resource_usage_now();
	int status = set_up_load(load);

	if (status)
		return status;
	report->setup = resource_usage_since(start);
	report->files = (int)load->selection.catalogue.info.file_count;
	status = load_selection(load);
	if (!status && report->verified)
		status = verify_tensors(&load->selection, load->common->quiet);
	if (!status)
		status = write_outputs(load);
	return status ? status : check(pinstage_queue_query(load->queue, &report->queue));
}

/* The key "format" is that of the files here, and the array is only the box. */
static json_t *destination_json(const struct selection *selection)
{
	json_t *object =
		array_json(&selection->array, selection->into, &selection->destination.layout);

	if (selection->into == INTO_IMAGE)
		json_object_set(object, "image_format", json_object_get(object, "format"));
	json_object_del(object, "format");
	json_object_del(object, "file_shape");
	json_object_del(object, "swapped");
	return object;
}

static json_t *result_json(const struct load *load)
{
	const struct selection *selection = &load->selection;
	json_t *object = transfer_report_json(&load->report);

	/* clang-format off */
	json_object_update_new(object, json_pack("{ss sI sI sf}",
		"format", format_names[selection->catalogue.info.format],
		"tensors", (json_int_t)selection->count,
		"device_bytes", (json_int_t)selection->device_bytes,
		"open_seconds", load->open_seconds));
	/* clang-format on */
	if (selection->floats)
		json_object_update_new(object, json_pack("{ss sI}", "cast", selection->floats->name,
							 "cast_tensors",
							 (json_int_t)selection->cast_count));
	if (selection->into != INTO_LINEAR)
		json_object_update_new(object, destination_json(selection));
	return object;
}

static void print_summary(const struct load *load, FILE *stream)
{
	const struct selection *selection = &load->selection;
	const struct pinstage_tensors_info *info = &selection->catalogue.info;

	print_loaded(&load->report, stream);
	if (load->slice.count)
		fprintf(stream, "[%s] of ", load->slice.text);
	if (selection->count < info->count)
		fprintf(stream, "%" PRIu64 " of ", selection->count);
	fprintf(stream, "%" PRIu64 " tensor%s in ", info->count, plural(info->count));
	if (info->format == PINSTAGE_TENSORS_FORMAT_ZARR)
		fputs(format_names[info->format], stream);
	else
		fprintf(stream, "%" PRIu64 " %s file%s", info->file_count,
			format_names[info->format], plural(info->file_count));
	fprintf(stream, ", opened in %.3f s, in %s of device memory", load->open_seconds,
		SIZE(selection->device_bytes));
	if (selection->floats)
		fprintf(stream, ", %" PRIu64 " cast to %s", selection->cast_count,
			selection->floats->name);
	fputc('\n', stream);
	if (selection->into != INTO_LINEAR) {
		print_array(&selection->array, selection->into, &selection->destination.layout,
			    stream);
		fputc('\n', stream);
	}
	print_costs(&load->report, stream);
}

int load_tensors(const struct common_options *common, const struct tensor_options *options)
{
	struct load load = { .common = common,
			     .options = options,
			     .selection.into = options->into,
			     .report = { .device = &load.device_info,
					 .queue.struct_size = sizeof(load.report.queue),
					 .verified = options->verify } };
	int status = run_load(&load);
	FILE *results = load.out.is_stdout || load.save.is_stdout ? stderr : stdout;

	if (!status && common->json)
		status = print_json(result_json(&load), results);
	else if (!status && !common->quiet)
		print_summary(&load, results);
	output_close(&load.save);
	output_close(&load.out);
	selection_release(&load.selection);
	pinstage_queue_release(load.queue);
	pinstage_device_release(load.device);
	return status;
}
