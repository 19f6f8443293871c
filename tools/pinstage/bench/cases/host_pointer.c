/* SPDX-License-Identifier: MIT */
/* A kernel between two buffers that are made from host data. */
#include "bench/cases/case.h"

#include "bench/kernel/copy.h"
#include "common/command.h"
#include "common/verify/random_data.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

struct side {
	char *data; /* pageable, and aligned as drivers want what they are to use in place */
	struct pinstage_buffer *buffer;
};

static char *map_data(uint64_t bytes)
{
	char *data = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	return data == MAP_FAILED ? NULL : data;
}

static int make_buffer(const struct rig *rig, uint64_t flags, struct side *side)
{
	struct pinstage_shape shape = { .struct_size = sizeof(shape), .width = rig->region_bytes };
	struct pinstage_memory_options options = { .struct_size = sizeof(options),
						   .flags = flags,
						   .data = side->data,
						   .data_bytes = rig->region_bytes };

	return pinstage_buffer_create(rig->device, &shape, &options, &side->buffer);
}

/* Leaves what was read back in the rig's region, and the buffers to the caller. */
static int pass_through(const struct rig *rig, uint64_t flags, struct kernel *kernel,
			struct side *from, struct side *to, struct trial *trial)
{
	struct meter start = meter_now();
	int status, err = make_buffer(rig, flags, from);

	if (!err)
		err = make_buffer(rig, flags, to);
	trial->phases.create_seconds = meter_since(start).seconds;
	if (err == -ENOMEM || err == -ENOTSUP) {
		trial->impossible = pinstage_last_error();
		return STATUS_OK;
	}
	if (err)
		return check(err);
	status = copy_run(kernel, to->buffer, (struct kernel_argument){ .buffer = from->buffer },
			  trial->bytes, &trial->phases.profiled_seconds);
	trial->cost = meter_since(start);
	if (status)
		return status;
	start = meter_now();
	err = pinstage_buffer_read(to->buffer, 0, pinstage_region_data(rig->region), trial->bytes,
				   NULL);
	trial->phases.read_seconds = meter_since(start).seconds;
	return check(err);
}

static int time_pass(const struct rig *rig, uint64_t flags, struct kernel *kernel,
		     struct side *from, struct side *to, struct trial *trial)
{
	void *back = pinstage_region_data(rig->region);
	struct meter start;
	int status;

	noise_fill(from->data, trial->bytes, noise_seed(), 0);
	memset(to->data, 0xa5, trial->bytes);
	status = copy_warm_up(kernel, rig->buffer, trial->bytes);
	if (!status)
		status = pass_through(rig, flags, kernel, from, to, trial);
	start = meter_now();
	pinstage_buffer_release(from->buffer);
	pinstage_buffer_release(to->buffer);
	trial->release_seconds = meter_since(start).seconds;
	if (!status && !trial->impossible && memcmp(back, from->data, trial->bytes) != 0)
		return fail("what a kernel copied between buffers that %s host data differs from "
			    "that data; report this as a bug",
			    flags == PINSTAGE_MEMORY_USE_HOST ? "use" : "copy");
	return status;
}

static int time_pointer(const struct rig *rig, uint64_t flags, struct trial *trial)
{
	struct side from = { 0 }, to = { 0 };
	struct kernel *kernel;
	int status = kernel_open(rig->device, &copy_source, &kernel, &trial->impossible);

	if (status || trial->impossible)
		return status;
	trial->bytes = rig->region_bytes;
	from.data = map_data(trial->bytes);
	to.data = map_data(trial->bytes);
	status = from.data && to.data ? time_pass(rig, flags, kernel, &from, &to, trial)
				      : fail_memory();
	kernel_close(kernel);
	if (from.data)
		munmap(from.data, trial->bytes);
	if (to.data)
		munmap(to.data, trial->bytes);
	return status;
}

int try_copy_host(const struct rig *rig, struct trial *trial)
{
	return time_pointer(rig, PINSTAGE_MEMORY_COPY_HOST, trial);
}

int try_use_host(const struct rig *rig, struct trial *trial)
{
	return time_pointer(rig, PINSTAGE_MEMORY_USE_HOST, trial);
}
