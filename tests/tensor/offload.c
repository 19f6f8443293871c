/* SPDX-License-Identifier: MIT */
/* Groups of tensors that stream through a small buffer on the device under test. */
#include "support/device/native.h"
#include "support/fault/inject.h"
#include "support/tensor/catalogue.h"

#include <inttypes.h>
#include <unistd.h>

#define MOST_GROUPS 24
#define UNIT (16 * KIB)
#define GROUP(...) SIZED(pinstage_offload_group, __VA_ARGS__)

/* Each group is a matrix of BF16 and then, after a gap, a short vector of bytes. */
#define GAP 2
#define VECTOR_BYTES 6

struct model {
	uint64_t count;
	struct tensor tensors[2 * MOST_GROUPS];
	struct pinstage_tensor_target targets[2 * MOST_GROUPS];
	struct pinstage_offload_group groups[MOST_GROUPS];
	struct pinstage_tensors *catalogue;
	struct pinstage_queue *queue;
	struct pinstage_buffer *buffer;
	struct pinstage_offload *offload;
};

/* The sizes are even, and those of whole groups. With NULL each group is one UNIT. */
static struct model *make_model(uint64_t count, const uint64_t *sizes)
{
	struct model *model = own_memory(sizeof(*model));

	model->count = count;
	for (uint64_t i = 0; i < count; i++) {
		uint64_t elements = ((sizes ? sizes[i] : UNIT) - GAP - VECTOR_BYTES) / 2;

		model->tensors[2 * i] = TENSOR(formatted("w%" PRIu64, i), "BF16", elements);
		model->tensors[2 * i + 1] = TENSOR(formatted("b%" PRIu64, i), "U8", VECTOR_BYTES);
		model->targets[2 * i] = TARGET(.index = 2 * i);
		model->targets[2 * i + 1] =
			TARGET(.index = 2 * i + 1, .offset = 2 * elements + GAP);
		model->groups[i] = GROUP(.targets = &model->targets[2 * i], .count = 2);
	}
	model->catalogue = open_tensors(
		write_safetensors(make_scratch_path(), model->tensors, 2 * count, NULL));
	model->queue = make_setup(SMALL_QUEUE).queue;
	return model;
}

static void release_offload(void *offload)
{
	pinstage_offload_release(offload);
}

static int try_start(struct model *model, uint64_t budget, uint64_t host_bytes)
{
	int err;

	model->buffer = make_guarded_buffer(budget);
	err = pinstage_offload_create(
		model->queue, model->catalogue, model->groups, model->count, model->buffer,
		&SIZED(pinstage_offload_options, .host_bytes = host_bytes), &model->offload);
	if (!err)
		own(model->offload, release_offload);
	return err;
}

static struct pinstage_offload_info offload_info(const struct model *model)
{
	struct pinstage_offload_info info = { .struct_size = sizeof(info) };

	OK(pinstage_offload_query(model->offload, &info));
	return info;
}

static uint64_t loaded_bytes(const struct model *model)
{
	struct pinstage_offload_info info = offload_info(model);

	return info.from_file_bytes + info.from_host_bytes;
}

static void check_group(const struct model *model, uint64_t group, uint64_t offset)
{
	CHECK_EQ(offset % PINSTAGE_OFFLOAD_ALIGNMENT, 0);
	for (uint64_t i = 2 * group; i < 2 * group + 2; i++)
		CHECK_BUFFER(model->buffer, offset + model->targets[i].offset,
			     model->tensors[i].bytes, model->tensors[i].size);
}

static uint64_t hold(const struct model *model, uint64_t group)
{
	uint64_t offset;

	OK(pinstage_offload_take(model->offload, group, WAIT_LIMIT, &offset));
	check_group(model, group, offset);
	return offset;
}

static void use(const struct model *model, uint64_t group)
{
	hold(model, group);
	OK(pinstage_offload_put(model->offload, group, NULL));
}

/* Runs over the groups from first up to end, and returns how many had to be loaded. */
static uint64_t run_pass(const struct model *model, uint64_t first, uint64_t end)
{
	uint64_t before = loaded_bytes(model);

	for (uint64_t group = first; group < end; group++)
		use(model, group);
	return (loaded_bytes(model) - before) / (UNIT - GAP);
}

TEST(offload, in_the_known_order_only_the_first_take_misses_and_residents_load_once)
{
	struct model *model = make_model(20, NULL);

	OK(try_start(model, 11 * UNIT, 0));
	CHECK_EQ(run_pass(model, 0, 20), 20);
	for (int pass = 0; pass < 6; pass++)
		CHECK_EQ(run_pass(model, 0, 20), 14);
	CHECK_EQ(offload_info(model).resident_bytes, 6 * UNIT);
	CHECK_EQ(offload_info(model).ring_bytes, 5 * UNIT);
	CHECK_EQ(offload_info(model).misses, 1);
	CHECK_EQ(offload_info(model).host_bytes, 0);
}

