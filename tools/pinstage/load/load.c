/* SPDX-License-Identifier: MIT */
/* pinstage load */
#include "common/array/array_options.h"
#include "common/array/array_report.h"
#include "common/catalogue.h"
#include "common/command.h"
#include "common/npy_output.h"
#include "common/options.h"
#include "common/output.h"
#include "common/report.h"
#include "common/system/descriptor_limit.h"
#include "common/transfer_report.h"
#include "load/input_header.h"
#include "load/load_job.h"
#include "load/load_tensors.h"

#include <stdlib.h>

static const char help[] =
	"Usage: pinstage load PATH... [OPTION]...\n"
	"Load files into device memory and say how fast that was. '-' is standard input.\n"
	"\n"
	"  --offset SIZE   start at this offset of each file\n"
	"  --length SIZE   load this much of each file (default: up to its end)\n"
	"  --decompress    load the contents of gzip or zstd files, and count offsets in those\n"
	"  --verify        read device memory back and compare it with the files\n"
	"  --out PATH      write device memory to a file, or with '-' to standard output;\n"
	"                  a name that ends in .npy gets that format\n"
	"  --follow-symlinks  write to the target of a symbolic link, instead of replacing the "
	"link\n"
	"\n"
	"Each file may hold a raw array, which starts at --offset. Dimensions go slowest first.\n"
	"Without --offset, a file with a known header gives its one array, or is refused;\n"
	"one of gzip or zstd is decompressed first.\n"
	"  --shape D,D,D   its one, two or three dimensions\n"
	"  --dtype TYPE    its elements, as safetensors names them: U8, I16, BF16, F32, C64...\n"
	"  --slice S,S,S   load only this box, written as in NumPy but without steps;\n"
	"                  K/N is part K, from 0, of N equal parts of an axis\n"
	"  --swap          reverse the bytes of each number\n"
	"  --cast TYPE     convert the elements on the device, as PyTorch would\n"
	"  --into KIND     linear (the default), pitched or image\n"
	"\n"
	"These load the tensors of safetensors, PyTorch, NumPy or GGUF files, as does a PATH\n"
	"that is a model's directory, an index of shards or a Zarr folder. --slice then applies\n"
	"to each tensor, and --into takes one. Files of gzip or zstd are decompressed.\n"
	"  --tensors       all of them\n"
	"  --tensor GLOB   those whose names match; may be repeated\n"
	"  --level N       this level of an OME-Zarr image, from 0, the finest and --into's "
	"default\n"
	"  --variant NAME  which of a directory's models is meant, such as fp16 or Q4_K_M\n"
	"  --cast TYPE     convert the floating-point tensors, or one array of any type\n"
	"  --save FILE     write what was loaded as a safetensors file\n"
	"  --pack          pack that file without loss; see 'pinstage pack --help'\n"
	"\n"
	"Examples:\n"
	"  pinstage load model.bin --verify\n"
	"  pinstage load shard-*.bin --device cuda:1 --json\n"
	"  pinstage load volume.raw --offset 4k --length 1.5GiB --out - | sha256sum\n"
	"  pinstage load data.zst --decompress\n"
	"  pinstage load ct.raw --shape 400,512,512 --dtype I16 --swap --into image\n"
	"  pinstage load sim.raw --shape 999,999,999 --dtype f32 --slice 8:-8,:,:500 --into "
	"pitched\n"
	"  pinstage load film.raw --offset 128 --shape 90,480,640 --dtype U8 --slice -1 --out "
	"last\n"
	"  pinstage load brain.ome.zarr --level 1 --slice 0,0,:256 --into image\n"
	"  pinstage load model.gguf --tensors --verify\n"
	"  pinstage load model.safetensors --cast BF16 --save half.safetensors\n"
	"  pinstage load llama/ --tensor '*proj.weight' --slice :,1/4 --save rank1.safetensors\n";

struct load {
	struct common_options common;
	struct input_options range;
	const char *out;
	bool of_tensors;
	struct tensor_options tensors;
	struct load_job job;
	struct output output;
	struct npy_array npy; /* has a dtype if --out needs a .npy header */
	struct transfer_report report;
};

