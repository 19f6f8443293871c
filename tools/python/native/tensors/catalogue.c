/* SPDX-License-Identifier: MIT */
/* The catalogue of tensor files: opening it, and what it says of tensors and metadata. */
#include "core.h"

#include <fnmatch.h>

static void release_catalogue(void *tensors)
{
	pinstage_tensors_release(tensors);
}

static const struct handle_kind catalogue_kind = { "pinstage.catalogue", release_catalogue };

PyObject *new_catalogue(struct pinstage_tensors *tensors)
{
	return new_handle(&catalogue_kind, tensors);
}

int to_catalogue(PyObject *handle, void *tensors)
{
	return from_handle(handle, &catalogue_kind, tensors);
}

static PyObject *open_catalogue(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct pinstage_tensors_options options = { .struct_size = sizeof(options) };
	struct pinstage_tensors *tensors;
	const char **paths;
	PyObject *tuple;
	uint64_t count;
	int err;

	if (!PyArg_ParseTuple(args, "OO&y", &tuple, to_u64, &options.flags, &options.variant))
		return NULL;
	if (!*options.variant)
		options.variant = NULL;
	paths = borrow_strings(tuple);
	if (!paths)
		return NULL;
	count = PyTuple_Size(tuple);
	WITHOUT_GIL(err = pinstage_tensors_open(paths, count, &options, &tensors));
	free(paths);
	return err ? raise_last_error(err) : new_catalogue(tensors);
}

/* Reads the stubs' EmbeddedFile. The file borrows from it. */
static bool parse_embedded_file(PyObject *tuple, struct pinstage_embedded_file *file)
{
	file->struct_size = sizeof(*file);
	return PyArg_ParseTuple(tuple, "yO&O&", &file->path, to_u64, &file->offset, to_u64,
				&file->bytes);
}

static PyObject *open_embedded_catalogue(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct pinstage_embedded_file *files;
	struct pinstage_tensors *tensors;
	PyObject *tuple, *result = NULL;
	Py_ssize_t count, parsed = 0;
	int err;

	if (!PyArg_ParseTuple(args, "O!", &PyTuple_Type, &tuple))
		return NULL;
	count = PyTuple_Size(tuple);
	files = allocate_array(count, sizeof(*files));
	if (!files)
		return NULL;
	while (parsed < count &&
	       parse_embedded_file(PyTuple_GetItem(tuple, parsed), &files[parsed]))
		parsed++;
	if (parsed == count) {
		WITHOUT_GIL(err = pinstage_tensors_open_embedded(files, count, NULL, &tensors));
		result = err ? raise_last_error(err) : new_catalogue(tensors);
	}
	free(files);
	return result;
}

static PyObject *query_catalogue(PyObject *Py_UNUSED(module), PyObject *handle)
{
	struct pinstage_tensors_info info = { .struct_size = sizeof(info) };
	struct pinstage_tensors *tensors;
	int err;

	if (!to_catalogue(handle, &tensors))
		return NULL;
	err = pinstage_tensors_query(tensors, &info);
	if (err)
		return raise_last_error(err);
	return tuple_of_numbers((uint64_t[]){ info.format, info.count, info.metadata_count }, 3);
}

bool query_tensor(const struct pinstage_tensors *tensors, PyObject *number,
		  struct pinstage_tensor_info *info)
{
	uint64_t index;
	int err;

	if (!to_u64(number, &index))
		return false;
	*info = (struct pinstage_tensor_info){ .struct_size = sizeof(*info) };
	err = pinstage_tensors_query_tensor(tensors, index, info);
	if (err)
		raise_last_error(err);
	return !err;
}

static PyObject *get_name(const struct pinstage_tensor_info *info)
{
	return decode_text(info->name, strlen(info->name));
}

static PyObject *get_size(const struct pinstage_tensor_info *info)
{
	return PyLong_FromUnsignedLongLong(info->bytes);
}

static PyObject *get_dtype(const struct pinstage_tensor_info *info)
{
	return decode_text(info->dtype, strlen(info->dtype));
}

static PyObject *get_flags(const struct pinstage_tensor_info *info)
{
	return PyLong_FromUnsignedLongLong(info->flags);
}

