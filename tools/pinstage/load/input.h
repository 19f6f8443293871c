/* SPDX-License-Identifier: MIT */
/* A range of a file that is to be loaded. */
#ifndef LOAD_INPUT_H
#define LOAD_INPUT_H

#include <pinstage.h>
#include <stdbool.h>
#include <sys/types.h>

#define TO_THE_END UINT64_MAX
#define POLL_INTERVAL_MS 50 /* how long a wait for a pipe may leave Ctrl-C unattended */

struct input_options {
	uint64_t offset;
	uint64_t length; /* or TO_THE_END */
	bool is_array;	 /* the length is that of --shape */
	bool has_offset; /* --offset was given, even as 0, so an array is read raw */
	bool decompress; /* Without this, only an array that has no offset is decompressed. */
	uint64_t file_flags;
	bool reread; /* the input is read twice, so a pipe must be kept in a file */
};

struct input {
	const char *name;
	struct pinstage_file *file;
	bool sequential;
	bool spooled;	      /* the file is a copy of what a pipe gave */
	bool may_have_header; /* an array is read from its start, and no offset was given */
	bool decompressed_unasked;
	dev_t device; /* with the inode, what the path led to before it was opened */
	ino_t inode;
	int fd;		 /* set where the name cannot open the input again; else -1 */
	int contents_fd; /* a copy of what the input decompresses to, for --verify; else -1 */
	uint64_t offset;
	uint64_t length; /* TO_THE_END only while a pipe's end has not been seen */
};

/* "-" is standard input. The input must be closed even if this fails. */
int input_open(struct input *input, const char *path, const struct input_options *options);

/* Checks the range against a seekable file, and ends a range without a length at its end. */
int input_fit_range(struct input *input, bool is_array);

/* Reads a pipe to the end of its range, since only that shows whether the pipe is long enough. */
int input_drain(const struct input *input, struct pinstage_queue *queue);

void input_close(struct input *input);

#endif
