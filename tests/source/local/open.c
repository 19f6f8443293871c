/* SPDX-License-Identifier: MIT */
/* Opening and wrapping files. */
#include "support/engine/setup.h"
#include "support/files/pipe.h"
#include "support/harness/scope.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define NOBODY 65534

static int try_open(const char *path, uint64_t flags)
{
	struct pinstage_file *file = NULL;
	int err = pinstage_file_open(path, &SIZED(pinstage_file_options, .flags = flags), &file);

	own_file(file);
	return err;
}

static int try_wrap(int fd, uint64_t flags)
{
	struct pinstage_file *file = NULL;
	int err = pinstage_file_wrap(fd, &SIZED(pinstage_file_options, .flags = flags), &file);

	own_file(file);
	return err;
}

static int reopen(const struct sample *sample, int flags)
{
	return own_descriptor(open(sample->path, flags | O_CLOEXEC));
}

TEST(file, a_path_that_cannot_be_opened_is_named_in_the_error)
{
	const char *missing = make_scratch_path();
	struct sample *secret = make_sample(1);
	uid_t before;
	int err;

	FAILS(try_open(missing, 0), ENOENT);
	MENTIONS(missing);
	FAILS(try_open("/proc", 0), EISDIR);
	MENTIONS("/proc");
	FAILS(try_open("/no\nsuch", 0), ENOENT);
	FAILS(try_open(missing, PINSTAGE_FILE_WRITE | PINSTAGE_FILE_IMMUTABLE), EINVAL);
	CHECK(access(missing, F_OK) != 0);

	/* Root ignores file modes. For anyone else this changes nothing. */
	CHECK_EQ(fchmod(secret->fd, 0), 0);
	before = (uid_t)setfsuid(NOBODY);
	err = try_open(secret->path, 0);
	setfsuid(before);
	prctl(PR_SET_DUMPABLE, 1);
	FAILS(err, EACCES);
	MENTIONS(secret->path);
}

TEST(file, a_descriptor_must_be_open_for_the_direction_asked)
{
	struct sample *sample = make_sample(1);
	int read_only = reopen(sample, O_RDONLY), appending = reopen(sample, O_WRONLY | O_APPEND);
	struct pinstage_file *file;
	char name[32];

	FAILS(try_wrap(own_descriptor(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)), 0), EINVAL);
	FAILS(try_wrap(-1, 0), EBADF);
	FAILS(try_wrap(1000000, 0), EBADF);
	FAILS(try_wrap(reopen(sample, O_WRONLY), 0), EBADF);
	FAILS(try_wrap(reopen(sample, O_PATH), 0), EBADF);
	FAILS(try_wrap(own_descriptor(open("/proc", O_RDONLY | O_CLOEXEC)), 0), EISDIR);
	FAILS(try_wrap(sample->fd, PINSTAGE_FILE_WRITE | PINSTAGE_FILE_IMMUTABLE), EINVAL);
	FAILS(try_wrap(appending, PINSTAGE_FILE_WRITE), EINVAL);
	OK(try_wrap(appending, PINSTAGE_FILE_WRITE | PINSTAGE_FILE_SEQUENTIAL));

	FAILS(try_wrap(read_only, PINSTAGE_FILE_WRITE), EBADF);
	snprintf(name, sizeof(name), "descriptor %d", read_only);
	MENTIONS(name);
	FAILS(pinstage_file_wrap(read_only,
				 &SIZED(pinstage_file_options, .flags = PINSTAGE_FILE_WRITE,
					.name = "the weights"),
				 &file),
	      EBADF);
	MENTIONS("the weights");
}

TEST(file, opening_to_write_creates_and_never_truncates)
{
	const char *path = make_scratch_path();
	struct sample *sample = make_sample(5000);

	CHECK_EQ(file_info(open_file(path, PINSTAGE_FILE_WRITE)).bytes, 0);
	CHECK_EQ(access(path, R_OK | W_OK), 0);
	CHECK_EQ(file_info(open_file(sample->path, PINSTAGE_FILE_WRITE)).flags,
		 PINSTAGE_FILE_WRITE);
	CHECK_SAMPLE(sample, 0, sample->bytes, sample->size);
}

