/* SPDX-License-Identifier: MIT */
/* A pipe with the library at one end and the test at the other. Owned by the scope. */
#ifndef TESTS_SUPPORT_FILES_PIPE_H
#define TESTS_SUPPORT_FILES_PIPE_H

#include <pinstage.h>
#include <pthread.h>
#include <stdbool.h>

struct pipe {
	struct pinstage_file *file;
	char path[32]; /* opens the library's end once more */
	int far_end;   /* the test's; -1 once it has hung up */
	bool writing;
	pthread_t writer;
	const uint8_t *bytes;
	uint64_t size, chunk;
};

struct pipe *make_pipe_to_load(void);
struct pipe *make_pipe_to_save(void);

void pipe_write(struct pipe *pipe, const void *bytes, uint64_t size);
void pipe_hang_up(struct pipe *pipe);

/* On a thread: writes chunk by chunk, with pauses, and hangs up. All of it must be read. */
void pipe_write_in_chunks(struct pipe *pipe, const void *bytes, uint64_t size, uint64_t chunk);

/* The next bytes that come out of the far end. */
uint8_t *pipe_read(struct pipe *pipe, uint64_t size);

#endif
