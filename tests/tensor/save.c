/* SPDX-License-Identifier: MIT */
/* Device memory that is saved as safetensors. */
#include "support/fault/inject.h"
#include "support/files/pipe.h"
#include "support/memory/pool.h"
#include "support/tensor/catalogue.h"

#include <string.h>

static struct pinstage_transfer *start_tensor_save(const struct setup *setup,
						   struct pinstage_file *file,
						   const struct pinstage_tensor_source *sources,
						   uint64_t count, const char *const *metadata)
{
	struct pinstage_transfer *transfer;

	OK(pinstage_tensors_save(setup->queue, file, sources, count, metadata, &setup->options,
				 &transfer));
	return own_transfer(transfer);
}

static const char *save_tensors(const struct setup *setup,
				const struct pinstage_tensor_source *sources, uint64_t count,
				const char *const *metadata)
{
	const char *path = make_target();
	struct pinstage_file *file = create_file(path);

	finish(start_tensor_save(setup, file, sources, count, metadata));
	CHECK_UNTOUCHED(path);
	OK(pinstage_file_commit(file, WAIT_LIMIT));
	return path;
}

/* The file is just this header, padded with spaces to a multiple of 8, and this data. */
static void check_saved(const char *path, const char *header, const struct blob *data)
{
	const struct blob *file = read_blob(path);
	struct blob *padded = make_blob(json_text(header)), *wanted;

	CHECK_LE(8 + padded->size + data->size, file->size);
	put_repeated(padded, " ", file->size - data->size - 8 - padded->size);
	CHECK_TEXT(formatted("%.*s", (int)padded->size, file->bytes + 8), padded->bytes);
	CHECK_EQ(padded->size % 8, 0);
	wanted = frame_safetensors(padded->bytes, 0);
	put_bytes(wanted, data->bytes, data->size);
	CHECK_BYTES(file->bytes, wanted->bytes, file->size);
}

#define LARGE (4 * UINT64_C(700) * 501)

static void save_a_model(const struct setup *setup)
{
	const uint8_t *bytes = make_random(LARGE + 100);
	struct pinstage_buffer *buffer = make_buffer_holding(bytes, LARGE + 100);
	const struct pinstage_tensor_source sources[] = {
		SOURCE(.name = "mask", .dtype = "U8", .rank = 1, .shape = NUMBERS(3),
		       .buffer = buffer, .offset = 1),
		SOURCE(.name = "weight", .dtype = "F32", .rank = 2, .shape = NUMBERS(700, 501),
		       .buffer = buffer, .offset = 100),
		SOURCE(.name = "packed", .dtype = "F4", .rank = 2, .shape = NUMBERS(3, 2),
		       .buffer = buffer, .offset = 50),
		SOURCE(.name = "\"\\\n\xc3\xa9", .dtype = "BF16", .rank = 2, .shape = NUMBERS(0, 4),
		       .buffer = buffer),
		SOURCE(.name = "step", .dtype = "I64", .buffer = make_buffer_holding(bytes + 9, 8)),
	};
	struct blob *data = make_blob("");

	put_bytes(data, bytes + 9, 8);
	put_bytes(data, bytes + 100, LARGE);
	put_bytes(data, bytes + 1, 3);
	put_bytes(data, bytes + 50, 3);
	check_saved(save_tensors(setup, sources, COUNT(sources),
				 STRINGS("format", "pt", "", "a\t\"b\"", NULL)),
		    "{`__metadata__`:{`format`:`pt`,``:`a\\t\\`b\\``},"
		    "`step`:{`dtype`:`I64`,`shape`:[],`data_offsets`:[0,8]},"
		    "`weight`:{`dtype`:`F32`,`shape`:[700,501],`data_offsets`:[8,1402808]},"
		    "`\\`\\\\\\n\xc3\xa9`:"
		    "{`dtype`:`BF16`,`shape`:[0,4],`data_offsets`:[1402808,1402808]},"
		    "`mask`:{`dtype`:`U8`,`shape`:[3],`data_offsets`:[1402808,1402811]},"
		    "`packed`:{`dtype`:`F4`,`shape`:[3,2],`data_offsets`:[1402811,1402814]}}",
		    data);
}

static void save_strided(const struct setup *setup)
{
	static const uint64_t shape[] = { 2, 3, 4, 5, 6 };
	static const uint64_t strides[][COUNT(shape)] = {
		{ 360, 120, 30, 6, 1 }, { 1000, 300, 70, 13, 2 }, { 1, 2, 6, 24, 120 },
		{ 7, 200, 1, 700, 30 }, { 1, 1, 1, 1, 1 },
	};
	const uint8_t *bytes = make_random(8000);
	struct pinstage_buffer *buffer = make_buffer_holding(bytes, 8000);

	for (size_t i = 0; i < COUNT(strides); i++) {
		size_t scope = scope_open();
		struct blob *data = make_blob("");

		note_case("strides %zu", i);
		for (uint64_t element = 0; element < 720; element++) {
			uint64_t rest = element, at = 0;

			for (size_t axis = COUNT(shape); axis--; rest /= shape[axis])
				at += rest % shape[axis] * strides[i][axis];
			put_bytes(data, bytes + 3 + 2 * at, 2);
		}
		check_saved(save_tensors(setup,
					 &SOURCE(.name = "w", .dtype = "F16", .rank = COUNT(shape),
						 .shape = shape, .buffer = buffer, .offset = 3,
						 .strides = strides[i]),
					 1, NULL),
			    "{`w`:{`dtype`:`F16`,`shape`:[2,3,4,5,6],`data_offsets`:[0,1440]}}",
			    data);
		scope_close(scope);
	}
}

