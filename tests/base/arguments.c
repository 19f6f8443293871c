/* SPDX-License-Identifier: MIT */
/* The rules that hold for every function. */
#include "support/device/shaped.h"
#include "support/engine/setup.h"
#include "support/harness/scope.h"
#include "support/memory/region.h"
#include "support/tensor/catalogue.h"

#include <pinstage/cuda.h>
#include <pinstage/opencl.h>
#include <pthread.h>
#include <string.h>

#define UNKNOWN_FLAG (1u << 30)

TEST(arguments, the_version_is_that_of_the_header)
{
	CHECK(strcmp(pinstage_version(), PINSTAGE_VERSION) == 0);
}

static void *fail_on_another_thread(void *unused)
{
	struct pinstage_file *file;

	CHECK_EQ(strlen(pinstage_last_error()), 0);
	FAILS(pinstage_file_open("/nonexistent/second", NULL, &file), ENOENT);
	MENTIONS("/nonexistent/second");
	return unused;
}

TEST(arguments, each_thread_has_its_own_last_error)
{
	struct pinstage_file *file;
	pthread_t thread;

	FAILS(pinstage_file_open("/nonexistent/first", NULL, &file), ENOENT);
	CHECK_EQ(pthread_create(&thread, NULL, fail_on_another_thread, NULL), 0);
	CHECK_EQ(pthread_join(thread, NULL), 0);
	MENTIONS("/nonexistent/first");
}

TEST(arguments, null_objects_are_harmless_where_there_is_no_result)
{
	pinstage_buffer_release(NULL);
	pinstage_device_release(NULL);
	pinstage_file_release(NULL);
	pinstage_image_release(NULL);
	pinstage_queue_release(NULL);
	pinstage_region_release(NULL);
	pinstage_stream_release(NULL);
	pinstage_tensors_release(NULL);
	pinstage_texture_release(NULL);
	pinstage_transfer_cancel(NULL);
	pinstage_transfer_release(NULL);
	CHECK_EQ(pinstage_buffer_size(NULL), 0);
	CHECK(!pinstage_buffer_device(NULL));
	CHECK(!pinstage_image_pixels(NULL));
	CHECK(!pinstage_region_data(NULL));
	CHECK_EQ(strlen(pinstage_last_error()), 0);
}

static void refuse_null_for_memory(struct pinstage_buffer *buffer)
{
	char byte = 0;

	FAILS(pinstage_device_open("host", NULL), EINVAL);
	FAILS(pinstage_device_query(NULL, &SIZED(pinstage_device_info, .backend = 0)), EINVAL);
	FAILS(pinstage_device_query(the_device(), NULL), EINVAL);
	FAILS(pinstage_buffer_alloc(NULL, 1, &buffer), EINVAL);
	FAILS(pinstage_buffer_alloc(the_device(), 1, NULL), EINVAL);
	FAILS(pinstage_buffer_load(the_device(), NULL, &buffer), EINVAL);
	FAILS(pinstage_buffer_load(the_device(), "/dev/null", NULL), EINVAL);
	FAILS(pinstage_buffer_wrap_host(NULL, NULL, 1, &buffer), EINVAL);
	FAILS(pinstage_buffer_wrap_host(NULL, &byte, 1, NULL), EINVAL);
	FAILS(pinstage_buffer_get_host(NULL, &(void *){ NULL }), EINVAL);
	FAILS(pinstage_buffer_get_host(buffer, NULL), EINVAL);
	FAILS(pinstage_buffer_write(NULL, 0, &byte, 1, NULL), EINVAL);
	FAILS(pinstage_buffer_write(buffer, 0, NULL, 1, NULL), EINVAL);
	FAILS(pinstage_buffer_read(NULL, 0, &byte, 1, NULL), EINVAL);
	FAILS(pinstage_buffer_read(buffer, 0, NULL, 1, NULL), EINVAL);
}

