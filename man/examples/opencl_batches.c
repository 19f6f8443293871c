/* SPDX-License-Identifier: MIT */
#define CL_TARGET_OPENCL_VERSION 120

#include <CL/cl.h>
#include <err.h>
#include <inttypes.h>
#include <pinstage.h>
#include <pinstage/opencl.h>
#include <stdio.h>

#define RECORD 4096

static const char *source =
	"kernel void add(global uint *sums, global const uchar *batch,\n"
	"                ulong bytes)\n"
	"{\n"
	"  size_t x = get_global_id(0), width = get_global_size(0);\n"
	"  for (ulong at = x; at < bytes; at += width)\n"
	"    sums[x] += batch[at];\n"
	"}\n";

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

static void launch(cl_kernel kernel, struct pinstage_batch *batch,
		   cl_command_queue commands)
{
	struct pinstage_batch_field_info info = {
		.struct_size = sizeof(info),
	};
	cl_mem memory;

	check(pinstage_batch_query_field(batch, 0, &info));
	check(pinstage_buffer_get_opencl(info.buffer, &memory));
	check_cl(clSetKernelArg(kernel, 1, sizeof(cl_mem), &memory));
	check_cl(
		clSetKernelArg(kernel, 2, sizeof(cl_ulong), &info.bytes));
	check_cl(clEnqueueNDRangeKernel(commands, kernel, 1, NULL,
					&(size_t){ RECORD }, NULL, 0,
					NULL, NULL));
}

static void run_epoch(struct pinstage_device *device, const char *path,
		      cl_kernel kernel, cl_command_queue commands)
{
	struct pinstage_field field = {
		.struct_size = sizeof(field),
		.flags = PINSTAGE_FIELD_ALLOW_TAIL,
		.paths = &path,
		.path_count = 1,
		.record_bytes = RECORD,
	};
	struct pinstage_loader_options options = {
		.struct_size = sizeof(options),
		.flags = PINSTAGE_LOADER_SHUFFLE,
		.batch_size = 64,
		.prefetch = 3,
	};
	struct pinstage_queue *queue;
	struct pinstage_loader *loader;
	struct pinstage_stream *wrap;
	struct pinstage_batch *batch;

	check(pinstage_queue_create(device, NULL, &queue));
	check(pinstage_loader_create(queue, &field, 1, &options,
				     &loader));
	check(pinstage_stream_wrap_opencl(device, commands, &wrap));
	do {
		check(pinstage_loader_next(loader, PINSTAGE_FOREVER,
					   &batch));
		if (batch)
			launch(kernel, batch, commands);
		check(pinstage_batch_put(batch, wrap));
	} while (batch);
	pinstage_stream_release(wrap);
	pinstage_loader_release(loader);
	pinstage_queue_release(queue);
}

/* Takes each record off the sums again, which must leave nothing. */
static void verify(const char *path, cl_uint *sums)
{
	unsigned char record[RECORD];
	FILE *file = fopen(path, "rb");
	uint64_t count;

	if (!file)
		err(1, "%s", path);
	for (count = 0; fread(record, RECORD, 1, file); count++)
		for (int x = 0; x < RECORD; x++)
			sums[x] -= record[x];
	fclose(file);
	for (int x = 0; x < RECORD; x++)
		if (sums[x])
			errx(1, "sum %d is off by %d", x, (int)sums[x]);
	printf("%" PRIu64 " records match\n", count);
}

int main(int argc, char **argv)
{
	struct pinstage_device *device;
	cl_uint result[RECORD] = { 0 };
	cl_context context;
	cl_device_id id;
	cl_command_queue commands;
	cl_program program;
	cl_kernel kernel;
	cl_mem sums;
	cl_int status;

	if (argc != 2)
		errx(2, "usage: opencl_batches FILE");
	check(pinstage_device_open("opencl", &device));
	check(pinstage_device_get_opencl(device, &context, &id));
	program = clCreateProgramWithSource(context, 1, &source, NULL,
					    &status);
	check_cl(status);
	check_cl(clBuildProgram(program, 1, &id, NULL, NULL, NULL));
	kernel = clCreateKernel(program, "add", &status);
	check_cl(status);
	commands = clCreateCommandQueue(context, id, 0, &status);
	check_cl(status);
	sums = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR,
			      sizeof(result), result, &status);
	check_cl(status);
	check_cl(clSetKernelArg(kernel, 0, sizeof(cl_mem), &sums));

	run_epoch(device, argv[1], kernel, commands);
	check_cl(clEnqueueReadBuffer(commands, sums, CL_TRUE, 0,
				     sizeof(result), result, 0, NULL,
				     NULL));
	verify(argv[1], result);

	clReleaseMemObject(sums);
	clReleaseCommandQueue(commands);
	clReleaseKernel(kernel);
	clReleaseProgram(program);
	pinstage_device_release(device);
	return 0;
}
