/* SPDX-License-Identifier: MIT */
/* The command line. */
#ifndef COMMON_OPTIONS_H
#define COMMON_OPTIONS_H

#include <pinstage.h>
#include <stdbool.h>
#include <stddef.h>

/* The values of an option that may be repeated. Whoever parses it frees the items. */
struct words {
	const char **items;
	size_t count;
};

/* One of the pointers from flag to choice says what kind it is, and where its value goes. */
struct option_spec {
	const char *name;
	bool *flag;
	const char **text;
	struct words *words;
	uint64_t *size;	  /* at least min */
	uint32_t *number; /* from min to max */
	uint64_t *count;  /* likewise */
	uint32_t *choice; /* an index into choices, which end with NULL */
	const char *const *choices;
	uint64_t min, max;
	bool *given; /* optional, for a value that means something even if it is 0 */
};

/* What every command takes. */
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

/* Indexed by their enums. */
extern const char *const engine_names[];
extern const char *const route_names[];

/* Own ends with a spec that has no name. Help is the text that goes before the common options. */
int parse_options(int argc, char **argv, const struct option_spec *own, const char *help,
		  struct common_options *common);

/* The flags for a file that is read. A job may read it several times, so it keeps one version. */
uint64_t input_file_flags(const struct common_options *common);

/* The device that --device names, and its description. */
int open_device(const struct common_options *common, struct pinstage_device **device,
		struct pinstage_device_info *info);

#endif
