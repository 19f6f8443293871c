/* SPDX-License-Identifier: MIT */
/* Loads and saves, whichever call fails. */
#include "fault/sweep.h"
#include "support/device/shaped.h"
#include "support/engine/reference_io.h"
#include "support/fault/inject.h"
#include "support/files/save_target.h"
#include "support/harness/scope.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#define ROWS UINT64_C(100)
#define SMALL_BYTES 5001

static struct sample *sample;
static uint8_t *packed, *spread; /* the same bytes as in the file, and in the buffer */
static uint64_t buffer_bytes;
static struct pinstage_extent *extents;
static uint64_t extent_count;

/* A long range, short rows, and small ranges, of which forty want a kernel. */
static void lay_out(uint64_t long_bytes, uint64_t small_ranges)
{
	sample = make_sample(long_bytes + 3 * ROWS + 2 * small_ranges);
	packed = sample->bytes;
	buffer_bytes = long_bytes + 5 * ROWS + 4 * small_ranges + 2;
	spread = make_filled(GUARD, buffer_bytes);
	extent_count = 2 + small_ranges;
	extents = own_memory(extent_count * sizeof(*extents));
	extents[0] = range(NULL, 0, NULL, 1, long_bytes);
	extents[1] = range(NULL, long_bytes, NULL, long_bytes + 2, 3);
	extents[1].rows = ROWS;
	extents[1].buffer_row_stride = 5;
	for (uint64_t i = 0; i < small_ranges; i++) {
		extents[2 + i] = range(NULL, sample->size - 2 * (small_ranges - i), NULL,
				       buffer_bytes - 4 * i - 3, 2);
		extents[2 + i].conversion = PINSTAGE_CONVERT_SWAP16;
	}
	for (uint64_t i = 0; i < extent_count; i++) {
		extents[i].group = 1 + (i > 0);
		reference_io(&extents[i], false, packed, spread);
	}
}

static void aim(struct pinstage_file *file, struct pinstage_buffer *buffer)
{
	for (uint64_t i = 0; i < extent_count; i++) {
		extents[i].file = file;
		extents[i].buffer = buffer;
	}
}

static void load_on(struct pinstage_device *device, const struct variant *variant)
{
	struct pinstage_buffer *buffer = alloc_buffer(device, buffer_bytes);
	struct pinstage_transfer *transfer = NULL;
	struct pinstage_queue *queue = NULL;
	struct pinstage_file *file = NULL;
	int err;

	fill_buffer(buffer, 0, GUARD, buffer_bytes);
	begin_faults();
	err = pinstage_file_open(
		sample->path, &SIZED(pinstage_file_options, .flags = variant->file_flags), &file);
	aim(file, buffer);
	if (!err)
		err = pinstage_queue_create(device, &variant->queue, &queue);
	if (!err)
		err = pinstage_transfer_load(queue, extents, extent_count, &variant->options,
					     &transfer);
	if (!err)
		err = pinstage_transfer_get_fd(transfer, &(int){ 0 });
	if (!err && variant->options.after)
		err = pinstage_transfer_precede(transfer, variant->options.after, WAIT_LIMIT);
	if (!err)
		err = pinstage_transfer_wait_group(transfer, 2, WAIT_LIMIT);
	if (!err)
		err = pinstage_transfer_wait(transfer, WAIT_LIMIT);
	pinstage_queue_release(queue);
	pinstage_file_release(file);
	pinstage_transfer_release(transfer);
	if (!end_faults(err))
		CHECK_BUFFER(buffer, 0, spread, buffer_bytes);
}

static void load(const struct variant *variant)
{
	load_on(the_device(), variant);
}

TEST(fault, a_load_is_right_or_an_error)
{
	lay_out(256 * KIB, 40);
	sweep_each_variant(load);
}

/* Turns the small ranges into casts to F32. One is from BOOL, whose kernel returns a status. */
static void add_casts(uint64_t long_bytes)
{
	static const double half = 0.5;
	static const struct pinstage_cast scaled = { .struct_size = sizeof(scaled),
						     .from = "U8",
						     .to = "F32",
						     .scale = &half,
						     .scale_count = 1 };
	static const struct pinstage_cast checked = { .struct_size = sizeof(checked),
						      .from = "BOOL",
						      .to = "F32" };
	const uint64_t zero = (uint64_t)((uint8_t *)memchr(packed, 0, long_bytes) - packed);

	for (uint64_t i = 2; i < extent_count; i++)
		memset(spread + extents[i].buffer_offset, GUARD, extents[i].length);
	for (uint64_t i = 2; i < extent_count; i++) {
		struct pinstage_extent *extent = &extents[i];

		*extent = range(NULL, i == 2 ? zero : extent->file_offset, NULL,
				(extent->buffer_offset - 1) / 4 * 4, 1);
		extent->group = 2;
		extent->cast = i == 2 ? &checked : &scaled;
		memcpy(spread + extent->buffer_offset,
		       &(float){ (float)packed[extent->file_offset] / 2 }, sizeof(float));
	}
}

