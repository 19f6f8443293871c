/* SPDX-License-Identifier: MIT */
/* The parser of the command line, and the options that every subcommand takes. */
#ifndef COMMON_OPTIONS_H
#define COMMON_OPTIONS_H

#include <pinstage.h>
#include <stdbool.h>
#include <stddef.h>

/* The values of an option that may be repeated. The caller of the parser frees the items. */
struct words {
	const char **items;
	size_t count;
};

/* One pointer, from flag to choice, is set. It gives the option's kind and receives its value. */
struct option_spec {
	const char *name;
	bool *flag;
	const char **text;
	struct words *words;
	uint64_t *size;	  /* at least min */
	uint32_t *number; /* from min to max */
	uint64_t *count;  /* from min to max */
	uint32_t *choice; /* an index into choices, which end with NULL */
	const char *const *choices;
	uint64_t min, max;
	bool *given; /* optional, for a value that means something even if it is 0 */
};

/* The options that every subcommand takes. */
struct common_options {
	const char *device;
	uint32_t route;
	struct pinstage_queue_options queue;
	bool immutable;
	bool growing;
	bool json;
	bool quiet;

	/* Only the commands that open models, or write files, list these among their options. */
	const char *variant;
	bool follow_symlinks;

	char **operands;
	int operand_count;
};

/* These names are indexed by enum pinstage_engine and enum pinstage_route. */
extern const char *const engine_names[];
extern const char *const route_names[];

/*
 * The subcommand's own specs end with one that has no name. --help prints the help text, and then
 * the common options.
 */
int parse_options(int argc, char **argv, const struct option_spec *own, const char *help,
		  struct common_options *common);

/* The flags for a file that is read. A job may read it several times, so it keeps one version. */
uint64_t input_file_flags(const struct common_options *common);

/* Opens the device that --device names, and describes it. */
int open_device(const struct common_options *common, struct pinstage_device **device,
		struct pinstage_device_info *info);

#endif
