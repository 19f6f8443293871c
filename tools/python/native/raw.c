/* SPDX-License-Identifier: MIT */
/* Reading and writing boxes of bytes. */
#include "core.h"

struct extents {
	struct pinstage_extent *items;
	uint64_t count;
};

static void release_file(void *file)
{
	pinstage_file_release(file);
}

static const struct handle_kind file_kind = { "pinstage.file", release_file };

int to_file(PyObject *handle, void *file)
{
	return from_handle(handle, &file_kind, file);
}

static PyObject *open_file(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct pinstage_file_options options = { .struct_size = sizeof(options) };
	struct pinstage_file *file;
	const char *path;
	int err;

	if (!PyArg_ParseTuple(args, "yO&", &path, to_u64, &options.flags))
		return NULL;
	WITHOUT_GIL(err = pinstage_file_open(path, &options, &file));
	return err ? raise_last_error(err) : new_handle(&file_kind, file);
}

static PyObject *probe_open_file(PyObject *Py_UNUSED(module), PyObject *handle)
{
	struct pinstage_file_info info = { .struct_size = sizeof(info) };
	struct pinstage_file *file;
	const char *format;
	int err;

	if (!to_file(handle, &file))
		return NULL;
	WITHOUT_GIL(err = pinstage_file_probe(file, &format));
	if (!err)
		WITHOUT_GIL(err = pinstage_file_query(file, &info));
	if (err)
		return raise_last_error(err);
	if (info.flags & PINSTAGE_FILE_SEQUENTIAL)
		return Py_BuildValue("zO", format, Py_None);
	return Py_BuildValue("zK", format, (unsigned long long)info.bytes);
}

static PyObject *unpack_file(PyObject *Py_UNUSED(module), PyObject *handle)
{
	struct pinstage_file_info info = { .struct_size = sizeof(info) };
	struct pinstage_file *file, *original = NULL;
	int err;

	if (!to_file(handle, &file))
		return NULL;
	WITHOUT_GIL(err = pinstage_file_unpack(file, &original));
	if (!err)
		err = pinstage_file_query(original, &info);
	if (!err)
		return Py_BuildValue("NK", new_handle(&file_kind, original),
				     (unsigned long long)info.bytes);
	pinstage_file_release(original);
	return raise_last_error(err);
}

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

static int submit_read(const struct submission *submission, void *extent,
		       struct pinstage_file *Py_UNUSED(draft), struct pinstage_transfer **transfer)
{
	return pinstage_transfer_load(submission->queue, extent, 1, &submission->options, transfer);
}

static PyObject *read_extent(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct submission submission = { 0 };
	struct pinstage_extent extent;
	struct pinstage_cast cast;

	if (!PyArg_ParseTuple(args, "O&O&O&O&", to_submission, &submission, to_extent, &extent,
			      to_file, &extent.file, to_cast, &cast))
		return NULL;
	extent.cast = cast.to ? &cast : NULL;
	return start_transfer(&submission, submit_read, &extent);
}

static int submit_write(const struct submission *submission, void *context,
			struct pinstage_file *draft, struct pinstage_transfer **transfer)
{
	struct extents *extents = context;

	for (uint64_t i = 0; i < extents->count; i++)
		extents->items[i].file = draft;
	return pinstage_transfer_save(submission->queue, extents->items, extents->count,
				      &submission->options, transfer);
}

static bool parse_extents(PyObject *tuple, struct extents *extents)
{
	extents->count = PyTuple_Size(tuple);
	extents->items = allocate_array(extents->count, sizeof(*extents->items));
	for (uint64_t i = 0; extents->items && i < extents->count; i++)
		if (!to_extent(PyTuple_GetItem(tuple, (Py_ssize_t)i), &extents->items[i]))
			return false;
	return extents->items != NULL;
}

static PyObject *write_extents(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct submission submission = { 0 };
	PyObject *tuple, *transfer = NULL;
	struct extents extents = { 0 };

	if (!PyArg_ParseTuple(args, "O&O&O!", to_submission, &submission, to_output, &submission,
			      &PyTuple_Type, &tuple))
		return NULL;
	if (parse_extents(tuple, &extents))
		transfer = start_transfer(&submission, submit_write, &extents);
	free(extents.items);
	return transfer;
}

bool add_raw(PyObject *module)
{
	static PyMethodDef functions[] = {
		{ "open_file", open_file, METH_VARARGS, NULL },
		{ "probe_open_file", probe_open_file, METH_O, NULL },
		{ "unpack_file", unpack_file, METH_O, NULL },
		{ "read_extent", read_extent, METH_VARARGS, NULL },
		{ "write_extents", write_extents, METH_VARARGS, NULL },
		{ 0 },
	};

	return PyModule_AddFunctions(module, functions) == 0 &&
	       ADD_CONSTANT(module, FILE_GROWING) && ADD_CONSTANT(module, FILE_SAME_VERSION);
}
