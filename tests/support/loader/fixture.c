/* SPDX-License-Identifier: MIT */
#include "support/loader/fixture.h"

#include <string.h>

void on_the_host_only(void)
{
	if (!on_backend(PINSTAGE_BACKEND_HOST))
		skip("is the same on every device, and runs on the host");
}

static void (*run_on_route)(const struct setup *);
static unsigned engines_done;

static void run_on_each_route(const struct setup *base)
{
	static const char *const names[][2] = {
		[PINSTAGE_ROUTE_AUTO] = { "auto", "auto and immutable" },
		[PINSTAGE_ROUTE_BUFFERED] = { "buffered", "buffered and immutable" },
		[PINSTAGE_ROUTE_DIRECT] = { "direct", "direct and immutable" },
		[PINSTAGE_ROUTE_MAPPED] = { "mapped", "mapped and immutable" },
	};
	const bool uring = queue_info(base->queue).engine == PINSTAGE_ENGINE_URING;

	for (uint32_t route = 0; route < COUNT(names); route++) {
		const bool immutable = (route + engines_done) % 2;
		size_t scope = scope_open();
		struct setup setup = *base;

		note_setup(uring ? "uring" : "threads", names[route][immutable]);
		setup.options.route = route;
		setup.file_flags = immutable ? PINSTAGE_FILE_IMMUTABLE : 0;
		run_on_route(&setup);
		scope_close(scope);
	}
	engines_done++;
}

void for_each_loader_route(void (*run)(const struct setup *))
{
	run_on_route = run;
	for_each_engine(SMALL_QUEUE, run_on_each_route);
}

static void release_loader(void *loader)
{
	pinstage_loader_release(loader);
}

struct pinstage_loader *own_loader(struct pinstage_loader *loader)
{
	return own(loader, release_loader);
}

static struct pinstage_loader_options on_setup(const struct setup *setup,
					       struct pinstage_loader_options options)
{
	if (setup->options.route)
		options.route = setup->options.route;
	if (setup->file_flags & PINSTAGE_FILE_IMMUTABLE)
		options.flags |= PINSTAGE_LOADER_IMMUTABLE;
	return options;
}

int try_loader(const struct setup *setup, const struct pinstage_field *fields, uint64_t field_count,
	       struct pinstage_loader_options options)
{
	struct pinstage_loader *loader = NULL;
	int err;

	options = on_setup(setup, options);
	err = pinstage_loader_create(setup->queue, fields, field_count, &options, &loader);
	CHECK_EQ(loader == NULL, err != 0);
	pinstage_loader_release(loader);
	return err;
}

/* Memory for copies that the library sees only during one call. */
struct arena {
	uint8_t *bytes;
	uint64_t used;
};

#define ARENA_BYTES (256 * KIB)

static void *copy_to_arena(struct arena *arena, const void *original, uint64_t size)
{
	uint8_t *copy = arena->bytes + arena->used;

	if (!original)
		return NULL;
	arena->used += (size + 7) / 8 * 8;
	CHECK_LE(arena->used, ARENA_BYTES);
	return memcpy(copy, original, size);
}

static void copy_field(struct arena *arena, struct pinstage_field *field)
{
	const char **paths = copy_to_arena(arena, field->paths, field->path_count * sizeof(*paths));

	for (uint64_t i = 0; paths && i < field->path_count; i++)
		paths[i] = copy_to_arena(arena, field->paths[i], strlen(field->paths[i]) + 1);
	field->paths = paths;
	field->header_bytes =
		copy_to_arena(arena, field->header_bytes, field->path_count * sizeof(uint64_t));
	field->table =
		copy_to_arena(arena, field->table, field->table_count * sizeof(*field->table));
}

struct loader_fixture make_loader_fixture(const struct setup *setup,
					  const struct pinstage_field *fields, uint64_t field_count,
					  struct pinstage_loader_options options)
{
	struct loader_fixture fixture = { NULL, fields, field_count, on_setup(setup, options),
					  options.order ? options.order_count
							: model_records(fields) };
	struct arena arena = { own_memory(ARENA_BYTES), 0 };
	struct pinstage_field *copies =
		copy_to_arena(&arena, fields, field_count * sizeof(*fields));

