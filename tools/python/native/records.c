/* SPDX-License-Identifier: MIT */
/* Indexes of records. */
#include "core.h"

static void release_records(void *records)
{
	pinstage_records_release(records);
}

static const struct handle_kind records_kind = { "pinstage.records", release_records };

int to_records(PyObject *handle, void *records)
{
	return handle == Py_None || from_handle(handle, &records_kind, records);
}

static PyObject *create_records(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct pinstage_records *records;
	struct numbers table;
	const char **paths;
	PyObject *tuple;
	Py_ssize_t count;
	int err;

	if (!PyArg_ParseTuple(args, "O!O&", &PyTuple_Type, &tuple, to_numbers, &table))
		return NULL;
	paths = borrow_strings(tuple);
	if (!paths)
		return NULL;
	count = PyTuple_Size(tuple);
	WITHOUT_GIL(err = pinstage_records_create(paths, count, (const void *)table.values,
						  table.count / 3, &records));
	free((void *)paths);
	return err ? raise_last_error(err) : new_handle(&records_kind, records);
}

static PyObject *query_records(PyObject *Py_UNUSED(module), PyObject *handle)
{
	struct pinstage_records_info info = { .struct_size = sizeof(info) };
	struct pinstage_records *records;
	int err;

	if (!from_handle(handle, &records_kind, &records))
		return NULL;
	err = pinstage_records_query(records, &info);
	return err ? raise_last_error(err)
		   : Py_BuildValue("Kz", (unsigned long long)info.count, info.dtype);
}

bool add_records(PyObject *module)
{
	static PyMethodDef functions[] = {
		{ "create_records", create_records, METH_VARARGS, NULL },
		{ "query_records", query_records, METH_O, NULL },
		{ 0 },
	};

	return PyModule_AddFunctions(module, functions) == 0;
}
