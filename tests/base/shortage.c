/* SPDX-License-Identifier: MIT */
/* Each allocation fails in turn. */
#include "support/catalogue.h"
#include "support/shaped.h"
#include "support/spoil.h"
#include "support/target.h"
#include "support/usage.h"

#define SIZE (2 * MIB + 3)
#define GATHERED 64

static void load_while_short_of_memory(const struct sample *sample, unsigned nth, bool *reached)
{
	struct pinstage_buffer *buffer = NULL;
	int err;

	fail_allocation(nth);
	err = pinstage_buffer_load(the_device(), sample->path, &buffer);
	*reached = allocation_failed();
	if (err) {
		FAILS(err, ENOMEM);
		CHECK(*reached && !buffer);
	} else {
		CHECK_BUFFER(own_buffer(buffer), 0, sample->bytes, sample->size);
	}
}

/* Scattered ranges of a buffer that holds the sample, through a pool, into a file of their own. */
static int try_gather(struct pinstage_buffer *buffer, const char *path)
{
	struct pinstage_region_options regions =
		SIZED(pinstage_region_options, .device = the_device());
	struct pinstage_transfer_options options = { .struct_size = sizeof(options) };
	struct pinstage_transfer *transfer = NULL;
	struct pinstage_extent extents[GATHERED];
	struct pinstage_queue *queue = NULL;
	struct pinstage_file *file = NULL;
	int err = pinstage_queue_create(the_device(), &ONE_LANE, &queue);

	if (!err)
		err = pinstage_pool_create(
			&SIZED(pinstage_pool_options, .max_bytes = MIB, .regions = &regions),
			&options.pool);
	if (!err)
		err = pinstage_file_create(path, NULL, &file);
	for (uint64_t i = 0; i < GATHERED; i++)
		extents[i] = range(file, GATHERED - 1 - i, buffer, 2 * (GATHERED - 1 - i), 1);
	if (!err)
		err = pinstage_transfer_save(queue, extents, GATHERED, &options, &transfer);
	if (!err)
		err = pinstage_file_commit(file, PATIENCE);
	pinstage_transfer_release(transfer);
	pinstage_file_release(file);
	pinstage_pool_release(options.pool);
	pinstage_queue_release(queue);
	return err;
}

static void save_while_short_of_memory(const struct sample *sample, unsigned nth, bool *reached)
{
	struct pinstage_buffer *buffer = make_buffer_holding(sample->bytes, sample->size);
	const char *paths[] = { make_target(), make_target() };
	uint8_t gathered[GATHERED];
	const uint8_t *expected[] = { sample->bytes, gathered };
	const uint64_t sizes[] = { sample->size, GATHERED };
	int errs[2];

	for (size_t i = 0; i < GATHERED; i++)
		gathered[i] = sample->bytes[2 * i];
	fail_allocation(nth);
	errs[0] = pinstage_buffer_save(buffer, paths[0]);
	errs[1] = try_gather(buffer, paths[1]);
	*reached = allocation_failed();
	for (size_t i = 0; i < COUNT(errs); i++) {
		CHECK(!errs[i] || (errs[i] == -ENOMEM && *reached));
		if (errs[i])
			CHECK_OLD_FILE(paths[i]);
		else
			CHECK_FILE(paths[i], expected[i], sizes[i]);
		CHECK_EQ(count_beside(paths[i]), 0);
	}
}

