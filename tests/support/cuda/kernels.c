/* SPDX-License-Identifier: MIT */
#include "support/cuda/kernels.h"

#include "support/device/shaped.h"
#include "support/device/standin.h"

#include <stdio.h>
#include <stdlib.h>

#define NAME_BYTES 32

static const char *const type_names[FETCH_TYPES] = { "f32", "s32", "u32" };

static const struct geometry {
	const char *name, *coordinates;
} geometries[] = {
	[PINSTAGE_IMAGE_1D] = { "1d", "%x" },
	[PINSTAGE_IMAGE_1D_ARRAY] = { "a1d", "%row, %x" },
	[PINSTAGE_IMAGE_2D] = { "2d", "%x, %y" },
	[PINSTAGE_IMAGE_2D_ARRAY] = { "a2d", "%plane, %x, %y, %y" },
	[PINSTAGE_IMAGE_3D] = { "3d", "%x, %y, %z, %z" },
};

/* The offsets are those of the fields of struct pinstage_grid. */
static const char stamp_ptx[] = ".visible .entry stamp(.param .align 8 .b8 grid[56])\n"
				"{\n"
				"	.reg .pred %outside;\n"
				"	.reg .u32 %word, %index;\n"
				"	.reg .u64 %at, %x, %y, %z, %field;\n"
				"	mov.u32 %index, %tid.x;\n"
				"	cvt.u64.u32 %x, %index;\n"
				"	add.u32 %word, %index, 1;\n"
				"	mov.u32 %index, %ctaid.x;\n"
				"	cvt.u64.u32 %y, %index;\n"
				"	mad.lo.u32 %word, %index, 0x400, %word;\n"
				"	mov.u32 %index, %ctaid.y;\n"
				"	cvt.u64.u32 %z, %index;\n"
				"	mad.lo.u32 %word, %index, 0x100000, %word;\n"
				"	ld.param.u64 %field, [grid+16];\n"
				"	setp.ge.u64 %outside, %x, %field;\n"
				"	ld.param.u64 %field, [grid+24];\n"
				"	setp.ge.or.u64 %outside, %y, %field, %outside;\n"
				"	ld.param.u64 %field, [grid+32];\n"
				"	setp.ge.or.u64 %outside, %z, %field, %outside;\n"
				"	@%outside ret;\n"
				"	ld.param.u64 %at, [grid];\n"
				"	ld.param.u64 %field, [grid+8];\n"
				"	mad.lo.u64 %at, %x, %field, %at;\n"
				"	ld.param.u64 %field, [grid+40];\n"
				"	mad.lo.u64 %at, %y, %field, %at;\n"
				"	ld.param.u64 %field, [grid+48];\n"
				"	mad.lo.u64 %at, %z, %field, %at;\n"
				"	ld.u32 %index, [%at];\n"
				"	add.u32 %word, %word, %index;\n"
				"	st.u32 [%at], %word;\n"
				"	ret;\n"
				"}\n";

/* Thread i fetches at point i. Points and results are both of 16 bytes. */
static const char sampler_start_ptx[] =
	"(.param .u64 object, .param .u64 points, .param .u64 results)\n"
	"{\n"
	"	.reg .u32 %thread, %row, %plane;\n"
	"	.reg .u64 %object, %from, %to;\n"
	"	.reg .f32 %x, %y, %z, %unused;\n"
	"	mov.u32 %thread, %tid.x;\n"
	"	ld.param.u64 %object, [object];\n"
	"	ld.param.u64 %from, [points];\n"
	"	ld.param.u64 %to, [results];\n"
	"	mad.wide.u32 %from, %thread, 16, %from;\n"
	"	mad.wide.u32 %to, %thread, 16, %to;\n"
	"	ld.v4.f32 {%x, %y, %z, %unused}, [%from];\n"
	"	cvt.rzi.u32.f32 %row, %y;\n"
	"	cvt.rzi.u32.f32 %plane, %z;\n";