static PyObject *describe_tensor(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct pinstage_tensor_info info;
	struct pinstage_tensors *tensors;
	PyObject *number;

	if (!PyArg_ParseTuple(args, "O&O", to_catalogue, &tensors, &number) ||
	    !query_tensor(tensors, number, &info))
		return NULL;
	return Py_BuildValue(
		"NyNKKK", get_name(&info), info.dtype, tuple_of_numbers(info.shape, info.rank),
		(unsigned long long)info.flags, (unsigned long long)info.block_elements,
		(unsigned long long)info.block_bytes);
}

static PyObject *locate_tensor(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct pinstage_tensor_info info;
	struct pinstage_tensors *tensors;
	PyObject *number;

	if (!PyArg_ParseTuple(args, "O&O", to_catalogue, &tensors, &number) ||
	    !query_tensor(tensors, number, &info))
		return NULL;
	return Py_BuildValue("KKN", (unsigned long long)info.file, (unsigned long long)info.offset,
			     tuple_of_numbers(info.strides, info.rank));
}

/* Gives a list with one property of each tensor whose number is in the arguments. */
static PyObject *list_property(PyObject *args,
			       PyObject *(*get)(const struct pinstage_tensor_info *))
{
	struct pinstage_tensor_info info;
	struct pinstage_tensors *tensors;
	PyObject *numbers, *list;

	if (!PyArg_ParseTuple(args, "O&O", to_catalogue, &tensors, &numbers))
		return NULL;
	list = PySequence_List(numbers);
	for (Py_ssize_t i = 0; list && i < PyList_Size(list); i++) {
		PyObject *property =
			query_tensor(tensors, PyList_GetItem(list, i), &info) ? get(&info) : NULL;

		if (!property || PyList_SetItem(list, i, property))
			Py_CLEAR(list);
	}
	return list;
}

static PyObject *list_names(PyObject *Py_UNUSED(module), PyObject *args)
{
	return list_property(args, get_name);
}

static PyObject *list_sizes(PyObject *Py_UNUSED(module), PyObject *args)
{
	return list_property(args, get_size);
}

static PyObject *list_dtypes(PyObject *Py_UNUSED(module), PyObject *args)
{
	return list_property(args, get_dtype);
}

static PyObject *list_flags(PyObject *Py_UNUSED(module), PyObject *args)
{
	return list_property(args, get_flags);
}

static PyObject *raise_lookup_error(int err)
{
	const char *sentence = pinstage_last_error();
	PyObject *text;

	if (err != -ENOENT)
		return raise_error(err, sentence);
	text = PyUnicode_DecodeUTF8(sentence, (Py_ssize_t)strlen(sentence), "backslashreplace");
	if (text)
		PyErr_SetObject(PyExc_KeyError, text);
	Py_XDECREF(text);
	return NULL;
}

static PyObject *find_tensor(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct pinstage_tensors *tensors;
	const char *name;
	uint64_t index;
	int err;

	if (!PyArg_ParseTuple(args, "O&y", to_catalogue, &tensors, &name))
		return NULL;
	err = pinstage_tensors_find(tensors, name, &index);
	return err ? raise_lookup_error(err) : PyLong_FromUnsignedLongLong(index);
}

static PyObject *list_matches(const struct pinstage_tensors *tensors, const char *const *patterns,
			      uint64_t pattern_count, uint64_t count)
{
	struct pinstage_tensor_target *targets = allocate_array(count, sizeof(*targets));
	PyObject *list;
	int err;

	if (!targets)
		return NULL;
	targets->struct_size = sizeof(*targets);
	WITHOUT_GIL(
		err = pinstage_tensors_select(tensors, patterns, pattern_count, targets, &count));
	list = err ? raise_lookup_error(err) : PyList_New((Py_ssize_t)count);
	for (uint64_t i = 0; list && i < count; i++) {
		PyObject *number = PyLong_FromUnsignedLongLong(targets[i].index);

		if (!number || PyList_SetItem(list, (Py_ssize_t)i, number))
			Py_CLEAR(list);
	}
	free(targets);
	return list;
}

