/* SPDX-License-Identifier: MIT */
/* Files that change while they are read. */
#include "support/fault/inject.h"
#include "support/tensor/catalogue.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define SIZE (3 * MIB)
#define RECORD (4 * KIB)

/* Each change takes a path, since the loader and the catalogue do. */

static int open_to_write(const char *path)
{
	return own_descriptor(open(path, O_RDWR | O_CLOEXEC));
}

static uint64_t size_of(int fd)
{
	return (uint64_t)lseek(fd, 0, SEEK_END);
}

/* It is in none of the samples. */
static void write_one_byte(const char *path)
{
	int fd = open_to_write(path);

	CHECK(lseek(fd, (off_t)size_of(fd) / 3, SEEK_SET) > 0);
	CHECK_EQ(write(fd, "x", 1), 1);
}

static void write_through_a_mapping(const char *path)
{
	int fd = open_to_write(path);
	char *data;

	CHECK_EQ(fsync(fd), 0); /* only the first store to a clean page moves the times */
	data = mmap(NULL, size_of(fd), PROT_WRITE, MAP_SHARED, fd, 0);
	CHECK(data != MAP_FAILED);
	data[size_of(fd) / 3] = 'x';
	munmap(data, size_of(fd));
}

static void cut_and_regrow(const char *path)
{
	int fd = open_to_write(path);
	off_t size = (off_t)size_of(fd);

	CHECK_EQ(ftruncate(fd, size / 3), 0);
	CHECK_EQ(ftruncate(fd, size), 0);
}

static void append(const char *path)
{
	int fd = open_to_write(path);

	CHECK_EQ(lseek(fd, 0, SEEK_END) > 0 && write(fd, "x", 1) == 1, true);
}

static void write_a_shorter_one(const char *path)
{
	int fd = open_to_write(path);

	CHECK_EQ(ftruncate(fd, 0), 0);
	CHECK_EQ(write(fd, make_random(RECORD), RECORD), RECORD);
}

static void overwrite_and_keep_mtime(const char *path, uint64_t offset, uint64_t length)
{
	int fd = open_to_write(path);
	struct stat before;

	CHECK_EQ(fstat(fd, &before), 0);
	length = length ? length : (uint64_t)before.st_size - offset;
	CHECK_EQ(lseek(fd, (off_t)offset, SEEK_SET), offset);
	CHECK_EQ(write(fd, make_random(length), length), length);
	CHECK_EQ(futimens(fd, (struct timespec[2]){ before.st_atim, before.st_mtim }), 0);
}

/* As cp -p and rsync --inplace do. */
static void copy_over_with_times(const char *path)
{
	overwrite_and_keep_mtime(path, 2 * RECORD, 0);
}

static void change_mode(const char *path)
{
	CHECK_EQ(chmod(path, 0640), 0);
}

static void add_link(const char *path)
{
	CHECK_EQ(link(path, make_scratch_path()), 0);
}

static void rename_over(const char *path)
{
	const char *other = make_scratch_path();

	write_blob(other, make_blob("another file"));
	CHECK_EQ(rename(other, path), 0);
}

static const struct change {
	const char *name;
	void (*make)(const char *path);
	int errnum;
} changes[] = {
	{ "one byte is written", write_one_byte, ESTALE },
	{ "a mapping is written", write_through_a_mapping, ESTALE },
	{ "it is cut and regrown", cut_and_regrow, ESTALE },
	{ "it grows", append, ESTALE },
	{ "a shorter one is written", write_a_shorter_one, ESTALE },
	{ "it is written and mtime set back", copy_over_with_times, ESTALE },
	{ "its mode changes", change_mode, 0 },
	{ "it gets a link", add_link, 0 },
	{ "another takes its name", rename_over, 0 },
};

#define FOR_EACH_CHANGE(each) \
	for (const struct change *(each) = changes; (each) < changes + COUNT(changes); (each)++)

static const char *make_file(const uint8_t *bytes, uint64_t size)
{
	const char *path = make_scratch_path();

	CHECK_EQ(write(own_descriptor(creat(path, 0600)), bytes, size), size);
	return path;
}

