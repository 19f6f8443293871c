/* SPDX-License-Identifier: MIT */
/* pinstage inspect */
#include "inspect/print.h"

#include "common/command.h"
#include "common/options.h"
#include "inspect/records.h"

static const char help[] =
	"Usage: pinstage inspect PATH... [OPTION]...\n"
	"List the tensors and metadata of safetensors, PyTorch, NumPy or GGUF files.\n"
	"A PATH may also be an index of shards, one part of a split file, or a model's directory.\n"
	"Of a Zarr folder, list the arrays with their chunks. Files of gzip or zstd are "
	"decompressed.\n"
	"Of tar shards, list the extensions; of Megatron's .bin and .idx, sum up the records.\n"
	"No device is opened. With --quiet, only the tensors' rows are printed.\n"
	"\n"
	"  --variant NAME  which of a directory's models is meant, such as fp16 or Q4_K_M\n"
	"  --member EXT    sum up the tar shards' members of this extension, and check each key\n"
	"  --files         sum up the PATHs as records, one to a file\n"
	"  --files-from LIST  the same for the files in LIST, one to a line; '-' is standard "
	"input\n"
	"\n"
	"Examples:\n"
	"  pinstage inspect model.safetensors\n"
	"  pinstage inspect ~/.cache/huggingface/hub/models--openai-community--gpt2\n"
	"  pinstage inspect brain.ome.zarr\n"
	"  pinstage inspect train-*.npy\n"
	"  pinstage inspect train-*.tar\n"
	"  pinstage inspect model.gguf --json | jq '.metadata[\"general.architecture\"]'\n";

int command_inspect(int argc, char **argv)
{
	struct common_options common;
	struct record_index index = { 0 };
	const struct option_spec specs[] = {
		{ "variant", .text = &common.variant },
		{ "member", .text = &index.member },
		{ "files", .flag = &index.each_file },
		{ "files-from", .text = &index.list },
		{ 0 },
	};
	struct catalogue catalogue;
	struct totals totals = { 0 };
	int status = parse_options(argc, argv, specs, help, &common);

	if (status)
		return status;
	if (!common.operand_count && !index.list)
		return fail_usage("inspect needs a PATH; see 'pinstage inspect --help'");
	status = record_index_choose(&index, &common);
	if (status || index.format)
		return status ? status : inspect_records(&index, &common);
	status = catalogue_open(&catalogue, (const char *const *)common.operands,
				(uint64_t)common.operand_count, &common);
	if (!status)
		status = totals_add_up(&totals, &catalogue);
	if (!status)
		status = common.json ? inspect_as_json(&catalogue, &totals)
				     : inspect_as_table(&catalogue, &totals, common.quiet);
	totals_release(&totals);
	catalogue_close(&catalogue);
	return status;
}
