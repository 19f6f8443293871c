/* SPDX-License-Identifier: MIT */
/* One transfer of very many small extents. */
#include "bench/cases/case.h"

#include "common/command.h"
#include "common/progress.h"
#include "common/units.h"
#include "common/verify/random_data.h"
#include "common/verify/record_verify.h"

#include <stdlib.h>
#include <unistd.h>

#define MAX_EXTENTS 1000000

/* The start of the file and that of the buffer hold the same records, in different orders. */
struct scatter {
	const struct fixture *fixture;
	uint64_t size, count;
	uint64_t *numbers;		 /* of the file's record at each place in the buffer */
	struct pinstage_extent *extents; /* in a third order */
};

static void shuffle_numbers(uint64_t *numbers, uint64_t count, uint64_t seed)
{
	for (uint64_t i = 0; i < count; i++) {
		uint64_t other = random_data_next(&seed) % (i + 1);

		numbers[i] = numbers[other];
		numbers[other] = i;
	}
}

static int list_extents(struct scatter *scatter, struct pinstage_file *file)
{
	scatter->numbers = calloc(scatter->count, sizeof(*scatter->numbers));
	scatter->extents = calloc(scatter->count, sizeof(*scatter->extents));
	if (!scatter->numbers || !scatter->extents)
		return fail_memory();
	shuffle_numbers(scatter->numbers, scatter->count, random_data_seed());
	for (uint64_t i = 0; i < scatter->count; i++)
		scatter->extents[i] = (struct pinstage_extent){
			.struct_size = sizeof(struct pinstage_extent),
			.file = file,
			.buffer = scatter->fixture->buffer,
			.buffer_offset = scatter->numbers[i] * scatter->size,
			.length = scatter->size,
		};
	shuffle_numbers(scatter->numbers, scatter->count, random_data_seed());
	for (uint64_t i = 0; i < scatter->count; i++) {
		struct pinstage_extent *extent = &scatter->extents[i];

		extent->file_offset =
			scatter->numbers[extent->buffer_offset / scatter->size] * scatter->size;
	}
	return STATUS_OK;
}

static int verify_against(const struct scatter *scatter, int fd)
{
	struct fd_path path = fd_path(fd);
	const struct pinstage_field field = { .paths = (const char *[]){ path.text },
					      .path_count = 1,
					      .record_bytes = scatter->size };
	const struct pinstage_batch_field_info data = { .buffer = scatter->fixture->buffer,
							.bytes = scatter->count * scatter->size };
	struct records records;
	int status = records_open(&records, &field);

	if (!status)
		status = records_verify(&records, &data, scatter->numbers, scatter->count);
	records_close(&records);
	return status;
}

static int time_load(struct scatter *scatter, struct sample *sample)
{
	const struct fixture *fixture = scatter->fixture;
	int status = list_extents(scatter, fixture->file);

	for (int pass = sample->first ? 0 : 1; !status && pass < 2; pass++)
		status = time_extents(fixture, fixture->queue, scatter->extents, scatter->count,
				      sample);
	return status || !sample->first ? status : verify_against(scatter, fixture->fd);
}

static int save_once(const struct scatter *scatter, struct sample *sample)
{
	const struct pinstage_transfer_options options = { .struct_size = sizeof(options),
							   .route = sample->route };
	struct pinstage_transfer *transfer;
	struct resource_usage start;
	int err;

	if (fixture_fill_random(scatter->fixture, random_data_seed()))
		return STATUS_FAILED;
	start = resource_usage_now();
	err = pinstage_transfer_save(scatter->fixture->queue, scatter->extents, scatter->count,
				     &options, &transfer);
	if (!err)
		err = wait_for_transfer(transfer);
	sample->cost = resource_usage_since(start);
	return check(err);
}

/* The save that is timed overwrites cached pages, so that making them is not what is measured. */
static int time_save(struct scatter *scatter, struct sample *sample)
{
	const struct pinstage_file_options options = { .struct_size = sizeof(options),
						       .flags = PINSTAGE_FILE_WRITE,
						       .name = "a temporary file" };
	struct pinstage_file *file = NULL;
	char path[PATH_MAX];
	int fd, status = fixture_open_temporary(scatter->fixture, path, &fd, &sample->skip_reason);

	if (status || sample->skip_reason)
		return status;
	status = check(pinstage_file_wrap(fd, &options, &file));
	if (!status)
		status = list_extents(scatter, file);
	for (int pass = 0; !status && pass < 2; pass++)
		status = save_once(scatter, sample);
	if (!status && sample->first)
		status = verify_against(scatter, fd);
	pinstage_file_release(file);
	close(fd);
	return status;
}

static int time_small(const struct fixture *fixture, uint64_t size,
		      int (*time)(struct scatter *scatter, struct sample *sample),
		      struct sample *sample)
{
	struct scatter scatter = { .fixture = fixture,
				   .size = size,
				   .count = smaller(MAX_EXTENTS, fixture->bytes / size) };
	int status;

	if (!scatter.count) {
		sample->skip_reason = "there is too little for one extent";
		return STATUS_OK;
	}
	sample->operations = scatter.count;
	sample->bytes = scatter.count * size;
	status = time(&scatter, sample);
	free(scatter.extents);
	free(scatter.numbers);
	return status;
}

int measure_scatter_64(const struct fixture *fixture, struct sample *sample)
{
	return time_small(fixture, 64, time_load, sample);
}

int measure_scatter_4k(const struct fixture *fixture, struct sample *sample)
{
	return time_small(fixture, 4096, time_load, sample);
}

int measure_gather_64(const struct fixture *fixture, struct sample *sample)
{
	return time_small(fixture, 64, time_save, sample);
}

int measure_gather_4k(const struct fixture *fixture, struct sample *sample)
{
	return time_small(fixture, 4096, time_save, sample);
}
