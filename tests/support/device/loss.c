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

struct loss_case;

struct call {
	const char *name;
	/* Runs while the device works. */
	void (*prepare)(struct loss_case *loss_case);
	/* Runs once it has stalled, and does not wait. */
	void (*start)(struct loss_case *loss_case);
	int (*wait)(struct loss_case *loss_case);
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
struct loss_case {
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

static void prepare_load(struct loss_case *loss_case)
{
	loss_case->job = make_load(&loss_case->setup, SIZE);
	loss_case->job.extent.group = 1;
}

static void prepare_mapped(struct loss_case *loss_case)
{
	prepare_load(loss_case);
	loss_case->setup.options.route = PINSTAGE_ROUTE_MAPPED;
}

static void prepare_save(struct loss_case *loss_case)
{
	loss_case->target = make_target();
	loss_case->job.extent =
		range(create_file(loss_case->target), 0, make_guarded_buffer(SIZE), 0, SIZE);
}

static void prepare_save_buffer(struct loss_case *loss_case)
{
	prepare_save(loss_case);
	loss_case->setup.options.pool = make_pool(SIZE, SIZE);
}

static void prepare_tensors(struct loss_case *loss_case)
{
	prepare_load(loss_case);
	loss_case->tensors = open_tensors(
		write_safetensors(make_scratch_path(), &TENSOR("t", "U8", SIZE), 1, NULL));
}

static void prepare_texture(struct loss_case *loss_case)
{
	loss_case->job.extent.buffer =
		create_buffer(SHAPE(.element_bytes = 4, .width = 64), NO_OPTIONS);
	OK(pinstage_texture_create(loss_case->job.extent.buffer,
				   &SIZED(pinstage_texture_options, .format = RGBA8),
				   &loss_case->texture));
	own_texture(loss_case->texture);
}

static void prepare_loader(struct loss_case *loss_case)
{
	struct pinstage_field field = make_field(KIB, 8);

	OK(pinstage_loader_create(loss_case->setup.queue, &field, 1, &LOADER(.prefetch = 1),
				  &loss_case->loader));
	if (!(loss_case->call->traits & RELEASING))
		own_loader(loss_case->loader);
}

static void prepare_batches(struct loss_case *loss_case)
{
	prepare_loader(loss_case);
	for (size_t i = 0; i < COUNT(loss_case->batches); i++)
		OK(pinstage_loader_next(loss_case->loader, WAIT_LIMIT, &loss_case->batches[i]));
}

/* A block behind work that has failed outlives its pool. */
static void unmap_block(void *loss_case)
{
	CHECK_EQ(munmap(((struct loss_case *)loss_case)->block, SIZE), 0);
}

static void release_pool(void *loss_case)
{
	pinstage_pool_release(((struct loss_case *)loss_case)->pool);
}

static void prepare_pool(struct loss_case *loss_case)
{
	struct pinstage_region_options regions =
		SIZED(pinstage_region_options, .device = the_device());

	OK(pinstage_pool_create(
		&SIZED(pinstage_pool_options, .max_bytes = SIZE, .regions = &regions),
		&loss_case->pool));
	loss_case->block = get_block(loss_case->pool, SIZE);
	own(loss_case, unmap_block);
	own(loss_case, release_pool);
}

static void start_loading(struct loss_case *loss_case)
{
	OK(pinstage_transfer_load(loss_case->setup.queue, &loss_case->job.extent, 1,
				  &loss_case->setup.options, &loss_case->transfer));
}

/* Until its last copy has been queued, a release would only cancel it. */
static void queue_a_copy(struct loss_case *loss_case)
{
	loss_case->job.extent.length = KIB;
	start_loading(loss_case);
	OK(pinstage_transfer_precede(loss_case->transfer, loss_case->stream, WAIT_LIMIT));
}

static void start_saving(struct loss_case *loss_case)
{
	OK(pinstage_transfer_save(loss_case->setup.queue, &loss_case->job.extent, 1,
				  &loss_case->setup.options, &loss_case->transfer));
}

static void load_tensors(struct loss_case *loss_case)
{
	OK(pinstage_tensors_load(loss_case->setup.queue, loss_case->tensors,
				 &TARGET(.buffer = loss_case->job.extent.buffer), 1,
				 &loss_case->setup.options, &loss_case->transfer));
}

static void save_tensors(struct loss_case *loss_case)
{
	OK(pinstage_tensors_save(loss_case->setup.queue, loss_case->job.extent.file,
				 &SOURCE(.name = "t", .dtype = "U8", .rank = 1,
					 .shape = NUMBERS(SIZE),
					 .buffer = loss_case->job.extent.buffer),
				 1, NULL, &loss_case->setup.options, &loss_case->transfer));
}

static void put_batches(struct loss_case *loss_case)
{
	for (size_t i = 0; i < COUNT(loss_case->batches); i++)
		OK(pinstage_batch_put(loss_case->batches[i], loss_case->stream));
}

static void put_behind(struct loss_case *loss_case)
{
	OK(pinstage_pool_put(loss_case->pool, loss_case->block, loss_case->stream));
}

static int wait_for_end(struct loss_case *loss_case)
{
	return pinstage_transfer_wait(loss_case->transfer, PINSTAGE_FOREVER);
}

static int wait_for_group(struct loss_case *loss_case)
{
	return pinstage_transfer_wait_group(loss_case->transfer, 1, PINSTAGE_FOREVER);
}

static int wait_for_source(struct loss_case *loss_case)
{
	return pinstage_transfer_wait_reusable(loss_case->transfer, PINSTAGE_FOREVER);
}

static int precede(struct loss_case *loss_case)
{
	return pinstage_transfer_precede(loss_case->transfer, loss_case->stream, PINSTAGE_FOREVER);
}

static int poll_for_end(struct loss_case *loss_case)
{
	struct pollfd ended = { .events = POLLIN };

	OK(pinstage_transfer_get_fd(loss_case->transfer, &ended.fd));
	CHECK_EQ(poll(&ended, 1, -1), 1);
	return pinstage_transfer_wait(loss_case->transfer, 0);
}

static int commit(struct loss_case *loss_case)
{
	return pinstage_file_commit(loss_case->job.extent.file, PINSTAGE_FOREVER);
}

static int next_batch(struct loss_case *loss_case)
{
	return pinstage_loader_next(loss_case->loader, PINSTAGE_FOREVER, &loss_case->batches[0]);
}

static int get_a_block(struct loss_case *loss_case)
{
	return try_get_block(loss_case->pool, SIZE, PINSTAGE_FOREVER);
}

static int load_at_once(struct loss_case *loss_case)
{
	return pinstage_buffer_load(the_device(), loss_case->job.sample->path,
				    &loss_case->job.extent.buffer);
}

static int save_at_once(struct loss_case *loss_case)
{
	return pinstage_buffer_save(loss_case->job.extent.buffer, loss_case->target);
}

static int rebind(struct loss_case *loss_case)
{
	return pinstage_texture_rebind(loss_case->texture, loss_case->job.extent.buffer);
}

static int end_the_transfer(struct loss_case *loss_case)
{
	pinstage_transfer_release(loss_case->transfer);
	return 0;
}

static int end_the_loader(struct loss_case *loss_case)
{
	pinstage_loader_release(loss_case->loader);
	return 0;
}

static int end_the_pool(struct loss_case *loss_case)
{
	pinstage_pool_release(loss_case->pool);
	loss_case->pool = NULL;
	return 0;
}

static const struct call calls[] = {
	{ "a load", prepare_load, start_loading, wait_for_end, PARKED | COPYING },
	{ "a mapped load", prepare_mapped, start_loading, wait_for_end, PARKED | COPYING },
	{ "a group", prepare_load, start_loading, wait_for_group, PARKED | COPYING },
	{ "precede", prepare_load, start_loading, precede, PARKED | COPYING },
	{ "a descriptor", prepare_load, start_loading, poll_for_end, PARKED | COPYING },
	{ "a save", prepare_save, start_saving, wait_for_end, PARKED | COPYING },
	{ "a save's source", prepare_save_buffer, start_saving, wait_for_source, PARKED | COPYING },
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
	struct loss_case *loss_case = argument;

	loss_case->started = true;
	loss_case->result = loss_case->call->wait(loss_case);
	snprintf(loss_case->message, sizeof(loss_case->message), "%s", pinstage_last_error());
	loss_case->done = true;
	return NULL;
}

static void note_loss_case(const struct loss_case *loss_case)
{
	note_case("%s, %s", loss_case->call->name,
		  loss_case->setup.options.after ? "parked" : "copying");
}

static size_t prepare_cases(struct loss_case *cases, enum trait trait,
			    struct pinstage_stream *stream)
{
	struct loss_case *loss_case = cases;

