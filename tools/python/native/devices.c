/* SPDX-License-Identifier: MIT */
/* Devices, and their queues and streams. */
#include "core.h"

#include <dlfcn.h>

static void release_device(void *device)
{
	pinstage_device_release(device);
}

static void release_queue(void *queue)
{
	pinstage_queue_release(queue);
}

static void release_stream(void *stream)
{
	pinstage_stream_release(stream);
}

static const struct handle_kind device_kind = { "pinstage.device", release_device };
static const struct handle_kind queue_kind = { "pinstage.queue", release_queue };
static const struct handle_kind stream_kind = { "pinstage.stream", release_stream };

int to_device(PyObject *handle, void *device)
{
	*(struct pinstage_device **)device = NULL;
	return handle == Py_None || from_handle(handle, &device_kind, device);
}

int to_queue(PyObject *handle, void *queue)
{
	return from_handle(handle, &queue_kind, queue);
}

int to_stream(PyObject *handle, void *stream)
{
	*(struct pinstage_stream **)stream = NULL;
	return handle == Py_None || from_handle(handle, &stream_kind, stream);
}

static PyObject *open_device(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct pinstage_device *device;
	const char *name;
	int err;

	if (!PyArg_ParseTuple(args, "s", &name))
		return NULL;
	WITHOUT_GIL(err = pinstage_device_open(name, &device));
	return err ? raise_last_error(err) : new_handle(&device_kind, device);
}

static PyObject *create_queue(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct pinstage_queue_options options = { .struct_size = sizeof(options) };
	struct pinstage_device *device;
	struct pinstage_queue *queue;
	int err;

	if (!PyArg_ParseTuple(args, "O&O&I(O&II)", to_device, &device, to_u64, &options.flags,
			      &options.processes, to_u64, &options.max_pinned_bytes,
			      &options.max_lanes, &options.engine))
		return NULL;
	WITHOUT_GIL(err = pinstage_queue_create(device, &options, &queue));
	return err ? raise_last_error(err) : new_handle(&queue_kind, queue);
}

static PyObject *wrap_stream(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct pinstage_device *device;
	struct pinstage_stream *stream;
	uint64_t native;
	int err;

	if (!PyArg_ParseTuple(args, "O&O&", to_device, &device, to_u64, &native))
		return NULL;
	WITHOUT_GIL(err = pinstage_stream_wrap_cuda(device, (void *)(uintptr_t)native, &stream));
	return err ? raise_last_error(err) : new_handle(&stream_kind, stream);
}

static int query_device_at(uint64_t address, struct pinstage_device_info *info)
{
	struct pinstage_buffer *buffer = NULL;
	int err = pinstage_buffer_wrap_cuda(NULL, address, 1, &buffer);

	if (!err)
		err = pinstage_device_query(pinstage_buffer_device(buffer), info);
	pinstage_buffer_release(buffer);
	return err;
}

static PyObject *name_device_at(PyObject *Py_UNUSED(module), PyObject *number)
{
	struct pinstage_device_info info = { .struct_size = sizeof(info) };
	uint64_t address;
	int err;

	if (!to_u64(number, &address))
		return NULL;
	WITHOUT_GIL(err = query_device_at(address, &info));
	return err ? raise_last_error(err) : PyUnicode_FromString(info.name);
}

static PyObject *synchronize(PyObject *Py_UNUSED(module), PyObject *handle)
{
	struct pinstage_device *device;
	int err;

	if (!to_device(handle, &device))
		return NULL;
	WITHOUT_GIL(err = pinstage_device_synchronize(device));
	return none_or_error(err);
}

static int submit_nothing(const struct submission *submission, void *Py_UNUSED(context),
			  struct pinstage_file *Py_UNUSED(draft),
			  struct pinstage_transfer **transfer)
{
	return pinstage_transfer_load(submission->queue, NULL, 0, &submission->options, transfer);
}

/* An empty transfer ends as soon as it may start, and Ctrl-C can end the wait for it. */
static PyObject *wait_for_stream(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct submission submission = { .options = { .struct_size = sizeof(submission.options) },
					 .kept = Py_None,
					 .waits = true };
	PyObject *transfer;

	if (!PyArg_ParseTuple(args, "O&O&", to_queue, &submission.queue, to_stream,
			      &submission.options.after))
		return NULL;
	transfer = start_transfer(&submission, submit_nothing, NULL);
	if (!transfer)
		return NULL;
	Py_DECREF(transfer);
	return new_none();
}

static PyObject *is_pinned(PyObject *Py_UNUSED(module), PyObject *number)
{
	uint64_t address;
	int result;

	if (!to_u64(number, &address))
		return NULL;
	WITHOUT_GIL(result = pinstage_is_pinned_cuda((void *)(uintptr_t)address));
	return result < 0 ? raise_last_error(result) : PyBool_FromLong(result);
}

/* Gives a bit for each ordinal. Opening a device in order to ask would make its context. */
static uint64_t find_active_gpus(void *driver)
{
	int (*count_devices)(int *) = dlsym(driver, "cuDeviceGetCount");
	int (*get_device)(int *, int) = dlsym(driver, "cuDeviceGet");
	int (*get_state)(int, unsigned int *, int *) = dlsym(driver, "cuDevicePrimaryCtxGetState");
	uint64_t gpus = 0;
	int count;

	if (!count_devices || !get_device || !get_state || count_devices(&count))
		return 0;
	for (int ordinal = 0; ordinal < count && ordinal < 64; ordinal++) {
		unsigned int flags;
		int device, active;

		if (!get_device(&device, ordinal) && !get_state(device, &flags, &active) && active)
			gpus |= UINT64_C(1) << ordinal;
	}
	return gpus;
}

static PyObject *list_active_gpus(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none))
{
	void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL | RTLD_NOLOAD);
	uint64_t gpus = 0, ordinals[64], count = 0;

	if (driver)
		WITHOUT_GIL(gpus = find_active_gpus(driver), dlclose(driver));
	for (; gpus; gpus &= gpus - 1)
		ordinals[count++] = (uint64_t)__builtin_ctzll(gpus);
	return tuple_of_numbers(ordinals, count);
}

bool add_devices(PyObject *module)
{
	static PyMethodDef functions[] = {
		{ "open_device", open_device, METH_VARARGS, NULL },
		{ "create_queue", create_queue, METH_VARARGS, NULL },
		{ "wrap_stream", wrap_stream, METH_VARARGS, NULL },
		{ "name_device_at", name_device_at, METH_O, NULL },
		{ "synchronize", synchronize, METH_O, NULL },
		{ "wait_for_stream", wait_for_stream, METH_VARARGS, NULL },
		{ "is_pinned", is_pinned, METH_O, NULL },
		{ "list_active_gpus", list_active_gpus, METH_NOARGS, NULL },
		{ 0 },
	};

	return PyModule_AddFunctions(module, functions) == 0 && ADD_CONSTANT(module, ENGINE_AUTO) &&
	       ADD_CONSTANT(module, ENGINE_URING) && ADD_CONSTANT(module, ENGINE_THREADS) &&
	       ADD_CONSTANT(module, QUEUE_SPARE_CPUS);
}
