/* SPDX-License-Identifier: MIT */
/* Loads and saves of packed files, whichever call fails. */
#include "fault/sweep.h"
#include "support/harness/random.h"
#include "support/tensor/packed_file.h"

#include <pinstage/pack.h>

static struct tensor weights;
static struct model model;

/* The tensor has two blocks, and the second is short. */
static void make_packed_model(void)
{
	uint64_t state = next_seed();

	weights = TENSOR("w", "BF16", 17000);
	weights.bytes = make_weights("BF16", tensor_size(&weights), LIKE_WEIGHTS, &state);
	model = make_model(&weights, 1);
}

/* A kernel unpacks the whole tensor, where there is one, and a lane unpacks the slice. */
static void load_whole_and_slice(const struct variant *variant)
{
	struct pinstage_buffer *buffer = make_guarded_buffer(weights.size + 100);
	const struct pinstage_tensor_target targets[] = {
		TARGET(.buffer = buffer),
		TARGET(.buffer = buffer, .offset = weights.size, .slices = SLICES({ 7, 50, 1 })),
	};
	struct pinstage_transfer *transfer = NULL;
	struct pinstage_tensors *tensors = NULL;
	struct pinstage_queue *queue = NULL;
	int err;

	begin_faults();
	err = pinstage_tensors_open(&weights.path, 1, NULL, &tensors);
	if (!err)
		err = pinstage_queue_create(the_device(), &variant->queue, &queue);
	if (!err)
		err = pinstage_tensors_load(queue, tensors, targets, COUNT(targets),
					    &variant->options, &transfer);
	if (!err)
		err = pinstage_transfer_wait(transfer, WAIT_LIMIT);
	pinstage_queue_release(queue);
	pinstage_transfer_release(transfer);
	pinstage_tensors_release(tensors);
	if (end_faults(err))
		return;
	CHECK_BUFFER(buffer, 0, weights.bytes, weights.size);
	CHECK_BUFFER(buffer, weights.size, weights.bytes + 14, 100);
}

TEST(fault, tensors_from_a_packed_file_are_right_or_an_error)
{
	make_packed_model();
	write_model(&model, model.packed);
	sweep(load_whole_and_slice, BUT_LIMITS);
}

static void save_packed(const struct variant *variant)
{
	struct pinstage_tensor_source source =
		SOURCE(.name = "w", .dtype = "BF16", .rank = 1, .shape = weights.shape,
		       .buffer = make_buffer_holding(weights.bytes, weights.size));
	struct pinstage_queue *queue = make_setup(variant->queue).queue;
	struct pinstage_transfer_options options = variant->options;
	const char *path = make_target();
	struct pinstage_file *file = create_file(path);
	struct pinstage_transfer *transfer = NULL;
	int err;

	options.flags |= PINSTAGE_TRANSFER_PACK;
	begin_faults();
	err = pinstage_tensors_save(queue, file, &source, 1, NULL, &options, &transfer);
	if (!err)
		err = pinstage_transfer_wait(transfer, WAIT_LIMIT);
	pinstage_transfer_release(transfer);
	if (end_faults(err)) {
		CHECK(pinstage_file_commit(file, WAIT_LIMIT) != 0);
		return;
	}
	OK(pinstage_file_commit(file, WAIT_LIMIT));
	CHECK_FILE(path, model.packed->bytes, model.packed->size);
}

TEST(fault, a_packed_save_is_whole_or_an_error)
{
	make_packed_model();
	sweep(save_packed, BUT_LIMITS);
}

/* Packing a file that is packed already both unpacks and packs. */
static void pack_again(const struct variant *variant)
{
	struct pinstage_tensors *tensors = open_tensors(weights.path);
	struct pinstage_queue *queue = make_setup(variant->queue).queue;
	const char *path = make_target();
	struct pinstage_file *file = create_file(path);

	begin_faults();
	if (end_faults(pinstage_tensors_pack(queue, tensors, 0, file, NULL))) {
		CHECK(pinstage_file_commit(file, WAIT_LIMIT) != 0);
		return;
	}
	OK(pinstage_file_commit(file, WAIT_LIMIT));
	CHECK_FILE(path, model.packed->bytes, model.packed->size);
}

TEST(fault, a_file_is_packed_whole_or_not_at_all)
{
	on_the_host_only();
	make_packed_model();
	write_model(&model, model.packed);
	sweep(pack_again, BUT_LIMITS);
}
