/* SPDX-License-Identifier: MIT */
/* Opening devices by name. */
#include "support/device/objects.h"
#include "support/device/opencl.h"
#include "support/harness/scope.h"

#include <dlfcn.h>
#include <pinstage/cuda.h>
#include <string.h>

TEST(device, its_report_names_it_in_a_way_that_opens_it_again)
{
	struct pinstage_device_info info = device_info(the_device());
	struct pinstage_device_info again = device_info(open_device(info.name));

	CHECK(on_backend(info.backend));
	CHECK(strncmp(info.name, device_under_test(), strlen(device_under_test())) == 0);
	CHECK(info.model[0] && info.numa_node >= -1 && info.max_buffer_bytes > 0);
	CHECK_LE(info.max_buffer_bytes, info.memory_bytes);
	CHECK(strcmp(again.name, info.name) == 0 && strcmp(again.model, info.model) == 0);
}

TEST(device, a_name_that_is_malformed_or_absent_is_quoted_in_the_error)
{
	static const char *const malformed[] = { "",	       "gpu",	  "cuda:",   "cuda:x",
						 "cuda:-1",    "cuda:0x", "cuda: 0", "cuda0",
						 "opencl:1.5", "hostile", "auto:0" };
	static const char *const absent[] = { "cuda:999", "opencl:999" };
	struct pinstage_device *device = NULL;

	drivers_were_used = true;
	for (size_t i = 0; i < COUNT(malformed); i++) {
		note_case("\"%s\"", malformed[i]);
		FAILS(pinstage_device_open(malformed[i], &device), EINVAL);
		MENTIONS(malformed[i]);
	}
	for (size_t i = 0; i < COUNT(absent); i++) {
		note_case("\"%s\"", absent[i]);
		FAILS(pinstage_device_open(absent[i], &device), ENODEV);
		MENTIONS(i ? "opencl" : "cuda");
	}
	/* 2^32 must not wrap round to device 0. */
	CHECK(pinstage_device_open("cuda:4294967296", &device) < 0);
	CHECK(pinstage_device_open("opencl:4294967296", &device) < 0);
	CHECK(!device);
}

TEST(device, auto_is_cuda_else_an_opencl_gpu_else_the_host)
{
	enum pinstage_backend expected = PINSTAGE_BACKEND_HOST;
	struct pinstage_device *cuda = NULL;

	drivers_were_used = true;
	if (pinstage_device_open("cuda", &cuda) == 0)
		expected = PINSTAGE_BACKEND_CUDA;
	else if (opencl_find(CL_DEVICE_TYPE_GPU))
		expected = PINSTAGE_BACKEND_OPENCL;
	own_device(cuda);
	CHECK(cuda || !on_backend(PINSTAGE_BACKEND_CUDA));
	CHECK_EQ(device_info(open_device("auto")).backend, expected);
	CHECK_EQ(device_info(open_device(NULL)).backend, expected);
}

/* Without CUDA in the build or on the machine, the lack of it may be reported first. */
static void refuse_for_cuda(int err)
{
	FAILS(err, err == -ENODEV && !on_backend(PINSTAGE_BACKEND_CUDA) ? ENODEV : EINVAL);
}

static void refuse_as_cuda(struct pinstage_device *device, struct pinstage_buffer *buffer)
{
	refuse_for_cuda(pinstage_device_get_cuda(device, &(struct CUctx_st *){ NULL }));
	refuse_for_cuda(pinstage_buffer_get_cuda(buffer, &(unsigned long long){ 0 }));
	refuse_for_cuda(pinstage_buffer_wrap_cuda(device, 4096, 1, &buffer));
	refuse_for_cuda(
		pinstage_stream_wrap_cuda(device, NULL, &(struct pinstage_stream *){ NULL }));
}

TEST(device, native_handles_of_another_back_end_are_refused)
{
	struct pinstage_buffer *buffer = alloc_buffer(the_device(), 1);
	struct pinstage_device *host = open_device("host");

	drivers_were_used = true;
	refuse_as_cuda(host, alloc_buffer(host, 1));
	if (!on_backend(PINSTAGE_BACKEND_CUDA))
		refuse_as_cuda(the_device(), buffer);
	if (!on_backend(PINSTAGE_BACKEND_OPENCL)) {
		FAILS(pinstage_device_get_opencl(the_device(), &(cl_context){ NULL }, NULL),
		      EINVAL);
		FAILS(pinstage_buffer_get_opencl(buffer, &(cl_mem){ NULL }), EINVAL);
	}
	if (!on_backend(PINSTAGE_BACKEND_HOST)) {
		FAILS(pinstage_buffer_get_host(buffer, &(void *){ NULL }), EINVAL);
		FAILS(pinstage_buffer_wrap_host(the_device(), &(char){ 0 }, 1, &buffer), EINVAL);
	}
}

TEST(device, waiting_for_everything_loads_no_driver_and_is_refused_on_opencl)
{
	const bool loaded = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);

	OK(pinstage_device_synchronize(NULL));
	CHECK_EQ(pinstage_is_pinned_cuda(&loaded), 0);
	CHECK_EQ(dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD) != NULL, loaded);
	if (on_backend(PINSTAGE_BACKEND_OPENCL))
		FAILS(pinstage_device_synchronize(the_device()), ENOTSUP);
	else
		OK(pinstage_device_synchronize(the_device()));
}
