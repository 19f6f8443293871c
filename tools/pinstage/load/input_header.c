/* SPDX-License-Identifier: MIT */
#include "load/input_header.h"

#include "common/catalogue.h"
#include "common/command.h"
#include "common/interrupt.h"
#include "common/units.h"
#include "common/verify/reference_io.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* Every pipe can hold the least, which is enough to know a format by. */
#define LEAST_PEEK_BYTES 512
#define MOST_PEEK_BYTES 4096

static int fail_format(const struct input *input, const char *format)
{
	/* No offset leads to the elements of a packed file. */
	if (strcmp(format, "packed") == 0)
		return fail("%s is packed, and is not a raw array; use --tensors, or run "
			    "'pinstage unpack' on it",
			    input->name);
	return fail("%s has the format %s, and is not a raw array; give --offset to say where the "
		    "array starts",
		    input->name, format);
}

static bool is_tensor_format(const char *format)
{
	return strcmp(format, "npy") == 0 || strcmp(format, "safetensors") == 0 ||
	       strcmp(format, "GGUF") == 0;
}

/* A catalogue opens its own file, so the path must still lead to the file that the input has. */
static int read_header(struct catalogue *catalogue, const struct input *input,
		       const struct common_options *common)
{
	struct fd_path link = fd_path(input->fd);
	const char *path = input->fd >= 0 ? link.text : input->name;
	int status = catalogue_open(catalogue, &path, 1, common);
	struct stat now;

	if (!status && input->fd < 0 && !pinstage_is_url(path) &&
	    (stat(path, &now) || now.st_dev != input->device || now.st_ino != input->inode))
		return fail("%s was replaced while it was being opened; load it again", path);
	return status;
}

/* --shape may multiply neighbouring axes into one, and may cut a tensor of one axis anywhere. */
static bool has_shape(const struct pinstage_tensor_info *tensor, const struct array *array)
{
	uint64_t wanted = 1, stored = 1;
	uint32_t axis = 0;

	if (tensor->bytes != array_bytes(array))
		return false;
	for (int i = 0; tensor->rank > 1 && tensor->bytes && i < MAX_RANK; i++) {
		wanted *= array->axes[i].size;
		while (stored < wanted && axis < tensor->rank)
			stored *= tensor->shape[axis++];
		if (stored != wanted)
			return false;
	}
	return true;
}

static int check_tensor(const struct input *input, const struct pinstage_tensor_info *tensor,
			const struct array *array)
{
	bool needs_swap = tensor_swap_bytes(tensor) > 1;

	if (strcmp(tensor->dtype, array->dtype->name) != 0 || !has_shape(tensor, array))
		return fail(
			"%s holds %s %.200s, which --shape and --dtype do not describe; correct "
			"them, use --tensors, or give --offset to read the file raw",
			input->name, shape_text(tensor->shape, tensor->rank).text, tensor->dtype);
	if ((tensor->flags & PINSTAGE_TENSOR_FORTRAN_ORDER) && tensor->rank > 1)
		return fail("%s is in Fortran order, and --shape means C order; use --tensors, or "
			    "give --offset to read the file raw",
			    input->name);
	if (array_element_bytes(array) > 1 && array->swap != needs_swap)
		return fail("%s is %s-endian; %s --swap", input->name,
			    needs_swap ? "big" : "little", needs_swap ? "add" : "drop");
	return STATUS_OK;
}

int input_skip_header(struct input *input, const struct array *array,
		      const struct common_options *common)
{
	struct catalogue catalogue;
	const char *format;
	int status = check(pinstage_file_probe(input->file, &format));

	if (status || !format)
		return status;
	/* The copy of a pipe ends where a raw array would, so it lacks the end of the tensor. */
	if (!is_tensor_format(format) || input->spooled)
		return fail_format(input, format);
	status = read_header(&catalogue, input, common);
	if (!status && (catalogue.info.count != 1 || catalogue.info.file_count != 1))
		status = fail("%s has the format %s, and is not one array; use --tensors, or give "
			      "--offset to read the file raw",
			      input->name, format);
	if (!status) {
		struct pinstage_tensor_info tensor = catalogue_tensor(&catalogue, 0);

		status = check_tensor(input, &tensor, array);
		input->offset = tensor.offset;
	}
	catalogue_close(&catalogue);
	return status;
}