	for (const struct call *call = calls; call < calls + COUNT(calls); call++) {
		if (!(call->traits & trait) ||
		    (call->traits & ONLY_CUDA && !on_backend(PINSTAGE_BACKEND_CUDA)))
			continue;
		loss_case->call = call;
		loss_case->stream = stream;
		loss_case->setup = make_setup(SMALLEST_QUEUE);
		loss_case->setup.options.after = trait == PARKED ? stream : NULL;
		note_loss_case(loss_case);
		call->prepare(loss_case++);
	}
	return (size_t)(loss_case - cases);
}

static void start_case(struct loss_case *loss_case)
{
	note_loss_case(loss_case);
	if (loss_case->call->start)
		loss_case->call->start(loss_case);
	if (!(loss_case->call->traits & RELEASING))
		own_transfer(loss_case->transfer);
	CHECK_EQ(pthread_create(&loss_case->thread, NULL, wait_in_the_call, loss_case), 0);
	EVENTUALLY(loss_case->started);
}

/* OpenCL has one code for a device that is lost and for one that is full. */
static bool is_an_error_of_the_device(int result, bool allocating)
{
	return result == -EIO ||
	       (result == -ENOMEM && allocating && on_backend(PINSTAGE_BACKEND_OPENCL));
}

static void end_case(struct loss_case *loss_case, const char *code)
{
	note_loss_case(loss_case);
	EVENTUALLY(loss_case->done);
	CHECK_EQ(pthread_join(loss_case->thread, NULL), 0);
	note_more(", gave %d: %s", loss_case->result, loss_case->message);
	if (!(loss_case->call->traits & RELEASING)) {
		CHECK(is_an_error_of_the_device(loss_case->result,
						loss_case->call->traits & ALLOCATING));
		CHECK(strstr(loss_case->message, code));
	}
	if (loss_case->target)
		CHECK_UNTOUCHED(loss_case->target);
}

#define FAILS_WITH_THE_CODE(call, allocating) \
	(CHECK(is_an_error_of_the_device(call, allocating)), MENTIONS(code))

static void use_it_again(struct loss_case *load, struct pinstage_extent save, const char *code)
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
	struct loss_case *cases = own_memory(2 * COUNT(calls) * sizeof(*cases));
	size_t count = prepare_cases(cases, PARKED, loss->side.stream);
	struct pinstage_extent save = make_save(SIZE).extent;
	const char *code;

	if (loss->stalls_copies)
		count += prepare_cases(cases + count, COPYING, loss->side.stream);
	loss->stall(&loss->side);
	for (size_t i = 0; i < count; i++)
		start_case(&cases[i]);
	pause_a_while();
	for (size_t i = 0; i < count; i++) {
		note_loss_case(&cases[i]);
		CHECK(!cases[i].done);
	}
	code = loss->lose(&loss->side);
	for (size_t i = 0; i < count; i++)
		end_case(&cases[i], code);
	use_it_again(&cases[0], save, code);
	scope_close(scope);
}