TEST(offload, streamed_groups_come_from_host_memory_as_far_as_that_reaches)
{
	struct model *model = make_model(12, NULL);
	uint64_t all_packed;

	OK(try_start(model, 7 * UNIT, GIB));
	run_pass(model, 0, 12);
	all_packed = offload_info(model).host_bytes;
	intercept_io(NULL);
	CHECK_EQ(run_pass(model, 0, 12), 10);
	CHECK_EQ(offload_info(model).from_host_bytes, 10 * (UNIT - GAP));
	CHECK_EQ(offload_info(model).host_bytes, all_packed);
	CHECK_EQ(io_requests_seen(), 0);

	OK(try_start(model, 7 * UNIT, all_packed / 2 + 1));
	run_pass(model, 0, 12);
	CHECK_EQ(run_pass(model, 0, 12), 10);
	CHECK_EQ(offload_info(model).from_host_bytes, 5 * (UNIT - GAP));
	CHECK_EQ(offload_info(model).host_bytes, all_packed / 2);
}

TEST(offload, groups_that_all_fit_are_never_loaded_again)
{
	struct model *model = make_model(6, NULL);

	OK(try_start(model, 6 * UNIT, 0));
	CHECK_EQ(run_pass(model, 0, 6), 6);
	CHECK_EQ(run_pass(model, 0, 6), 0);
}

TEST(offload, an_outsize_group_becomes_resident_so_that_the_ring_can_be_small)
{
	uint64_t sizes[MOST_GROUPS];
	struct model *model;

	for (uint64_t i = 0; i < MOST_GROUPS; i++)
		sizes[i] = i == 7 ? 8 * UNIT : UNIT;
	model = make_model(MOST_GROUPS, sizes);
	OK(try_start(model, 15 * UNIT, 0));
	run_pass(model, 0, MOST_GROUPS);
	CHECK_EQ(run_pass(model, 0, MOST_GROUPS), MOST_GROUPS - 3);
	CHECK_EQ(offload_info(model).ring_bytes, 5 * UNIT);
}

TEST(offload, another_order_is_learnt_even_if_it_takes_groups_twice)
{
	static const uint64_t order[] = { 9, 3, 3, 0, 7, 5, 9, 1, 8, 8, 8, 2, 6, 0, 4, 10 };
	struct model *model = make_model(11, NULL);
	uint64_t misses = 0;

	OK(try_start(model, 4 * UNIT, 0));
	for (int pass = 0; pass < 5; pass++) {
		for (size_t i = 0; i < COUNT(order); i++)
			use(model, order[i]);
		if (pass == 1)
			misses = offload_info(model).misses;
	}
	CHECK_LE(5, misses);
	CHECK_EQ(offload_info(model).misses, misses);
}

TEST(offload, groups_that_are_no_longer_used_give_up_their_residence)
{
	struct model *model = make_model(MOST_GROUPS, NULL);

	OK(try_start(model, 13 * UNIT, 0));
	run_pass(model, 0, MOST_GROUPS);
	CHECK_LE(8, run_pass(model, 0, 12));
	for (int pass = 0; pass < 16; pass++)
		run_pass(model, 0, 12);
	CHECK_LE(run_pass(model, 0, 12), 4);
}

/* Some groups are held over many takes of others, and must stay intact. */
static void take_at_random(struct model *model, uint64_t *random)
{
	uint64_t holds[MOST_GROUPS] = { 0 }, offsets[MOST_GROUPS], held = 0, group = 0;

	for (int step = 0; step < 150; step++) {
		uint64_t offset;
		int err;

		if (!below(random, 4))
			group = below(random, model->count);
		else if (++group == model->count)
			group = 0;
		err = pinstage_offload_take(model->offload, group, WAIT_LIMIT, &offset);
		CHECK(!err || (err == -ENOBUFS && held));
		if (!err) {
			CHECK(!holds[group] || offsets[group] == offset);
			offsets[group] = offset;
			holds[group]++;
			held++;
		}
		for (uint64_t i = 0; i < model->count; i++) {
			if (!holds[i] || !below(random, 3))
				continue;
			check_group(model, i, offsets[i]);
			OK(pinstage_offload_put(model->offload, i, NULL));
			holds[i]--;
			held--;
		}
	}
}

TEST(offload, any_sizes_budget_and_order_give_the_right_bytes)
{
	for (int round = 0; round < 12; round++) {
		size_t scope = scope_open();
		uint64_t random = next_seed(), count = 1 + below(&random, MOST_GROUPS);
		uint64_t sizes[MOST_GROUPS], largest = 0, total = 0;
		struct model *model;

		for (uint64_t i = 0; i < count; i++) {
			sizes[i] = 10 + 2 * below(&random, below(&random, 4) ? KIB : UNIT);
			largest = sizes[i] > largest ? sizes[i] : largest;
			total += sizes[i];
		}
		model = make_model(count, sizes);
		OK(try_start(model, largest + (round % 4 ? below(&random, total) : 0),
			     round % 3 ? below(&random, 2 * total) : 0));
		take_at_random(model, &random);
		scope_close(scope);
	}
}