	for (uint64_t i = 0; i < field_count; i++)
		copy_field(&arena, &copies[i]);
	options = fixture.options;
	options.order =
		copy_to_arena(&arena, options.order, options.order_count * sizeof(uint64_t));
	OK(pinstage_loader_create(setup->queue, copies, field_count, &options, &fixture.loader));
	own_loader(fixture.loader);
	memset(arena.bytes, GUARD, arena.used);
	fixture.options.batch_size += !fixture.options.batch_size;
	fixture.options.world += !fixture.options.world;
	CHECK_EQ(loader_info(&fixture).records, model_records(fields));
	return fixture;
}

struct pinstage_loader_info loader_info(const struct loader_fixture *fixture)
{
	struct pinstage_loader_info info = { .struct_size = sizeof(info) };

	OK(pinstage_loader_query(fixture->loader, &info));
	CHECK_EQ(info.taken_bytes, info.buffered_bytes + info.direct_bytes + info.mapped_bytes);
	CHECK_LE(info.batches_left, info.batches);
	return info;
}

struct pinstage_batch_info batch_info(const struct pinstage_batch *batch)
{
	struct pinstage_batch_info info = { .struct_size = sizeof(info) };

	OK(pinstage_batch_query(batch, &info));
	return info;
}

struct pinstage_batch_field_info field_info(const struct pinstage_batch *batch, uint64_t field)
{
	struct pinstage_batch_field_info info = { .struct_size = sizeof(info) };

	OK(pinstage_batch_query_field(batch, field, &info));
	return info;
}

struct pinstage_batch *take(const struct loader_fixture *fixture)
{
	struct pinstage_batch *batch;

	OK(pinstage_loader_next(fixture->loader, WAIT_LIMIT, &batch));
	CHECK(batch);
	return batch;
}

static void release_batch(void *batch)
{
	OK(pinstage_batch_put(batch, NULL));
}

struct pinstage_batch *own_batch(struct pinstage_batch *batch)
{
	return own(batch, release_batch);
}

int try_next(const struct loader_fixture *fixture, int64_t timeout_ns)
{
	struct pinstage_batch *const untouched = (void *)fixture, *batch = untouched;
	int err = pinstage_loader_next(fixture->loader, timeout_ns, &batch);

	CHECK(!err || batch == untouched);
	return err;
}

uint8_t *saved_state(const struct loader_fixture *fixture)
{
	uint8_t *state = make_filled(GUARD, PINSTAGE_LOADER_STATE_BYTES);

	OK(pinstage_loader_save_state(fixture->loader, state, PINSTAGE_LOADER_STATE_BYTES));
	return state;
}

int try_restore(const struct loader_fixture *fixture, const uint8_t *state)
{
	return pinstage_loader_restore_state(fixture->loader, state, PINSTAGE_LOADER_STATE_BYTES);
}

uint64_t model_record_at(const struct loader_fixture *fixture, uint64_t epoch, uint64_t position)
{
	const struct pinstage_loader_options *options = &fixture->options;

	position %= fixture->length;
	if (options->flags & PINSTAGE_LOADER_SHUFFLE)
		position = model_shuffle(fixture->length, options->seed, epoch, position);
	return options->order ? options->order[position] : position;
}

static uint64_t step_of(const struct loader_fixture *fixture)
{
	return fixture->options.world * fixture->options.batch_size;
}

static bool model_spreads(const struct loader_fixture *fixture, uint64_t position)
{
	const uint64_t left = fixture->length - position, world = fixture->options.world;

	if (fixture->options.flags &
	    (PINSTAGE_LOADER_DROP_REMAINDER | PINSTAGE_LOADER_PAD_REMAINDER))
		return false;
	return left >= world && (fixture->options.batch_size > 1 || world < 2 || left % world == 0);
}

static uint64_t model_batches_from(const struct loader_fixture *fixture, uint64_t position)
{
	const uint64_t left = position < fixture->length ? fixture->length - position : 0;
	const bool keeps = fixture->options.flags & PINSTAGE_LOADER_PAD_REMAINDER ||
			   model_spreads(fixture, position);

	return left / step_of(fixture) + (keeps && left % step_of(fixture));
}

