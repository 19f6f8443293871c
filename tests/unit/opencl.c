/* SPDX-License-Identifier: MIT */
/* OpenCL drivers that are not at hand, played by putting functions in front of one that is. */
#include "device/opencl/context.h"
#include "support/harness/leaks.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <pinstage.h>
#include <pinstage/opencl.h>
#include <string.h>

#define RENDERBUFFER 7
#define WIDTH 6
#define HEIGHT 4
#define BYTES (UINT64_C(4) * WIDTH * HEIGHT)

#define SIZED(type, ...) ((struct type){ .struct_size = sizeof(struct type), __VA_ARGS__ })
#define GIVES(call, result) cr_assert_eq(call, result, "%s: %s", #call, pinstage_last_error())
#define MENTIONS(text) cr_assert(strstr(pinstage_last_error(), text), "%s", pinstage_last_error())

static struct ps_opencl_loader real;
static struct pinstage_device *device;
static int objects; /* references to memory that the library holds */

static cl_mem CL_API_CALL count_buffer(cl_context context, cl_mem_flags flags, size_t size,
				       void *data, cl_int *status)
{
	objects++;
	return real.CreateBuffer(context, flags, size, data, status);
}

static cl_mem CL_API_CALL count_image(cl_context context, cl_mem_flags flags,
				      const cl_image_format *format, const cl_image_desc *shape,
				      void *data, cl_int *status)
{
	objects++;
	return real.CreateImage(context, flags, format, shape, data, status);
}

static cl_int CL_API_CALL count_retain(cl_mem memory)
{
	objects++;
	return real.RetainMemObject(memory);
}

static cl_int CL_API_CALL count_release(cl_mem memory)
{
	objects--;
	return real.ReleaseMemObject(memory);
}

static void open_device(void)
{
	if (pinstage_device_open("opencl", &device))
		cr_skip_test("needs an OpenCL device");
	real = ps_cl;
	ps_cl.CreateBuffer = count_buffer;
	ps_cl.CreateImage = count_image;
	ps_cl.RetainMemObject = count_retain;
	ps_cl.ReleaseMemObject = count_release;
}

static void close_device(void)
{
	cr_assert_eq(objects, 0);
	pinstage_device_release(device);
}

/* A driver that makes any object, and finds that it has no room only when one is used. */
static struct shortage {
	cl_int status;
	bool in_event; /* the call succeeds, and the command fails */
	int lacking;   /* how often room must be made */
	int spare;     /* how often it can be */
	int calls;
} shortage;

static cl_int CL_API_CALL copy_buffer(cl_command_queue queue, cl_mem from, cl_mem to, size_t start,
				      size_t offset, size_t size, cl_uint waits,
				      const cl_event *after, cl_event *event)
{
	if (shortage.lacking && !shortage.in_event)
		return shortage.status;
	return real.EnqueueCopyBuffer(queue, from, to, start, offset, size, waits, after, event);
}

static cl_int CL_API_CALL copy_image(cl_command_queue queue, cl_mem from, cl_mem to,
				     const size_t *origin, const size_t *region, size_t offset,
				     cl_uint waits, const cl_event *after, cl_event *event)
{
	if (shortage.lacking && !shortage.in_event)
		return shortage.status;
	return real.EnqueueCopyImageToBuffer(queue, from, to, origin, region, offset, waits, after,
					     event);
}

static cl_int CL_API_CALL wait_for_events(cl_uint count, const cl_event *events)
{
	cl_int status = real.WaitForEvents(count, events);

	return shortage.lacking ? CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST : status;
}

static cl_int CL_API_CALL get_event_info(cl_event event, cl_event_info name, size_t size,
					 void *value, size_t *needed)
{
	cl_int status = real.GetEventInfo(event, name, size, value, needed);

	if (shortage.lacking && name == CL_EVENT_COMMAND_EXECUTION_STATUS)
		*(cl_int *)value = shortage.status;
	return status;
}

static int make_room(void *context, uint64_t bytes)
{
	cr_assert(context == &shortage && bytes == BYTES);
	cr_assert_eq(objects, 0, "the object that failed is still held");
	shortage.calls++;
	if (!shortage.spare)
		return 0;
	shortage.spare--;
	shortage.lacking--;
	return 1;
}

