/* SPDX-License-Identifier: MIT */
/* What a file that is written has beyond others: the saves to it, and their commit. */
#ifndef PS_IO_OUTPUT_H
#define PS_IO_OUTPUT_H

#include "io/draft.h"
#include "io/file.h"

struct ps_output {
	struct ps_draft draft; /* of a file that was created */

	pthread_mutex_t lock; /* guards the rest. No other is taken under it */
	pthread_cond_t changed;
	uint64_t saves;	       /* under way */
	struct ps_error error; /* the first of a save, or else that of the commit */
	bool committing;
	bool committed;
	bool has_thread;
	pthread_t thread;
};

int ps_output_open(struct pinstage_file *file);

/* Waits for a commit that has been started; without one, abandons a draft. */
void ps_output_close(struct pinstage_file *file);

/* -EBADF once a commit has been started. Each that succeeds must be ended. */
int ps_output_begin_save(struct pinstage_file *file);
void ps_output_end_save(struct pinstage_file *file, const struct ps_error *error);

static inline bool ps_file_is_draft(const struct pinstage_file *file)
{
	return file->output && file->output->draft.target;
}

/* Tries to allocate a range ahead of its writes, which take turns if they extend a file. */
void ps_output_reserve(struct pinstage_file *file, uint64_t offset, uint64_t end);

#endif
