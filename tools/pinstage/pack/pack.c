/* SPDX-License-Identifier: MIT */
/* pinstage pack and pinstage unpack */
#include "common/command.h"
#include "common/report.h"
#include "common/system/resource_usage.h"
#include "common/units.h"
#include "pack/folders.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#define FOLLOW_HELP                                                                              \
	"  --follow-symlinks  write to the target of a symbolic link, instead of replacing the " \
	"link\n"

static const char pack_help[] =
	"Usage: pinstage pack MODEL OUT [OPTION]...\n"
	"Pack a model without loss, so that it loads faster: BF16 shrinks to about two thirds.\n"
	"Everything in pinstage that opens a model opens a packed one, whatever its name.\n"
	"MODEL is a safetensors, PyTorch, GGUF or NumPy file, and OUT a file or '-'.\n"
	"If MODEL is a folder, an index of shards or part of a split file, OUT is a new folder.\n"
	"Its files keep their names, and those that hold no model are copied.\n"
	"\n" FOLLOW_HELP "\n"
	"Examples:\n"
	"  pinstage pack model.safetensors model.packed\n"
	"  pinstage pack llama/ llama-packed/\n"
	"  pinstage load llama-packed/ --verify\n";

static const char unpack_help[] =
	"Usage: pinstage unpack PACKED OUT [OPTION]...\n"
	"Restore what 'pinstage pack' was given, byte for byte, and verify every checksum.\n"
	"If PACKED is a folder, an index of shards or part of a split file, OUT is a new folder.\n"
	"\n" FOLLOW_HELP "\n"
	"Examples:\n"
	"  pinstage unpack model.packed model.safetensors\n"
	"  pinstage unpack llama-packed/ llama/\n"
	"  pinstage unpack model.packed - | sha256sum\n";

static bool is_folder(const char *path)
{
	struct stat file;

	return strcmp(path, "-") != 0 && stat(path, &file) == 0 && S_ISDIR(file.st_mode);
}

static int check_places(const char *path, const char *out)
{
	if (pinstage_is_url(path) || pinstage_is_url(out))
		return fail("%s is several files, which are converted only between local folders; "
			    "convert each file by itself",
			    path);
	if (strcmp(out, "-") != 0)
		return STATUS_OK;
	return fail_usage("%s is several files, which cannot go to '-'; name a new folder", path);
}

/* As with cp, a folder takes the file under its own name. */
static int convert_one_file(struct conversion *conversion, const struct catalogue *catalogue,
			    const char *out, struct output *output)
{
	const char *path = catalogue->info.files[0];
	char inside[PATH_MAX];
	int status;

	if (!conversion->packs && !catalogue->info.packed_bytes[0])
		return fail("%s is not packed; use it as it is", path);
	if (snprintf(inside, sizeof(inside), "%s/%s", out, basename(path)) < PATH_MAX &&
	    is_folder(out))
		out = inside;
	status = output_open(output, out, conversion->common.follow_symlinks);
	return status ? status : convert_file(conversion, catalogue, 0, output);
}

static int convert_model(struct conversion *conversion, const char *path, const char *out,
			 struct output *output)
{
	struct catalogue catalogue;
	int status;

	if (is_folder(path)) {
		status = check_places(path, out);
		return status ? status : convert_folder(conversion, path, out);
	}
	status = catalogue_open(&catalogue, &path, 1, &conversion->common);
	if (!status && catalogue.info.file_count == 1 &&
	    (pinstage_is_url(path) || strcmp(catalogue.info.files[0], path) == 0))
		status = convert_one_file(conversion, &catalogue, out, output);
	else if (!status && !(status = check_places(path, out)))
		status = convert_shards(conversion, &catalogue, path, out);
	catalogue_close(&catalogue);
	return status;
}

static int print_result(const struct conversion *done, double seconds, FILE *stream)
{
	double ratio = (double)done->packed_bytes / (double)done->bytes;

	/* clang-format off */
	if (done->common.json)
		return print_json(json_pack("{ss sI sI sI sI sf sf}",
			"device", done->device_info.name,
			"files", (json_int_t)done->files,
			"copied_files", (json_int_t)done->copied_files,
			"bytes", (json_int_t)done->bytes,
			"packed_bytes", (json_int_t)done->packed_bytes,
			"ratio", ratio,
			"seconds", seconds), stream);
	/* clang-format on */
	if (done->common.quiet)
		return STATUS_OK;
	fprintf(stream,
		"%s %" PRIu64 " file%s on %s in %.2f s: %s, and %s packed, a ratio of %.3f\n",
		done->packs ? "packed" : "unpacked", done->files, plural(done->files),
		done->device_info.name, seconds, SIZE(done->bytes), SIZE(done->packed_bytes),
		ratio);
	if (done->copied_files)
		fprintf(stream, "copied %" PRIu64 " other file%s\n", done->copied_files,
			plural(done->copied_files));
	return STATUS_OK;
}

static int run_conversion(int argc, char **argv, bool packs)
{
	struct conversion conversion = { .packs = packs };
	struct common_options *common = &conversion.common;
	const struct option_spec specs[] = {
		{ "follow-symlinks", .flag = &common->follow_symlinks },
		{ 0 },
	};
	struct output output = { 0 };
	double start = monotonic_seconds();
	int status = parse_options(argc, argv, specs, packs ? pack_help : unpack_help, common);

	if (status)
		return status;
	if (common->operand_count != 2)
		return fail_usage(
			"%s needs a model and a place for the result; see 'pinstage %s --help'",
			argv[0], argv[0]);
	status = convert_model(&conversion, common->operands[0], common->operands[1], &output);
	if (!status)
		status = print_result(&conversion, monotonic_seconds() - start,
				      output.is_stdout ? stderr : stdout);
	output_close(&output);
	conversion_release(&conversion);
	return status;
}

int command_pack(int argc, char **argv)
{
	return run_conversion(argc, argv, true);
}

int command_unpack(int argc, char **argv)
{
	return run_conversion(argc, argv, false);
}