static PyObject *select_tensors(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct pinstage_tensors *tensors;
	PyObject *tuple, *list;
	const char **patterns;
	uint64_t room, index;

	if (!PyArg_ParseTuple(args, "O&OO&", to_catalogue, &tensors, &tuple, to_u64, &room))
		return NULL;
	patterns = borrow_strings(tuple);
	if (!patterns)
		return NULL;
	/* Callers ask for each of many names alone, so a name must not cost a pass over all. */
	if (PyTuple_Size(tuple) == 1 && !pinstage_tensors_find(tensors, patterns[0], &index))
		list = Py_BuildValue("[K]", (unsigned long long)index);
	else
		list = list_matches(tensors, patterns, PyTuple_Size(tuple), room);
	free(patterns);
	return list;
}

static PyObject *filter_tensors(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct pinstage_tensor_info info;
	struct pinstage_tensors *tensors;
	PyObject *numbers, *list;
	const char *glob;

	if (!PyArg_ParseTuple(args, "O&yO!", to_catalogue, &tensors, &glob, &PyList_Type, &numbers))
		return NULL;
	list = PyList_New(0);
	for (Py_ssize_t i = 0; list && i < PyList_Size(numbers); i++) {
		PyObject *number = PyList_GetItem(numbers, i);

		if (!query_tensor(tensors, number, &info) ||
		    (fnmatch(glob, info.name, 0) == 0 && PyList_Append(list, number)))
			Py_CLEAR(list);
	}
	return list;
}

static PyObject *describe_metadata(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct pinstage_metadata_info info = { .struct_size = sizeof(info) };
	struct pinstage_tensors *tensors;
	uint64_t index;
	int err;

	if (!PyArg_ParseTuple(args, "O&O&", to_catalogue, &tensors, to_u64, &index))
		return NULL;
	err = pinstage_tensors_query_metadata(tensors, index, &info);
	if (err)
		return raise_last_error(err);
	return Py_BuildValue("NNK", decode_text(info.key, strlen(info.key)),
			     decode_text(info.value, info.value_bytes),
			     (unsigned long long)info.flags);
}

bool add_catalogue(PyObject *module)
{
	static PyMethodDef functions[] = {
		{ "open_catalogue", open_catalogue, METH_VARARGS, NULL },
		{ "open_embedded_catalogue", open_embedded_catalogue, METH_VARARGS, NULL },
		{ "query_catalogue", query_catalogue, METH_O, NULL },
		{ "describe_tensor", describe_tensor, METH_VARARGS, NULL },
		{ "locate_tensor", locate_tensor, METH_VARARGS, NULL },
		{ "describe_metadata", describe_metadata, METH_VARARGS, NULL },
		{ "list_names", list_names, METH_VARARGS, NULL },
		{ "list_sizes", list_sizes, METH_VARARGS, NULL },
		{ "list_dtypes", list_dtypes, METH_VARARGS, NULL },
		{ "list_flags", list_flags, METH_VARARGS, NULL },
		{ "filter_tensors", filter_tensors, METH_VARARGS, NULL },
		{ "find_tensor", find_tensor, METH_VARARGS, NULL },
		{ "select_tensors", select_tensors, METH_VARARGS, NULL },
		{ 0 },
	};

	return PyModule_AddFunctions(module, functions) == 0 &&
	       ADD_CONSTANT(module, TENSORS_FORMAT_NPY) &&
	       ADD_CONSTANT(module, TENSORS_FORMAT_GGUF) &&
	       ADD_CONSTANT(module, TENSORS_FORMAT_PYTORCH) &&
	       ADD_CONSTANT(module, TENSORS_IMMUTABLE) && ADD_CONSTANT(module, TENSORS_GROWING) &&
	       ADD_CONSTANT(module, TENSOR_UNKNOWN_TYPE) &&
	       ADD_CONSTANT(module, TENSOR_FORTRAN_ORDER) && ADD_CONSTANT(module, TENSOR_OPAQUE) &&
	       ADD_CONSTANT(module, TENSOR_STRIDED) && ADD_CONSTANT(module, TENSOR_SHARED) &&
	       ADD_CONSTANT(module, METADATA_JSON);
}
