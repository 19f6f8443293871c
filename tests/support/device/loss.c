/* SPDX-License-Identifier: MIT */
#include "support/device/loss.h"

#include "support/device/shaped.h"
#include "support/memory/pool.h"
#include "support/tensor/catalogue.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

/* More than a queue's slots hold, so that the last copy cannot be queued during a stall. */
#define SIZE (256 * KIB)

struct scene;

struct call {
	const char *name;
	/* Runs while the device works. */
	void (*prepare)(struct scene *scene);
	/* Runs once it has stalled, and does not wait. */
	void (*start)(struct scene *scene);
	int (*wait)(struct scene *scene);
	unsigned int traits;
};

enum trait {
	PARKED = 1 << 0,    /* behind the caller's stream */
	COPYING = 1 << 1,   /* for the library's own copies */
	RELEASING = 1 << 2, /* it has no result, and need only return */
	ALLOCATING = 1 << 3,
	ONLY_CUDA = 1 << 4,
};

/* One call, on a thread and a queue of its own. */
struct scene {
	const struct call *call;
	struct pinstage_stream *stream;
	struct setup setup;
	struct job job;
	const char *target;
	struct pinstage_tensors *tensors;
	struct pinstage_transfer *transfer;
	struct pinstage_loader *loader;
	struct pinstage_batch *batches[2];
	struct pinstage_texture *texture;
	struct pinstage_pool *pool;
	void *block;
	pthread_t thread;
	atomic_bool started, done;
	int result;
	char message[1024];
};

static void prepare_load(struct scene *scene)
{
	scene->job = make_load(&scene->setup, SIZE);
	scene->job.extent.group = 1;
}

static void prepare_mapped(struct scene *scene)
{
	prepare_load(scene);
	scene->setup.options.route = PINSTAGE_ROUTE_MAPPED;
}

static void prepare_save(struct scene *scene)
{
	scene->target = make_target();
	scene->job.extent =
		range(create_file(scene->target), 0, make_guarded_buffer(SIZE), 0, SIZE);
}

static void prepare_shelf(struct scene *scene)
{
	prepare_save(scene);
	scene->setup.options.pool = make_pool(SIZE, SIZE);
}

static void prepare_tensors(struct scene *scene)
{
	prepare_load(scene);
	scene->tensors = open_tensors(
		write_safetensors(make_scratch_path(), &TENSOR("t", "U8", SIZE), 1, NULL));
}

static void prepare_texture(struct scene *scene)
{
	scene->job.extent.buffer =
		create_buffer(SHAPE(.element_bytes = 4, .width = 64), NO_OPTIONS);
	OK(pinstage_texture_create(scene->job.extent.buffer,
				   &SIZED(pinstage_texture_options, .format = RGBA8),
				   &scene->texture));
	own_texture(scene->texture);
}

static void prepare_loader(struct scene *scene)
{
	struct pinstage_field field = make_field(KIB, 8);

	OK(pinstage_loader_create(scene->setup.queue, &field, 1, &LOADER(.prefetch = 1),
				  &scene->loader));
	if (!(scene->call->traits & RELEASING))
		own_loader(scene->loader);
}

static void prepare_batches(struct scene *scene)
{
	prepare_loader(scene);
	for (size_t i = 0; i < COUNT(scene->batches); i++)
		OK(pinstage_loader_next(scene->loader, PATIENCE, &scene->batches[i]));
}

/* A block behind work that has failed outlives its pool. */
static void unmap_block(void *scene)
{
	CHECK_EQ(munmap(((struct scene *)scene)->block, SIZE), 0);
}

static void release_pool(void *scene)
{
	pinstage_pool_release(((struct scene *)scene)->pool);
}

static void prepare_pool(struct scene *scene)
{
	struct pinstage_region_options regions =
		SIZED(pinstage_region_options, .device = the_device());

	OK(pinstage_pool_create(
		&SIZED(pinstage_pool_options, .max_bytes = SIZE, .regions = &regions),
		&scene->pool));
	scene->block = get_block(scene->pool, SIZE);
	own(scene, unmap_block);
	own(scene, release_pool);
}

static void start_loading(struct scene *scene)
{
	OK(pinstage_transfer_load(scene->setup.queue, &scene->job.extent, 1, &scene->setup.options,
				  &scene->transfer));
}

/* Until its last copy has been queued, a release would only cancel it. */
static void queue_a_copy(struct scene *scene)
{
	scene->job.extent.length = KIB;
	start_loading(scene);
	OK(pinstage_transfer_precede(scene->transfer, scene->stream, PATIENCE));
}

static void start_saving(struct scene *scene)
{
	OK(pinstage_transfer_save(scene->setup.queue, &scene->job.extent, 1, &scene->setup.options,
				  &scene->transfer));
}

