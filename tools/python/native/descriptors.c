/* SPDX-License-Identifier: MIT */
/* Descriptors that close with their last reference, with no warning and no Python code. */
#include "core.h"

#include <fcntl.h>
#include <unistd.h>

static void release_descriptor(void *fd)
{
	close(*(int *)fd);
	free(fd);
}

static const struct handle_kind descriptor_kind = { "pinstage.descriptor", release_descriptor };

static PyObject *duplicate_descriptor(PyObject *Py_UNUSED(module), PyObject *args)
{
	int original, number, *fd;

	if (!PyArg_ParseTuple(args, "i", &original))
		return NULL;
	fd = allocate_array(1, sizeof(*fd));
	if (!fd)
		return NULL;
	*fd = number = fcntl(original, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	if (number >= 0)
		return Py_BuildValue("Ni", new_handle(&descriptor_kind, fd), number);
	PyErr_SetFromErrno(PyExc_OSError);
	free(fd);
	return NULL;
}

bool add_descriptors(PyObject *module)
{
	static PyMethodDef functions[] = {
		{ "duplicate_descriptor", duplicate_descriptor, METH_VARARGS, NULL },
		{ 0 },
	};

	return PyModule_AddFunctions(module, functions) == 0;
}