/* A buffer, an image, or an image with a buffer of its own, which must hold its data. */
static int allocate(int kind)
{
	uint8_t data[BYTES], result[BYTES];
	struct pinstage_memory_options options =
		SIZED(pinstage_memory_options, .flags = PINSTAGE_MEMORY_COPY_HOST, .data = data,
		      .data_bytes = BYTES);
	struct pinstage_image_shape shape = SIZED(
		pinstage_image_shape,
		.type = kind == 1 ? PINSTAGE_IMAGE_1D : PINSTAGE_IMAGE_1D_BUFFER,
		.format = { PINSTAGE_ORDER_RGBA, PINSTAGE_CHANNEL_UINT8 }, .width = BYTES / 4);
	struct pinstage_buffer *buffer = NULL;
	struct pinstage_image *image = NULL;
	int err;

	for (size_t i = 0; i < BYTES; i++)
		data[i] = (uint8_t)(i + kind);
	begin_making_image(device, kind ? shape.type : 0);
	err = kind ? pinstage_image_create(device, &shape, &options, &image)
		   : pinstage_buffer_create(device, &SIZED(pinstage_shape, .width = BYTES),
					    &options, &buffer);
	end_making_image(kind ? shape.type : 0);
	if (err)
		return err;
	GIVES(pinstage_buffer_read(kind ? pinstage_image_pixels(image) : buffer, 0, result, BYTES,
				   NULL),
	      0);
	cr_assert_arr_eq(result, data, BYTES);
	pinstage_image_release(image);
	pinstage_buffer_release(buffer);
	return 0;
}

static void run_short(cl_int status, bool in_event, int kind)
{
	shortage = (struct shortage){ status, in_event, .lacking = 2, .spare = 1 };
	GIVES(allocate(kind), -ENOMEM);
	MENTIONS("96");
	cr_assert_eq(shortage.calls, 2);
	shortage = (struct shortage){ status, in_event, .lacking = 2, .spare = 5 };
	GIVES(allocate(kind), 0);
	cr_assert_eq(shortage.calls, 2);
}

Test(opencl, a_failure_at_first_use_has_room_made_before_the_allocation_returns)
{
	open_device();
	ps_cl.EnqueueCopyBuffer = copy_buffer;
	ps_cl.EnqueueCopyImageToBuffer = copy_image;
	ps_cl.WaitForEvents = wait_for_events;
	ps_cl.GetEventInfo = get_event_info;
	GIVES(pinstage_device_on_low_memory(device, make_room, &shortage), 0);
	for (int kind = 0; kind < 3; kind++) {
		for (int in_event = 0; in_event < 2; in_event++) {
			run_short(CL_MEM_OBJECT_ALLOCATION_FAILURE, in_event, kind);
			run_short(CL_OUT_OF_RESOURCES, in_event, kind);
		}
	}
	/* No amount of room helps against another fault. */
	shortage = (struct shortage){ CL_INVALID_VALUE, .lacking = 1, .spare = 1 };
	GIVES(allocate(0), -EIO);
	cr_assert_eq(shortage.calls, 0);
	close_device();
}

static void *CL_API_CALL map_buffer(cl_command_queue queue, cl_mem memory, cl_bool blocking,
				    cl_map_flags flags, size_t offset, size_t size, cl_uint waits,
				    const cl_event *after, cl_event *event, cl_int *status)
{
	*status = shortage.status;
	if (shortage.lacking)
		return NULL;
	return real.EnqueueMapBuffer(queue, memory, blocking, flags, offset, size, waits, after,
				     event, status);
}

/* It takes the region's lock. */
static int query_and_make_room(void *region, uint64_t bytes)
{
	struct pinstage_region_info info = SIZED(pinstage_region_info, .bytes = 0);

	GIVES(pinstage_region_query(region, &info), 0);
	cr_assert_eq(bytes, info.bytes);
	return make_room(&shortage, BYTES);
}

Test(opencl, room_is_made_for_the_wrap_of_a_callers_region_but_not_for_a_pool_or_a_queue)
{
	struct pinstage_region_options attached = SIZED(pinstage_region_options, .flags = 0);
	struct pinstage_region *region, *other;
	struct pinstage_queue *queue;
	struct pinstage_pool *pool;

	open_device();
	attached.device = device;
	ps_cl.EnqueueMapBuffer = map_buffer;
	GIVES(pinstage_region_alloc(BYTES, NULL, &region), 0);
	GIVES(pinstage_device_on_low_memory(device, query_and_make_room, region), 0);
	shortage = (struct shortage){ CL_OUT_OF_RESOURCES, .lacking = 2, .spare = 2 };
	GIVES(pinstage_queue_create(device, NULL, &queue), -ENOMEM);
	GIVES(pinstage_pool_create(
		      &SIZED(pinstage_pool_options, .reserve_bytes = BYTES, .regions = &attached),
		      &pool),
	      -ENOMEM);
	cr_assert_eq(shortage.calls, 0);
	GIVES(pinstage_region_alloc(BYTES, &attached, &other), 0);
	cr_assert_eq(shortage.calls, 2);
	pinstage_region_release(other);

	shortage = (struct shortage){ CL_MEM_OBJECT_ALLOCATION_FAILURE, .lacking = 2, .spare = 1 };
	GIVES(pinstage_region_attach(region, device), -ENOMEM);
	MENTIONS("CL_MEM_OBJECT_ALLOCATION_FAILURE");
	shortage.spare = 1;
	GIVES(pinstage_region_attach(region, device), 0);
	pinstage_region_release(region);
	close_device();
}