static void load_tensors(struct scene *scene)
{
	OK(pinstage_tensors_load(scene->setup.queue, scene->tensors,
				 &TARGET(.buffer = scene->job.extent.buffer), 1,
				 &scene->setup.options, &scene->transfer));
}

static void save_tensors(struct scene *scene)
{
	OK(pinstage_tensors_save(scene->setup.queue, scene->job.extent.file,
				 &SOURCE(.name = "t", .dtype = "U8", .rank = 1,
					 .shape = NUMBERS(SIZE),
					 .buffer = scene->job.extent.buffer),
				 1, NULL, &scene->setup.options, &scene->transfer));
}

static void put_batches(struct scene *scene)
{
	for (size_t i = 0; i < COUNT(scene->batches); i++)
		OK(pinstage_batch_put(scene->batches[i], scene->stream));
}

static void put_behind(struct scene *scene)
{
	OK(pinstage_pool_put(scene->pool, scene->block, scene->stream));
}

static int wait_for_end(struct scene *scene)
{
	return pinstage_transfer_wait(scene->transfer, PINSTAGE_FOREVER);
}

static int wait_for_group(struct scene *scene)
{
	return pinstage_transfer_wait_group(scene->transfer, 1, PINSTAGE_FOREVER);
}

static int wait_for_source(struct scene *scene)
{
	return pinstage_transfer_wait_reusable(scene->transfer, PINSTAGE_FOREVER);
}

static int precede(struct scene *scene)
{
	return pinstage_transfer_precede(scene->transfer, scene->stream, PINSTAGE_FOREVER);
}

static int poll_for_end(struct scene *scene)
{
	struct pollfd ended = { .events = POLLIN };

	OK(pinstage_transfer_get_fd(scene->transfer, &ended.fd));
	CHECK_EQ(poll(&ended, 1, -1), 1);
	return pinstage_transfer_wait(scene->transfer, 0);
}

static int commit(struct scene *scene)
{
	return pinstage_file_commit(scene->job.extent.file, PINSTAGE_FOREVER);
}

static int next_batch(struct scene *scene)
{
	return pinstage_loader_next(scene->loader, PINSTAGE_FOREVER, &scene->batches[0]);
}

static int get_a_block(struct scene *scene)
{
	return get_in_vain(scene->pool, SIZE, PINSTAGE_FOREVER);
}

static int load_at_once(struct scene *scene)
{
	return pinstage_buffer_load(the_device(), scene->job.sample->path,
				    &scene->job.extent.buffer);
}

static int save_at_once(struct scene *scene)
{
	return pinstage_buffer_save(scene->job.extent.buffer, scene->target);
}

static int rebind(struct scene *scene)
{
	return pinstage_texture_rebind(scene->texture, scene->job.extent.buffer);
}

static int end_the_transfer(struct scene *scene)
{
	pinstage_transfer_release(scene->transfer);
	return 0;
}

static int end_the_loader(struct scene *scene)
{
	pinstage_loader_release(scene->loader);
	return 0;
}

static int end_the_pool(struct scene *scene)
{
	pinstage_pool_release(scene->pool);
	scene->pool = NULL;
	return 0;
}

static const struct call calls[] = {
	{ "a load", prepare_load, start_loading, wait_for_end, PARKED | COPYING },
	{ "a mapped load", prepare_mapped, start_loading, wait_for_end, PARKED | COPYING },
	{ "a group", prepare_load, start_loading, wait_for_group, PARKED | COPYING },
	{ "precede", prepare_load, start_loading, precede, PARKED | COPYING },
	{ "a descriptor", prepare_load, start_loading, poll_for_end, PARKED | COPYING },
	{ "a save", prepare_save, start_saving, wait_for_end, PARKED | COPYING },
	{ "a save's source", prepare_shelf, start_saving, wait_for_source, PARKED | COPYING },
	{ "a commit", prepare_save, start_saving, commit, PARKED | COPYING },
	{ "a tensor", prepare_tensors, load_tensors, wait_for_group, PARKED | COPYING },
	{ "a commit of tensors", prepare_save, save_tensors, commit, PARKED | COPYING },
	{ "the one-call load", prepare_load, NULL, load_at_once, COPYING | ALLOCATING },
	{ "the one-call save", prepare_save, NULL, save_at_once, COPYING | ALLOCATING },
	{ "a first batch", prepare_loader, NULL, next_batch, COPYING },
	{ "a batch that was put", prepare_batches, put_batches, next_batch, PARKED },
	{ "a block", prepare_pool, put_behind, get_a_block, PARKED },
	{ "a texture", prepare_texture, NULL, rebind, COPYING | ONLY_CUDA },
	{ "a transfer's end", prepare_load, queue_a_copy, end_the_transfer, COPYING | RELEASING },
	{ "a loader's end", prepare_batches, put_batches, end_the_loader, PARKED | RELEASING },
	{ "a pool's end", prepare_pool, put_behind, end_the_pool, PARKED | RELEASING },
};

