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

typedef int index_function(const char *const *paths, uint64_t count,
			   struct pinstage_records **records);

static PyObject *index_paths(PyObject *args, index_function *index)
{
	struct pinstage_records *records;
	const char **paths;
	PyObject *tuple;
	Py_ssize_t count;
	int err;

	paths = PyArg_ParseTuple(args, "O!", &PyTuple_Type, &tuple) ? borrow_strings(tuple) : NULL;
	if (!paths)
		return NULL;
	count = PyTuple_Size(tuple);
	WITHOUT_GIL(err = index(paths, count, &records));
	free((void *)paths);
	return err ? raise_last_error(err) : new_handle(&records_kind, records);
}

static PyObject *index_files(PyObject *Py_UNUSED(module), PyObject *args)
{
	return index_paths(args, pinstage_records_index_files);
}

static PyObject *index_megatron(PyObject *Py_UNUSED(module), PyObject *args)
{
	return index_paths(args, pinstage_records_index_megatron);
}

/* Takes the indexes, also if it fails. */
static PyObject *tuple_of_handles(struct pinstage_records **indexes, Py_ssize_t count)
{
	PyObject *tuple = PyTuple_New(count);

	for (Py_ssize_t i = 0; i < count; i++) {
		PyObject *handle = tuple ? new_handle(&records_kind, indexes[i]) : NULL;

		if (!tuple)
			pinstage_records_release(indexes[i]);
		else if (!handle || PyTuple_SetItem(tuple, i, handle))
			Py_CLEAR(tuple);
	}
	return tuple;
}

static PyObject *index_tar(PyObject *Py_UNUSED(module), PyObject *args)
{
	PyObject *shards, *wanted, *result = NULL;
	struct pinstage_records **indexes;
	const char **paths, **extensions;
	Py_ssize_t path_count, count;
	int err;

	if (!PyArg_ParseTuple(args, "O!O!", &PyTuple_Type, &shards, &PyTuple_Type, &wanted))
		return NULL;
	path_count = PyTuple_Size(shards);
	count = PyTuple_Size(wanted);
	paths = borrow_strings(shards);
	extensions = paths ? borrow_strings(wanted) : NULL;
	indexes = extensions ? allocate_array(count, sizeof(struct pinstage_records *)) : NULL;
	if (indexes) {
		WITHOUT_GIL(err = pinstage_records_index_tar(paths, path_count, extensions, count,
							     indexes));
		result = err ? raise_last_error(err) : tuple_of_handles(indexes, count);
	}
	free(indexes);
	free((void *)extensions);
	free((void *)paths);
	return result;
}

/* The library knows a record's elements only where it casts them. */
static PyObject *check_elements(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct pinstage_records_info info = { .struct_size = sizeof(info) };
	struct pinstage_records *records = NULL;
	unsigned int size;
	int err;

	if (!PyArg_ParseTuple(args, "O&I", to_records, &records, &size))
		return NULL;
	err = pinstage_records_query(records, &info);
	for (uint64_t i = 0; !err && size > 1 && i < info.count; i++)
		if (info.table[i].length % size)
			return PyErr_Format(
				PyExc_ValueError,
				"record %llu, in %s, has %llu bytes, which is not a whole "
				"number of %u-byte elements; check the dtype",
				(unsigned long long)i, info.paths[info.table[i].file],
				(unsigned long long)info.table[i].length, size);
	return none_or_error(err);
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
		{ "check_elements", check_elements, METH_VARARGS, NULL },
		{ "create_records", create_records, METH_VARARGS, NULL },
		{ "index_files", index_files, METH_VARARGS, NULL },
		{ "index_megatron", index_megatron, METH_VARARGS, NULL },
		{ "index_tar", index_tar, METH_VARARGS, NULL },
		{ "query_records", query_records, METH_O, NULL },
		{ 0 },
	};

	return PyModule_AddFunctions(module, functions) == 0;
}
