/* SPDX-License-Identifier: MIT */
#include "common/options.h"

#include "common/command.h"
#include "common/units.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *const engine_names[] = { "auto", "uring", "threads", NULL };
const char *const route_names[] = { "auto", "buffered", "direct", "mapped", NULL };

static const char common_help[] =
	"\n"
	"Common options:\n"
	"  --device NAME   auto, host, cuda[:N] or opencl[:N]\n"
	"  --engine NAME   auto, uring or threads\n"
	"  --route NAME    auto, buffered, direct or mapped\n"
	"  --immutable     promise that nobody changes the files meanwhile\n"
	"  --growing       read files that are still being written, instead of refusing them\n"
	"  --pinned SIZE   pin at most this much host memory (default 256MiB)\n"
	"  --threads N     use at most N lanes (default: the usable CPUs, up to 16)\n"
	"  --json          print the result as one JSON object\n"
	"  --quiet         print no progress, notes or summary\n"
	"\n"
	"A SIZE is written 4096, 4k or 1.5GiB (powers of 1024), or 8GB (powers of 1000).\n";

static int parse_choice(const struct option_spec *spec, const char *value)
{
	char list[128] = "";

	for (uint32_t i = 0; spec->choices[i]; i++) {
		if (strcmp(value, spec->choices[i]) == 0) {
			*spec->choice = i;
			return STATUS_OK;
		}
		snprintf(list + strlen(list), sizeof(list) - strlen(list), "%s%s", i ? ", " : "",
			 spec->choices[i]);
	}
	return fail_usage("--%s cannot be '%s'; use one of %s", spec->name, value, list);
}

static int parse_size_option(const struct option_spec *spec, const char *value)
{
	if (!parse_size(value, spec->size))
		return fail_usage("--%s cannot be '%s'; give whole bytes, as in 4096, 4k or 1.5GiB",
				  spec->name, value);
	if (*spec->size < spec->min)
		return fail_usage("--%s cannot be '%s'; give at least %s", spec->name, value,
				  SIZE(spec->min));
	return STATUS_OK;
}

static int parse_number(const struct option_spec *spec, const char *value)
{
	uint64_t number;

	errno = 0;
	number = strtoull(value, NULL, 10);
	if (value[strspn(value, "0123456789")] || errno || number < spec->min || number > spec->max)
		return fail_usage("--%s cannot be '%s'; give a number from %" PRIu64 " to %" PRIu64,
				  spec->name, value, spec->min, spec->max);
	if (spec->count)
		*spec->count = number;
	else
		*spec->number = (uint32_t)number;
	return STATUS_OK;
}

static int append_word(struct words *words, const char *value)
{
	const char **items = reallocarray(words->items, words->count + 1, sizeof(*items));

	if (!items)
		return fail_memory();
	words->items = items;
	items[words->count++] = value;
	return STATUS_OK;
}

static int set_option(const struct option_spec *spec, const char *value)
{
	if (spec->flag && value)
		return fail_usage("--%s takes no value; drop '=%s'", spec->name, value);
	if (spec->flag) {
		*spec->flag = true;
		return STATUS_OK;
	}
	if (!value || !*value)
		return fail_usage("--%s needs a value; see --help", spec->name);
	if (spec->given)
		*spec->given = true;
	if (spec->text) {
		*spec->text = value;
		return STATUS_OK;
	}
	if (spec->words)
		return append_word(spec->words, value);
	if (spec->choice)
		return parse_choice(spec, value);
	return spec->size ? parse_size_option(spec, value) : parse_number(spec, value);
}

/* An option matches only by its whole name, since a new option could break an abbreviation. */
static const struct option_spec *find_option(const struct option_spec *specs, const char *word)
{
	size_t length = strcspn(word, "=");

	for (; specs->name; specs++)
		if (strncmp(word, "--", 2) == 0 && length == 2 + strlen(specs->name) &&
		    strncmp(word + 2, specs->name, length - 2) == 0)
			return specs;
	return NULL;
}

/* Parses the option at **words. If its value is the next word, *words moves to that word. */
static int parse_option(char ***words, char **end, const struct option_spec *own,
			const struct option_spec *shared, const char *command)
{
	const char *word = **words;
	const struct option_spec *spec =
		find_option(own, word) ? find_option(own, word) : find_option(shared, word);
	const char *equals = strchr(word, '=');

	if (!spec)
		return fail_usage("%s is not an option; see 'pinstage %s --help'", word, command);
	if (equals)
		return set_option(spec, equals + 1);
	return set_option(spec, spec->flag || *words + 1 == end ? NULL : *++*words);
}

int parse_options(int argc, char **argv, const struct option_spec *own, const char *help,
		  struct common_options *common)
{
	const struct option_spec shared[] = {
		{ "device", .text = &common->device },
		{ "engine", .choice = &common->queue.engine, .choices = engine_names },
		{ "route", .choice = &common->route, .choices = route_names },
		{ "immutable", .flag = &common->immutable },
		{ "growing", .flag = &common->growing },
		{ "pinned", .size = &common->queue.max_pinned_bytes, .min = MIB / 16 },
		{ "threads", .number = &common->queue.max_lanes, .min = 1, .max = 256 },
		{ "json", .flag = &common->json },
		{ "quiet", .flag = &common->quiet },
		{ 0 },
	};
	bool only_operands = false;
	int status = STATUS_OK;

	*common = (struct common_options){ .queue.struct_size = sizeof(common->queue),
					   .operands = argv + 1 };
	for (char **word = argv + 1; !status && word < argv + argc; word++) {
		if (only_operands || (*word)[0] != '-' || !(*word)[1]) {
			common->operands[common->operand_count++] = *word;
		} else if (strcmp(*word, "--") == 0) {
			only_operands = true;
		} else if (strcmp(*word, "--help") == 0 || strcmp(*word, "-h") == 0) {
			printf("%s%s", help, common_help);
			status = STATUS_HELPED;
		} else {
			status = parse_option(&word, argv + argc, own, shared, argv[0]);
		}
	}
	if (!status && common->immutable && common->growing)
		return fail_usage("--immutable cannot go with --growing; drop one");
	return status;
}

uint64_t input_file_flags(const struct common_options *common)
{
	return PINSTAGE_FILE_SAME_VERSION | (common->immutable ? PINSTAGE_FILE_IMMUTABLE : 0) |
	       (common->growing ? PINSTAGE_FILE_GROWING : 0);
}

int open_device(const struct common_options *common, struct pinstage_device **device,
		struct pinstage_device_info *info)
{
	int err = pinstage_device_open(common->device, device);

	if (err == -EINVAL)
		return fail_usage("--device: %s", pinstage_last_error());
	info->struct_size = sizeof(*info);
	return check(err ? err : pinstage_device_query(*device, info));
}
