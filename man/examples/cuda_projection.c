/* SPDX-License-Identifier: MIT */
#include <cuda.h>
#include <err.h>
#include <inttypes.h>
#include <math.h>
#include <pinstage.h>
#include <pinstage/cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#define MAX_PLANES 2048
#define THREADS 256

/*
 * __global__ void project(cudaTextureObject_t slab, float *picture,
 *                         unsigned width, unsigned planes)
 * {
 *         unsigned y = blockIdx.x;
 *
 *         for (unsigned x = threadIdx.x; x < width; x += 256) {
 *                 float *pixel = &picture[y * width + x], top = *pixel;
 *
 *                 for (unsigned z = 0; z < planes; z++)
 *                         top = fmaxf(top, tex3D<float>(slab, x, y, z));
 *                 *pixel = top;
 *         }
 * }
 */
static const char ptx[] =
	".version 7.0\n"
	".target sm_52\n"
	".address_size 64\n"
	".visible .entry project(.param .u64 in, .param .u64 out,\n"
	"                        .param .u32 w, .param .u32 d) {\n"
	"  .reg .b64 slab, picture, at;\n"
	"  .reg .u32 width, planes, x, y, z, pixel;\n"
	"  .reg .f32 fx, fy, fz, top, voxel, unused<3>;\n"
	"  .reg .pred done;\n"
	"  ld.param.u64 slab, [in];\n"
	"  ld.param.u64 picture, [out];\n"
	"  ld.param.u32 width, [w];\n"
	"  ld.param.u32 planes, [d];\n"
	"  mov.u32 x, %tid.x;\n"
	"  mov.u32 y, %ctaid.x;\n"
	"  cvt.rn.f32.u32 fy, y;\n"
	"column:\n"
	"  setp.ge.u32 done, x, width;\n"
	"  @done ret;\n"
	"  mad.lo.u32 pixel, y, width, x;\n"
	"  mad.wide.u32 at, pixel, 4, picture;\n"
	"  ld.f32 top, [at];\n"
	"  cvt.rn.f32.u32 fx, x;\n"
	"  mov.u32 z, 0;\n"
	"plane:\n"
	"  cvt.rn.f32.u32 fz, z;\n"
	"  tex.3d.v4.f32.f32 {voxel, unused0, unused1, unused2},\n"
	"                    [slab, {fx, fy, fz, fz}];\n"
	"  max.f32 top, top, voxel;\n"
	"  add.u32 z, z, 1;\n"
	"  setp.ge.u32 done, z, planes;\n"
	"  @!done bra plane;\n"
	"  st.f32 [at], top;\n"
	"  add.u32 x, x, 256;\n"
	"  bra column;\n"
	"}\n";

struct job {
	struct pinstage_tensors *tensors;
	uint64_t index, rank, width, height, depth;
	struct pinstage_queue *queue;
	struct pinstage_image *slabs[2];
	uint64_t planes; /* in a slab */
	struct pinstage_buffer *picture;
	struct pinstage_stream *wrap;
	struct pinstage_texture *textures[2];
	CUstream stream;
	CUmodule module;
	CUfunction kernel;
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

/* Takes the finest level of an OME-Zarr image, or the only array. */
static void open_volume(struct job *job, const char *path)
{
	struct pinstage_tensor_info info = {
		.struct_size = sizeof(info),
	};

	check(pinstage_tensors_open(&path, 1, NULL, &job->tensors));
	if (pinstage_tensors_find_level(job->tensors, 0, &job->index))
		job->index = 0;
	check(pinstage_tensors_query_tensor(job->tensors, job->index,
					    &info));
	if (info.rank < 3 || !info.bytes)
		errx(1, "%s holds no volume", path);
	job->rank = info.rank;
	job->depth = info.shape[info.rank - 3];
	job->height = info.shape[info.rank - 2];
	job->width = info.shape[info.rank - 1];
}

/* Makes the deepest two slabs that fit beside the picture. A slab of
 * whole chunks has no chunk decompressed twice. */
static void create_slabs(struct job *job, struct pinstage_device *device,
			 uint64_t budget)
{
	struct pinstage_chunks_info chunks = {
		.struct_size = sizeof(chunks),
	};
	struct pinstage_image_shape shape = {
		.struct_size = sizeof(shape),
		.type = PINSTAGE_IMAGE_3D,
		.format = { PINSTAGE_ORDER_R, PINSTAGE_CHANNEL_FLOAT },
		.width = job->width,
		.height = job->height,
	};
	uint64_t room = budget / sizeof(float) / job->width / job->height;
	uint64_t planes, step;

	if (room < 5)
		errx(1, "the budget has no room for five planes");
	check(pinstage_tensors_query_chunks(job->tensors, job->index,
					    &chunks));
	step = chunks.chunk_shape[job->rank - 3];
	planes = MIN((room - 1) / 2, MAX_PLANES);
	planes -= planes > step ? planes % step : 0;
	job->planes = shape.depth = MAX(MIN(planes, job->depth), 2);
	for (int i = 0; i < 2; i++)
		check(pinstage_image_create(device, &shape, NULL,
					    &job->slabs[i]));
}

/* The load waits for the kernels that have been launched so far. Of any
 * axes of time or channel, it takes the first index. */
static struct pinstage_transfer *load_slab(struct job *job, uint64_t z)
{
	struct pinstage_image *slab = job->slabs[z / job->planes % 2];
	struct pinstage_slice slices[PINSTAGE_TENSOR_MAX_RANK] = { 0 };
	struct pinstage_tensor_target target = {
		.struct_size = sizeof(target),
		.index = job->index,
		.slices = slices,
		.buffer = pinstage_image_pixels(slab),
		.cast = "F32",
	};
	struct pinstage_transfer_options order = {
		.struct_size = sizeof(order),
		.after = job->wrap,
	};
	struct pinstage_transfer *load;
	uint64_t axis = job->rank - 3;

