/* SPDX-License-Identifier: MIT */
/* Numbers and strings on their way between Python and the library. */
#include "core.h"

int to_u64(PyObject *number, void *value)
{
	unsigned long long converted = PyLong_AsUnsignedLongLong(number);

	*(uint64_t *)value = converted;
	return converted != ULLONG_MAX || !PyErr_Occurred();
}

int to_numbers(PyObject *packed, void *numbers)
{
	Py_ssize_t size = 0;
	char *bytes = NULL;

	if (packed != Py_None && PyBytes_AsStringAndSize(packed, &bytes, &size))
		return 0;
	*(struct numbers *)numbers = (struct numbers){ .values = (const void *)bytes,
						       .count = (size_t)size / sizeof(uint64_t) };
	return 1;
}

void *allocate_array(size_t count, size_t size)
{
	void *array = calloc(count ? count : 1, size);

	if (!array)
		PyErr_NoMemory();
	return array;
}

int to_cast(PyObject *tuple, void *result)
{
	struct pinstage_cast *cast = result;
	struct numbers scale, bias;

	*cast = (struct pinstage_cast){ 0 };
	if (tuple == Py_None)
		return 1;
	if (!PyArg_ParseTuple(tuple, "ssO&O&O&", &cast->from, &cast->to, to_numbers, &scale,
			      to_numbers, &bias, to_u64, &cast->channel_elements))
		return 0;
	cast->struct_size = sizeof(*cast);
	cast->scale = (const double *)scale.values;
	cast->scale_count = scale.count;
	cast->bias = (const double *)bias.values;
	cast->bias_count = bias.count;
	return 1;
}

const char **borrow_strings(PyObject *tuple)
{
	Py_ssize_t count = PyTuple_Size(tuple);
	const char **strings = count < 0 ? NULL : allocate_array(count + 1, sizeof(*strings));

	for (Py_ssize_t i = 0; strings && i < count; i++) {
		strings[i] = PyBytes_AsString(PyTuple_GetItem(tuple, i));
		if (!strings[i]) {
			free(strings);
			return NULL;
		}
	}
	return strings;
}

PyObject *decode_text(const char *text, size_t length)
{
	return PyUnicode_DecodeUTF8(text, (Py_ssize_t)length, "surrogateescape");
}

PyObject *tuple_of_numbers(const uint64_t *values, uint64_t count)
{
	PyObject *tuple = PyTuple_New((Py_ssize_t)count);

	for (uint64_t i = 0; tuple && i < count; i++) {
		PyObject *number = PyLong_FromUnsignedLongLong(values[i]);

		if (!number || PyTuple_SetItem(tuple, (Py_ssize_t)i, number))
			Py_CLEAR(tuple);
	}
	return tuple;
}
