/* SPDX-License-Identifier: MIT */
/* Reading a DLPack capsule. It is never consumed, so it still frees what it holds. */
#include "core.h"

/* DLTensor and DLManagedTensorVersioned, as version 1 of DLPack lays them out. */
struct dlpack_tensor {
	void *data;
	int32_t device_type;
	int32_t device_id;
	int32_t rank;
	uint8_t code;
	uint8_t bits;
	uint16_t lanes;
	const int64_t *shape;
	const int64_t *strides;
	uint64_t byte_offset;
};

struct dlpack_versioned {
	uint32_t major;
	uint32_t minor;
	void *manager;
	void (*deleter)(struct dlpack_versioned *self);
	uint64_t flags;
	struct dlpack_tensor tensor;
};

static PyObject *tuple_of_signed(const int64_t *values, int32_t count)
{
	PyObject *tuple = PyTuple_New(count);

	for (int32_t i = 0; tuple && i < count; i++) {
		PyObject *number = PyLong_FromLongLong(values[i]);

		if (!number || PyTuple_SetItem(tuple, i, number))
			Py_CLEAR(tuple);
	}
	return tuple;
}

static PyObject *describe_tensor(const struct dlpack_tensor *tensor, unsigned long long flags)
{
	unsigned long long address = (uintptr_t)tensor->data + tensor->byte_offset;

	return Py_BuildValue("KNN(iii)K", address, tuple_of_signed(tensor->shape, tensor->rank),
			     tuple_of_signed(tensor->strides, tensor->strides ? tensor->rank : 0),
			     tensor->code, tensor->bits, tensor->lanes, flags);
}

static PyObject *describe_dlpack(PyObject *Py_UNUSED(module), PyObject *capsule)
{
	const struct dlpack_versioned *versioned;

	if (!PyCapsule_IsValid(capsule, "dltensor_versioned")) {
		const struct dlpack_tensor *tensor = PyCapsule_GetPointer(capsule, "dltensor");

		return tensor ? describe_tensor(tensor, 0) : NULL;
	}
	versioned = PyCapsule_GetPointer(capsule, "dltensor_versioned");
	if (versioned->major != 1)
		return PyErr_Format(PyExc_ValueError, "version %u of DLPack is not known",
				    versioned->major);
	return describe_tensor(&versioned->tensor, versioned->flags);
}

bool add_dlpack(PyObject *module)
{
	static PyMethodDef functions[] = {
		{ "describe_dlpack", describe_dlpack, METH_O, NULL },
		{ 0 },
	};

	return PyModule_AddFunctions(module, functions) == 0;
}
