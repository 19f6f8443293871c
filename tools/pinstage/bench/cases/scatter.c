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
	const struct rig *rig;
	uint64_t size, count;
	uint64_t *numbers;		 /* of the file's record at each place in the buffer */
	struct pinstage_extent *extents; /* in a third order */
};

static void shuffle(uint64_t *numbers, uint64_t count, uint64_t seed)
{
	for (uint64_t i = 0; i < count; i++) {
		uint64_t other = noise_next(&seed) % (i + 1);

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
	shuffle(scatter->numbers, scatter->count, noise_seed());
	for (uint64_t i = 0; i < scatter->count; i++)
		scatter->extents[i] = (struct pinstage_extent){
			.struct_size = sizeof(struct pinstage_extent),
			.file = file,
			.buffer = scatter->rig->buffer,
			.buffer_offset = scatter->numbers[i] * scatter->size,
			.length = scatter->size,
		};
	shuffle(scatter->numbers, scatter->count, noise_seed());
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
	struct records records;
	int status = records_open(&records, &field);

	if (!status)
		status = records_verify(&records, scatter->rig->buffer, scatter->numbers,
					scatter->count);
	records_close(&records);
	return status;
}

static int time_load(struct scatter *scatter, struct trial *trial)
{
	const struct rig *rig = scatter->rig;
	int status = list_extents(scatter, rig->file);

	for (int pass = trial->first ? 0 : 1; !status && pass < 2; pass++)
		status = time_extents(rig, rig->queue, scatter->extents, scatter->count, trial);
	return status || !trial->first ? status : verify_against(scatter, rig->fd);
}

static int save_once(const struct scatter *scatter, struct trial *trial)
{
	const struct pinstage_transfer_options options = { .struct_size = sizeof(options),
							   .route = trial->route };
	struct pinstage_transfer *transfer;
	struct meter start;
	int err;

	if (rig_scramble(scatter->rig, noise_seed()))
		return STATUS_FAILED;
	start = meter_now();
	err = pinstage_transfer_save(scatter->rig->queue, scatter->extents, scatter->count,
				     &options, &transfer);
	if (!err)
		err = follow_unseen(transfer);
	trial->cost = meter_since(start);
	return check(err);
}

/* The save that is timed overwrites cached pages, so that making them is not what is measured. */
static int time_save(struct scatter *scatter, struct trial *trial)
{
	const struct pinstage_file_options options = { .struct_size = sizeof(options),
						       .flags = PINSTAGE_FILE_WRITE,
						       .name = "a temporary file" };
	struct pinstage_file *file = NULL;
	char path[PATH_MAX];
	int fd, status = rig_open_scratch(scatter->rig, path, &fd, &trial->impossible);

	if (status || trial->impossible)
		return status;
	status = check(pinstage_file_wrap(fd, &options, &file));
	if (!status)
		status = list_extents(scatter, file);
	for (int pass = 0; !status && pass < 2; pass++)
		status = save_once(scatter, trial);
	if (!status && trial->first)
		status = verify_against(scatter, fd);
	pinstage_file_release(file);
	close(fd);
	return status;
}

static int time_small(const struct rig *rig, uint64_t size,
		      int (*time)(struct scatter *scatter, struct trial *trial),
		      struct trial *trial)
{
	struct scatter scatter = { .rig = rig,
				   .size = size,
				   .count = smaller(MAX_EXTENTS, rig->bytes / size) };
	int status;

	if (!scatter.count) {
		trial->impossible = "there is too little for one extent";
		return STATUS_OK;
	}
	trial->operations = scatter.count;
	trial->bytes = scatter.count * size;
	status = time(&scatter, trial);
	free(scatter.extents);
	free(scatter.numbers);
	return status;
}

int try_scatter_64(const struct rig *rig, struct trial *trial)
{
	return time_small(rig, 64, time_load, trial);
}

int try_scatter_4k(const struct rig *rig, struct trial *trial)
{
	return time_small(rig, 4096, time_load, trial);
}

int try_gather_64(const struct rig *rig, struct trial *trial)
{
	return time_small(rig, 64, time_save, trial);
}

int try_gather_4k(const struct rig *rig, struct trial *trial)
{
	return time_small(rig, 4096, time_save, trial);
}
