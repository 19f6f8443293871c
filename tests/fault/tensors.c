/* SPDX-License-Identifier: MIT */
/* Loads and saves of tensors, whichever call fails. */
#include "fault/sweep.h"
#include "support/tensor/archive.h"
#include "support/tensor/catalogue.h"

#include <string.h>

/* Long enough that buffers have to grow. */
#define NAME "model.layers.0.attention.w\xc3\xa9ight"
#define NOTE "[[\"a note with an \xc3\xa9 and a \\\"\"],[-1234567890123456789]]"

/* A model has one matrix. Its first metadata, if it has any, is the NOTE. */
static struct tensor matrix;
static const char *model;
static bool has_note;

static int check_note(struct pinstage_tensors *tensors)
{
	struct pinstage_metadata_info note = { .struct_size = sizeof(note) };
	int err = has_note ? pinstage_tensors_query_metadata(tensors, 0, &note) : 0;

	if (!err && has_note)
		CHECK_TEXT(note.value, NOTE);
	return err;
}

static void load_two_columns(const struct variant *variant)
{
	struct pinstage_tensor_target target = TARGET(.index = 0);
	struct pinstage_transfer *transfer = NULL;
	struct pinstage_tensors *tensors = NULL;
	struct pinstage_buffer *buffer = NULL;
	struct pinstage_queue *queue = NULL;
	int err;

	begin_faults();
	err = pinstage_tensors_open(&model, 1, NULL, &tensors);
	if (!err)
		err = check_note(tensors);
	if (!err)
		err = pinstage_tensors_select(tensors, STRINGS("*t"), 1, &target, &(uint64_t){ 1 });
	target.slices = SLICES({ 0, 3, 1 }, { 1, 2, 1 });
	if (!err)
		err = pinstage_tensors_alloc(the_device(), tensors, &target, 1, 0, &buffer);
	if (!err)
		err = pinstage_queue_create(the_device(), &variant->queue, &queue);
	if (!err)
		err = pinstage_tensors_load(queue, tensors, &target, 1, &variant->options,
					    &transfer);
	if (!err)
		err = pinstage_transfer_wait(transfer, WAIT_LIMIT);
	pinstage_queue_release(queue);
	pinstage_transfer_release(transfer);
	own_tensors(tensors);
	own_buffer(buffer);
	if (end_faults(err))
		return;
	check_catalogue(tensors, &matrix, 1);
	for (uint64_t row = 0; row < 3; row++)
		CHECK_BUFFER(buffer, 2 * row, matrix.bytes + 4 * row + 1, 2);
}

/* Gives the path of a file in the model's directory. */
static const char *begin_model(const char *name)
{
	const char *path = make_named_path(name);

	matrix = TENSOR(NAME, "I8", 3, 4);
	model = formatted("%.*s", (int)(strrchr(path, '/') - path), path);
	return path;
}

TEST(fault, tensors_from_numpy_are_right_or_an_error)
{
	write_npy(begin_model(NAME ".npy"), &matrix);
	sweep(load_two_columns, BUT_LIMITS);
}

TEST(fault, tensors_from_pytorch_are_right_or_an_error)
{
	on_the_host_only();
	write_torch(begin_model("pytorch_model.bin"), &matrix);
	sweep(load_two_columns, BUT_LIMITS);
}

TEST(fault, tensors_from_a_split_gguf_are_right_or_an_error)
{
	const char *first = begin_model("m-00001-of-00002.gguf");
	struct gguf *gguf = begin_gguf(3, false);

	on_the_host_only();
	gguf_key(gguf, "note", GGUF_ARRAY);
	gguf_array(gguf, GGUF_ARRAY, 2);
	gguf_array(gguf, GGUF_STRING, 1);
	gguf_string(gguf, "a note with an \xc3\xa9 and a \"");
	gguf_array(gguf, GGUF_I64, 1);
	gguf_number(gguf, GGUF_I64, -1234567890123456789);
	gguf_pair(gguf, "split.no", GGUF_U16, 0);
	gguf_pair(gguf, "split.count", GGUF_U16, 2);
	write_gguf(first, gguf, NULL, 0);
	gguf_pair(gguf = begin_gguf(3, false), "split.no", GGUF_U16, 1);
	gguf_pair(gguf, "split.count", GGUF_U16, 2);
	write_gguf(path_beside(first, "m-00002-of-00002.gguf"), gguf, &matrix, 1);
	gguf_key(gguf = begin_gguf(3, false), "general.type", GGUF_STRING);
	gguf_string(gguf, "adapter");
	write_gguf(path_beside(first, "a.gguf"), gguf, &SCALAR("lora", "F32"), 1);
	has_note = true;
	sweep(load_two_columns, BUT_LIMITS);
}

TEST(fault, tensors_from_an_index_of_safetensors_are_right_or_an_error)
{
	const char *index = begin_model("model.safetensors.index.json");

	on_the_host_only();
	write_safetensors(path_beside(index, "shard"), &matrix, 1, "{`note`:" NOTE "}");
	write_blob(index, make_blob(json_text("{`weight_map`:{`" NAME "`:`shard`}}")));
	has_note = true;
	sweep(load_two_columns, BUT_LIMITS);
}

static void save_matrix(const struct variant *variant)
{
	struct pinstage_tensor_source source =
		SOURCE(.name = NAME, .dtype = "I8", .rank = 2, .shape = matrix.shape,
		       .buffer = make_buffer_holding(matrix.bytes, matrix.size));
	struct setup setup = make_setup(SMALLEST_QUEUE);
	struct pinstage_file *file = create_file(matrix.path = make_target());
	struct pinstage_transfer *transfer = NULL;
	struct pinstage_tensors *tensors;
	int err;

	begin_faults();
	err = pinstage_tensors_save(setup.queue, file, &source, 1, STRINGS("note", NOTE, NULL),
				    &variant->options, &transfer);
	if (!err)
		err = pinstage_transfer_wait(transfer, WAIT_LIMIT);
	pinstage_transfer_release(transfer);
	if (end_faults(err))
		return;
	OK(pinstage_file_commit(file, WAIT_LIMIT));
	matrix.offset = read_blob(matrix.path)->size - matrix.size;
	check_loads(&setup, tensors = open_tensors(matrix.path), &matrix, 1);
	check_metadata_string(tensors, 0, "note", NOTE);
}

TEST(fault, a_save_of_tensors_is_whole_or_an_error)
{
	matrix = TENSOR(NAME, "I8", 3, 4);
	matrix.bytes = make_random(matrix.size = 12);
	sweep(save_matrix, "*");
}