TEST(fault, a_load_with_casts_is_right_or_an_error)
{
	lay_out(64 * KIB, 10);
	add_casts(64 * KIB);
	sweep_each_variant(load);
}

static bool had_all_lanes;

static void load_on_more_lanes(const struct variant *variant)
{
	const unsigned threads = threads_asked_for();
	struct variant wider = *variant;

	wider.queue.max_lanes = 3;
	wider.queue.max_pinned_bytes = 3 * MIB;
	load(&wider);
	had_all_lanes |= threads_asked_for() - threads > wider.queue.max_lanes;
}

/* What a small range costs counts as work, so that many of them want every lane. */
TEST(fault, a_load_that_starts_more_lanes_is_right_or_an_error)
{
	lay_out(MIB, 5000);
	sweep(load_on_more_lanes, "@(" ALLOCATION "|eventfd|madvise|mlock|pthread_create|"
				  "io_uring_queue_init|cuMemHost*|cl*Buffer)");
	CHECK(had_all_lanes);
}

static void load_on_a_new_device(const struct variant *variant)
{
	struct variant plain = *variant;

	plain.options.after = NULL;
	load_on(open_device(device_under_test()), &plain);
}

/* Contexts are slow to make, so the other jobs share one, which has the kernel. */
TEST(fault, a_load_that_builds_the_kernel_is_right_or_an_error)
{
	require_backend(PINSTAGE_BACKEND_OPENCL);
	lay_out(256 * KIB, 40);
	sweep(load_on_a_new_device, "cl@(Build|Create|Get)@(Program|Kernel)*");
}

static void load_in_one_call(const struct variant *variant)
{
	struct pinstage_device *device = NULL;
	struct pinstage_buffer *buffer = NULL;
	int err;

	(void)variant;
	begin_faults();
	err = pinstage_device_open(device_under_test(), &device);
	if (!err)
		err = pinstage_buffer_load(device, sample->path, &buffer);
	pinstage_device_release(device);
	if (end_faults(err))
		CHECK(!buffer);
	else
		CHECK_BUFFER(own_buffer(buffer), 0, sample->bytes, sample->size);
}

TEST(fault, a_load_in_one_call_is_right_or_an_error)
{
	sample = make_sample(SMALL_BYTES);
	sweep(load_in_one_call, "*");
}

/* Only its name may have failed to be synced. */
static void check_outcome(int err, const char *path, const void *bytes, uint64_t size)
{
	if (err && !strstr(pinstage_last_error(), "is in place"))
		CHECK_OLD_FILE(path);
	else
		CHECK_FILE(path, bytes, size);
	CHECK_EQ(count_beside(path), 0);
}

/* The pool has room for a part of it. */
static void save(const struct variant *variant)
{
	struct pinstage_region_options regions =
		SIZED(pinstage_region_options, .device = the_device());
	struct pinstage_buffer *buffer = make_buffer_holding(spread, buffer_bytes);
	struct pinstage_transfer_options options = variant->options;
	struct pinstage_transfer *transfer = NULL;
	struct pinstage_queue *queue = NULL;
	struct pinstage_file *file = NULL;
	const char *path = make_target();
	int err;

	(void)setxattr(path, "user.note", "a", 1, 0); /* to be carried over, where there are such */
	begin_faults();
	err = pinstage_file_create(path, NULL, &file);
	aim(file, buffer);
	if (!err)
		err = pinstage_queue_create(the_device(), &variant->queue, &queue);
	if (!err && options.route != PINSTAGE_ROUTE_BUFFERED)
		err = pinstage_pool_create(
			&SIZED(pinstage_pool_options, .max_bytes = 128 * KIB, .regions = &regions),
			&options.pool);
	if (!err)
		err = pinstage_transfer_save(queue, extents, extent_count, &options, &transfer);
	if (!err)
		err = pinstage_file_commit(file, WAIT_LIMIT);
	pinstage_queue_release(queue);
	pinstage_pool_release(options.pool);
	pinstage_file_release(file);
	pinstage_transfer_release(transfer);
	check_outcome(end_faults(err), path, packed, sample->size);
}