static void *wait_in_the_call(void *argument)
{
	struct scene *scene = argument;

	scene->started = true;
	scene->result = scene->call->wait(scene);
	snprintf(scene->message, sizeof(scene->message), "%s", pinstage_last_error());
	scene->done = true;
	return NULL;
}

static void note_scene(const struct scene *scene)
{
	note_case("%s, %s", scene->call->name, scene->setup.options.after ? "parked" : "copying");
}

static size_t prepare_scenes(struct scene *scenes, enum trait trait, struct pinstage_stream *stream)
{
	struct scene *scene = scenes;

	for (const struct call *call = calls; call < calls + COUNT(calls); call++) {
		if (!(call->traits & trait) ||
		    (call->traits & ONLY_CUDA && !on_backend(PINSTAGE_BACKEND_CUDA)))
			continue;
		scene->call = call;
		scene->stream = stream;
		scene->setup = make_setup(SMALLEST_QUEUE);
		scene->setup.options.after = trait == PARKED ? stream : NULL;
		note_scene(scene);
		call->prepare(scene++);
	}
	return (size_t)(scene - scenes);
}

static void start_scene(struct scene *scene)
{
	note_scene(scene);
	if (scene->call->start)
		scene->call->start(scene);
	if (!(scene->call->traits & RELEASING))
		own_transfer(scene->transfer);
	CHECK_EQ(pthread_create(&scene->thread, NULL, wait_in_the_call, scene), 0);
	EVENTUALLY(scene->started);
}

/* OpenCL has one code for a device that is lost and for one that is full. */
static bool is_an_error_of_the_device(int result, bool allocating)
{
	return result == -EIO ||
	       (result == -ENOMEM && allocating && on_backend(PINSTAGE_BACKEND_OPENCL));
}

static void end_scene(struct scene *scene, const char *code)
{
	note_scene(scene);
	EVENTUALLY(scene->done);
	CHECK_EQ(pthread_join(scene->thread, NULL), 0);
	note_more(", gave %d: %s", scene->result, scene->message);
	if (!(scene->call->traits & RELEASING)) {
		CHECK(is_an_error_of_the_device(scene->result, scene->call->traits & ALLOCATING));
		CHECK(strstr(scene->message, code));
	}
	if (scene->target)
		CHECK_UNTOUCHED(scene->target);
}

#define FAILS_WITH_THE_CODE(call, allocating) \
	(CHECK(is_an_error_of_the_device(call, allocating)), MENTIONS(code))

static void use_it_again(struct scene *load, struct pinstage_extent save, const char *code)
{
	struct pinstage_buffer *buffer = load->job.extent.buffer;
	struct pinstage_region *region;
	struct pinstage_queue *queue;

	note_case("afterwards");
	for (int parked = 1; parked >= 0; parked--) {
		load->setup.options.after = parked ? load->stream : NULL;
		FAILS_WITH_THE_CODE(try_load(&load->setup, &load->job.extent, 1), false);
		FAILS_WITH_THE_CODE(try_save(&load->setup, &save, 1), false);
	}
	FAILS_WITH_THE_CODE(pinstage_buffer_read(buffer, 0, own_memory(SIZE), SIZE, NULL), false);
	FAILS_WITH_THE_CODE(pinstage_buffer_write(buffer, 0, load->job.bytes, SIZE, NULL), false);
	FAILS_WITH_THE_CODE(pinstage_buffer_copy(buffer, save.buffer, NULL, NULL), false);
	FAILS_WITH_THE_CODE(pinstage_buffer_alloc(the_device(), SIZE, &buffer), true);
	FAILS_WITH_THE_CODE(pinstage_queue_create(the_device(), &SMALLEST_QUEUE, &queue), true);
	FAILS_WITH_THE_CODE(
		pinstage_region_alloc(SIZE, &SIZED(pinstage_region_options, .device = the_device()),
				      &region),
		true);
}

void lose_the_device(const struct loss *loss)
{
	size_t scope = scope_open();
	struct scene *scenes = own_memory(2 * COUNT(calls) * sizeof(*scenes));
	size_t count = prepare_scenes(scenes, PARKED, loss->side.stream);
	struct pinstage_extent save = make_save(SIZE).extent;
	const char *code;

	if (loss->stalls_copies)
		count += prepare_scenes(scenes + count, COPYING, loss->side.stream);
	loss->stall(&loss->side);
	for (size_t i = 0; i < count; i++)
		start_scene(&scenes[i]);
	pause_a_while();
	for (size_t i = 0; i < count; i++) {
		note_scene(&scenes[i]);
		CHECK(!scenes[i].done);
	}
	code = loss->lose(&loss->side);
	for (size_t i = 0; i < count; i++)
		end_scene(&scenes[i], code);
	use_it_again(&scenes[0], save, code);
	scope_close(scope);
}