static void refuse_null_for_shapes(struct pinstage_buffer *buffer)
{
	char byte = 0;

	FAILS(pinstage_device_on_low_memory(NULL, NULL, NULL), EINVAL);
	FAILS(pinstage_buffer_create(NULL, &SHAPE(.width = 1), NULL, &buffer), EINVAL);
	FAILS(pinstage_buffer_create(the_device(), NULL, NULL, &buffer), EINVAL);
	FAILS(pinstage_buffer_create(the_device(), &SHAPE(.width = 1), NULL, NULL), EINVAL);
	FAILS(pinstage_buffer_view(NULL, 0, NULL, NULL, &buffer), EINVAL);
	FAILS(pinstage_buffer_view(buffer, 0, NULL, NULL, NULL), EINVAL);
	FAILS(pinstage_buffer_query(NULL, &SIZED(pinstage_buffer_info, .bytes = 0)), EINVAL);
	FAILS(pinstage_buffer_query(buffer, NULL), EINVAL);
	FAILS(pinstage_buffer_write_box(NULL, NULL, &byte, NULL, NULL), EINVAL);
	FAILS(pinstage_buffer_write_box(buffer, NULL, NULL, NULL, NULL), EINVAL);
	FAILS(pinstage_buffer_read_box(NULL, NULL, &byte, NULL, NULL), EINVAL);
	FAILS(pinstage_buffer_read_box(buffer, NULL, NULL, NULL, NULL), EINVAL);
	FAILS(pinstage_buffer_copy(NULL, buffer, NULL, NULL), EINVAL);
	FAILS(pinstage_buffer_copy(buffer, NULL, NULL, NULL), EINVAL);
}

static void refuse_null_for_images(struct pinstage_buffer *buffer)
{
	struct pinstage_image_shape shape = shape_of_image(PINSTAGE_IMAGE_2D, RGBA8, 1, 1, 1);
	struct pinstage_texture *texture;
	struct pinstage_image *image;

	FAILS(pinstage_image_list_formats(NULL, shape.type, 0, NULL, &(uint64_t){ 0 }), EINVAL);
	FAILS(pinstage_image_list_formats(the_device(), shape.type, 0, NULL, NULL), EINVAL);
	FAILS(pinstage_image_list_formats(the_device(), shape.type, 0, NULL, &(uint64_t){ 1 }),
	      EINVAL);
	FAILS(pinstage_image_create(NULL, &shape, NULL, &image), EINVAL);
	FAILS(pinstage_image_create(the_device(), NULL, NULL, &image), EINVAL);
	FAILS(pinstage_image_create(the_device(), &shape, NULL, NULL), EINVAL);
	FAILS(pinstage_image_query(NULL, &shape), EINVAL);
	FAILS(pinstage_image_get_opencl(NULL, &(struct _cl_mem *){ NULL }), EINVAL);
	FAILS(pinstage_image_wrap_opencl(the_device(), NULL, NULL, &image), EINVAL);
	FAILS(pinstage_image_wrap_renderbuffer_opencl(NULL, 1, NULL, &image), EINVAL);
	FAILS(pinstage_image_wrap_renderbuffer_opencl(the_device(), 1, NULL, NULL), EINVAL);
	FAILS(pinstage_texture_create(NULL, NULL, &texture), EINVAL);
	FAILS(pinstage_texture_create(buffer, NULL, NULL), EINVAL);
	FAILS(pinstage_texture_rebind(NULL, buffer), EINVAL);
	if (!has_image_type(shape.type))
		return;
	image = create_image(shape, NO_OPTIONS);
	FAILS(pinstage_image_query(image, NULL), EINVAL);
	FAILS(pinstage_image_get_opencl(image, NULL), EINVAL);
}

