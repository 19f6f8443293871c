/* SPDX-License-Identifier: MIT */
/* Indexing records and loading them, whichever call fails. */
#include "fault/sweep.h"
#include "support/loader/formats.h"

static struct word_files files;

static void index_and_load(const struct variant *variant)
{
	struct pinstage_loader_options options = LOADER(.batch_size = WORD_COUNT, .prefetch = 1);
	struct pinstage_records *indexes[FORMAT_COUNT] = { 0 };
	struct pinstage_field fields[FORMAT_COUNT];
	struct pinstage_loader *loader = NULL;
	struct pinstage_queue *queue = NULL;
	struct pinstage_batch *batch = NULL;
	int err;

	begin_faults();
	err = index_word_files(&files, indexes);
	for (size_t i = 0; i < FORMAT_COUNT; i++)
		fields[i] = FIELD(.records = indexes[i]);
	if (!err)
		err = pinstage_queue_create(the_device(), &variant->queue, &queue);
	if (!err)
		err = pinstage_loader_create(queue, fields, FORMAT_COUNT, &options, &loader);
	if (!err)
		err = pinstage_loader_next(loader, WAIT_LIMIT, &batch);
	if (!err)
		err = check_words(batch);
	pinstage_batch_put(batch, NULL);
	pinstage_loader_release(loader);
	pinstage_queue_release(queue);
	for (size_t i = 0; i < FORMAT_COUNT; i++)
		pinstage_records_release(indexes[i]);
	end_faults(err);
}

TEST(fault, indexed_records_are_right_or_an_error)
{
	on_the_host_only();
	files = make_word_files();
	sweep(index_and_load, BUT_LIMITS);
}
