/* SPDX-License-Identifier: MIT */
/* This file finds the levels of OME-Zarr images, and writes Zarr arrays. */
#include "core.h"

struct save {
	struct pinstage_zarr_writer *writer;
	struct pinstage_tensor_source source;
};

static PyObject *find_level(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct pinstage_tensors *tensors;
	uint64_t level, index;
	int err;

	if (!PyArg_ParseTuple(args, "O&O&", to_catalogue, &tensors, to_u64, &level))
		return NULL;
	err = pinstage_tensors_find_level(tensors, level, &index);
	if (err == -ENOENT)
		return new_none();
	return err ? raise_last_error(err) : PyLong_FromUnsignedLongLong(index);
}

static int submit_save(const struct submission *submission, void *context,
		       struct pinstage_file *Py_UNUSED(draft), struct pinstage_transfer **transfer)
{
	const struct save *save = context;

	return pinstage_zarr_save(submission->queue, save->writer, &save->source, NULL,
				  &submission->options, transfer);
}

/* The submission waits, so a failure or a Ctrl-C has ended the transfer before the release. */
static PyObject *write_array(const struct submission *submission, const char *path,
			     const struct pinstage_zarr_array *array, struct save *save)
{
	PyObject *transfer, *result = NULL;
	int err;

	WITHOUT_GIL(err = pinstage_zarr_create(path, array, &save->writer));
	if (err)
		return raise_last_error(err);
	transfer = start_transfer(submission, submit_save, save);
	if (transfer) {
		WITHOUT_GIL(err = pinstage_zarr_commit(save->writer));
		result = none_or_error(err);
		Py_DECREF(transfer);
	}
	WITHOUT_GIL(pinstage_zarr_release(save->writer));
	return result;
}

static PyObject *save_zarr(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct pinstage_zarr_array array = { .struct_size = sizeof(array) };
	struct submission submission = { 0 };
	PyObject *source, *names, *result;
	const char *path, **axes = NULL;
	struct numbers chunk_shape;
	struct save save = { 0 };

	if (!PyArg_ParseTuple(args, "O&yO(O&IiOz)", to_submission, &submission, &path, &source,
			      to_numbers, &chunk_shape, &array.compression, &array.level, &names,
			      &array.attributes) ||
	    !parse_tensor_source(source, &save.source))
		return NULL;
	if (names != Py_None) {
		axes = borrow_strings(names);
		if (!axes)
			return NULL;
	}
	array.dtype = save.source.dtype;
	array.rank = save.source.rank;
	array.shape = save.source.shape;
	array.chunk_shape = chunk_shape.values;
	array.dimension_names = axes;
	result = write_array(&submission, path, &array, &save);
	free(axes);
	return result;
}

bool add_zarr(PyObject *module)
{
	static PyMethodDef functions[] = {
		{ "find_level", find_level, METH_VARARGS, NULL },
		{ "save_zarr", save_zarr, METH_VARARGS, NULL },
		{ 0 },
	};

	return PyModule_AddFunctions(module, functions) == 0 && ADD_CONSTANT(module, ZARR_ZSTD) &&
	       ADD_CONSTANT(module, ZARR_GZIP) && ADD_CONSTANT(module, ZARR_BLOSC_LZ4) &&
	       ADD_CONSTANT(module, ZARR_BLOSC_ZSTD) && ADD_CONSTANT(module, ZARR_UNCOMPRESSED);
}