static int parse_array(struct load *load, const struct array_options *options)
{
	struct load_job *job = &load->job;
	int status = array_from_options(&job->array, options);

	if (status)
		return status;
	if (!job->array.dtype && job->into != INTO_LINEAR)
		return fail_usage(
			"--into %s needs an array; give --shape and --dtype, or --tensors",
			into_names[job->into]);
	if (!job->array.dtype)
		return STATUS_OK;
	if (load->range.length != TO_THE_END)
		return fail_usage("--length cannot go with --shape, which gives the length; "
				  "use --slice to load less");
	load->range.length = array_bytes(&job->array);
	load->range.is_array = true;
	return STATUS_OK;
}

static bool means_tensors(const struct load *load, const struct array_options *array)
{
	if (array->cast && !array->shape && !array->dtype)
		return true;
	for (int i = 0; i < load->common.operand_count; i++)
		if (is_model_path(load->common.operands[i]))
			return true;
	return load->of_tensors || load->tensors.patterns.count || load->tensors.save ||
	       load->tensors.level.given || load->common.variant;
}

static int parse_tensors(struct load *load, const struct option_spec *specs,
			 const struct array_options *array)
{
	for (const struct option_spec *spec = specs; spec->name; spec++)
		if (spec->given && *spec->given && spec->given != &load->tensors.level.given)
			return fail_usage("--%s cannot go with tensors, whose files say where and "
					  "what they are; drop it, or name files to load as bytes",
					  spec->name);
	load->of_tensors = true;
	load->tensors.slice = array->slice;
	load->tensors.cast = array->cast;
	load->tensors.into = load->job.into;
	load->tensors.level.by_default = load->job.into != INTO_LINEAR;
	load->tensors.out = load->out;
	load->tensors.verify = load->range.reread;
	return STATUS_OK;
}

static int parse_arguments(struct load *load, int argc, char **argv)
{
	struct array_options array = { 0 };
	/* A load of tensors refuses the options that have a "given" pointer, except --level. */
	const struct option_spec specs[] = {
		{ "offset", .size = &load->range.offset, .given = &load->range.has_offset },
		{ "length", .size = &load->range.length, .given = &(bool){ false } },
		{ "shape", .text = &array.shape, .given = &(bool){ false } },
		{ "dtype", .text = &array.dtype, .given = &(bool){ false } },
		{ "decompress", .flag = &load->range.decompress, .given = &load->range.decompress },
		{ "swap", .flag = &array.swap, .given = &array.swap },
		{ "into", .choice = &load->job.into, .choices = into_names },
		{ "slice", .text = &array.slice },
		{ "cast", .text = &array.cast },
		{ "verify", .flag = &load->range.reread },
		{ "out", .text = &load->out },
		{ "follow-symlinks", .flag = &load->common.follow_symlinks },
		{ "variant", .text = &load->common.variant },
		{ "tensors", .flag = &load->of_tensors },
		{ "tensor", .words = &load->tensors.patterns },
		{ "level", .number = &load->tensors.level.number, .max = UINT32_MAX,
		  .given = &load->tensors.level.given },
		{ "save", .text = &load->tensors.save },
		{ "pack", .flag = &load->tensors.pack },
		{ 0 },
	};
	int status = parse_options(argc, argv, specs, help, &load->common);

	if (status)
		return status;
	if (!load->common.operand_count)
		return fail_usage("load needs a PATH; see 'pinstage load --help'");
	if (load->tensors.pack && !load->tensors.save)
		return fail_usage(
			"--pack needs --save FILE; 'pinstage pack' packs a model as it is");
	if (means_tensors(load, &array))
		return parse_tensors(load, specs, &array);
	if (array.slice && !array.shape)
		return fail_usage("--slice needs an array; give --tensors, or --shape and --dtype");
	load->range.file_flags = input_file_flags(&load->common);
	load->job.route = load->common.route;
	return parse_array(load, &array);
}

static int open_input(struct load *load, const char *path)
{
	struct input *input = &load->job.inputs[load->job.input_count++];
	int status = input_open(input, path, &load->range);

	if (!status && input->may_have_header)
		status = input_skip_header(input, &load->job.array, &load->common);
	return status ? status : input_fit_range(input, load->range.is_array);
}

static int open_inputs(struct load *load)
{
	struct load_job *job = &load->job;
	int status = STATUS_OK;

	raise_descriptor_limit();
	job->inputs = calloc((size_t)load->common.operand_count, sizeof(*job->inputs));
	if (!job->inputs)
		return fail_memory();
	for (int i = 0; !status && i < load->common.operand_count; i++)
		status = open_input(load, load->common.operands[i]);
	return status;
}

