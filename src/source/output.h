/* SPDX-License-Identifier: MIT */
/* A file that is written has an output, which tracks the saves to it and their commit. */
#ifndef PS_SOURCE_OUTPUT_H
#define PS_SOURCE_OUTPUT_H

#include "source/source.h"

#include <pthread.h>

#define PS_NPY_SUFFIX ".npy"

/* A source has these operations for the files that are written. */
struct ps_output_ops {
	/*
	 * Returns whether the file may take only sequential writes. It is asked before the first
	 * write.
	 */
	bool (*may_need_order)(const struct pinstage_file *file);
	/*
	 * Tries to allocate a range ahead of its writes, since writes that extend a file take
	 * turns.
	 */
	void (*reserve)(struct pinstage_file *file, uint64_t offset, uint64_t end);
	/* Writes a range on this thread. */
	int (*write)(struct pinstage_file *file, const char *data, uint64_t offset,
		     uint64_t length);
	/* Makes the file durable, and puts an atomic one in place. No save is under way. */
	int (*commit)(struct pinstage_file *file);
	/*
	 * Gives back the space of an atomic file that will never be in place. Idle says that no
	 * save is under way. Returns true if the file can take no more writes.
	 */
	bool (*discard)(struct pinstage_file *file, bool idle);
	/* Tells a server, if there is one, that a commit has failed. No lock is held. */
	void (*abort)(struct pinstage_file *file);
};

struct ps_output {
	bool atomic;	/* Nobody sees the file until it is committed. */
	bool named_npy; /* The file's name promises that format. */

	/* See engine/run/write_order.h. The saves that have not ended, oldest first, are guarded by
	 * the process's lock, and the counts of the writes so far belong to the oldest. */
	TAILQ_HEAD(, ps_write_turn) turns;
	uint64_t written_end;
	uint64_t data_written;
	uint64_t zeros_written;

	pthread_mutex_t lock; /* This lock guards the rest. No other lock is taken under it. */
	bool closed;	      /* The file has been discarded, and takes no more writes. */
	bool order_known;
	bool in_order; /* The file may take only sequential writes. Its first save settles this. */
	struct ps_error refusal; /* A save that was to be the whole file was refused with this. */
	pthread_cond_t changed;
	uint64_t saves;	       /* So many saves are under way. */
	struct ps_error error; /* This is the first error of a save, or else that of the commit. */
	bool committing;
	bool committed;
	bool has_thread;
	pthread_t thread;
	atomic_bool interrupted; /* The thread is to stop waiting for its server. */
};

int ps_output_open(struct pinstage_file *file);

/* Waits for a commit that has been started. */
void ps_output_close(struct pinstage_file *file);

/* Gives -EBADF once a commit has been started. Each save that has begun must be ended. */
int ps_output_begin_save(struct pinstage_file *file);

/* Once a save has failed, an atomic file can never be committed, so its disk space is given back.
 */
void ps_output_end_save(struct pinstage_file *file, const struct ps_error *error);

/* Fails if the file is an atomic file that an earlier save has spoilt. */
int ps_output_check_atomic(const struct pinstage_file *file);

/* Keeps this thread's last error, to fail the commit of an atomic file that is then still empty. */
void ps_output_note_refusal(struct pinstage_file *file, int err);

static inline bool ps_file_is_atomic(const struct pinstage_file *file)
{
	return file->output && file->output->atomic;
}

#endif