TEST(offload, a_target_may_be_a_slice_with_a_cast_and_nothing_need_outlive_the_call)
{
	struct tensor matrix = TENSOR("matrix", "U8", 4, 5);
	struct pinstage_tensors *tensors =
		open_tensors(write_safetensors(make_scratch_path(), &matrix, 1, NULL));
	struct pinstage_slice slices[] = { { 1, 3, 1 }, { 2, 1, 1 } };
	char cast[] = "F32";
	struct pinstage_buffer *buffer = make_guarded_buffer(16);
	struct pinstage_queue *queue = make_setup(ONE_LANE).queue;
	struct pinstage_offload *offload;
	uint64_t offset;

	OK(pinstage_offload_create(
		queue, tensors,
		&GROUP(.targets = &TARGET(.slices = slices, .cast = cast, .offset = 4), .count = 1),
		1, buffer, NULL, &offload));
	own(offload, release_offload);
	slices[0].start = 0;
	cast[0] = 'I';
	drop(tensors);
	drop(queue);
	OK(pinstage_offload_take(offload, 0, WAIT_LIMIT, &offset));
	CHECK_BUFFER(buffer, offset + 4,
		     ((float[]){ matrix.bytes[7], matrix.bytes[12], matrix.bytes[17] }), 12);
}

TEST(offload, a_group_is_not_replaced_until_the_work_on_every_stream_has_ended)
{
	const struct native_ops *ops = native();
	struct side_stream slow = ops->make_stream(the_device());
	struct side_stream idle = ops->make_stream(the_device());
	struct model *model = make_model(3, NULL);
	uint8_t *seen = make_pinned(UNIT);
	uint64_t offset;

	OK(try_start(model, UNIT, 0));
	run_pass(model, 0, 3);
	hold(model, 0);
	offset = hold(model, 0);
	block_stream(&slow);
	OK(pinstage_buffer_read(model->buffer, offset, seen, UNIT, slow.stream));
	OK(pinstage_offload_put(model->offload, 0, slow.stream));
	OK(pinstage_offload_put(model->offload, 0, idle.stream));
	FAILS(pinstage_offload_take(model->offload, 1, A_WHILE, &offset), ETIMEDOUT);
	FAILS(pinstage_offload_take(model->offload, 2, A_WHILE, &offset), ETIMEDOUT);
	unblock_stream();
	use(model, 2);
	CHECK_BYTES(seen, model->tensors[0].bytes, model->tensors[0].size);
}

TEST(offload, a_take_that_times_out_or_fails_can_be_repeated)
{
	struct model *model = make_model(4, NULL);
	uint64_t offset;

	OK(try_start(model, 2 * UNIT, 0));
	hold_io();
	FAILS(pinstage_offload_take(model->offload, 0, 0, &offset), ETIMEDOUT);
	FAILS(pinstage_offload_put(model->offload, 0, NULL), EINVAL);
	resume_io();
	run_pass(model, 0, 2);
	hold(model, 2);
	hold(model, 3);
	FAILS(pinstage_offload_take(model->offload, 0, WAIT_LIMIT, &offset), ENOBUFS);
	OK(pinstage_offload_put(model->offload, 2, NULL));
	hold(model, 0);
}

TEST(offload, a_file_that_has_changed_is_an_error)
{
	struct model *model = make_model(4, NULL);
	uint64_t offset;

	OK(try_start(model, UNIT, 0));
	use(model, 0);
	CHECK_EQ(truncate(model->tensors[0].path, 100), 0);
	FAILS(pinstage_offload_take(model->offload, 2, WAIT_LIMIT, &offset), ESTALE);
}

TEST(offload, bad_arguments_are_refused)
{
	struct model *model = make_model(2, NUMBERS(1000, 3000));
	uint64_t offset;

	FAILS(try_start(model, 2999, 0), ENOBUFS);
	MENTIONS("w1");
	MENTIONS_NUMBER(2999);
	MENTIONS_NUMBER(3000);
	model->targets[1].offset -= GAP + 1;
	FAILS(try_start(model, 3000, 0), EINVAL);
	MENTIONS("ascend");
	model->targets[1].offset = UINT64_MAX - 2;
	FAILS(try_start(model, 3000, 0), EOVERFLOW);
	model->targets[1] = TARGET(.index = 4, .offset = 1000);
	FAILS(try_start(model, 3000, 0), ERANGE);
	model->targets[1] = TARGET(.index = 1, .offset = 1000, .buffer = model->buffer);
	FAILS(try_start(model, 3000, 0), EINVAL);
	model->groups[0].count = 0;
	FAILS(try_start(model, 3000, 0), EINVAL);
	model->groups[0].count = 1;
	model->targets[0].slices = SLICES({ 0, 0, 1 });
	FAILS(try_start(model, 3000, 0), EINVAL);
	model->targets[0].slices = NULL;
	OK(try_start(model, 3000, 0));
	FAILS(pinstage_offload_take(model->offload, 2, 0, &offset), ERANGE);
	FAILS(pinstage_offload_take(model->offload, 0, 0, NULL), EINVAL);
	FAILS(pinstage_offload_put(model->offload, 2, NULL), ERANGE);
	model->count = 0;
	FAILS(try_start(model, 3000, 0), EINVAL);
}