/* The change comes after the submission, and before the first read. */
static int load_across(const struct setup *setup, const struct change *change, uint64_t flags,
		       uint64_t length)
{
	const uint8_t *bytes = make_random(SIZE);
	const char *path = make_file(bytes, SIZE);
	struct pinstage_extent extent =
		range(open_file(path, flags), 0, make_guarded_buffer(length), 0, length);
	struct pinstage_transfer *transfer;
	int err;

	note_case("%s", change->name);
	hold_io();
	transfer = start_load(setup, &extent, 1);
	change->make(path);
	resume_io();
	err = pinstage_transfer_wait(transfer, WAIT_LIMIT);
	if (err)
		MENTIONS(path);
	else
		CHECK_BUFFER(extent.buffer, 0, bytes, length);
	return err;
}

static void change_under_loads(const struct setup *setup)
{
	/* The one would break a promise, and the other has no read to hold up. */
	if (setup->file_flags || setup->options.route == PINSTAGE_ROUTE_MAPPED)
		return;
	FOR_EACH_CHANGE(change)
	FAILS(load_across(setup, change, 0, SIZE), change->errnum);
}

TEST(versions, a_load_is_stale_if_its_file_is_written_and_goes_on_if_only_ctime_moves)
{
	for_each_engine_and_route(ONE_LANE, change_under_loads);
}

static void write_under_an_endless_load(const struct setup *setup)
{
	struct job job = make_load(setup, SIZE);
	struct pinstage_transfer *transfer;

	if (setup->file_flags & PINSTAGE_FILE_IMMUTABLE)
		return;
	transfer = start_endless_load(setup, &job);
	write_one_byte(job.sample->path);
	/* A later load takes the new version, which must not hide it from the first. */
	OK(try_load(setup, &job.extent, 1));
	FAILS(pinstage_transfer_wait(transfer, WAIT_LIMIT), ESTALE);
}

TEST(versions, each_load_has_the_version_that_it_began_with_on_every_route)
{
	for_each_engine_and_route(SMALL_QUEUE, write_under_an_endless_load);
}

TEST(versions, a_file_that_is_declared_as_growing_may_grow_but_never_gives_zeros)
{
	const struct change grow = { "it grows", append, 0 };
	const struct change cut = { "it is cut", write_a_shorter_one, 0 };
	struct setup setup = make_setup(ONE_LANE);

	OK(load_across(&setup, &grow, PINSTAGE_FILE_GROWING, SIZE));
	OK(load_across(&setup, &grow, PINSTAGE_FILE_GROWING | PINSTAGE_FILE_SAME_VERSION, SIZE));
	FAILS(load_across(&setup, &cut, PINSTAGE_FILE_GROWING, SIZE), ENODATA);
}

TEST(versions, a_file_that_is_open_for_one_version_is_stale_between_loads_too)
{
	struct setup setup = make_setup(ONE_LANE);
	struct pinstage_buffer *buffer = make_guarded_buffer(RECORD);
	struct pinstage_file *file;

	FOR_EACH_CHANGE(change)
	{
		const char *path = make_file(make_random(SIZE), SIZE);
		struct pinstage_extent any = range(open_file(path, 0), 0, buffer, 0, RECORD);
		struct pinstage_extent one =
			range(open_file(path, PINSTAGE_FILE_SAME_VERSION), 0, buffer, 0, RECORD);

		note_case("%s", change->name);
		OK(try_load(&setup, &any, 1));
		change->make(path);
		OK(try_load(&setup, &any, 1));
		FAILS(try_load(&setup, &one, 1), change->errnum);
	}
	FAILS(pinstage_file_open(make_scratch_path(),
				 &SIZED(pinstage_file_options,
					.flags = PINSTAGE_FILE_WRITE | PINSTAGE_FILE_SAME_VERSION),
				 &file),
	      EINVAL);
}

/*
 * Until then, a write could get the times of the last one. A host can hold a guest's tick back, and
 * from Linux 6.13 a stamp can be ahead of the last tick.
 */
TEST(versions, the_open_of_a_file_that_was_just_written_waits_for_a_tick_that_comes_late)
{
	for (time_t seconds_ahead = 0; seconds_ahead < 2; seconds_ahead++) {
		const struct sample *sample = make_sample(RECORD);
		int64_t tick = now_ns() + 5 * A_WHILE;
		struct stat status;

		CHECK_EQ(fstat(sample->fd, &status), 0);
		status.st_ctim.tv_sec -= seconds_ahead;
		delay_tick(status.st_ctim, tick);
		open_file(sample->path, PINSTAGE_FILE_SAME_VERSION);
		CHECK_LE(tick, now_ns());
	}
}