static void refuse_null_for_regions(struct pinstage_file *file)
{
	struct pinstage_region *region = alloc_region(1, UNATTACHED);
	struct pinstage_buffer *buffer;

	FAILS(pinstage_region_alloc(1, NULL, NULL), EINVAL);
	FAILS(pinstage_region_create(NULL, NULL, &region), EINVAL);
	FAILS(pinstage_region_create(&SIZED(pinstage_shape, .width = 1), NULL, NULL), EINVAL);
	FAILS(pinstage_region_adopt(NULL, 1, NULL, &region), EINVAL);
	FAILS(pinstage_region_adopt(own_memory(1), 1, NULL, NULL), EINVAL);
	FAILS(pinstage_region_map_file(NULL, 0, 1, NULL, &region), EINVAL);
	FAILS(pinstage_region_map_file(file, 0, 1, NULL, NULL), EINVAL);
	FAILS(pinstage_region_attach(NULL, the_device()), EINVAL);
	FAILS(pinstage_region_attach(region, NULL), EINVAL);
	FAILS(pinstage_region_query(NULL, &SIZED(pinstage_region_info, .bytes = 0)), EINVAL);
	FAILS(pinstage_region_query(region, NULL), EINVAL);
	FAILS(pinstage_region_query_pages(NULL, &SIZED(pinstage_page_info, .page_bytes = 0)),
	      EINVAL);
	FAILS(pinstage_region_query_pages(region, NULL), EINVAL);
	FAILS(pinstage_region_get_opencl(NULL, &(struct _cl_mem *){ NULL }), EINVAL);
	FAILS(pinstage_region_map_opencl(NULL, NULL, NULL), EINVAL);
	FAILS(pinstage_region_unmap_opencl(NULL, NULL), EINVAL);
	FAILS(pinstage_buffer_wrap_region(NULL, &buffer), EINVAL);
	FAILS(pinstage_buffer_wrap_region(region, NULL), EINVAL);
	FAILS(pinstage_system_query(NULL), EINVAL);
}

static void refuse_null_for_files(const struct job *job)
{
	struct pinstage_file *file;

	FAILS(pinstage_file_open(NULL, NULL, &file), EINVAL);
	FAILS(pinstage_file_open(job->sample->path, NULL, NULL), EINVAL);
	FAILS(pinstage_file_wrap(job->sample->fd, NULL, NULL), EINVAL);
	FAILS(pinstage_file_query(NULL, &SIZED(pinstage_file_info, .bytes = 0)), EINVAL);
	FAILS(pinstage_file_query(job->extent.file, NULL), EINVAL);
}

static void refuse_null_for_transfers(const struct setup *setup, const struct job *job)
{
	struct pinstage_transfer *transfer = start_load(setup, &job->extent, 1);
	struct pinstage_queue *queue = setup->queue;

	FAILS(pinstage_queue_create(NULL, NULL, &queue), EINVAL);
	FAILS(pinstage_queue_create(the_device(), NULL, NULL), EINVAL);
	FAILS(pinstage_queue_query(NULL, &SIZED(pinstage_queue_info, .lanes = 0)), EINVAL);
	FAILS(pinstage_queue_query(queue, NULL), EINVAL);
	FAILS(pinstage_transfer_load(NULL, &job->extent, 1, NULL, &transfer), EINVAL);
	FAILS(pinstage_transfer_load(queue, NULL, 1, NULL, &transfer), EINVAL);
	FAILS(pinstage_transfer_load(queue, &job->extent, 1, NULL, NULL), EINVAL);
	FAILS(pinstage_transfer_save(NULL, &job->extent, 1, NULL, &transfer), EINVAL);
	FAILS(pinstage_transfer_save(queue, NULL, 1, NULL, &transfer), EINVAL);
	FAILS(pinstage_transfer_wait(NULL, 0), EINVAL);
	FAILS(pinstage_transfer_wait_group(NULL, 1, 0), EINVAL);
	FAILS(pinstage_transfer_precede(NULL, NULL, 0), EINVAL);
	FAILS(pinstage_transfer_precede(transfer, NULL, 0), EINVAL);
	FAILS(pinstage_transfer_get_fd(NULL, &(int){ 0 }), EINVAL);
	FAILS(pinstage_transfer_get_fd(transfer, NULL), EINVAL);
	FAILS(pinstage_transfer_query(NULL, &SIZED(pinstage_transfer_info, .done_bytes = 0)),
	      EINVAL);
	FAILS(pinstage_transfer_query(transfer, NULL), EINVAL);
}

