/* SPDX-License-Identifier: MIT */
/* Choosing tensors, and laying them out in one allocation. */
#include "support/tensor/catalogue.h"

#include <pthread.h>
#include <string.h>

#define TENSORS 7

static struct pinstage_tensors *open_model(void)
{
	struct tensor all[TENSORS] = {
		TENSOR("h.0.weight", "F32", 4, 6), TENSOR("h.0.bias", "U8", 3),
		TENSOR("h.1.weight", "F16", 4, 6), TENSOR("h.10.weight", "F4", 4, 6),
		TENSOR("h.[01].weight", "U8", 0),  SCALAR("vision/patch", "F64"),
		SCALAR(".hidden", "U8"),
	};

	return open_tensors(write_safetensors(make_scratch_path(), all, TENSORS, NULL));
}

TEST(select, find_takes_only_the_exact_name)
{
	static const char *const strangers[] = { "", "h.0", "h.0.weights", "H.0.bias", "*", "zz" };
	struct pinstage_tensor_info info = { .struct_size = sizeof(info) };
	struct pinstage_tensors *tensors = open_model();
	uint64_t index = 99;

	CHECK_EQ(index_of(tensors, "h.[01].weight"), 4);
	for (size_t i = 0; i < COUNT(strangers); i++) {
		FAILS(pinstage_tensors_find(tensors, strangers[i], &index), ENOENT);
		MENTIONS(strangers[i]);
	}
	CHECK_EQ(index, 99);
	FAILS(pinstage_tensors_query_tensor(tensors, TENSORS, &info), ERANGE);
	FAILS(pinstage_tensors_query_tensor(tensors, UINT64_C(1) << 32, &info), ERANGE);
}

/* All but the first one's size is rubbish. */
static struct pinstage_tensor_target *make_room(void)
{
	struct pinstage_tensor_target *targets =
		(void *)make_filled(GUARD, (TENSORS + 1) * sizeof(*targets));

	targets->struct_size = sizeof(*targets);
	return targets;
}

TEST(select, patterns_choose_each_tensor_once_in_the_catalogues_order)
{
	static const struct {
		const char *patterns[3];
		uint64_t pattern_count;
		const char *indices;
	} cases[] = {
		{ { NULL }, 0, "0123456" },
		{ { "*" }, 1, "0123456" },
		{ { "*.weight" }, 1, "0234" },
		{ { "h.?.weight" }, 1, "02" },
		{ { "h.[10].weight" }, 1, "02" },
		{ { "h.[01].weight" }, 1, "4" },
		{ { "h.\\[*" }, 1, "4" },
		{ { "vision/patch", "h.0.bias" }, 2, "15" },
		{ { "h.0.*", "*bias", "h.0.bias" }, 3, "01" },
	};
	struct pinstage_tensors *tensors = open_model();

	for (size_t i = 0; i < COUNT(cases); i++) {
		struct pinstage_tensor_target *targets = make_room();
		uint64_t count = i % 2 ? TENSORS : strlen(cases[i].indices), counted = 0;

		note_case("case %zu", i);
		OK(pinstage_tensors_select(tensors, cases[i].patterns, cases[i].pattern_count, NULL,
					   &counted));
		CHECK_EQ(counted, strlen(cases[i].indices));
		OK(pinstage_tensors_select(tensors, cases[i].patterns, cases[i].pattern_count,
					   targets, &count));
		CHECK_EQ(count, strlen(cases[i].indices));
		for (uint64_t n = 0; n < count; n++)
			CHECK_BYTES(&targets[n],
				    &TARGET(.index = (uint64_t)(cases[i].indices[n] - '0')),
				    sizeof(*targets));
		CHECK_BYTES(&targets[count], make_filled(GUARD, sizeof(*targets)),
			    sizeof(*targets));
	}
}

TEST(select, a_pattern_that_matches_nothing_or_too_little_room_is_refused)
{
	struct pinstage_tensor_target *targets = make_room();
	struct pinstage_tensors *tensors = open_model();
	uint64_t count = TENSORS;

	FAILS(pinstage_tensors_select(tensors, STRINGS("*", "*.gain"), 2, targets, &count), ENOENT);
	MENTIONS("*.gain");
	CHECK_EQ(count, TENSORS);
	count = 3;
	FAILS(pinstage_tensors_select(tensors, STRINGS("*.weight"), 1, targets, &count), ERANGE);
	CHECK_EQ(count, 3);
	CHECK_BYTES(&targets[3], make_filled(GUARD, sizeof(*targets)), sizeof(*targets));
}