/* The boxes of several inputs are stacked along a new first axis. */
static int describe_npy(struct load *load)
{
	const struct load_job *job = &load->job;
	struct dimensions box = array_box_dimensions(&job->array);
	struct npy_array *npy = &load->npy;

	if (!job->array.dtype && job->input_count > 1)
		return fail("cannot write %s: the bytes of several files are not a .npy file; give "
			    "--shape and --dtype, or give --out a name that does not end in .npy",
			    load->out);
	if (!job->array.dtype)
		return input_require_npy(job->inputs, load->out, &load->common);
	npy->dtype = array_delivered(&job->array).dtype->name;
	if (job->input_count > 1)
		npy->shape[npy->rank++] = job->input_count;
	for (unsigned int i = MAX_RANK - box.rank; i < MAX_RANK; i++)
		npy->shape[npy->rank++] = box.sizes[i];
	return npy_check(load->out, npy);
}

/* Paths are opened first, so that a typing error need not wait for a GPU to start. */
static int set_up_load(struct load *load)
{
	struct load_job *job = &load->job;
	int status = open_inputs(load);

	if (!status && is_npy_name(load->out))
		status = describe_npy(load);
	if (!status && load->out)
		status = output_open(&load->output, load->out, load->common.follow_symlinks);
	if (!status)
		status = open_device(&load->common, &job->device, &job->device_info);
	if (!status)
		status = load_job_allocate(job);
	if (!status)
		status =
			check(pinstage_queue_create(job->device, &load->common.queue, &job->queue));
	return status ? status : check(cast_prepare(&job->array.cast, job->device));
}

static int run_load(struct load *load)
{
	struct transfer_report *report = &load->report;
	bool quiet = load->common.quiet;
	struct resource_usage start = resource_usage_now();
	int status = set_up_load(load);

	if (status)
		return status;
	report->setup = resource_usage_since(start);
	start = resource_usage_now();
	status = load_job_run(&load->job, quiet);
	report->cost = resource_usage_since(start);
	report->sums = load->job.sums;
	report->files = load->common.operand_count;
	report->verified = load->range.reread;

	if (!status)
		status = load_job_drain_pipes(&load->job);
	if (!status && load->range.reread)
		status = load_job_verify(&load->job, quiet);
	if (!status && load->npy.dtype)
		status = npy_write_header(&load->output, load->job.queue, &load->npy);
	if (!status && load->out)
		status = load_job_save(&load->job, &load->output, quiet);
	if (!status)
		status = output_commit(&load->output);
	return status ? status : check(pinstage_queue_query(load->job.queue, &report->queue));
}

static json_t *result_json(const struct load *load)
{
	const struct load_job *job = &load->job;
	json_t *object = transfer_report_json(&load->report);

	if (job->array.dtype)
		json_object_update_new(object, array_json(&job->array, job->into,
							  &job->parts->destination.layout));
	if (job->array.cast.to)
		json_object_set_new(object, "cast", json_string(job->array.cast.to->name));
	return object;
}

static void print_summary(const struct load *load, FILE *stream)
{
	const struct load_job *job = &load->job;
	const struct transfer_report *report = &load->report;

	print_loaded(report, stream);
	if (job->array.dtype) {
		if (job->input_count > 1)
			fprintf(stream, "%zu files, each ", job->input_count);
		print_array(&job->array, job->into, &job->parts->destination.layout, stream);
		fputc('\n', stream);
	}
	print_costs(report, stream);
}

static int load_bytes(struct load *load)
{
	int status = run_load(load);
	FILE *results = load->output.is_stdout ? stderr : stdout;

	if (!status && load->common.json)
		status = print_json(result_json(load), results);
	else if (!status && !load->common.quiet)
		print_summary(load, results);
	output_close(&load->output);
	load_job_release(&load->job);
	return status;
}

int command_load(int argc, char **argv)
{
	struct load load = { .range.length = TO_THE_END,
			     .report.device = &load.job.device_info,
			     .report.queue.struct_size = sizeof(load.report.queue) };
	int status = parse_arguments(&load, argc, argv);

	if (!status)
		status = load.of_tensors ? load_tensors(&load.common, &load.tensors)
					 : load_bytes(&load);
	free(load.tensors.patterns.items);
	return status;
}