static const char *make_name(const char *prefix, uint32_t image_type, enum fetch_type type)
{
	char *name = own_memory(NAME_BYTES);

	snprintf(name, NAME_BYTES, "%s_%s_%s", prefix, geometries[image_type].name,
		 type_names[type]);
	return name;
}

const char *reference_name(uint32_t image_type, enum fetch_type type)
{
	return make_name("reference", image_type, type);
}

static const char *sampler_name(bool by_object, uint32_t image_type, enum fetch_type type)
{
	return make_name(by_object ? "by_object" : "by_reference", image_type, type);
}

static void write_sampler(FILE *ptx, bool by_object, uint32_t image_type, enum fetch_type type)
{
	const struct geometry *geometry = &geometries[image_type];
	const char *texture = by_object ? "%object" : reference_name(image_type, type);

	if (!by_object)
		fprintf(ptx, ".global .texref %s;\n", texture);
	fprintf(ptx, ".visible .entry %s%s", sampler_name(by_object, image_type, type),
		sampler_start_ptx);
	fprintf(ptx, "	.reg .%s %%r, %%g, %%b, %%a;\n", type_names[type]);
	fprintf(ptx, "	tex.%s.v4.%s.f32 {%%r, %%g, %%b, %%a}, [%s, {%s}];\n", geometry->name,
		type_names[type], texture, geometry->coordinates);
	fprintf(ptx, "	st.v4.%s [%%to], {%%r, %%g, %%b, %%a};\n	ret;\n}\n",
		type_names[type]);
}

static char *write_ptx(void)
{
	char *text;
	size_t size;
	FILE *ptx = open_memstream(&text, &size);

	CHECK(ptx);
	fprintf(ptx, ".version 6.3\n.target sm_50\n.address_size 64\n%s", stamp_ptx);
	for (uint32_t image_type = 0; image_type < COUNT(geometries); image_type++) {
		for (int type = 0; geometries[image_type].name && type < FETCH_TYPES; type++) {
			write_sampler(ptx, true, image_type, type);
			write_sampler(ptx, false, image_type, type);
		}
	}
	CHECK_EQ(fclose(ptx), 0);
	return own(text, free);
}

static void unload(void *module)
{
	CU_HERE(ModuleUnload(module));
}

CUmodule load_kernels(void)
{
	size_t scope = scope_open();
	CUmodule module;

	CU_HERE(ModuleLoadData(&module, write_ptx()));
	scope_close(scope);
	return own(module, unload);
}

void require_kernels(void)
{
	require_cuda();
	if (standin())
		skip("needs kernels, which the stand-in cannot run");
}

static void run(CUmodule module, const char *name, const uint64_t threads[3], void **arguments)
{
	CUfunction kernel;

	CU(CtxPushCurrent(cuda_context_of(the_device())));
	CU(ModuleGetFunction(&kernel, module, name));
	CU(LaunchKernel(kernel, (unsigned)threads[1], (unsigned)threads[2], 1, (unsigned)threads[0],
			1, 1, 0, NULL, arguments, NULL));
	CU(CtxSynchronize());
	CU(CtxPopCurrent(&(CUcontext){ NULL }));
}

union fetched *run_sampler(CUmodule module, uint32_t image_type, enum fetch_type type,
			   const CUtexObject *object, CUdeviceptr points, CUdeviceptr results)
{
	size_t size = sizeof(union fetched) * 4 * SAMPLER_POINTS;
	CUtexObject handle = object ? *object : 0;

	CU_HERE(MemsetD8Async(results, GUARD, size, NULL));
	run(module, sampler_name(object != NULL, image_type, type),
	    (uint64_t[]){ SAMPLER_POINTS, 1, 1 }, (void *[]){ &handle, &points, &results });
	return (union fetched *)cuda_read(cuda_context_of(the_device()), results, size);
}

void run_stamp(CUmodule module, struct pinstage_grid grid)
{
	run(module, "stamp", (uint64_t[]){ grid.width + 3, grid.height + 2, grid.depth + 1 },
	    (void *[]){ &grid });
}