TEST(select, alloc_lays_targets_out_in_order_at_the_alignment_with_room_for_the_slice_alone)
{
	/* The targets have 3, 2 * 3 * 4, 0, 8, 3 and 4 * 2 / 2 bytes. */
	static const struct {
		uint64_t alignment, offsets[6];
	} cases[] = {
		{ 1, { 0, 3, 27, 27, 35, 38 } },
		{ 16, { 0, 16, 48, 48, 64, 80 } },
		{ 8192, { 0, 8192, 16384, 16384, 24576, 32768 } },
	};
	struct pinstage_tensor_target targets[] = {
		TARGET(.index = 1), TARGET(.index = 0, .slices = SLICES({ 1, 2, 1 }, { 3, 3, 1 })),
		TARGET(.index = 4), TARGET(.index = 5),
		TARGET(.index = 1), TARGET(.index = 3, .slices = SLICES({ 0, 4, 1 }, { 2, 2, 1 })),
	};
	struct pinstage_tensors *tensors = open_model();
	struct pinstage_device *host = open_device("host");

	for (size_t i = 0; i < COUNT(cases); i++) {
		struct pinstage_buffer *buffer;

		note_case("case %zu", i);
		OK(pinstage_tensors_alloc(host, tensors, targets, COUNT(targets),
					  cases[i].alignment, &buffer));
		CHECK_EQ(pinstage_buffer_size(own_buffer(buffer)), cases[i].offsets[5] + 4);
		for (size_t n = 0; n < COUNT(targets); n++) {
			CHECK(targets[n].buffer == buffer);
			CHECK_EQ(targets[n].offset, cases[i].offsets[n]);
		}
	}
}

TEST(select, a_failed_alloc_leaves_the_targets_as_they_were)
{
	const struct {
		struct pinstage_tensor_target target;
		uint64_t alignment;
		int errnum;
	} cases[] = {
		{ TARGET(.index = TENSORS), 0, ERANGE },
		{ TARGET(.index = 1, .slices = SLICES({ 2, 2, 1 })), 0, ERANGE },
		{ TARGET(.index = 3, .slices = SLICES({ 0, 4, 1 }, { 1, 2, 1 })), 0, EINVAL },
		{ TARGET(.index = 1, .strides = NUMBERS(1)), 0, EINVAL },
		{ TARGET(.index = 1), 24, EINVAL },
		{ TARGET(.index = 1), UINT64_C(1) << 60, ENOMEM },
		{ TARGET(.index = 1), UINT64_C(1) << 63, EOVERFLOW },
	};
	struct pinstage_tensors *tensors = open_model();
	struct pinstage_device *host = open_device("host");

	for (size_t i = 0; i < COUNT(cases); i++) {
		const struct pinstage_tensor_target before[] = { TARGET(.offset = 77),
								 TARGET(.offset = 78),
								 cases[i].target };
		struct pinstage_tensor_target targets[] = { before[0], before[1], before[2] };
		struct pinstage_buffer *buffer = NULL;

		note_case("case %zu", i);
		FAILS(pinstage_tensors_alloc(host, tensors, targets, 3, cases[i].alignment,
					     &buffer),
		      cases[i].errnum);
		CHECK_BYTES(targets, before, sizeof(before));
		CHECK(!buffer);
	}
}

#define THREADS 4
#define KEYS 300

struct reader {
	pthread_t thread;
	pthread_barrier_t *start;
	const struct setup *setup;
	struct pinstage_tensors *tensors;
	const struct tensor *all;
	const char *values[KEYS];
};

static void *read_catalogue(void *argument)
{
	struct reader *reader = argument;

	pthread_barrier_wait(reader->start);
	for (uint64_t i = 0; i < KEYS; i++)
		reader->values[i] = metadata_info(reader->tensors, i).value;
	for (int round = 0; round < 10; round++)
		check_loads(reader->setup, reader->tensors, reader->all, KEYS);
	return NULL;
}

TEST(select, several_threads_use_one_catalogue_and_what_they_borrowed_stays)
{
	struct tensor *all = make_tiny_tensors("I8", KEYS);
	struct gguf *gguf = begin_gguf(3, false);
	struct reader readers[THREADS];
	struct pinstage_tensors *tensors;
	pthread_barrier_t start;
	struct setup setup;

	on_the_host_only();
	setup = make_setup(SMALL_QUEUE);
	for (uint64_t i = 0; i < KEYS; i++)
		gguf_pair(gguf, all[i].name, GGUF_U32, i);
	tensors = open_tensors(write_gguf(make_scratch_path(), gguf, all, KEYS));
	CHECK_EQ(pthread_barrier_init(&start, NULL, THREADS), 0);
	for (struct reader *reader = readers; reader < readers + THREADS; reader++) {
		*reader = (struct reader){
			.start = &start, .setup = &setup, .tensors = tensors, .all = all
		};
		CHECK_EQ(pthread_create(&reader->thread, NULL, read_catalogue, reader), 0);
	}
	for (struct reader *reader = readers; reader < readers + THREADS; reader++) {
		CHECK_EQ(pthread_join(reader->thread, NULL), 0);
		for (uint64_t i = 0; i < KEYS; i++)
			CHECK_TEXT(reader->values[i], all[i].name + 1);
	}
	pthread_barrier_destroy(&start);
}
