/* SPDX-License-Identifier: MIT */
/* Objects keep what they depend on alive, and do not survive fork(). */
#include "support/device/native.h"
#include "support/device/shaped.h"
#include "support/device/standin.h"
#include "support/engine/setup.h"
#include "support/harness/scope.h"
#include "support/tensor/catalogue.h"

#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define SIZE (2 * MIB + 3)

static void drop_in_any_order(void **objects, size_t count, uint64_t *random)
{
	for (size_t left = count; left; left--) {
		size_t chosen = below(random, left);

		drop(objects[chosen]);
		objects[chosen] = objects[left - 1];
	}
}

/* Starts a save, and releases everything that it needs while it runs: the device, too. */
static void release_during_a_save(uint64_t *random)
{
	struct pinstage_device *device = open_device(device_under_test());
	struct setup setup = make_setup_on(device, SMALL_QUEUE);
	struct sample *sample = make_sparse_sample(0);
	struct pinstage_extent extent = range(open_file(sample->path, PINSTAGE_FILE_WRITE), 0,
					      alloc_buffer(device, SIZE), 0, SIZE);
	void *objects[] = { device, setup.queue, extent.file, extent.buffer };
	const uint8_t *bytes = make_random(SIZE);
	struct pinstage_transfer *transfer;

	OK(pinstage_buffer_write(extent.buffer, 0, bytes, SIZE, NULL));
	transfer = start_save(&setup, &extent, 1);
	drop_in_any_order(objects, COUNT(objects), random);
	finish(transfer);
	CHECK_SAMPLE(sample, 0, bytes, SIZE);
}

static void release_during_a_load_of_tensors(uint64_t *random)
{
	struct tensor tensor = TENSOR("w", "U8", SIZE);
	struct pinstage_tensors *tensors =
		open_tensors(write_safetensors(make_scratch_path(), &tensor, 1, NULL));
	struct pinstage_buffer *buffer = make_guarded_buffer(SIZE), *view;
	struct setup setup = make_setup(SMALL_QUEUE);
	struct pinstage_transfer *transfer;

	OK(pinstage_buffer_view(buffer, 0, NULL, NULL, &view));
	transfer = start_tensor_load(&setup, tensors, &TARGET(.buffer = own_buffer(view)), 1);
	drop_in_any_order((void *[]){ tensors, setup.queue, view }, 3, random);
	finish(transfer);
	CHECK_BUFFER(buffer, 0, tensor.bytes, SIZE);
}

TEST(lifetime, a_transfer_goes_on_while_its_objects_are_released_in_any_order)
{
	uint64_t random = 1;

	for (int round = 0; round < 8; round++) {
		size_t scope = scope_open();

		note_case("round %d", round);
		release_during_a_save(&random);
		release_during_a_load_of_tensors(&random);
		scope_close(scope);
	}
}

TEST(lifetime, objects_work_after_their_device_is_released)
{
	struct setup setup = make_setup(SMALL_QUEUE);
	struct job job = make_load(&setup, SIZE);
	uint8_t *pinned = make_pinned(SIZE);
	struct pinstage_transfer *transfer;

	if (!on_backend(PINSTAGE_BACKEND_HOST))
		setup.options.after = native()->make_stream(the_device()).stream;
	release_the_device();
	transfer = start_load(&setup, &job.extent, 1);
	if (setup.options.after)
		drop(setup.options.after);
	finish(transfer);
	drop(setup.queue);
	drop(transfer);
	OK(pinstage_buffer_read(job.extent.buffer, 0, pinned, SIZE, NULL));
	CHECK_BYTES(pinned, job.bytes, SIZE);
	CHECK(on_backend(device_info(pinstage_buffer_device(job.extent.buffer)).backend));
}

/* Handlers that run at exit may wait for threads that a child does not have. Ours must not. */
static noreturn void leave_child(void)
{
#ifndef __SANITIZE_ADDRESS__
	if (on_backend(PINSTAGE_BACKEND_HOST) || standin())
		exit(0);
#endif
	_exit(0);
}

static void check_child_succeeds(pid_t child)
{
	int status;

	CHECK(child > 0);
	CHECK_EQ(waitpid(child, &status, 0), child);
	CHECK_EQ(status, 0);
}

