/* SPDX-License-Identifier: MIT */
/* Memory objects on OpenCL: buffers, and what images share with them. */
#ifndef PS_DEVICE_OPENCL_MEMORY_H
#define PS_DEVICE_OPENCL_MEMORY_H

#include "device/opencl/context.h"

static inline cl_mem ps_opencl_handle(const struct ps_memory *memory)
{
	return (cl_mem)memory->native;
}

/* With no data, those that need it are left out. */
cl_mem_flags ps_opencl_flags(uint64_t ours, const void *data);

/* Takes what a clCreate function gave, and makes sure that the device has room for it. */
int ps_opencl_establish(struct pinstage_device *device, struct ps_memory *memory, cl_mem made,
			cl_int status);

/* Checks a caller's memory object for its kind and context, and reads its type and access flags. */
int ps_opencl_inspect(struct pinstage_device *device, struct ps_memory *memory,
		      cl_mem_object_type *type);

/* Notes the outermost buffer, for memory that is all of this buffer or sub-buffer. */
int ps_opencl_locate(struct pinstage_device *device, struct ps_memory *memory, cl_mem buffer);

/* A caller's object, and the buffer that it has been located in. */
int ps_opencl_retain(struct pinstage_device *device, const struct ps_memory *memory);
void ps_opencl_give_back(struct pinstage_device *device, const struct ps_memory *memory);

int ps_opencl_alloc(struct pinstage_device *device, struct ps_memory *memory,
		    const struct ps_alloc_params *params);
int ps_opencl_borrow(struct pinstage_device *device, struct ps_memory *memory);
int ps_opencl_divide(struct pinstage_device *device, struct ps_memory *memory);
void ps_opencl_release(struct pinstage_device *device, const struct ps_memory *memory);

#endif
