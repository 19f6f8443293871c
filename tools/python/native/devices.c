/* SPDX-License-Identifier: MIT */
/* Devices, and their queues and streams. */
#include "core.h"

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

bool add_devices(PyObject *module)
{
	static PyMethodDef functions[] = {
		{ "open_device", open_device, METH_VARARGS, NULL },
		{ "create_queue", create_queue, METH_VARARGS, NULL },
		{ "wrap_stream", wrap_stream, METH_VARARGS, NULL },
		{ "name_device_at", name_device_at, METH_O, NULL },
		{ 0 },
	};

	return PyModule_AddFunctions(module, functions) == 0 && ADD_CONSTANT(module, ENGINE_AUTO) &&
	       ADD_CONSTANT(module, ENGINE_URING) && ADD_CONSTANT(module, ENGINE_THREADS) &&
	       ADD_CONSTANT(module, QUEUE_SPARE_CPUS);
}