/* The entries of the step at a position, with any padding. */
static uint64_t model_step_at(const struct loader_fixture *fixture, uint64_t position)
{
	const uint64_t left = fixture->length - position,
		       steps = model_batches_from(fixture, position);

	if (model_spreads(fixture, position) && steps == 1)
		return left;
	if (model_spreads(fixture, position) && steps == 2 &&
	    left - step_of(fixture) < fixture->options.world)
		return left - left / 2;
	return step_of(fixture);
}

static void check_field(const struct pinstage_field *field, struct pinstage_batch_field_info got,
			struct pinstage_batch_info batch)
{
	const uint64_t offset_bytes = (batch.count + 1) * sizeof(uint64_t);
	size_t scope = scope_open();
	struct packed wanted = model_pack(field, batch.records, batch.count);

	CHECK_EQ(got.bytes, wanted.size);
	CHECK_BUFFER(got.buffer, 0, wanted.bytes, wanted.size);
	if (field->flags & PINSTAGE_FIELD_HOST_COPY)
		CHECK_BYTES(got.host, wanted.bytes, wanted.size);
	else
		CHECK(!got.host);
	if (field->table) {
		CHECK_BYTES(got.offsets, wanted.offsets, offset_bytes);
		CHECK_BUFFER(got.offset_buffer, 0, wanted.offsets, offset_bytes);
	} else {
		CHECK(!got.offsets && !got.offset_buffer);
	}
	scope_close(scope);
}

void check_batch(const struct loader_fixture *fixture, const struct pinstage_batch *batch,
		 uint64_t epoch, uint64_t position)
{
	const bool ends_spread = fixture->options.world > 1 && model_spreads(fixture, position) &&
				 model_batches_from(fixture, position) == 1;
	struct pinstage_batch_info info = batch_info(batch);
	uint64_t first = position, size = 0, beyond = 0;

	for (uint64_t i = 0, rank = 0; i < model_step_at(fixture, position); i++) {
		first += rank < fixture->options.rank;
		size += rank == fixture->options.rank;
		rank = rank + 1 < fixture->options.world ? rank + 1 : 0;
	}
	for (uint64_t i = 0; i < size; i++)
		beyond += first + i >= fixture->length;
	CHECK_EQ(info.epoch, epoch);
	CHECK_EQ(info.index,
		 ends_spread ? model_batches_from(fixture, 0) - 1 : position / step_of(fixture));
	CHECK_EQ(info.count, size);
	CHECK_EQ(info.padding, beyond);
	for (uint64_t i = 0; i < info.count; i++)
		CHECK_EQ(info.records[i], model_record_at(fixture, epoch, first + i));
	for (uint64_t i = 0; i < fixture->field_count; i++)
		check_field(&fixture->fields[i], field_info(batch, i), info);
}

uint64_t check_next(const struct loader_fixture *fixture, uint64_t epoch, uint64_t position,
		    uint64_t batches)
{
	for (; batches; batches--, position += model_step_at(fixture, position)) {
		struct pinstage_batch *batch = take(fixture);
		struct pinstage_loader_info info = loader_info(fixture);

		check_batch(fixture, batch, epoch, position);
		CHECK_EQ(info.epoch, epoch);
		CHECK_EQ(info.batches, model_batches_from(fixture, 0));
		CHECK_EQ(info.batches_left, model_batches_from(fixture, position) - 1);
		release_batch(batch);
	}
	return position;
}

void check_rest_of_epoch(const struct loader_fixture *fixture, uint64_t epoch, uint64_t position)
{
	check_next(fixture, epoch, position, model_batches_from(fixture, position));
	if (fixture->options.flags & PINSTAGE_LOADER_ENDLESS)
		return;
	for (int again = 0; again < 2; again++) {
		struct pinstage_batch *batch = (void *)fixture;

		OK(pinstage_loader_next(fixture->loader, WAIT_LIMIT, &batch));
		CHECK(!batch);
	}
	CHECK_EQ(loader_info(fixture).batches_left, 0);
}