TEST(file, the_report_has_the_present_size_and_the_flags_in_effect)
{
	struct sample *sample = make_sample(5000);
	struct pinstage_file *file = open_file(sample->path, 0);
	int sockets[2];

	CHECK_EQ(file_info(file).flags, 0);
	CHECK_EQ(file_info(file).bytes, 5000);
	CHECK_EQ(ftruncate(sample->fd, 5 * GIB), 0);
	CHECK_EQ(file_info(file).bytes, 5 * GIB);
	CHECK_EQ(file_info(open_file(sample->path, PINSTAGE_FILE_IMMUTABLE)).flags,
		 PINSTAGE_FILE_IMMUTABLE);
	CHECK_EQ(file_info(open_file(sample->path, PINSTAGE_FILE_SEQUENTIAL)).bytes, 0);

	CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) == 0);
	own_descriptor(sockets[1]);
	CHECK_EQ(file_info(wrap_file(own_descriptor(sockets[0]), 0)).flags,
		 PINSTAGE_FILE_SEQUENTIAL);
	CHECK_EQ(file_info(make_pipe_to_load()->file).flags, PINSTAGE_FILE_SEQUENTIAL);
	CHECK_EQ(file_info(open_file("/dev/zero", 0)).flags, PINSTAGE_FILE_SEQUENTIAL);
	CHECK_EQ(file_info(open_file("/proc/version", 0)).flags, PINSTAGE_FILE_SEQUENTIAL);
}

/* At an odd offset and length, which a descriptor with O_DIRECT cannot take as they are. */
static void move_through_descriptor(const struct setup *setup, int open_flags)
{
	struct job job = make_load(setup, MIB + 4099);
	int fd = reopen(job.sample, O_RDWR | open_flags), flags = fcntl(fd, F_GETFL);
	uint64_t length = job.extent.length - 82;
	struct pinstage_extent extent =
		range(wrap_file(fd, setup->file_flags), 82, job.extent.buffer, 0, length);

	note_case("open flags %#o", (unsigned)open_flags);
	CHECK_EQ(lseek(fd, 77, SEEK_SET), 77);
	finish(start_load(setup, &extent, 1));
	CHECK_BUFFER(extent.buffer, 0, job.bytes + 82, length);
	drop(job.extent.file);
	drop(extent.file);

	extent = range(wrap_file(fd, PINSTAGE_FILE_WRITE), 1, extent.buffer, 0, length);
	finish(start_save(setup, &extent, 1));
	CHECK_SAMPLE(job.sample, 1, job.bytes + 82, length);
	CHECK_EQ(lseek(fd, 0, SEEK_CUR), 77);
	CHECK_EQ(fcntl(fd, F_GETFL), flags);
}

static void move_through_descriptors(const struct setup *setup)
{
	move_through_descriptor(setup, 0);
	move_through_descriptor(setup, O_NONBLOCK);
	if (scratch_has_direct())
		move_through_descriptor(setup, O_DIRECT);
}

TEST(file, a_callers_descriptor_keeps_its_position_and_flags)
{
	for_each_engine_and_route(SMALL_QUEUE, move_through_descriptors);
}

static void load_after_closing(const struct setup *setup)
{
	struct job job = make_load(setup, MIB);
	int fd = open(job.sample->path, O_RDONLY | O_CLOEXEC);
	char name[] = "the weights";

	OK(pinstage_file_wrap(
		fd, &SIZED(pinstage_file_options, .flags = setup->file_flags, .name = name),
		&job.extent.file));
	own_file(job.extent.file);
	memset(name, 'x', strlen(name));
	/* Closes it, and puts another file in its place. */
	CHECK_EQ(dup3(make_sample(MIB)->fd, own_descriptor(fd), O_CLOEXEC), fd);
	finish(start_load(setup, &job.extent, 1));
	CHECK_LOADED(job);

	job.extent.file_offset = 1;
	FAILS(try_load(setup, &job.extent, 1), ERANGE);
	MENTIONS("the weights");
}

TEST(file, the_caller_may_discard_its_descriptor_and_name_at_once)
{
	for_each_engine_and_route(SMALL_QUEUE, load_after_closing);
}

static int count_inheritable_descriptors(void)
{
	int count = 0;

	for (int fd = 0; fd < 1024; fd++)
		count += fcntl(fd, F_GETFD) == 0;
	return count;
}

static void look_for_inheritable_descriptors(const struct setup *setup)
{
	int before = count_inheritable_descriptors(), fd;
	struct setup own_setup = *setup;
	struct job job = make_load(setup, 4 * MIB);
	struct pipe *pipe = make_pipe_to_load();
	struct pinstage_extent stalled = range(pipe->file, 0, make_guarded_buffer(1), 0, 1);

	own_setup.queue = make_setup(SMALL_QUEUE).queue;
	job.extent.file = wrap_file(job.sample->fd, setup->file_flags);
	finish(start_load(&own_setup, &job.extent, 1));
	OK(pinstage_transfer_get_fd(start_load(setup, &stalled, 1), &fd));
	CHECK_EQ(count_inheritable_descriptors(), before);
}

TEST(file, every_descriptor_of_the_librarys_is_closed_on_exec)
{
	require_backend(PINSTAGE_BACKEND_HOST);
	for_each_engine_and_route(SMALL_QUEUE, look_for_inheritable_descriptors);
}
