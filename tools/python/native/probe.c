/* SPDX-License-Identifier: MIT */
/* Telling a file's format by its content. */
#include "core.h"

#include <sys/stat.h>

static int probe_path(const char *path, const char **format)
{
	struct pinstage_file *file;
	struct stat status;
	int err;

	/* Opening a pipe would wait for a writer, and closing it again would cut that one off. */
	if (stat(path, &status) == 0 && (S_ISFIFO(status.st_mode) || S_ISCHR(status.st_mode)))
		return 0;
	err = pinstage_file_open(path, NULL, &file);
	if (err)
		return err;
	err = pinstage_file_probe(file, format);
	pinstage_file_release(file);
	return err;
}

static PyObject *probe_file(PyObject *Py_UNUSED(module), PyObject *args)
{
	const char *path, *format = NULL;
	int err;

	if (!PyArg_ParseTuple(args, "y", &path))
		return NULL;
	WITHOUT_GIL(err = probe_path(path, &format));
	return err ? raise_last_error(err) : Py_BuildValue("z", format);
}

bool add_probe(PyObject *module)
{
	static PyMethodDef functions[] = {
		{ "probe_file", probe_file, METH_VARARGS, NULL },
		{ 0 },
	};

	return PyModule_AddFunctions(module, functions) == 0;
}
