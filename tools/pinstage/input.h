/* SPDX-License-Identifier: MIT */
/* A range of a file that is to be loaded. */
#ifndef INPUT_H
#define INPUT_H

#include <pinstage.h>
#include <stdbool.h>

#define TO_THE_END UINT64_MAX

struct input_options {
	uint64_t offset;
	uint64_t length; /* or TO_THE_END */
	bool is_array;	 /* the length is that of --shape */
	bool immutable;
	bool reread; /* it will be read a second time, so a pipe must be kept in a file */
};

struct input {
	const char *name;
	struct pinstage_file *file;
	bool sequential;
	int fd; /* for reading it again, if its name will not do; else -1 */
	uint64_t offset;
	uint64_t length; /* TO_THE_END only while a pipe's end has not been seen */
};

/* "-" is standard input. The input must be closed even if this fails. */
int input_open(struct input *input, const char *path, const struct input_options *options);

/* Reads a pipe up to the end of its range, since only that shows whether it is long enough. */
int input_drain(const struct input *input, struct pinstage_queue *queue);

void input_close(struct input *input);

/* Lifts the soft limit on descriptors. The usual 1,024 is only there for select(2). */
void allow_many_files(void);

#endif
