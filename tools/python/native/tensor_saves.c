/* SPDX-License-Identifier: MIT */
/* Saving tensors. */
#include "core.h"

struct save {
	struct pinstage_tensor_source *sources;
	uint64_t count;
	const char **metadata;
};

/* Reads the stubs' TensorSource. The source borrows from it. */
static bool parse_source(PyObject *tuple, struct pinstage_tensor_source *source)
{
	struct numbers shape, strides;

	source->struct_size = sizeof(*source);
	if (!PyArg_ParseTuple(tuple, "ysO&O&O&", &source->name, &source->dtype, to_numbers, &shape,
			      to_numbers, &strides, to_buffer, &source->buffer))
		return false;
	source->rank = shape.count;
	source->shape = shape.values;
	source->strides = strides.values;
	return true;
}

static bool parse_sources(PyObject *tuple, struct save *save)
{
	save->count = PyTuple_Size(tuple);
	save->sources = allocate_array(save->count, sizeof(*save->sources));
	for (uint64_t i = 0; save->sources && i < save->count; i++)
		if (!parse_source(PyTuple_GetItem(tuple, (Py_ssize_t)i), &save->sources[i]))
			return false;
	return save->sources != NULL;
}

static int submit_save(const struct submission *submission, void *context,
		       struct pinstage_file *draft, struct pinstage_transfer **transfer)
{
	const struct save *save = context;

	return pinstage_tensors_save(submission->queue, draft, save->sources, save->count,
				     save->metadata, &submission->options, transfer);
}

static PyObject *save_tensors(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct submission submission = { 0 };
	PyObject *sources, *metadata, *transfer = NULL;
	struct save save = { 0 };

	if (!PyArg_ParseTuple(args, "O&O&O!O", to_submission, &submission, to_output, &submission,
			      &PyTuple_Type, &sources, &metadata))
		return NULL;
	save.metadata = borrow_strings(metadata);
	if (save.metadata && parse_sources(sources, &save))
		transfer = start_transfer(&submission, submit_save, &save);
	free(save.sources);
	free(save.metadata);
	return transfer;
}

bool add_tensor_saves(PyObject *module)
{
	static PyMethodDef functions[] = {
		{ "save_tensors", save_tensors, METH_VARARGS, NULL },
		{ 0 },
	};

	return PyModule_AddFunctions(module, functions) == 0 &&
	       ADD_CONSTANT(module, FILE_FOLLOW_SYMLINKS);
}
