/* SPDX-License-Identifier: MIT */
#define CL_TARGET_OPENCL_VERSION 120

#include <CL/cl.h>
#include <err.h>
#include <pinstage.h>
#include <pinstage/opencl.h>
#include <stdio.h>
#include <stdlib.h>

#define BLOCK 4096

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

/* Puts a load between the earlier and later commands. */
static struct pinstage_transfer *load(struct pinstage_file *file,
				      uint64_t length, cl_mem memory,
				      cl_command_queue commands)
{
	struct pinstage_extent extent = {
		.struct_size = sizeof(extent),
		.file = file,
		.length = length,
	};
	struct pinstage_transfer_options options = {
		.struct_size = sizeof(options),
	};
	struct pinstage_device *device;
	struct pinstage_queue *queue;
	struct pinstage_transfer *transfer;

	check(pinstage_buffer_wrap_opencl(NULL, memory, &extent.buffer));
	device = pinstage_buffer_device(extent.buffer);
	check(pinstage_stream_wrap_opencl(device, commands,
					  &options.after));
	check(pinstage_queue_create(device, NULL, &queue));
	check(pinstage_transfer_load(queue, &extent, 1, &options,
				     &transfer));
	check(pinstage_transfer_precede(transfer, options.after,
					PINSTAGE_FOREVER));

	/* The transfer holds what it still needs. */
	pinstage_queue_release(queue);
	pinstage_stream_release(options.after);
	pinstage_buffer_release(extent.buffer);
	return transfer;
}

int main(int argc, char **argv)
{
	struct pinstage_file_info info = { .struct_size = sizeof(info) };
	struct pinstage_file *file;
	struct pinstage_device *device;
	struct pinstage_transfer *transfer;
	cl_device_id id;
	cl_context context;
	cl_command_queue commands;
	cl_mem memory;
	cl_int status;
	size_t size;
	char *host;

	if (argc != 2)
		errx(2, "usage: opencl FILE >OUTPUT");
	check(pinstage_file_open(argv[1], NULL, &file));
	check(pinstage_file_query(file, &info));
	size = (info.bytes / BLOCK + 1) * BLOCK;
	host = malloc(size);
	if (!host)
		err(1, "malloc");

	/* Any context will do; this saves a walk over the platforms. */
	check(pinstage_device_open("opencl", &device));
	check(pinstage_device_get_opencl(device, &context, &id));
	commands = clCreateCommandQueue(context, id, 0, &status);
	check_cl(status);
	memory = clCreateBuffer(context, 0, size, NULL, &status);
	check_cl(status);

	/* Kernels would go where the fill and the read are. */
	check_cl(clEnqueueFillBuffer(commands, memory, &(char){ 0 }, 1, 0,
				     size, 0, NULL, NULL));
	transfer = load(file, info.bytes, memory, commands);
	check_cl(clEnqueueReadBuffer(commands, memory, CL_FALSE, 0, size,
				     host, 0, NULL, NULL));

	check_cl(clFinish(commands));
	check(pinstage_transfer_wait(transfer, PINSTAGE_FOREVER));
	if (fwrite(host, 1, size, stdout) != size || fflush(stdout))
		err(1, "standard output");

	pinstage_transfer_release(transfer);
	pinstage_file_release(file);
	clReleaseMemObject(memory);
	clReleaseCommandQueue(commands);
	pinstage_device_release(device);
	free(host);
	return 0;
}