TEST(fault, a_save_is_whole_or_an_error_that_leaves_the_old_file)
{
	lay_out(256 * KIB, 40);
	sweep_each_variant(save);
}

static void save_in_one_call(const struct variant *variant)
{
	struct pinstage_buffer *buffer = make_buffer_holding(packed, SMALL_BYTES);
	const char *path = make_target(), *link = make_scratch_path();

	(void)variant;
	CHECK_EQ(symlink(path, link), 0);
	begin_faults();
	check_outcome(end_faults(pinstage_buffer_save(buffer, link)), link, packed, SMALL_BYTES);
	CHECK_UNTOUCHED(path);
}

TEST(fault, a_save_in_one_call_over_a_link_is_whole_or_an_error_that_leaves_the_old_file)
{
	packed = make_random(SMALL_BYTES);
	sweep(save_in_one_call, "*");
}

static int move_through(struct pinstage_queue *queue, int fd, struct pinstage_buffer *buffer,
			bool saving)
{
	struct pinstage_extent extent = range(NULL, 0, buffer, 0, pinstage_buffer_size(buffer));
	struct pinstage_transfer *transfer = NULL;
	int err = pinstage_file_wrap(
		fd, &SIZED(pinstage_file_options, .flags = saving ? PINSTAGE_FILE_WRITE : 0),
		&extent.file);

	if (!err)
		err = (saving ? pinstage_transfer_save : pinstage_transfer_load)(queue, &extent, 1,
										 NULL, &transfer);
	if (!err)
		err = pinstage_transfer_wait(transfer, WAIT_LIMIT);
	pinstage_file_release(extent.file);
	pinstage_transfer_release(transfer);
	return err;
}

/* A labelled buffer from data, a sub-buffer of that, an image, a pipe, and a buffer again. */
static void go_through_a_pipe(const struct variant *variant)
{
	struct pinstage_shape shape = SHAPE(.element_bytes = 4, .width = 5, .height = 3);
	struct pinstage_image_shape image_shape = shape_of_image(PINSTAGE_IMAGE_2D, RGBA8, 5, 3, 1);
	const bool has_images = has_image_type(image_shape.type);
	struct pinstage_buffer *buffer = NULL, *view = NULL, *result = make_guarded_buffer(60);
	struct pinstage_queue *queue = NULL;
	struct pinstage_image *image = NULL;
	int ends[2], err;

	CHECK_EQ(pipe2(ends, O_CLOEXEC), 0);
	own_descriptor(ends[0]);
	own_descriptor(ends[1]);
	begin_faults();
	err = pinstage_buffer_create(
		the_device(), &SHAPE(.width = SMALL_BYTES),
		&MEMORY(.flags = PINSTAGE_MEMORY_COPY_HOST | PINSTAGE_MEMORY_HOST_READ_ONLY,
			.label = "buffer", .data = packed, .data_bytes = SMALL_BYTES),
		&buffer);
	if (!err)
		err = pinstage_buffer_view(
			buffer, 0, &shape,
			&MEMORY(.flags = PINSTAGE_MEMORY_SUB_BUFFER, .label = "view"), &view);
	if (!err && has_images)
		err = pinstage_image_create(the_device(), &image_shape, &MEMORY(.label = "image"),
					    &image);
	if (image)
		err = pinstage_buffer_copy(pinstage_image_pixels(image), view, NULL, NULL);
	if (!err)
		err = pinstage_queue_create(the_device(), &variant->queue, &queue);
	if (!err)
		err = move_through(queue, ends[1], image ? pinstage_image_pixels(image) : view,
				   true);
	if (!err)
		err = move_through(queue, ends[0], result, false);
	pinstage_queue_release(queue);
	pinstage_image_release(image);
	pinstage_buffer_release(view);
	pinstage_buffer_release(buffer);
	if (!end_faults(err))
		CHECK_BUFFER(result, 0, packed, 60);
}

TEST(fault, shaped_memory_that_goes_through_a_pipe_is_right_or_an_error)
{
	packed = make_random(SMALL_BYTES);
	sweep(go_through_a_pipe, BUT_LIMITS);
}
