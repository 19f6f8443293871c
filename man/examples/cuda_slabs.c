/* SPDX-License-Identifier: MIT */
#include <cuda.h>
#include <err.h>
#include <inttypes.h>
#include <pinstage.h>
#include <pinstage/cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#define THREADS 256
#define MAX_GRID_Y 65535

/*
 * __global__ void invert(struct pinstage_grid grid)
 * {
 *         uint64_t y = blockIdx.x, z = blockIdx.y;
 *
 *         for (uint64_t x = threadIdx.x; x < grid.width; x += 256)
 *                 *(uint16_t *)PINSTAGE_GRID_AT(grid, x, y, z) ^= 0xffff;
 * }
 */
static const char ptx[] =
	".version 7.0\n"
	".target sm_52\n"
	".address_size 64\n"
	".visible .entry invert(.param .align 8 .b8 grid[56]) {\n"
	"  .reg .b64 row, size, width, pitch, x, y, z, at;\n"
	"  .reg .b16 voxel;\n"
	"  .reg .pred done;\n"
	"  cvt.u64.u32 x, %tid.x;\n"
	"  cvt.u64.u32 y, %ctaid.x;\n"
	"  cvt.u64.u32 z, %ctaid.y;\n"
	"  ld.param.u64 row, [grid];\n"
	"  ld.param.u64 size, [grid+8];\n"
	"  ld.param.u64 width, [grid+16];\n"
	"  ld.param.u64 pitch, [grid+40];\n"
	"  mad.lo.u64 row, y, pitch, row;\n"
	"  ld.param.u64 pitch, [grid+48];\n"
	"  mad.lo.u64 row, z, pitch, row;\n"
	"next:\n"
	"  setp.ge.u64 done, x, width;\n"
	"  @done ret;\n"
	"  mad.lo.u64 at, x, size, row;\n"
	"  ld.u16 voxel, [at];\n"
	"  not.b16 voxel, voxel;\n"
	"  st.u16 [at], voxel;\n"
	"  add.u64 x, x, 256;\n"
	"  bra next;\n"
	"}\n";

struct job {
	struct pinstage_queue *queue;
	struct pinstage_file *input, *output;
	uint64_t header;
	struct pinstage_shape volume;
	CUfunction kernel;
};

/* With a stream each, a load need not wait for the other's kernel. */
struct slab {
	struct pinstage_buffer *buffer;
	CUstream stream;
	struct pinstage_stream *wrap;
	struct pinstage_transfer *load, *save;
};

static void check(int result)
{
	if (result < 0)
		errx(1, "%s", pinstage_last_error());
}

static void check_cuda(CUresult result)
{
	if (result != CUDA_SUCCESS)
		errx(1, "CUDA error %d", result);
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
	planes = budget / 2 / shape.row_pitch / shape.height;
	if (!planes)
		errx(1, "the budget has no room for two planes");
	shape.depth = MIN(shape.depth, MIN(planes, MAX_GRID_Y));
	return shape;
}

static void open_slab(struct slab *slab, struct pinstage_device *device,
		      const struct pinstage_shape *shape)
{
	check(pinstage_buffer_create(device, shape, NULL, &slab->buffer));
	check_cuda(cuStreamCreate(&slab->stream, CU_STREAM_NON_BLOCKING));
	check(pinstage_stream_wrap_cuda(device, slab->stream,
					&slab->wrap));
}

static void launch(CUfunction kernel, struct slab *slab, uint64_t planes)
{
	struct pinstage_buffer_info info = {
		.struct_size = sizeof(info),
	};
	void *arguments[] = { &info.grid };

	check(pinstage_buffer_query(slab->buffer, &info));
	check_cuda(cuLaunchKernel(kernel, info.grid.height, planes, 1,
				  THREADS, 1, 1, 0, slab->stream,
				  arguments, NULL));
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
	cuStreamDestroy(slab->stream);
}

int main(int argc, char **argv)
{
	struct pinstage_device *device;
	struct pinstage_shape shape;
	struct slab slabs[2] = { 0 };
	struct job job;
	CUcontext context;
	CUmodule module;
	uint64_t budget;
	int count = 0;

	if (argc != 8)
		errx(2,
		     "usage: cuda_slabs FILE HEADER WIDTH HEIGHT DEPTH "
		     "BUDGET OUTPUT");
	budget = number(argv[6], 1, INT64_MAX);
	open_job(&job, argv);

	check(pinstage_device_open("cuda", &device));
	check(pinstage_device_get_cuda(device, &context));
	check_cuda(cuCtxSetCurrent(context));
	check_cuda(cuModuleLoadData(&module, ptx));
	check_cuda(cuModuleGetFunction(&job.kernel, module, "invert"));
	check(pinstage_queue_create(device, NULL, &job.queue));
	shape = fit(device, job.volume, budget);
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
	cuModuleUnload(module);
	pinstage_device_release(device);
	return 0;
}
