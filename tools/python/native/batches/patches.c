/* SPDX-License-Identifier: MIT */
/* This file makes patches, and tells where their records are. */
#include "core.h"

static void release_patches(void *patches)
{
	pinstage_patches_release(patches);
}

static const struct handle_kind patches_kind = { "pinstage.patches", release_patches };

static int to_patches(PyObject *handle, void *patches)
{
	return from_handle(handle, &patches_kind, patches);
}

int to_records_or_patches(PyObject *handle, void *result)
{
	struct pinstage_field *field = result;

	if (PyCapsule_IsValid(handle, patches_kind.name))
		return to_patches(handle, &field->patches);
	return to_records(handle, &field->records);
}

/* Reads the stubs' PatchArray. The array borrows from it. */
static bool parse_array(PyObject *tuple, struct pinstage_patch_array *array)
{
	struct numbers slices;

	array->struct_size = sizeof(*array);
	if (!PyArg_ParseTuple(tuple, "O&O&O&", to_catalogue, &array->tensors, to_u64, &array->index,
			      to_numbers, &slices))
		return false;
	array->slices = (const struct pinstage_slice *)slices.values;
	return true;
}

static PyObject *create_patches(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct pinstage_patch_array *arrays;
	struct pinstage_patches *patches;
	PyObject *tuple, *handle = NULL;
	Py_ssize_t size, parsed = 0;
	struct numbers shape;
	uint64_t count;
	int err;

	if (!PyArg_ParseTuple(args, "O!O&O&", &PyTuple_Type, &tuple, to_numbers, &shape, to_u64,
			      &count))
		return NULL;
	size = PyTuple_Size(tuple);
	arrays = allocate_array(size, sizeof(*arrays));
	if (!arrays)
		return NULL;
	while (parsed < size && parse_array(PyTuple_GetItem(tuple, parsed), &arrays[parsed]))
		parsed++;
	if (parsed == size) {
		WITHOUT_GIL(err = pinstage_patches_create(arrays, size, shape.values, shape.count,
							  count, &patches));
		handle = err ? raise_last_error(err) : new_handle(&patches_kind, patches);
	}
	free(arrays);
	return handle;
}

static PyObject *locate_patch(PyObject *Py_UNUSED(module), PyObject *args)
{
	uint64_t seed, epoch, record, place[1 + PINSTAGE_TENSOR_MAX_RANK];
	struct pinstage_patches *patches;
	unsigned char rank;
	int err;

	if (!PyArg_ParseTuple(args, "O&bO&O&O&", to_patches, &patches, &rank, to_u64, &seed, to_u64,
			      &epoch, to_u64, &record))
		return NULL;
	err = pinstage_patches_locate(patches, seed, epoch, record, place, place + 1);
	return err ? raise_last_error(err) : tuple_of_numbers(place, 1 + (uint64_t)rank);
}

bool add_patches(PyObject *module)
{
	static PyMethodDef functions[] = {
		{ "create_patches", create_patches, METH_VARARGS, NULL },
		{ "locate_patch", locate_patch, METH_VARARGS, NULL },
		{ 0 },
	};

	return PyModule_AddFunctions(module, functions) == 0;
}