static int waits_for_events;

static cl_int CL_API_CALL count_wait(cl_uint count, const cl_event *events)
{
	waits_for_events++;
	return real.WaitForEvents(count, events);
}

Test(opencl, an_event_is_waited_for_before_its_work_counts_as_complete)
{
	struct pinstage_region_options regions = SIZED(pinstage_region_options, .flags = 0);
	struct pinstage_pool_info info = SIZED(pinstage_pool_info, .gets = 0);
	struct pinstage_pool *pool;
	cl_event event;
	void *block;

	open_device();
	ps_cl.WaitForEvents = count_wait;
	regions.device = device;
	GIVES(pinstage_pool_create(&SIZED(pinstage_pool_options, .regions = &regions), &pool), 0);
	GIVES(pinstage_pool_get(pool, BYTES, 0, &block), 0);
	GIVES(real.EnqueueMarkerWithWaitList(ps_opencl_queue(device), 0, NULL, &event), CL_SUCCESS);
	GIVES(real.WaitForEvents(1, &event), CL_SUCCESS);
	GIVES(pinstage_pool_put_opencl(pool, block, event), 0);
	GIVES(pinstage_pool_query(pool, &info), 0);
	cr_assert(!info.used_bytes && waits_for_events == 1);
	real.ReleaseEvent(event);
	pinstage_pool_release(pool);
	close_device();
}

static cl_mem CL_API_CALL count_sub_buffer(cl_mem buffer, cl_mem_flags flags,
					   cl_buffer_create_type type, const void *range,
					   cl_int *status)
{
	objects++;
	return real.CreateSubBuffer(buffer, flags, type, range, status);
}

static cl_int CL_API_CALL copy_within_one_object(cl_command_queue queue, cl_mem from, cl_mem to,
						 size_t start, size_t offset, size_t size,
						 cl_uint waits, const cl_event *after,
						 cl_event *event)
{
	cr_assert_eq(from, to);
	return real.EnqueueCopyBuffer(queue, from, to, start, offset, size, waits, after, event);
}

Test(opencl, a_wrapped_sub_buffer_retains_its_buffer_and_is_copied_from_through_that)
{
	cl_buffer_region range = { 65536, BYTES };
	struct pinstage_buffer *whole, *part, *view;
	cl_mem memory, sub_buffer;
	char result[4];

	open_device();
	ps_cl.CreateSubBuffer = count_sub_buffer;
	ps_cl.EnqueueCopyBuffer = copy_within_one_object;
	GIVES(pinstage_buffer_alloc(device, range.origin + range.size, &whole), 0);
	GIVES(pinstage_buffer_get_opencl(whole, &memory), 0);
	sub_buffer = real.CreateSubBuffer(memory, 0, CL_BUFFER_CREATE_TYPE_REGION, &range, NULL);
	GIVES(pinstage_buffer_wrap_opencl(device, sub_buffer, &part), 0);
	real.ReleaseMemObject(sub_buffer);
	GIVES(pinstage_buffer_write(part, 0, "abc", 4, NULL), 0);
	GIVES(pinstage_buffer_copy(whole, part, &SIZED(pinstage_box, .width = 4), NULL), 0);
	GIVES(pinstage_buffer_read(whole, 0, result, 4, NULL), 0);
	cr_assert_str_eq(result, "abc");

	pinstage_buffer_release(whole);
	cr_assert_eq(objects, 2);
	GIVES(pinstage_buffer_view(
		      part, 0, NULL,
		      &SIZED(pinstage_memory_options, .flags = PINSTAGE_MEMORY_SUB_BUFFER), &view),
	      0);
	pinstage_buffer_release(part);
	pinstage_buffer_release(view);
	close_device();
}

/* A driver that may share with OpenGL, where there is one renderbuffer. */
static struct {
	const char *extensions;
	cl_context_properties properties[5];
	cl_mem_flags flags;
	int calls;
} sharing;

static cl_int answer(const void *ours, size_t bytes, size_t size, void *value, size_t *needed)
{
	if (needed)
		*needed = bytes;
	if (value && size < bytes)
		return CL_INVALID_VALUE;
	if (value)
		memcpy(value, ours, bytes);
	return CL_SUCCESS;
}

static cl_int CL_API_CALL get_device_info(cl_device_id id, cl_device_info name, size_t size,
					  void *value, size_t *needed)
{
	if (name != CL_DEVICE_EXTENSIONS)
		return real.GetDeviceInfo(id, name, size, value, needed);
	return answer(sharing.extensions, strlen(sharing.extensions) + 1, size, value, needed);
}

