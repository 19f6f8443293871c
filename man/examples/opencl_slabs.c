/* SPDX-License-Identifier: MIT */
#define CL_TARGET_OPENCL_VERSION 120

#include <CL/cl.h>
#include <err.h>
#include <inttypes.h>
#include <pinstage.h>
#include <pinstage/opencl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

/* Where the kernel's compiler finds <pinstage/grid.h>. */
#ifndef INCLUDEDIR
#define INCLUDEDIR "/usr/local/include"
#endif

#define MIN_SLOTS (64 << 10)
#define MAX_SLOTS (256 << 20)

static const char *source =
	"#include <pinstage/grid.h>\n"
	"kernel void invert(global char *base,\n"
	"                   struct pinstage_grid grid)\n"
	"{\n"
	"  ulong at = PINSTAGE_GRID_AT(grid, get_global_id(0),\n"
	"                              get_global_id(1),\n"
	"                              get_global_id(2));\n"
	"  *(global ushort *)(base + at) ^= 0xffff;\n"
	"}\n";

struct job {
	struct pinstage_queue *queue;
	struct pinstage_file *input, *output;
	uint64_t header;
	struct pinstage_shape volume;
	cl_kernel kernel;
};

/* Two command-queues must not change one cl_mem at once, so each slab is
 * an allocation of its own, and not a view of a larger one. */
struct slab {
	struct pinstage_buffer *buffer;
	cl_command_queue commands;
	struct pinstage_stream *wrap;
	struct pinstage_transfer *load, *save;
};

static void check(int result)
{
	if (result < 0)
		errx(1, "%s", pinstage_last_error());
}

static void check_cl(cl_int status)
{
	if (status != CL_SUCCESS)
		errx(1, "OpenCL error %d", status);
}

static uint64_t number(const char *text, uint64_t least, uint64_t most)
{
	char *end;
	uint64_t value = strtoull(text, &end, 10);

	if (end == text || *end || value < least || value > most)
		errx(2, "%s is not from %" PRIu64 " to %" PRIu64, text,
		     least, most);
	return value;
}

static void open_job(struct job *job, char **argv)
{
	/* Every slab must come from one version of the file. */
	struct pinstage_file_options options = {
		.struct_size = sizeof(options),
		.flags = PINSTAGE_FILE_SAME_VERSION,
	};

	job->header = number(argv[2], 0, INT64_MAX);
	job->volume = (struct pinstage_shape){
		.struct_size = sizeof(job->volume),
		.element_bytes = sizeof(uint16_t),
		.width = number(argv[3], 1, INT32_MAX),
		.height = number(argv[4], 1, INT32_MAX),
		.depth = number(argv[5], 1, INT32_MAX),
	};
	check(pinstage_file_open(argv[1], &options, &job->input));
	check(pinstage_file_create(argv[7], NULL, &job->output));
}

/* The deepest slab of which two fit. */
static struct pinstage_shape fit(struct pinstage_device *device,
				 struct pinstage_shape shape,
				 uint64_t budget)
{
	struct pinstage_device_info info = {
		.struct_size = sizeof(info),
	};
	uint64_t planes;

	check(pinstage_device_query(device, &info));
	shape.row_pitch = roundup(shape.width * shape.element_bytes,
				  info.alignment);
	planes = MIN(budget / 2, info.max_buffer_bytes) /
		 shape.row_pitch / shape.height;
	if (!planes)
		errx(1, "the budget has no room for two planes");
	shape.depth = MIN(shape.depth, planes);
	return shape;
}

static cl_kernel compile(struct pinstage_device *device)
{
	char log[4096] = "";
	cl_context context;
	cl_device_id id;
	cl_program program;
	cl_kernel kernel;
	cl_int status;

	check(pinstage_device_get_opencl(device, &context, &id));
	program = clCreateProgramWithSource(context, 1, &source, NULL,
					    &status);
	check_cl(status);
	if (clBuildProgram(program, 1, &id, "-I " INCLUDEDIR, NULL,
			   NULL)) {
		clGetProgramBuildInfo(program, id, CL_PROGRAM_BUILD_LOG,
				      sizeof(log), log, NULL);
		errx(1, "the kernel does not compile: %s", log);
	}
	kernel = clCreateKernel(program, "invert", &status);
	check_cl(status);
	clReleaseProgram(program);
	return kernel;
}

static void open_slab(struct slab *slab, struct pinstage_device *device,
		      const struct pinstage_shape *shape)
{
	cl_context context;
	cl_device_id id;
	cl_int status;

	check(pinstage_buffer_create(device, shape, NULL, &slab->buffer));
	check(pinstage_device_get_opencl(device, &context, &id));
	slab->commands = clCreateCommandQueue(context, id, 0, &status);
	check_cl(status);
	check(pinstage_stream_wrap_opencl(device, slab->commands,
					  &slab->wrap));
}