#define TINY 3000

static void save_tiny_tensors_and_load_them(const struct setup *setup)
{
	struct tensor *all = make_tiny_tensors("U8", TINY);
	struct pinstage_tensor_source *sources = own_memory(TINY * sizeof(*sources));
	const uint8_t *bytes = make_random(32 * TINY);
	struct pinstage_buffer *buffer = make_buffer_holding(bytes, 32 * TINY);
	const char *path;
	uint64_t offset;

	note_case("tiny tensors");
	for (uint64_t i = 0; i < TINY; i++)
		sources[i] = SOURCE(.name = all[i].name, .dtype = "U8", .rank = 1,
				    .shape = all[i].shape, .buffer = buffer, .offset = 32 * i);
	path = save_tensors(setup, sources, TINY, NULL);
	offset = read_blob(path)->size;
	for (uint64_t i = TINY; i--;) {
		all[i].path = path;
		all[i].bytes = bytes + 32 * i;
		all[i].size = all[i].shape[0];
		all[i].offset = offset -= all[i].size;
	}
	check_loads(setup, open_tensors(path), all, TINY);
}

static void save_on_each_route(const struct setup *base)
{
	struct setup setup = *base;

	check_saved(save_tensors(&setup, NULL, 0, NULL), "{}", make_blob(""));
	save_strided(&setup);
	for (; setup.options.route <= PINSTAGE_ROUTE_DIRECT; setup.options.route++) {
		note_case("route %u", setup.options.route);
		save_a_model(&setup);
		save_tiny_tensors_and_load_them(&setup);
	}
}

TEST(tensor_save, the_file_is_the_header_and_the_elements_packed_with_wider_types_first)
{
	for_each_engine(SMALL_QUEUE, save_on_each_route);
}

#define WEIGHTS_HEADER "{`w`:{`dtype`:`U8`,`shape`:[2097155],`data_offsets`:[0,2097155]}}"

/* Also gives its bytes. */
static struct pinstage_tensor_source make_weights(struct blob *data)
{
	static const uint64_t size = 2 * MIB + 3;

	put_bytes(data, make_random(size), size);
	return SOURCE(.name = "w", .dtype = "U8", .rank = 1, .shape = &size,
		      .buffer = make_buffer_holding(data->bytes, size));
}

static void change_the_source(const struct setup *base)
{
	struct blob *data = make_blob("");
	struct pinstage_tensor_source source = make_weights(data);
	const char *path = make_target();
	struct pinstage_file *file = create_file(path);
	struct pinstage_transfer *transfer;
	struct setup setup = *base;

	setup.options.pool = make_pool(16 * MIB, 0);
	hold_io();
	transfer = start_tensor_save(&setup, file, &source, 1, NULL);
	OK(pinstage_transfer_wait_reusable(transfer, WAIT_LIMIT));
	fill_buffer(source.buffer, 0, 0, data->size);
	drop(source.buffer);
	FAILS(pinstage_file_commit(file, 0), ETIMEDOUT);
	CHECK_UNTOUCHED(path);
	resume_io();
	OK(pinstage_file_commit(file, WAIT_LIMIT));
	check_saved(path, WEIGHTS_HEADER, data);
}

static void fill_the_disk(struct io_request *request)
{
	if (request->offset + request->length > MIB)
		request->error = ENOSPC;
}

static void abandon_and_fail(const struct setup *setup)
{
	struct pinstage_tensor_source source = make_weights(make_blob(""));
	const char *path = make_target();
	struct pinstage_file *file = create_file(path);
	struct pinstage_transfer *transfer = start_tensor_save(setup, file, &source, 1, NULL);

	drop(file);
	finish(transfer);
	drop(transfer);
	CHECK_UNTOUCHED(path);

	intercept_io(fill_the_disk);
	transfer = start_tensor_save(setup, file = create_file(path), &source, 1, NULL);
	FAILS(pinstage_transfer_wait(transfer, WAIT_LIMIT), ENOSPC);
	FAILS(pinstage_file_commit(file, WAIT_LIMIT), ENOSPC);
	CHECK_OLD_FILE(path);
}

static void save_to_a_pipe(const struct setup *setup)
{
	struct pinstage_tensor_source source = make_weights(make_blob(""));
	const struct blob *wanted = read_blob(save_tensors(setup, &source, 1, NULL));
	struct pipe *pipe = make_pipe_to_save();
	struct pinstage_transfer *transfer = start_tensor_save(setup, pipe->file, &source, 1, NULL);

	CHECK_BYTES(pipe_read(pipe, wanted->size), wanted->bytes, wanted->size);
	CHECK_EQ(finish(transfer).total_bytes, wanted->size);
}

TEST(tensor_save, a_pool_frees_the_source_early_and_a_file_that_is_not_committed_leaves_the_old_one)
{
	for_each_engine(SMALL_QUEUE, change_the_source);
	for_each_engine(SMALL_QUEUE, abandon_and_fail);
	for_each_engine(SMALL_QUEUE, save_to_a_pipe);
}
