/* SPDX-License-Identifier: MIT */
/* This file opens tables of chunks, and has the settings and the counts of their cache. */
#include "core.h"

static int to_codecs(PyObject *tuple, void *result)
{
	struct pinstage_chunked_array *array = result;
	Py_ssize_t count = PyTuple_Size(tuple);
	struct pinstage_codec *codecs = count < 0 ? NULL : allocate_array(count, sizeof(*codecs));

	array->codecs = codecs;
	for (Py_ssize_t i = 0; codecs && i < count; i++) {
		struct pinstage_codec *codec = &codecs[array->codec_count++];

		codec->struct_size = sizeof(*codec);
		if (!PyArg_ParseTuple(PyTuple_GetItem(tuple, i), "sO&O&O&O&", &codec->name, to_u64,
				      &codec->element_bytes, to_u64, &codec->row_elements, to_u64,
				      &codec->distance, to_u64, &codec->block_bytes))
			return 0;
	}
	return codecs != NULL;
}

/* Reads the stubs' ChunkedArray. The array borrows from it, but the caller frees the codecs. */
static bool parse_array(PyObject *tuple, struct pinstage_chunked_array *array)
{
	struct numbers shape, chunk_shape, table;
	Py_ssize_t fill_bytes;

	if (!PyArg_ParseTuple(tuple, "O&sO&O&y#O&O&", to_u64, &array->flags, &array->dtype,
			      to_numbers, &shape, to_numbers, &chunk_shape, &array->fill,
			      &fill_bytes, to_codecs, array, to_numbers, &table))
		return false;
	array->rank = shape.count;
	array->shape = shape.values;
	array->chunk_shape = chunk_shape.values;
	array->chunks = (const struct pinstage_chunk *)table.values;
	array->chunk_count = table.count * sizeof(*table.values) / sizeof(*array->chunks);
	return true;
}

static PyObject *open_chunked_catalogue(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct pinstage_tensors_options options = { .struct_size = sizeof(options) };
	struct pinstage_chunked_array array = { .struct_size = sizeof(array) };
	PyObject *tuple, *description, *handle = NULL;
	struct pinstage_tensors *tensors;
	const char **paths;
	uint64_t count;
	int err;

	if (!PyArg_ParseTuple(args, "O!O&O", &PyTuple_Type, &tuple, to_u64, &options.flags,
			      &description))
		return NULL;
	count = PyTuple_Size(tuple);
	paths = borrow_strings(tuple);
	if (paths && parse_array(description, &array)) {
		WITHOUT_GIL(err = pinstage_tensors_open_chunks(paths, count, &array, &options,
							       &tensors));
		handle = err ? raise_last_error(err) : new_catalogue(tensors);
	}
	free((void *)array.codecs);
	free(paths);
	return handle;
}

static PyObject *resize_chunk_cache(PyObject *Py_UNUSED(module), PyObject *number)
{
	uint64_t budget;

	if (!to_u64(number, &budget))
		return NULL;
	WITHOUT_GIL(pinstage_chunk_cache_resize(budget));
	return new_none();
}

static PyObject *query_chunk_cache(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none))
{
	struct pinstage_chunk_cache_info info = { .struct_size = sizeof(info) };
	int err;

	WITHOUT_GIL(err = pinstage_chunk_cache_query(&info));
	if (err)
		return raise_last_error(err);
	return tuple_of_numbers(
		(uint64_t[]){ info.budget, info.bytes, info.peak_bytes, info.hits, info.decodes },
		5);
}

bool add_chunks(PyObject *module)
{
	static PyMethodDef functions[] = {
		{ "open_chunked_catalogue", open_chunked_catalogue, METH_VARARGS, NULL },
		{ "resize_chunk_cache", resize_chunk_cache, METH_O, NULL },
		{ "query_chunk_cache", query_chunk_cache, METH_NOARGS, NULL },
		{ 0 },
	};

	return PyModule_AddFunctions(module, functions) == 0 &&
	       ADD_CONSTANT(module, CHUNKS_BIG_ENDIAN) && ADD_CONSTANT(module, CHUNKS_SHORT_EDGES);
}