static void fork_while_streaming(const struct setup *setup)
{
	struct job job = make_load(setup, 4 * MIB);
	struct job busy = make_load(setup, 4 * MIB);

	/* Keeps reads and copies in flight at every fork, however fast the checked load is. */
	start_endless_load(setup, &busy);
	for (int round = 0; round < 2; round++) {
		struct pinstage_transfer *transfer = start_load(setup, &job.extent, 1);

		for (int i = 0; i < 5; i++) {
			pid_t child = fork();

			if (child == 0) {
				pinstage_transfer_release(transfer);
				pinstage_queue_release(setup->queue);
				leave_child();
			}
			check_child_succeeds(child);
		}
		finish(transfer);
		CHECK_LOADED(job);
		fill_buffer(job.extent.buffer, 0, GUARD, job.extent.length);
	}
}

TEST(lifetime, a_hundred_forks_while_streaming_harm_neither_parent_nor_child)
{
	for_each_engine_and_route(SMALL_QUEUE, fork_while_streaming);
}

/* The image is NULL on the host. */
static void use_shapes_in_child(struct pinstage_buffer *buffer, struct pinstage_image *image)
{
	struct pinstage_image_shape shape = shape_of_image(PINSTAGE_IMAGE_2D, RGBA8, 1, 1, 1);
	struct pinstage_texture *texture;
	char byte = 0;

	FAILS(pinstage_device_on_low_memory(the_device(), NULL, NULL), ECHILD);
	FAILS(pinstage_buffer_create(the_device(), &SHAPE(.width = 1), NULL, &buffer), ECHILD);
	FAILS(pinstage_buffer_view(buffer, 0, NULL, NULL, &buffer), ECHILD);
	FAILS(pinstage_buffer_query(buffer, &SIZED(pinstage_buffer_info, .bytes = 0)), ECHILD);
	FAILS(pinstage_buffer_write_box(buffer, &BOX(.width = 1), &byte, NULL, NULL), ECHILD);
	FAILS(pinstage_buffer_read_box(buffer, &BOX(.width = 1), &byte, NULL, NULL), ECHILD);
	FAILS(pinstage_buffer_copy(buffer, buffer, &BOX(.width = 1, .target_x = 1), NULL), ECHILD);
	FAILS(pinstage_image_list_formats(the_device(), shape.type, 0, NULL, &(uint64_t){ 0 }),
	      ECHILD);
	FAILS(pinstage_image_create(the_device(), &shape, NULL, &image), ECHILD);
	FAILS(pinstage_texture_create(buffer, NULL, &texture), ECHILD);
	if (image)
		FAILS(pinstage_image_query(image, &shape), ECHILD);
	pinstage_image_release(image);
}

static void use_tensors_in_child(const struct setup *setup, const struct job *job,
				 struct pinstage_tensors *tensors)
{
	struct pinstage_tensor_target target = TARGET(.buffer = job->extent.buffer);
	struct pinstage_transfer *transfer;
	struct pinstage_buffer *buffer;

	FAILS(pinstage_tensors_alloc(the_device(), tensors, &target, 1, 0, &buffer), ECHILD);
	FAILS(pinstage_tensors_load(setup->queue, tensors, &target, 1, NULL, &transfer), ECHILD);
	FAILS(pinstage_tensors_save(setup->queue, job->extent.file, NULL, 0, NULL, NULL, &transfer),
	      ECHILD);
	pinstage_tensors_release(tensors);
}

static void use_in_child(const struct setup *setup, const struct job *job,
			 struct pinstage_transfer *transfer)
{
	struct pinstage_buffer *buffer = job->extent.buffer;
	struct pinstage_queue *queue;
	struct pinstage_region *region;
	char byte = 0;