/* A labelled buffer from data, a sub-buffer of that, an image, and copies from one to the next. */
static int try_shapes(const struct sample *sample, uint8_t *result)
{
	struct pinstage_shape shape = SHAPE(.element_bytes = 4, .width = 5, .height = 3);
	struct pinstage_image_shape image_shape = shape_of_image(PINSTAGE_IMAGE_2D, RGBA8, 5, 3, 1);
	struct pinstage_buffer *buffer = NULL, *view = NULL;
	struct pinstage_image *image = NULL;
	int err = pinstage_buffer_create(
		the_device(), &SHAPE(.width = sample->size),
		&MEMORY(.flags = PINSTAGE_MEMORY_COPY_HOST | PINSTAGE_MEMORY_HOST_READ_ONLY,
			.label = "buffer", .data = sample->bytes, .data_bytes = sample->size),
		&buffer);

	if (own_buffer(buffer))
		err = pinstage_buffer_view(
			buffer, 0, &shape,
			&MEMORY(.flags = PINSTAGE_MEMORY_SUB_BUFFER, .label = "view"), &view);
	if (own_buffer(view) && has_image_type(image_shape.type))
		err = pinstage_image_create(the_device(), &image_shape, &MEMORY(.label = "image"),
					    &image);
	if (own_image(image))
		err = pinstage_buffer_copy(pinstage_image_pixels(image), view, NULL, NULL);
	if (err)
		return err;
	return pinstage_buffer_read_box(image ? pinstage_image_pixels(image) : view, NULL, result,
					NULL, NULL);
}

static void shape_while_short_of_memory(const struct sample *sample, unsigned nth, bool *reached)
{
	uint8_t result[60];
	int err;

	fail_allocation(nth);
	err = try_shapes(sample, result);
	*reached = allocation_failed();
	if (err) {
		FAILS(err, ENOMEM);
		CHECK(*reached);
	} else {
		CHECK_BYTES(result, sample->bytes, sizeof(result));
	}
}

/* A file that has a matrix, "w", and what leads to it. */
static struct tensor matrix;
static const char *model_path;

/* Reads all metadata, and loads two columns of the matrix. */
static int try_columns(struct pinstage_queue *queue, struct pinstage_buffer **buffer)
{
	struct pinstage_metadata_info metadata = { .struct_size = sizeof(metadata) };
	const struct pinstage_slice columns[] = { { 0, 3, 1 }, { 1, 2, 1 } };
	struct pinstage_tensor_target target = TARGET(.index = 0);
	struct pinstage_transfer *transfer = NULL;
	struct pinstage_tensors *tensors = NULL;
	int err = pinstage_tensors_open(&model_path, 1, NULL, &tensors);

	for (uint64_t i = 0; !err && i < tensors_info(tensors).metadata_count; i++)
		err = pinstage_tensors_query_metadata(tensors, i, &metadata);
	if (!err)
		err = pinstage_tensors_select(tensors, STRINGS("[w]"), 1, &target,
					      &(uint64_t){ 1 });
	target.slices = columns;
	if (!err)
		err = pinstage_tensors_alloc(the_device(), tensors, &target, 1, 0, buffer);
	if (!err)
		err = pinstage_tensors_load(queue, tensors, &target, 1, NULL, &transfer);
	if (!err)
		err = pinstage_transfer_wait(transfer, PATIENCE);
	pinstage_transfer_release(transfer);
	pinstage_tensors_release(tensors);
	return err;
}

static void slice_while_short_of_memory(const struct sample *sample, unsigned nth, bool *reached)
{
	struct setup setup = make_setup(SMALLEST_QUEUE);
	struct pinstage_buffer *buffer = NULL;
	int err;

	(void)sample;
	note_more(", %s", matrix.path);
	fail_allocation(nth);
	err = try_columns(setup.queue, &buffer);
	*reached = allocation_failed();
	own_buffer(buffer);
	FAILS(err, err && *reached ? ENOMEM : 0);
	for (uint64_t row = 0; !err && row < 3; row++)
		CHECK_BUFFER(buffer, 2 * row, matrix.bytes + 4 * row + 1, 2);
}