static cl_int CL_API_CALL get_context_info(cl_context context, cl_context_info name, size_t size,
					   void *value, size_t *needed)
{
	if (name != CL_CONTEXT_PROPERTIES)
		return real.GetContextInfo(context, name, size, value, needed);
	return answer(sharing.properties, sizeof(sharing.properties), size, value, needed);
}

static cl_mem CL_API_CALL from_renderbuffer(cl_context context, cl_mem_flags flags, cl_GLuint name,
					    cl_int *status)
{
	const cl_image_desc shape = { CL_MEM_OBJECT_IMAGE2D, .image_width = WIDTH,
				      .image_height = HEIGHT };

	sharing.calls++;
	sharing.flags = flags;
	*status = CL_INVALID_GL_OBJECT;
	if (name != RENDERBUFFER)
		return NULL;
	return count_image(context, flags, &(cl_image_format){ CL_RGBA, CL_UNORM_INT8 }, &shape,
			   NULL, status);
}

static void refuse_without_asking(const char *reason)
{
	struct pinstage_image *image;

	GIVES(pinstage_image_wrap_renderbuffer_opencl(device, RENDERBUFFER, NULL, &image),
	      -ENOTSUP);
	MENTIONS(reason);
	cr_assert_eq(sharing.calls, 0);
}

static void wrap_the_renderbuffer(void)
{
	const uint64_t flags = PINSTAGE_MEMORY_DEVICE_READ_ONLY | PINSTAGE_MEMORY_HOST_WRITE_ONLY;
	struct pinstage_image_shape shape = SIZED(pinstage_image_shape, .type = 0);
	struct pinstage_buffer_info info = SIZED(pinstage_buffer_info, .bytes = 0);
	struct pinstage_image *image;

	GIVES(pinstage_image_wrap_renderbuffer_opencl(
		      device, RENDERBUFFER, &SIZED(pinstage_memory_options, .flags = flags),
		      &image),
	      0);
	/* The extension takes the device's access alone. */
	cr_assert_eq(sharing.flags, CL_MEM_READ_ONLY);
	cr_assert_eq(objects, 1);
	GIVES(pinstage_image_query(image, &shape), 0);
	cr_assert(shape.type == PINSTAGE_IMAGE_2D && shape.width == WIDTH &&
		  shape.height == HEIGHT);
	cr_assert(shape.format.order == PINSTAGE_ORDER_RGBA &&
		  shape.format.type == PINSTAGE_CHANNEL_UNORM8);
	GIVES(pinstage_buffer_query(pinstage_image_pixels(image), &info), 0);
	cr_assert(info.flags == flags && info.bytes == BYTES);
	GIVES(pinstage_buffer_write(pinstage_image_pixels(image), 0, (char[BYTES]){ 0 }, BYTES,
				    NULL),
	      0);
	pinstage_image_release(image);
}

Test(opencl, a_renderbuffer_is_wrapped_only_where_both_device_and_context_share_with_opengl)
{
	struct pinstage_image *image;

	open_device();
	ps_cl.GetDeviceInfo = get_device_info;
	ps_cl.GetContextInfo = get_context_info;
	ps_cl.CreateFromGLRenderbuffer = from_renderbuffer;
	sharing.extensions = "cl_khr_icd cl_khr_gl_sharing_of_another_kind";
	refuse_without_asking("cl_khr_gl_sharing");
	sharing.extensions = "cl_khr_icd  cl_khr_gl_sharing cl_khr_fp64";
	sharing.properties[0] = CL_EGL_DISPLAY_KHR;
	sharing.properties[1] = 1;
	refuse_without_asking("CL_GL_CONTEXT_KHR");
	sharing.properties[2] = CL_GL_CONTEXT_KHR;
	sharing.properties[3] = 1;
	wrap_the_renderbuffer();
	GIVES(pinstage_image_wrap_renderbuffer_opencl(device, RENDERBUFFER + 1, NULL, &image),
	      -EINVAL);
	MENTIONS("renderbuffer");
	close_device();
}

static const char *version;

static cl_int CL_API_CALL get_version(cl_device_id id, cl_device_info name, size_t size,
				      void *value, size_t *needed)
{
	if (name != CL_DEVICE_VERSION)
		return real.GetDeviceInfo(id, name, size, value, needed);
	return answer(version, strlen(version) + 1, size, value, needed);
}

Test(opencl, a_device_below_version_1_2_is_refused)
{
	struct pinstage_device *other;

	open_device();
	ps_cl.GetDeviceInfo = get_version;
	version = "OpenCL 1.1 Mesa 22.3.6";
	GIVES(pinstage_device_open("opencl", &other), -ENODEV);
	MENTIONS("OpenCL 1.1;");
	version = "OpenCL 1.2 ";
	GIVES(pinstage_device_open("opencl", &other), 0);
	pinstage_device_release(other);
	close_device();
}