	FAILS(pinstage_buffer_alloc(the_device(), 1, &buffer), ECHILD);
	FAILS(pinstage_buffer_load(the_device(), job->sample->path, &buffer), ECHILD);
	FAILS(pinstage_buffer_read(buffer, 0, &byte, 1, NULL), ECHILD);
	FAILS(pinstage_buffer_write(buffer, 0, &byte, 1, NULL), ECHILD);
	FAILS(pinstage_file_query(job->extent.file, &SIZED(pinstage_file_info, .bytes = 0)),
	      ECHILD);
	FAILS(pinstage_region_alloc(1, &SIZED(pinstage_region_options, .device = the_device()),
				    &region),
	      ECHILD);
	FAILS(pinstage_queue_create(the_device(), NULL, &queue), ECHILD);
	FAILS(pinstage_queue_query(setup->queue, &SIZED(pinstage_queue_info, .lanes = 0)), ECHILD);
	FAILS(pinstage_transfer_load(setup->queue, &job->extent, 1, NULL, &transfer), ECHILD);
	FAILS(pinstage_transfer_wait(transfer, PINSTAGE_FOREVER), ECHILD);
	FAILS(pinstage_transfer_wait_group(transfer, 1, PINSTAGE_FOREVER), ECHILD);
	FAILS(pinstage_transfer_get_fd(transfer, &(int){ 0 }), ECHILD);
	FAILS(pinstage_transfer_query(transfer, &SIZED(pinstage_transfer_info, .done_bytes = 0)),
	      ECHILD);
	pinstage_transfer_cancel(transfer);
	pinstage_transfer_release(transfer);
	pinstage_queue_release(setup->queue);
	pinstage_buffer_release(buffer);
	pinstage_file_release(job->extent.file);
	release_the_device();
}

TEST(lifetime, a_child_of_fork_can_neither_use_nor_release_objects)
{
	struct setup setup = make_setup(SMALL_QUEUE);
	struct job job = make_load(&setup, SIZE);
	struct pinstage_transfer *transfer = start_load(&setup, &job.extent, 1);
	struct tensor tensor = TENSOR("w", "F32", 5);
	struct pinstage_tensors *tensors =
		open_tensors(write_safetensors(make_scratch_path(), &tensor, 1, "{`a`:``}"));
	struct pinstage_image *image = NULL;
	pid_t child;

	if (has_image_type(PINSTAGE_IMAGE_2D))
		image = create_image(shape_of_image(PINSTAGE_IMAGE_2D, RGBA8, 1, 1, 1), NO_OPTIONS);
	child = fork();
	if (child == 0) {
		use_shapes_in_child(job.extent.buffer, image);
		use_tensors_in_child(&setup, &job, tensors);
		use_in_child(&setup, &job, transfer);
		leave_child();
	}
	check_child_succeeds(child);
	finish(transfer);
	CHECK_LOADED(job);
	check_loads(&setup, tensors, &tensor, 1);
}

static void load_in_child(struct pinstage_tensors *tensors, struct tensor *tensor)
{
	struct pinstage_tensor_target target = TARGET(.index = 0);
	struct pinstage_metadata_info entry = { .struct_size = sizeof(entry) };
	struct pinstage_transfer *transfer;
	struct pinstage_device *host;
	struct pinstage_buffer *buffer;
	struct pinstage_queue *queue;

	OK(pinstage_tensors_query_metadata(tensors, 0, &entry));
	CHECK(strcmp(entry.value, "b") == 0);
	OK(pinstage_device_open("host", &host));
	OK(pinstage_queue_create(host, NULL, &queue));
	OK(pinstage_tensors_alloc(host, tensors, &target, 1, 0, &buffer));
	OK(pinstage_tensors_load(queue, tensors, &target, 1, NULL, &transfer));
	OK(pinstage_transfer_wait(transfer, PINSTAGE_FOREVER));
	CHECK_BUFFER(buffer, target.offset, tensor->bytes, tensor->size);
	pinstage_transfer_release(transfer);
	pinstage_buffer_release(buffer);
	pinstage_queue_release(queue);
	pinstage_device_release(host);
	pinstage_tensors_release(tensors);
}

TEST(lifetime, a_catalogue_goes_on_working_in_a_child_of_fork)
{
	struct setup setup = make_setup(SMALL_QUEUE);
	struct tensor tensor = TENSOR("w", "F32", 500, 1000);
	struct pinstage_tensors *tensors =
		open_tensors(write_safetensors(make_scratch_path(), &tensor, 1, "{`a`:`b`}"));
	pid_t child;

	check_loads(&setup, tensors, &tensor, 1);
	child = fork();
	if (child == 0) {
		load_in_child(tensors, &tensor);
		leave_child();
	}
	check_child_succeeds(child);
	check_loads(&setup, tensors, &tensor, 1);
}