static void launch(cl_kernel kernel, struct slab *slab, uint64_t planes)
{
	struct pinstage_buffer_info info = {
		.struct_size = sizeof(info),
	};
	cl_mem memory;

	check(pinstage_buffer_query(slab->buffer, &info));
	check(pinstage_buffer_get_opencl(slab->buffer, &memory));
	check_cl(clSetKernelArg(kernel, 0, sizeof(cl_mem), &memory));
	check_cl(
		clSetKernelArg(kernel, 1, sizeof(info.grid), &info.grid));
	check_cl(clEnqueueNDRangeKernel(
		slab->commands, kernel, 3, NULL,
		(size_t[]){ info.grid.width, info.grid.height, planes },
		NULL, 0, NULL, NULL));
}

static void finish(struct pinstage_transfer *transfer)
{
	if (transfer)
		check(pinstage_transfer_wait(transfer, PINSTAGE_FOREVER));
	pinstage_transfer_release(transfer);
}

/* Returns once the planes have been read. Their kernel and their save
 * go on while the other slab loads. */
static void process(struct job *job, struct slab *slab, uint64_t z,
		    uint64_t planes)
{
	struct pinstage_box box = {
		.struct_size = sizeof(box),
		.width = job->volume.width,
		.height = job->volume.height,
		.depth = planes,
		.source_z = z,
	};
	struct pinstage_extent extent = {
		.struct_size = sizeof(extent),
		.file = job->input,
		.buffer = slab->buffer,
		.file_offset = job->header,
		.file_shape = &job->volume,
		.box = &box,
	};
	struct pinstage_transfer_options order = {
		.struct_size = sizeof(order),
		.after = slab->wrap,
	};

	if (slab->save)
		check(pinstage_transfer_precede(slab->save, slab->wrap,
						PINSTAGE_FOREVER));
	finish(slab->load); /* the one of two slabs ago, long over */
	check(pinstage_transfer_load(job->queue, &extent, 1, &order,
				     &slab->load));
	check(pinstage_transfer_precede(slab->load, slab->wrap,
					PINSTAGE_FOREVER));
	launch(job->kernel, slab, planes);

	extent.file = job->output;
	extent.file_offset = 0;
	box.source_z = 0;
	box.target_z = z;
	finish(slab->save);
	check(pinstage_transfer_save(job->queue, &extent, 1, &order,
				     &slab->save));
}

static void close_slab(struct slab *slab)
{
	finish(slab->load);
	finish(slab->save);
	pinstage_buffer_release(slab->buffer);
	pinstage_stream_release(slab->wrap);
	clReleaseCommandQueue(slab->commands);
}

int main(int argc, char **argv)
{
	struct pinstage_queue_options slots = {
		.struct_size = sizeof(slots),
	};
	struct pinstage_device *device;
	struct pinstage_shape shape;
	struct slab slabs[2] = { 0 };
	struct job job;
	uint64_t budget;
	int count = 0;

	if (argc != 8)
		errx(2, "usage: opencl_slabs FILE HEADER WIDTH HEIGHT "
			"DEPTH BUDGET OUTPUT");
	budget = number(argv[6], 4 * MIN_SLOTS, INT64_MAX);
	open_job(&job, argv);

	check(pinstage_device_open("opencl", &device));
	job.kernel = compile(device);
	/* NVIDIA's driver sets aside device memory to match the slots. */
	slots.max_pinned_bytes = MIN(budget / 4, MAX_SLOTS);
	check(pinstage_queue_create(device, &slots, &job.queue));
	shape = fit(device, job.volume, budget - slots.max_pinned_bytes);
	for (int i = 0; i < 2; i++)
		open_slab(&slabs[i], device, &shape);

	for (uint64_t z = 0; z < job.volume.depth; z += shape.depth)
		process(&job, &slabs[count++ % 2], z,
			MIN(shape.depth, job.volume.depth - z));
	for (int i = 0; i < 2; i++)
		close_slab(&slabs[i]);
	check(pinstage_file_commit(job.output, PINSTAGE_FOREVER));
	printf("%d slabs of up to %" PRIu64 " planes\n", count,
	       shape.depth);

	pinstage_queue_release(job.queue);
	pinstage_file_release(job.input);
	pinstage_file_release(job.output);
	clReleaseKernel(job.kernel);
	pinstage_device_release(device);
	return 0;
}
