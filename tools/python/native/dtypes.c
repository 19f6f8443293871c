/* SPDX-License-Identifier: MIT */
/* The library's table of types. */
#include "core.h"

static PyObject *list_types(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
	struct pinstage_dtype_info info = { .struct_size = sizeof(info) };
	PyObject *list = PyList_New(0);

	for (uint64_t i = 0; list && pinstage_dtype_query_nth(i, &info) == 0; i++) {
		PyObject *type;

		type = Py_BuildValue("szKKI", info.name, info.array_name,
				     (unsigned long long)info.block_elements,
				     (unsigned long long)info.block_bytes, info.kind);
		if (!type || PyList_Append(list, type))
			Py_CLEAR(list);
		Py_XDECREF(type);
	}
	return list;
}

bool add_dtypes(PyObject *module)
{
	static PyMethodDef functions[] = {
		{ "list_types", list_types, METH_NOARGS, NULL },
		{ 0 },
	};

	return PyModule_AddFunctions(module, functions) == 0 && ADD_CONSTANT(module, DTYPE_FLOAT);
}
