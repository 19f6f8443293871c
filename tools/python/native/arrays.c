/* SPDX-License-Identifier: MIT */
/* This file has what an Array needs beyond a catalogue's loads: raw files, and ids. */
#include "core.h"

static PyObject *open_raw_catalogue(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct pinstage_tensors_options options = { .struct_size = sizeof(options) };
	struct pinstage_raw_array array = { .struct_size = sizeof(array) };
	struct pinstage_tensors *tensors;
	struct numbers shape;
	const char *path;
	int err;

	if (!PyArg_ParseTuple(args, "yO&(O&sO&O&)", &path, to_u64, &options.flags, to_u64,
			      &array.flags, &array.dtype, to_numbers, &shape, to_u64,
			      &array.offset))
		return NULL;
	array.rank = shape.count;
	array.shape = shape.values;
	WITHOUT_GIL(err = pinstage_tensors_open_raw(path, &array, &options, &tensors));
	return err ? raise_last_error(err) : new_catalogue(tensors);
}

static PyObject *sync_tensor(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct pinstage_tensors *tensors;
	uint64_t index;
	int err;

	if (!PyArg_ParseTuple(args, "O&O&", to_catalogue, &tensors, to_u64, &index))
		return NULL;
	WITHOUT_GIL(err = pinstage_tensors_sync(tensors, index));
	return none_or_error(err);
}

/* An unsigned id above INT64_MAX must not turn negative, and is out of range either way. */
static int64_t widen_id(const char *stored, int width, bool is_signed)
{
	union {
		uint8_t u8;
		uint16_t u16;
		uint32_t u32;
		uint64_t u64;
	} id = { .u64 = 0 };

	memcpy(&id, stored, (size_t)width);
	switch (width) {
	case 1:
		return is_signed ? (int64_t)(int8_t)id.u8 : (int64_t)id.u8;
	case 2:
		return is_signed ? (int64_t)(int16_t)id.u16 : (int64_t)id.u16;
	case 4:
		return is_signed ? (int64_t)(int32_t)id.u32 : (int64_t)id.u32;
	default:
		return is_signed || id.u64 <= INT64_MAX ? (int64_t)id.u64 : INT64_MAX;
	}
}

/* The narrow ids lie at the start, so widening from the end overwrites none that is still needed.
 */
static int fetch_ids(const struct memory_devices *devices, uint64_t address, int64_t *ids,
		     Py_ssize_t count, int width, bool is_signed)
{
	uint64_t bytes = (uint64_t)count * (uint64_t)width;
	struct pinstage_buffer *buffer = NULL;
	int err = wrap_memory(devices, address, bytes, &buffer);

	if (!err)
		err = pinstage_buffer_read(buffer, 0, ids, bytes, NULL);
	pinstage_buffer_release(buffer);
	while (!err && (width < 8 || !is_signed) && count--)
		ids[count] = widen_id((const char *)ids + count * width, width, is_signed);
	return err;
}

static PyObject *read_ids(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct memory_devices devices;
	int width, is_signed, err;
	PyObject *packed;
	Py_ssize_t count;
	uint64_t address;
	void *ids;

	if (!PyArg_ParseTuple(args, "O&O&nip", to_memory_devices, &devices, to_u64, &address,
			      &count, &width, &is_signed))
		return NULL;
	packed = PyBytes_FromStringAndSize(NULL, count * (Py_ssize_t)sizeof(int64_t));
	if (!packed || !count)
		return packed;
	ids = PyBytes_AsString(packed);
	WITHOUT_GIL(err = fetch_ids(&devices, address, ids, count, width, is_signed));
	if (!err)
		return packed;
	Py_DECREF(packed);
	return raise_last_error(err);
}

bool add_arrays(PyObject *module)
{
	static PyMethodDef functions[] = {
		{ "open_raw_catalogue", open_raw_catalogue, METH_VARARGS, NULL },
		{ "sync_tensor", sync_tensor, METH_VARARGS, NULL },
		{ "read_ids", read_ids, METH_VARARGS, NULL },
		{ 0 },
	};

	return PyModule_AddFunctions(module, functions) == 0 &&
	       ADD_CONSTANT(module, RAW_BIG_ENDIAN) && ADD_CONSTANT(module, RAW_AT_OFFSET) &&
	       ADD_CONSTANT(module, RAW_FORTRAN_ORDER) && ADD_CONSTANT(module, RAW_DECOMPRESS);
}