	for (uint64_t i = 0; i < job->rank; i++)
		slices[i].count = i < axis ? 1 : PINSTAGE_SLICE_REST;
	slices[axis].start = z;
	slices[axis].count = MIN(job->planes, job->depth - z);
	check(pinstage_tensors_load(job->queue, job->tensors, &target, 1,
				    &order, &load));
	return load;
}

static void open_kernel(struct job *job, struct pinstage_device *device)
{
	CUcontext context;

	check(pinstage_device_get_cuda(device, &context));
	check_cuda(cuCtxSetCurrent(context));
	check_cuda(cuModuleLoadData(&job->module, ptx));
	check_cuda(cuModuleGetFunction(&job->kernel, job->module,
				       "project"));
	check_cuda(cuStreamCreate(&job->stream, CU_STREAM_NON_BLOCKING));
	check(pinstage_stream_wrap_cuda(device, job->stream, &job->wrap));
	for (int i = 0; i < 2; i++)
		check(pinstage_texture_create(
			pinstage_image_pixels(job->slabs[i]), NULL,
			&job->textures[i]));
}

static void close_kernel(struct job *job)
{
	for (int i = 0; i < 2; i++)
		pinstage_texture_release(job->textures[i]);
	pinstage_stream_release(job->wrap);
	cuStreamDestroy(job->stream);
	cuModuleUnload(job->module);
}

static void launch(struct job *job, uint64_t slab, uint32_t planes)
{
	struct pinstage_buffer_info info = {
		.struct_size = sizeof(info),
	};
	CUtexObject texture;
	uint32_t width = job->width;
	void *arguments[] = { &texture, &info.grid.address, &width,
			      &planes };

	check(pinstage_texture_get_cuda(job->textures[slab], &texture));
	check(pinstage_buffer_query(job->picture, &info));
	check_cuda(cuLaunchKernel(job->kernel, job->height, 1, 1, THREADS,
				  1, 1, 0, job->stream, arguments, NULL));
}

/* One slab loads while the kernel works on the other. */
static void project(struct job *job)
{
	struct pinstage_transfer *load = load_slab(job, 0);

	for (uint64_t z = 0; z < job->depth; z += job->planes) {
		check(pinstage_transfer_wait(load, PINSTAGE_FOREVER));
		pinstage_transfer_release(load);
		if (z + job->planes < job->depth)
			load = load_slab(job, z + job->planes);
		launch(job, z / job->planes % 2,
		       MIN(job->planes, job->depth - z));
	}
}

/* The darkest pixel becomes black, and the brightest white. */
static void write_pgm(const struct job *job, const float *pixels)
{
	uint64_t count = job->width * job->height;
	double low = INFINITY, high = -INFINITY;

	for (uint64_t i = 0; i < count; i++) {
		if (!isfinite(pixels[i]))
			continue;
		low = MIN(low, pixels[i]);
		high = MAX(high, pixels[i]);
	}
	printf("P5 %" PRIu64 " %" PRIu64 " 255\n", job->width,
	       job->height);
	for (uint64_t i = 0; i < count; i++) {
		double grey = (pixels[i] - low) * 255 / (high - low);

		putchar(grey > 0 ? (int)MIN(grey, 255) : 0);
	}
	if (fflush(stdout) || ferror(stdout))
		err(1, "cannot write the picture");
}

static void make_picture(struct job *job, struct pinstage_device *device)
{
	uint64_t count = job->width * job->height;
	uint64_t bytes = count * sizeof(float);
	float *pixels = malloc(bytes);

	if (!pixels)
		errx(1, "there is no memory for the picture");
	for (uint64_t i = 0; i < count; i++)
		pixels[i] = -INFINITY;
	check(pinstage_buffer_alloc(device, bytes, &job->picture));
	check(pinstage_buffer_write(job->picture, 0, pixels, bytes,
				    NULL));
	project(job);
	check_cuda(cuStreamSynchronize(job->stream));
	check(pinstage_buffer_read(job->picture, 0, pixels, bytes, NULL));
	write_pgm(job, pixels);
	pinstage_buffer_release(job->picture);
	free(pixels);
}

int main(int argc, char **argv)
{
	struct pinstage_device *device;
	struct job job;

	if (argc != 3)
		errx(2, "usage: cuda_projection ZARR BUDGET >PGM");
	open_volume(&job, argv[1]);
	check(pinstage_device_open("cuda", &device));
	check(pinstage_queue_create(device, NULL, &job.queue));
	create_slabs(&job, device, strtoull(argv[2], NULL, 10));
	open_kernel(&job, device);
	make_picture(&job, device);
	warnx("slabs of %" PRIu64 " planes", job.planes);

	close_kernel(&job);
	for (int i = 0; i < 2; i++)
		pinstage_image_release(job.slabs[i]);
	pinstage_queue_release(job.queue);
	pinstage_tensors_release(job.tensors);
	pinstage_device_release(device);
	return 0;
}