static void save_tensor_while_short_of_memory(const struct sample *sample, unsigned nth,
					      bool *reached)
{
	struct pinstage_tensor_source source =
		SOURCE(.name = "w", .dtype = "U8", .rank = 1, .shape = NUMBERS(100),
		       .buffer = make_buffer_holding(sample->bytes, 100));
	struct tensor saved = TENSOR("w", "U8", 100);
	struct setup setup = make_setup(SMALLEST_QUEUE);
	struct pinstage_file *file = create_file(saved.path = make_target());
	struct pinstage_transfer *transfer = NULL;
	struct pinstage_tensors *tensors;
	int err;

	fail_allocation(nth);
	err = pinstage_tensors_save(setup.queue, file, &source, 1, STRINGS("a", "b", NULL), NULL,
				    &transfer);
	if (own_transfer(transfer))
		err = pinstage_file_commit(file, PATIENCE);
	*reached = allocation_failed();
	FAILS(err, err && *reached ? ENOMEM : 0);
	if (err) {
		CHECK_OLD_FILE(saved.path);
		return;
	}
	saved.bytes = sample->bytes;
	saved.size = 100;
	saved.offset = read_blob(saved.path)->size - saved.size;
	check_loads(&setup, tensors = open_tensors(saved.path), &saved, 1);
	check_metadata_string(tensors, 0, "a", "b");
}

/* Gives the number of rounds. */
static unsigned fail_each_allocation(void (*run)(const struct sample *, unsigned, bool *))
{
	struct sample *sample = make_sample(SIZE);
	struct usage before = { 0 };
	bool reached = true;
	unsigned nth;

	/* Round 0 fails nothing, and lets drivers start what they keep. */
	for (nth = 0; reached; nth++) {
		size_t scope = scope_open();

		note_case("allocation %u", nth);
		run(sample, nth, &reached);
		scope_close(scope);
		if (nth == 0)
			before = usage_now();
		check_usage_returns(before);
	}
	return nth;
}

TEST(shortage, whichever_allocation_fails_a_load_is_right_or_gives_enomem_and_leaks_nothing)
{
	CHECK(fail_each_allocation(load_while_short_of_memory) > 5);
}

TEST(shortage, whichever_allocation_fails_shaped_memory_is_right_or_gives_enomem_and_leaks_nothing)
{
	CHECK(fail_each_allocation(shape_while_short_of_memory) > 3);
}

TEST(shortage, whichever_allocation_fails_a_save_is_whole_or_gives_enomem_and_leaves_the_old_file)
{
	CHECK(fail_each_allocation(save_while_short_of_memory) > 10);
}

TEST(shortage, whichever_allocation_fails_tensors_are_right_or_give_enomem_and_leak_nothing)
{
	struct gguf *gguf = begin_gguf(3, false);
	const char *index = make_named_path("model.safetensors.index.json");

	on_the_host_only();
	matrix = TENSOR("w", "I8", 3, 4);
	model_path = path_beside(index, ".");
	write_npy(path_beside(index, "w.npy"), &matrix);
	CHECK(fail_each_allocation(slice_while_short_of_memory) > 10);

	gguf_key(gguf, "tokens", GGUF_ARRAY);
	gguf_array(gguf, GGUF_STRING, 1);
	gguf_string(gguf, "token");
	gguf_pair(gguf, "split.no", GGUF_U16, 0);
	gguf_pair(gguf, "split.count", GGUF_U16, 2);
	write_gguf(path_beside(index, "m-00001-of-00002.gguf"), gguf, NULL, 0);
	gguf_pair(gguf = begin_gguf(3, false), "split.no", GGUF_U16, 1);
	gguf_pair(gguf, "split.count", GGUF_U16, 2);
	write_gguf(path_beside(index, "m-00002-of-00002.gguf"), gguf, &matrix, 1);
	CHECK(fail_each_allocation(slice_while_short_of_memory) > 10);

	write_safetensors(path_beside(index, "shard"), &matrix, 1, "{`a`:`b`}");
	write_blob(index, make_blob(json_text("{`weight_map`:{`w`:`shard`}}")));
	CHECK(fail_each_allocation(slice_while_short_of_memory) > 10);
	CHECK(fail_each_allocation(save_tensor_while_short_of_memory) > 5);
}
