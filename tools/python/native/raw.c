/* SPDX-License-Identifier: MIT */
/* Reading and writing one box of bytes. */
#include "core.h"

struct raw_read {
	const char *path;
	struct pinstage_extent extent;
};

static int to_extent(PyObject *tuple, void *result)
{
	struct pinstage_extent *extent = result;

	*extent = (struct pinstage_extent){ .struct_size = sizeof(*extent) };
	return PyArg_ParseTuple(tuple, "O&O&O&(O&O&O&)(O&O&O&)", to_buffer, &extent->buffer, to_u64,
				&extent->file_offset, to_u64, &extent->length, to_u64,
				&extent->rows, to_u64, &extent->file_row_stride, to_u64,
				&extent->buffer_row_stride, to_u64, &extent->planes, to_u64,
				&extent->file_plane_stride, to_u64, &extent->buffer_plane_stride);
}

static int submit_read(const struct submission *submission, void *context,
		       struct pinstage_file *Py_UNUSED(draft), struct pinstage_transfer **transfer)
{
	struct raw_read *request = context;
	int err = pinstage_file_open(request->path, NULL, &request->extent.file);

	if (!err)
		err = pinstage_transfer_load(submission->queue, &request->extent, 1,
					     &submission->options, transfer);
	pinstage_file_release(request->extent.file);
	return err;
}

static PyObject *read_extent(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct submission submission = { 0 };
	struct raw_read request;

	if (!PyArg_ParseTuple(args, "O&yO&", to_submission, &submission, &request.path, to_extent,
			      &request.extent))
		return NULL;
	return start_transfer(&submission, submit_read, &request);
}

static int submit_write(const struct submission *submission, void *context,
			struct pinstage_file *draft, struct pinstage_transfer **transfer)
{
	struct pinstage_extent *extent = context;

	extent->file = draft;
	return pinstage_transfer_save(submission->queue, extent, 1, &submission->options, transfer);
}

static PyObject *write_extent(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct submission submission = { 0 };
	struct pinstage_extent extent;

	if (!PyArg_ParseTuple(args, "O&O&O&", to_submission, &submission, to_output, &submission,
			      to_extent, &extent))
		return NULL;
	return start_transfer(&submission, submit_write, &extent);
}

bool add_raw(PyObject *module)
{
	static PyMethodDef functions[] = {
		{ "read_extent", read_extent, METH_VARARGS, NULL },
		{ "write_extent", write_extent, METH_VARARGS, NULL },
		{ 0 },
	};

	return PyModule_AddFunctions(module, functions) == 0;
}
