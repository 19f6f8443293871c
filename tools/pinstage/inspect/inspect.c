/* SPDX-License-Identifier: MIT */
/* pinstage inspect */
#include "inspect/print.h"

#include "common/command.h"
#include "common/options.h"

static const char help[] =
	"Usage: pinstage inspect PATH... [OPTION]...\n"
	"List the tensors and metadata of safetensors, PyTorch, NumPy or GGUF files.\n"
	"A PATH may also be an index of shards, one part of a split file, or a model's directory.\n"
	"No device is opened. With --quiet, only the tensors' rows are printed.\n"
	"\n"
	"  --variant NAME  which of a directory's models is meant, such as fp16 or Q4_K_M\n"
	"\n"
	"Examples:\n"
	"  pinstage inspect model.safetensors\n"
	"  pinstage inspect ~/.cache/huggingface/hub/models--openai-community--gpt2\n"
	"  pinstage inspect train-*.npy\n"
	"  pinstage inspect model.gguf --json | jq '.metadata[\"general.architecture\"]'\n";

int command_inspect(int argc, char **argv)
{
	struct common_options common;
	const struct option_spec specs[] = { { "variant", .text = &common.variant }, { 0 } };
	struct catalogue catalogue;
	struct totals totals = { 0 };
	int status = parse_options(argc, argv, specs, help, &common);

	if (status)
		return status;
	if (!common.operand_count)
		return fail_usage("inspect needs a PATH; see 'pinstage inspect --help'");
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
