/* SPDX-License-Identifier: MIT */
/* A loader's epoch, whichever call fails. */
#include "fault/sweep.h"
#include "support/tensor/catalogue.h"

#include <string.h>

#define BATCH UINT64_C(9) /* enough for a kernel */
#define BATCHES 3	  /* one more than the ring has */
#define RECORDS (BATCHES * BATCH)
#define FIELDS 3

static struct pinstage_field fields[FIELDS];
static uint64_t order[RECORDS];
static struct packed wanted[BATCHES][FIELDS];
static uint8_t *arrived;

/* A NumPy array, numbers that are widened and have a host copy, and a table over two files. */
static void make_data_set(void)
{
	static struct pinstage_record table[RECORDS];
	static const char *array_path;
	struct tensor array = TENSOR("a", "U8", RECORDS, 300);

	array_path = write_npy(make_scratch_path(), &array);
	fields[0] = FIELD(.paths = &array_path, .path_count = 1, .record_bytes = 300,
			  .header_bytes = &array.offset);
	fields[1] = make_field(2, RECORDS);
	fields[1].flags = PINSTAGE_FIELD_HOST_COPY;
	fields[1].conversion = PINSTAGE_CONVERT_U16_TO_64;
	fields[2] = FIELD(.table = table, .table_count = RECORDS);
	add_file(&fields[2], make_sample(KIB));
	add_file(&fields[2], make_sample(KIB));
	for (uint64_t i = 0; i < RECORDS; i++) {
		table[i] = (struct pinstage_record){ i / 16, i, i * i };
		order[i] = (i + 4) % RECORDS;
	}
	for (size_t i = 0; i < BATCHES; i++)
		for (size_t field = 0; field < FIELDS; field++)
			wanted[i][field] = model_pack(&fields[field], order + i * BATCH, BATCH);
	fields[0].header_bytes = NULL;
	arrived = own_memory(BATCH * KIB);
}

static int check_arrived(const struct pinstage_batch *batch, uint64_t index)
{
	int err = 0;

	CHECK_BYTES(batch_info(batch).records, order + index * BATCH, BATCH * sizeof(*order));
	for (size_t field = 0; !err && field < FIELDS; field++) {
		const struct packed *model = &wanted[index][field];
		struct pinstage_batch_field_info info = field_info(batch, field);

		CHECK_EQ(info.bytes, model->size);
		if (info.host)
			CHECK_BYTES(info.host, model->bytes, model->size);
		err = pinstage_buffer_read(info.buffer, 0, arrived, model->size, NULL);
		if (!err)
			CHECK_BYTES(arrived, model->bytes, model->size);
		if (err || !info.offsets)
			continue;
		err = pinstage_buffer_read(info.offset_buffer, 0, arrived, (BATCH + 1) * 8, NULL);
		if (!err)
			CHECK_BYTES(arrived, model->offsets, (BATCH + 1) * 8);
	}
	return err;
}

/* A batch that has failed can be had after a seek. */
static int take_and_check(struct pinstage_loader *loader, uint64_t index,
			  struct pinstage_stream *stream)
{
	struct pinstage_batch *batch = NULL;
	int err = pinstage_loader_next(loader, WAIT_LIMIT, &batch);

	if (err && err != -ETIMEDOUT && fault_passes()) {
		OK(pinstage_loader_seek(loader, 0, index));
		batch = take(&(struct loader_fixture){ .loader = loader });
	} else if (err) {
		return err;
	}
	err = check_arrived(batch, index);
	if (!err)
		err = pinstage_batch_put(batch, stream);
	if (err)
		OK(pinstage_batch_put(batch, NULL));
	return err;
}

static void run_epoch(const struct variant *variant)
{
	struct pinstage_loader_options options =
		LOADER(.flags = variant->file_flags ? PINSTAGE_LOADER_IMMUTABLE : 0,
		       .batch_size = BATCH, .order = order, .order_count = RECORDS, .prefetch = 1,
		       .route = variant->options.route);
	uint8_t state[PINSTAGE_LOADER_STATE_BYTES];
	struct pinstage_loader *loader = NULL;
	struct pinstage_queue *queue = NULL;
	int err;

	begin_faults();
	err = pinstage_queue_create(the_device(), &variant->queue, &queue);
	if (!err)
		err = pinstage_loader_create(queue, fields, FIELDS, &options, &loader);
	if (!err)
		err = pinstage_loader_save_state(loader, state, sizeof(state));
	if (!err)
		err = pinstage_loader_restore_state(loader, state, sizeof(state));
	for (uint64_t i = 0; !err && i < BATCHES; i++)
		err = take_and_check(loader, i, variant->options.after);
	pinstage_queue_release(queue);
	pinstage_loader_release(loader);
	end_faults(err);
}

TEST(fault, the_batches_of_an_epoch_are_right_or_an_error)
{
	make_data_set();
	sweep_each_variant(run_epoch);
}