static void refuse_null_for_tensors(struct pinstage_queue *queue, struct pinstage_buffer *buffer)
{
	const char *path =
		write_safetensors(make_scratch_path(), &SCALAR("w", "U8"), 1, "{`a`:``}");
	struct pinstage_tensor_source source = SOURCE(.name = "w", .dtype = "U8");
	struct pinstage_tensors *tensors = open_tensors(path);
	struct pinstage_tensor_target target = TARGET(.index = 0);
	struct pinstage_file *file = create_file(path);
	struct pinstage_transfer *transfer;
	uint64_t one = 1;

	FAILS(try_open(NULL, 1), EINVAL);
	FAILS(try_open(&path, 0), EINVAL);
	FAILS(try_open(STRINGS(path, NULL), 2), EINVAL);
	FAILS(pinstage_tensors_open(&path, 1, NULL, NULL), EINVAL);
	FAILS(pinstage_tensors_query(NULL, &SIZED(pinstage_tensors_info, .count = 0)), EINVAL);
	FAILS(pinstage_tensors_query(tensors, NULL), EINVAL);
	FAILS(pinstage_tensors_query_tensor(NULL, 0, &SIZED(pinstage_tensor_info, .rank = 0)),
	      EINVAL);
	FAILS(pinstage_tensors_query_tensor(tensors, 0, NULL), EINVAL);
	FAILS(pinstage_tensors_query_metadata(NULL, 0, &SIZED(pinstage_metadata_info, .flags = 0)),
	      EINVAL);
	FAILS(pinstage_tensors_query_metadata(tensors, 0, NULL), EINVAL);
	FAILS(pinstage_tensors_find(NULL, "w", &one), EINVAL);
	FAILS(pinstage_tensors_find(tensors, NULL, &one), EINVAL);
	FAILS(pinstage_tensors_find(tensors, "w", NULL), EINVAL);
	FAILS(pinstage_tensors_find_metadata(NULL, "k", &one), EINVAL);
	FAILS(pinstage_tensors_find_metadata(tensors, NULL, &one), EINVAL);
	FAILS(pinstage_tensors_find_metadata(tensors, "k", NULL), EINVAL);
	FAILS(pinstage_tensors_find_metadata(tensors, "absent", &one), ENOENT);
	FAILS(pinstage_tensors_select(NULL, NULL, 0, &target, &one), EINVAL);
	FAILS(pinstage_tensors_select(tensors, NULL, 1, &target, &one), EINVAL);
	FAILS(pinstage_tensors_select(tensors, STRINGS(NULL), 1, &target, &one), EINVAL);
	FAILS(pinstage_tensors_select(tensors, NULL, 0, NULL, &one), EINVAL);
	FAILS(pinstage_tensors_select(tensors, NULL, 0, &target, NULL), EINVAL);
	FAILS(pinstage_tensors_alloc(the_device(), NULL, &target, 1, 0, &buffer), EINVAL);
	FAILS(pinstage_tensors_alloc(NULL, tensors, &target, 1, 0, &buffer), EINVAL);
	FAILS(pinstage_tensors_alloc(the_device(), tensors, NULL, 1, 0, &buffer), EINVAL);
	FAILS(pinstage_tensors_alloc(the_device(), tensors, &target, 1, 0, NULL), EINVAL);
	FAILS(pinstage_tensors_load(queue, tensors, &target, 1, NULL, &transfer), EINVAL);
	FAILS(pinstage_tensors_save(queue, file, &source, 1, NULL, NULL, &transfer), EINVAL);
	target.buffer = source.buffer = buffer;
	FAILS(pinstage_tensors_load(queue, NULL, &target, 1, NULL, &transfer), EINVAL);
	FAILS(pinstage_tensors_load(NULL, tensors, &target, 1, NULL, &transfer), EINVAL);
	FAILS(pinstage_tensors_load(queue, tensors, NULL, 1, NULL, &transfer), EINVAL);
	FAILS(pinstage_tensors_load(queue, tensors, &target, 1, NULL, NULL), EINVAL);
	FAILS(pinstage_tensors_save(queue, NULL, &source, 1, NULL, NULL, &transfer), EINVAL);
	FAILS(pinstage_tensors_save(NULL, file, &source, 1, NULL, NULL, &transfer), EINVAL);
	FAILS(pinstage_tensors_save(queue, file, NULL, 1, NULL, NULL, &transfer), EINVAL);
	FAILS(pinstage_tensors_save(queue, file, &source, 1, NULL, NULL, NULL), EINVAL);
}

