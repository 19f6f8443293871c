/* SPDX-License-Identifier: MIT */
/*
 * Where --out and --save go. A regular file is replaced whole or not at all, so it may be one of
 * the inputs. So is a symbolic link, unless it is followed. Pipes, devices and open descriptors are
 * written as they are.
 */
#ifndef COMMON_OUTPUT_H
#define COMMON_OUTPUT_H

#include <pinstage.h>
#include <stdbool.h>

struct output {
	struct pinstage_file *file;
	bool is_stdout;
	uint64_t header_bytes; /* written so far, before the data */
};

int output_open(struct output *output, const char *path, bool follow_symlinks);

/* Waits for a save, with a progress bar, and releases the transfer. */
int output_wait(struct pinstage_transfer *transfer, bool quiet);

/* Syncs the output and puts it in the place of the old file. */
int output_commit(struct output *output);

/* Abandons an output that was not committed. The output may be zeroed, or have failed to open. */
void output_close(struct output *output);

#endif