/* poll() reports only the first byte, so the wait for the others takes short naps. */
static void wait_for_bytes(int fd, uint64_t wanted)
{
	struct pollfd ready = { .fd = fd, .events = POLLIN | POLLRDHUP };
	int queued;

	while (!interrupted()) {
		if (poll(&ready, 1, POLL_INTERVAL_MS) <= 0)
			continue;
		if (ready.revents != POLLIN || ioctl(fd, FIONREAD, &queued) ||
		    (uint64_t)queued >= wanted)
			return;
		poll(NULL, 0, 1);
	}
}

/* Returns how many bytes it copied from the start of a pipe or socket, or -1 and errno. */
static ssize_t peek_bytes(int fd, bool is_socket, char data[MOST_PEEK_BYTES])
{
	ssize_t got;
	int copy[2];

	if (is_socket)
		return recv(fd, data, MOST_PEEK_BYTES, MSG_PEEK | MSG_DONTWAIT);
	if (pipe2(copy, O_CLOEXEC))
		return -1;
	got = tee(fd, copy[1], MOST_PEEK_BYTES, SPLICE_F_NONBLOCK);
	if (got > 0)
		got = read(copy[0], data, (size_t)got);
	close(copy[0]);
	close(copy[1]);
	return got;
}

static int probe_bytes(const char *data, uint64_t length, const char **format)
{
	struct pinstage_file *file = NULL;
	int fd = memfd_create("pinstage", MFD_CLOEXEC);
	int status = fd >= 0 && write_all(fd, data, length) ? STATUS_OK : fail_memory();

	if (!status)
		status = check(pinstage_file_wrap(fd, NULL, &file));
	if (!status)
		status = check(pinstage_file_probe(file, format));
	pinstage_file_release(file);
	if (fd >= 0)
		close(fd);
	return status;
}

int input_refuse_header(const struct input *input)
{
	char start[MOST_PEEK_BYTES];
	const char *format = NULL;
	struct stat file;
	ssize_t got;

	if (!input->length || fstat(input->fd, &file) ||
	    !(S_ISFIFO(file.st_mode) || S_ISSOCK(file.st_mode)))
		return STATUS_OK;
	wait_for_bytes(input->fd, smaller(input->length, LEAST_PEEK_BYTES));
	got = peek_bytes(input->fd, S_ISSOCK(file.st_mode), start);
	if (got < 0)
		return fail("cannot look for a header in %s: %s; give --offset 0 if it has none",
			    input->name, strerror(errno));
	if (interrupted() || probe_bytes(start, (uint64_t)got, &format))
		return STATUS_FAILED;
	return format ? fail_format(input, format) : STATUS_OK;
}

int input_require_npy(const struct input *input, const char *path,
		      const struct common_options *common)
{
	struct catalogue catalogue = { 0 };
	const char *format = NULL;
	int status = input->offset ? STATUS_OK : check(pinstage_file_probe(input->file, &format));
	bool whole = false;

	if (!status && format && strcmp(format, "npy") == 0)
		status = read_header(&catalogue, input, common);
	if (!status && catalogue.tensors) {
		struct pinstage_tensor_info array = catalogue_tensor(&catalogue, 0);

		whole = array.offset + array.bytes <= input->length;
	}
	catalogue_close(&catalogue);
	if (status || whole)
		return status;
	return fail("cannot write %s: the bytes of %s are not a .npy file; give --shape and "
		    "--dtype, or give --out a name that does not end in .npy",
		    path, input->name);
}