TEST(versions, an_epoch_ends_with_the_old_records_or_is_stale)
{
	const uint64_t batches = 8, batch_bytes = SIZE / batches;
	struct setup setup = make_setup(ONE_LANE);

	FOR_EACH_CHANGE(change)
	{
		const uint8_t *bytes = make_random(SIZE);
		const char *path = make_file(bytes, SIZE);
		struct pinstage_field field =
			FIELD(.paths = &path, .path_count = 1, .record_bytes = RECORD);
		struct loader_fixture fixture = make_loader_fixture(
			&setup, &field, 1,
			LOADER(.batch_size = batch_bytes / RECORD, .prefetch = 2));
		struct pinstage_batch *batch;
		int err = 0;

		note_case("%s", change->name);
		for (uint64_t i = 0; !err && i < batches; i++) {
			err = pinstage_loader_next(fixture.loader, WAIT_LIMIT, &batch);
			if (!err)
				CHECK_BUFFER(field_info(own_batch(batch), 0).buffer, 0,
					     bytes + i * batch_bytes, batch_bytes);
			/* With the whole ring held, nothing is read while the file changes. */
			if (!err && i == 2)
				change->make(path);
			if (!err && i >= 2)
				drop(batch);
		}
		FAILS(err, change->errnum);
	}
}

TEST(versions, a_catalogue_is_stale_once_its_file_has_been_written)
{
	struct setup setup = make_setup(ONE_LANE);

	FOR_EACH_CHANGE(change)
	{
		struct tensor tensor = TENSOR("w", "U8", SIZE);
		const char *path = write_safetensors(make_scratch_path(), &tensor, 1, NULL);
		struct pinstage_tensors *tensors = open_tensors(path);
		struct pinstage_tensor_target target = TARGET(.buffer = make_guarded_buffer(SIZE));

		note_case("%s", change->name);
		change->make(path);
		FAILS(try_tensor_load(&setup, tensors, &target, 1), change->errnum);
		if (!change->errnum)
			CHECK_BUFFER(target.buffer, 0, tensor.bytes, SIZE);
	}
}

TEST(versions, all_of_a_long_header_is_compared_when_only_ctime_has_moved)
{
	const uint64_t count = 1000;
	struct tensor *many = make_tiny_tensors("U8", count);
	const char *path = write_safetensors(make_scratch_path(), many, count, NULL);
	struct pinstage_tensors *tensors = open_tensors(path);
	struct pinstage_tensor_target target = TARGET(.buffer = make_guarded_buffer(16));
	struct setup setup = make_setup(ONE_LANE);

	change_mode(path);
	OK(try_tensor_load(&setup, tensors, &target, 1));
	pause_a_while();
	overwrite_and_keep_mtime(path, 3 * RECORD, 8);
	FAILS(try_tensor_load(&setup, tensors, &target, 1), ESTALE);
}

TEST(versions, a_store_through_a_mapping_is_seen_although_its_page_was_dirty)
{
	struct tensor tensor = TENSOR("w", "U8", SIZE);
	const char *path = write_safetensors(make_scratch_path(), &tensor, 1, NULL);
	struct pinstage_tensor_target target = TARGET(.buffer = make_guarded_buffer(SIZE));
	struct setup setup = make_setup(ONE_LANE);
	struct pinstage_tensors *tensors;
	volatile uint8_t *mapped;

	if (!scratch_has_direct())
		skip("needs a filesystem that writes pages back to a disk");
	mapped = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, open_to_write(path), 0);
	CHECK(mapped != MAP_FAILED);
	mapped[SIZE / 3] ^= 1;
	tensors = open_tensors(path);
	OK(try_tensor_load(&setup, tensors, &target, 1));
	mapped[SIZE / 3] ^= 1;
	FAILS(try_tensor_load(&setup, tensors, &target, 1), ESTALE);
	CHECK_EQ(munmap((void *)mapped, SIZE), 0);
}
