/* SPDX-License-Identifier: MIT */
#include "load/input.h"

#include "common/command.h"
#include "common/interrupt.h"
#include "common/progress.h"
#include "common/units.h"
#include "common/verify/host_copy.h"
#include "common/verify/reference_io.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define READ_FLAGS (O_RDONLY | O_NONBLOCK | O_CLOEXEC | O_NOCTTY)

static int query_input(struct input *input)
{
	struct pinstage_file_info info = { .struct_size = sizeof(info) };
	int status = check(pinstage_file_query(input->file, &info));

	input->sequential = info.flags & PINSTAGE_FILE_SEQUENTIAL;
	return status;
}

static int copy_to_spool(const struct input *input, int source, uint64_t limit)
{
	struct pollfd ready = { .fd = source, .events = POLLIN };
	char block[MIB / 16];

	while (limit && !interrupted()) {
		ssize_t got;

		if (poll(&ready, 1, POLL_INTERVAL_MS) <= 0)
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
static int spool_pipe(struct input *input, const struct pinstage_file_options *options)
{
	uint64_t limit = input->length == TO_THE_END ? TO_THE_END : input->offset + input->length;
	/* The files of /proc pass for regular ones, so open_path() has left them to the library. */
	int source = input->fd >= 0 ? input->fd : open(input->name, READ_FLAGS);
	int status;

	if (source < 0)
		return fail("cannot open %s again to verify it: %s", input->name, strerror(errno));
	input->fd = -1;
	input->spooled = true;
	input->sequential = false;
	pinstage_file_release(input->file);
	input->file = NULL;
	status = open_temporary(&input->fd);
	if (!status)
		status = copy_to_spool(input, source, limit);
	close(source);
	return status ? status : check(pinstage_file_wrap(input->fd, options, &input->file));
}

/* The contents have no name to be read again by, so --verify gets a copy of them. */
static int spool_contents(struct input *input)
{
	struct pinstage_file_info info = { .struct_size = sizeof(info) };
	struct host_copy copy = { 0 };
	int status = check(pinstage_file_query(input->file, &info));

	if (!status)
		status = open_temporary(&input->contents_fd);
	for (uint64_t at = 0, length; !status && at < info.bytes; at += length) {
		length = smaller(info.bytes - at, 16 * MIB);
		status = host_copy_range(&copy, input->file, at, length);
		if (!status && !write_all(input->contents_fd, copy.data, length))
			status = fail("cannot keep a copy of %s for --verify: %s; set TMPDIR",
				      input->name, strerror(errno));
	}
	host_copy_release(&copy);
	return status;
}

static int decompress_input(struct input *input, const struct input_options *options)
{
	const char *format = NULL;
	struct pinstage_file *contents;
	int status = input->may_have_header ? check(pinstage_file_probe(input->file, &format))
					    : STATUS_OK;
	bool compressed = format && (strcmp(format, "gzip") == 0 || strcmp(format, "zstd") == 0);

	if (status || !(compressed || options->decompress))
		return status;
	if (input->offset != options->offset)
		return fail("%s has been read in part, so it cannot be decompressed; name the file",
			    input->name);
	status = check(pinstage_file_decompress(input->file, &contents));
	if (status)
		return status;
	pinstage_file_release(input->file);
	input->file = contents;
	input->decompressed_unasked = !options->decompress;
	return options->reread ? spool_contents(input) : STATUS_OK;
}

/*
 * A pipe that may be spooled or peeked at is opened here, and only once: a FIFO that is opened
 * again after its writer has left never reports its end. The library opens everything else, within
 * its budget of descriptors, and words any failure.
 */
static int open_path(struct input *input, const struct pinstage_file_options *options,
		     bool needs_fd)
{
	struct stat file = { 0 };

	if (pinstage_is_url(input->name))
		return check(pinstage_file_open(input->name, options, &input->file));
	stat(input->name, &file);
	input->device = file.st_dev;
	input->inode = file.st_ino;
	if (needs_fd && !S_ISREG(file.st_mode) && !S_ISBLK(file.st_mode))
		input->fd = open(input->name, READ_FLAGS);
	return check(input->fd >= 0 ? pinstage_file_wrap(input->fd, options, &input->file)
				    : pinstage_file_open(input->name, options, &input->file));
}

int input_open(struct input *input, const char *path, const struct input_options *options)
{
	bool dash = strcmp(path, "-") == 0;
	const struct pinstage_file_options file_options = {
		.struct_size = sizeof(file_options),
		.flags = options->file_flags,
		.name = dash ? "standard input" : path,
	};
	int status;

	*input = (struct input){ .name = file_options.name,
				 .may_have_header = options->is_array && !options->has_offset,
				 .fd = dash ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : -1,
				 .contents_fd = -1,
				 .offset = options->offset,
				 .length = options->length };
	status = dash ? check(pinstage_file_wrap(input->fd, &file_options, &input->file))
		      : open_path(input, &file_options, options->reread || input->may_have_header);
	if (!status)
		status = query_input(input);
	if (status)
		return status;

	/* A file on standard input starts where the last reader left off. */
	if (dash && !input->sequential)
		input->offset += (uint64_t)lseek(STDIN_FILENO, 0, SEEK_CUR);
	input->may_have_header = input->may_have_header && !input->offset;
	status = decompress_input(input, options);
	if (!status && input->sequential && options->reread)
		status = spool_pipe(input, &file_options);
	return status;
}

int input_fit_range(struct input *input, bool is_array)
{
	struct pinstage_file_info info = { .struct_size = sizeof(info) };
	int status = check(pinstage_file_query(input->file, &info));
	uint64_t size = info.bytes;

	if (status || input->sequential)
		return status;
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
	/* An array that is smaller than the contents may just as well mean the stored bytes. */
	if (input->decompressed_unasked && input->length < size - input->offset)
		return fail("%s is compressed, and its contents have %" PRIu64
			    " bytes more than the array; add --decompress to load their start, or "
			    "--offset 0 for the stored bytes",
			    input->name, size - input->offset - input->length);
	return STATUS_OK;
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
		err = wait_for_transfer(transfer);
	pinstage_buffer_release(last.buffer);
	return check(err);
}

void input_close(struct input *input)
{
	pinstage_file_release(input->file);
	if (input->fd >= 0)
		close(input->fd);
	if (input->contents_fd >= 0)
		close(input->contents_fd);
}
