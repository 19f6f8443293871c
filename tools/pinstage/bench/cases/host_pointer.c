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

static int make_buffer(const struct fixture *fixture, uint64_t flags, struct side *side)
{
	struct pinstage_shape shape = { .struct_size = sizeof(shape),
					.width = fixture->region_bytes };
	struct pinstage_memory_options options = { .struct_size = sizeof(options),
						   .flags = flags,
						   .data = side->data,
						   .data_bytes = fixture->region_bytes };

	return pinstage_buffer_create(fixture->device, &shape, &options, &side->buffer);
}

/* Leaves what was read back in the fixture's region, and the buffers to the caller. */
static int copy_by_kernel(const struct fixture *fixture, uint64_t flags, struct kernel *kernel,
			  struct side *from, struct side *to, struct sample *sample)
{
	struct resource_usage start = resource_usage_now();
	int status, err = make_buffer(fixture, flags, from);

	if (!err)
		err = make_buffer(fixture, flags, to);
	sample->phases.create_seconds = resource_usage_since(start).seconds;
	if (err == -ENOMEM || err == -ENOTSUP) {
		sample->skip_reason = pinstage_last_error();
		return STATUS_OK;
	}
	if (err)
		return check(err);
	status = copy_run(kernel, to->buffer, (struct kernel_argument){ .buffer = from->buffer },
			  sample->bytes, &sample->phases.profiled_seconds);
	sample->cost = resource_usage_since(start);
	if (status)
		return status;
	start = resource_usage_now();
	err = pinstage_buffer_read(to->buffer, 0, pinstage_region_data(fixture->region),
				   sample->bytes, NULL);
	sample->phases.read_seconds = resource_usage_since(start).seconds;
	return check(err);
}

static int time_pass(const struct fixture *fixture, uint64_t flags, struct kernel *kernel,
		     struct side *from, struct side *to, struct sample *sample)
{
	void *back = pinstage_region_data(fixture->region);
	struct resource_usage start;
	int status;

	random_data_fill(from->data, sample->bytes, random_data_seed(), 0);
	memset(to->data, 0xa5, sample->bytes);
	status = copy_warm_up(kernel, fixture->buffer, sample->bytes);
	if (!status)
		status = copy_by_kernel(fixture, flags, kernel, from, to, sample);
	start = resource_usage_now();
	pinstage_buffer_release(from->buffer);
	pinstage_buffer_release(to->buffer);
	sample->release_seconds = resource_usage_since(start).seconds;
	if (!status && !sample->skip_reason && memcmp(back, from->data, sample->bytes) != 0)
		return fail("what a kernel copied between buffers that %s host data differs from "
			    "that data; report this as a bug",
			    flags == PINSTAGE_MEMORY_USE_HOST ? "use" : "copy");
	return status;
}

static int time_pointer(const struct fixture *fixture, uint64_t flags, struct sample *sample)
{
	struct side from = { 0 }, to = { 0 };
	struct kernel *kernel;
	int status = kernel_open(fixture->device, &copy_source, &kernel, &sample->skip_reason);

	if (status || sample->skip_reason)
		return status;
	sample->bytes = fixture->region_bytes;
	from.data = map_data(sample->bytes);
	to.data = map_data(sample->bytes);
	status = from.data && to.data ? time_pass(fixture, flags, kernel, &from, &to, sample)
				      : fail_memory();
	kernel_close(kernel);
	if (from.data)
		munmap(from.data, sample->bytes);
	if (to.data)
		munmap(to.data, sample->bytes);
	return status;
}

int measure_copy_host(const struct fixture *fixture, struct sample *sample)
{
	return time_pointer(fixture, PINSTAGE_MEMORY_COPY_HOST, sample);
}

int measure_use_host(const struct fixture *fixture, struct sample *sample)
{
	return time_pointer(fixture, PINSTAGE_MEMORY_USE_HOST, sample);
}
