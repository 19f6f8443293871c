/* SPDX-License-Identifier: MIT */
#include "support/files/pipe.h"

#include "support/files/sample.h"
#include "support/harness/scope.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

static void release_pipe(void *object)
{
	struct pipe *pipe = object;

	if (pipe->writing)
		pthread_join(pipe->writer, NULL);
	pipe_hang_up(pipe);
}

static struct pipe *make_pipe(int near_end, uint64_t flags)
{
	struct pipe *pipe = own_memory(sizeof(*pipe));
	int ends[2];

	CHECK(pipe2(ends, O_CLOEXEC) == 0);
	pipe->far_end = ends[!near_end];
	snprintf(pipe->path, sizeof(pipe->path), "/proc/self/fd/%d",
		 own_descriptor(ends[near_end]));
	pipe->file = wrap_file(ends[near_end], flags);
	return own(pipe, release_pipe);
}

struct pipe *make_pipe_to_load(void)
{
	return make_pipe(0, 0);
}

struct pipe *make_pipe_to_save(void)
{
	return make_pipe(1, PINSTAGE_FILE_WRITE);
}

void pipe_write(struct pipe *pipe, const void *bytes, uint64_t size)
{
	for (uint64_t done = 0; done < size;) {
		ssize_t written = write(pipe->far_end, (const uint8_t *)bytes + done, size - done);

		CHECK(written > 0);
		done += (uint64_t)written;
	}
}

void pipe_hang_up(struct pipe *pipe)
{
	if (pipe->far_end >= 0)
		close(pipe->far_end);
	pipe->far_end = -1;
}

static void *write_chunks(void *argument)
{
	struct pipe *pipe = argument;

	for (uint64_t done = 0; done < pipe->size; done += pipe->chunk) {
		uint64_t rest = pipe->size - done;

		pause_briefly();
		pipe_write(pipe, pipe->bytes + done, rest < pipe->chunk ? rest : pipe->chunk);
	}
	pipe_hang_up(pipe);
	return NULL;
}

void pipe_write_in_chunks(struct pipe *pipe, const void *bytes, uint64_t size, uint64_t chunk)
{
	pipe->bytes = bytes;
	pipe->size = size;
	pipe->chunk = chunk;
	CHECK_EQ(pthread_create(&pipe->writer, NULL, write_chunks, pipe), 0);
	pipe->writing = true;
}

uint8_t *pipe_read(struct pipe *pipe, uint64_t size)
{
	uint8_t *bytes = own_memory(size);

	for (uint64_t done = 0; done < size;) {
		ssize_t got = read(pipe->far_end, bytes + done, size - done);

		CHECK(got > 0);
		done += (uint64_t)got;
	}
	return bytes;
}