TEST(arguments, a_required_argument_that_is_null_is_refused)
{
	struct setup setup = make_setup(SMALL_QUEUE);
	struct job job = make_load(&setup, 1);

	refuse_null_for_memory(job.extent.buffer);
	refuse_null_for_shapes(job.extent.buffer);
	refuse_null_for_images(job.extent.buffer);
	refuse_null_for_regions(job.extent.file);
	refuse_null_for_files(&job);
	refuse_null_for_transfers(&setup, &job);
	refuse_null_for_tensors(setup.queue, job.extent.buffer);
	FAILS(pinstage_device_get_opencl(NULL, NULL, NULL), EINVAL);
	FAILS(pinstage_buffer_get_opencl(NULL, &(struct _cl_mem *){ NULL }), EINVAL);
}

static void refuse_unknown_memory_flags(struct pinstage_buffer *parent)
{
	struct pinstage_image_shape shape = shape_of_image(PINSTAGE_IMAGE_2D, RGBA8, 1, 1, 1);
	struct pinstage_memory_options options = MEMORY(.flags = UNKNOWN_FLAG);
	struct pinstage_image *image = (void *)&shape;
	struct pinstage_buffer *buffer = parent;

	FAILS(pinstage_buffer_create(the_device(), &SHAPE(.width = 1), &options, &buffer), EINVAL);
	FAILS(pinstage_buffer_view(parent, 0, NULL, &options, &buffer), EINVAL);
	FAILS(pinstage_image_create(the_device(), &shape, &options, &image), EINVAL);
	FAILS(pinstage_image_list_formats(the_device(), shape.type, UNKNOWN_FLAG, NULL,
					  &(uint64_t){ 0 }),
	      EINVAL);
	CHECK(buffer == parent && image == (void *)&shape);
}

TEST(arguments, unknown_flags_and_values_are_refused_and_out_pointers_left_alone)
{
	const struct pinstage_queue_options queue_options[] = {
		SIZED(pinstage_queue_options, .flags = UNKNOWN_FLAG),
		SIZED(pinstage_queue_options, .engine = PINSTAGE_ENGINE_THREADS + 1),
		SIZED(pinstage_queue_options, .max_pinned_bytes = 64 * KIB - 1),
		SIZED(pinstage_queue_options, .max_lanes = 257),
		SIZED(pinstage_queue_options, .reserved = 1),
	};
	const struct pinstage_transfer_options transfer_options[] = {
		SIZED(pinstage_transfer_options, .flags = UNKNOWN_FLAG),
		SIZED(pinstage_transfer_options, .route = PINSTAGE_ROUTE_MAPPED + 1),
		SIZED(pinstage_transfer_options, .reserved = 1),
	};
	struct pinstage_file_options file_options =
		SIZED(pinstage_file_options, .flags = UNKNOWN_FLAG);
	struct setup setup = make_setup(SMALL_QUEUE);
	struct job job = make_load(&setup, 1);
	struct pinstage_transfer *transfer = (void *)&job;
	struct pinstage_tensors *tensors = (void *)&job;
	struct pinstage_region *region = (void *)&job;
	struct pinstage_queue *queue = (void *)&job;
	struct pinstage_file *file = (void *)&job;

	refuse_unknown_memory_flags(job.extent.buffer);
	FAILS(pinstage_file_open(job.sample->path, &file_options, &file), EINVAL);
	FAILS(pinstage_file_wrap(job.sample->fd, &file_options, &file), EINVAL);
	FAILS(pinstage_region_alloc(1, &SIZED(pinstage_region_options, .flags = UNKNOWN_FLAG),
				    &region),
	      EINVAL);
	FAILS(pinstage_tensors_open(STRINGS(job.sample->path), 1,
				    &SIZED(pinstage_tensors_options, .flags = UNKNOWN_FLAG),
				    &tensors),
	      EINVAL);
	for (size_t i = 0; i < COUNT(queue_options); i++) {
		note_case("queue options %zu", i);
		FAILS(pinstage_queue_create(the_device(), &queue_options[i], &queue), EINVAL);
	}
	for (size_t i = 0; i < COUNT(transfer_options); i++)
		FAILS(pinstage_transfer_load(setup.queue, &job.extent, 1, &transfer_options[i],
					     &transfer),
		      EINVAL);
	CHECK(file == (void *)&job && region == (void *)&job && queue == (void *)&job &&
	      transfer == (void *)&job && tensors == (void *)&job);
}
