/* SPDX-License-Identifier: MIT */
#include "input.h"

#include "command.h"
#include "interrupt.h"
#include "plain.h"
#include "progress.h"
#include "units.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define GLANCE_MS 50

static int describe(struct input *input, struct pinstage_file_info *info)
{
	int status;

	info->struct_size = sizeof(*info);
	status = check(pinstage_file_query(input->file, info));
	input->sequential = info->flags & PINSTAGE_FILE_SEQUENTIAL;
	return status;
}

static int copy_to_spool(const struct input *input, int source, uint64_t limit)
{
	struct pollfd ready = { .fd = source, .events = POLLIN };
	char block[MIB / 16];

	while (limit && !interrupted()) {
		ssize_t got;

		if (poll(&ready, 1, GLANCE_MS) <= 0)
			continue;
		got = read(source, block, smaller(limit, sizeof(block)));
		if (!got)
			break;
		if (got < 0 && errno != EAGAIN && errno != EINTR)
			return fail("cannot read %s: %s", input->name, strerror(errno));
		if (got > 0 && !write_all(input->fd, block, (uint64_t)got))
			return fail("cannot keep a copy of %s for --verify: %s; set TMPDIR",
				    input->name, strerror(errno));
		limit -= got > 0 ? (uint64_t)got : 0;
	}
	return interrupted() ? STATUS_FAILED : STATUS_OK;
}

/* A pipe gives its bytes only once, so they go to a temporary file, which is then the input. */
static int spool(struct input *input, const struct pinstage_file_options *options)
{
	uint64_t limit = input->length == TO_THE_END ? TO_THE_END : input->offset + input->length;
	int source = input->fd;
	int status;

	input->fd = -1;
	pinstage_file_release(input->file);
	input->file = NULL;
	status = open_scratch(&input->fd);
	if (!status)
		status = copy_to_spool(input, source, limit);
	close(source);
	return status ? status : check(pinstage_file_wrap(input->fd, options, &input->file));
}

/*
 * What may turn out to need spooling is opened here, and only once: a FIFO that is opened again
 * after its writer has left never reports its end. If that fails, the library finds the words.
 */
static int open_descriptor(const char *path, bool reread)
{
	if (strcmp(path, "-") == 0)
		return fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
	return reread ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC | O_NOCTTY) : -1;
}

static int fit_range(struct input *input, uint64_t size, bool is_array)
{
	if (input->offset > size)
		return fail("--offset %" PRIu64 " is past the end of %s, which has %" PRIu64
			    " bytes; lower it",
			    input->offset, input->name, size);
	if (input->length == TO_THE_END)
		input->length = size - input->offset;
	if (input->length > size - input->offset && is_array)
		return fail("an array of %" PRIu64 " bytes at offset %" PRIu64
			    " passes the end of %s, which has %" PRIu64
			    " bytes; check --shape, --dtype and --offset",
			    input->length, input->offset, input->name, size);
	if (input->length > size - input->offset)
		return fail("--length %" PRIu64 " at offset %" PRIu64
			    " passes the end of %s, which "
			    "has %" PRIu64 " bytes; use at most %" PRIu64,
			    input->length, input->offset, input->name, size, size - input->offset);
	return STATUS_OK;
}

int input_open(struct input *input, const char *path, const struct input_options *options)
{
	bool dash = strcmp(path, "-") == 0;
	struct pinstage_file_options file_options = {
		.struct_size = sizeof(file_options),
		.flags = options->immutable ? PINSTAGE_FILE_IMMUTABLE : 0,
		.name = dash ? "standard input" : path,
	};
	struct pinstage_file_info info = { 0 };
	int status;

	*input = (struct input){ .name = file_options.name,
				 .fd = open_descriptor(path, options->reread),
				 .offset = options->offset,
				 .length = options->length };
	status = check(dash || input->fd >= 0
			       ? pinstage_file_wrap(input->fd, &file_options, &input->file)
			       : pinstage_file_open(path, &file_options, &input->file));
	if (!status)
		status = describe(input, &info);
	if (status)
		return status;

	/* A file on standard input starts where the last reader left off. */
	if (dash && !input->sequential)
		input->offset += (uint64_t)lseek(STDIN_FILENO, 0, SEEK_CUR);
	/* A file is opened again by name, which spares a descriptor for each of many. */
	if (!dash && !input->sequential && input->fd >= 0) {
		close(input->fd);
		input->fd = -1;
	}
	if (input->sequential && options->reread) {
		status = spool(input, &file_options);
		if (!status)
			status = describe(input, &info);
	}
	return status || input->sequential ? status
					   : fit_range(input, info.bytes, options->is_array);
}

int input_drain(const struct input *input, struct pinstage_queue *queue)
{
	struct pinstage_file_info file = { .struct_size = sizeof(file) };
	struct pinstage_extent last = { .struct_size = sizeof(last),
					.file = input->file,
					.file_offset = input->offset + input->length - 1,
					.length = 1 };
	struct pinstage_transfer *transfer;
	char byte;
	int err = pinstage_file_query(input->file, &file);

	if (err || !input->sequential || file.bytes >= input->offset + input->length)
		return check(err);
	err = pinstage_buffer_wrap_host(NULL, &byte, 1, &last.buffer);
	if (!err)
		err = pinstage_transfer_load(queue, &last, 1, NULL, &transfer);
	if (!err)
		err = follow_unseen(transfer);
	pinstage_buffer_release(last.buffer);
	return check(err);
}

void input_close(struct input *input)
{
	pinstage_file_release(input->file);
	if (input->fd >= 0)
		close(input->fd);
}

void allow_many_files(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
}
