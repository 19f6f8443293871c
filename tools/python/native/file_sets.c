/* SPDX-License-Identifier: MIT */
/* File sets, which commit several files as one. */
#include "core.h"

struct set_object {
	PyObject base;
	struct pinstage_file_set *set; /* This is NULL once the set is closed. */
	bool is_busy;		       /* A thread is using the set without the GIL. */
};

static PyTypeObject *set_type;

/* The caller clears is_busy when it has the GIL again. */
static struct set_object *claim_set(PyObject *object)
{
	struct set_object *self = (struct set_object *)object;

	if (!self->set || self->is_busy) {
		PyErr_SetString(PyExc_ValueError,
				self->set ? "another thread is using the file set; use a lock"
					  : "the file set is closed; begin a new one");
		return NULL;
	}
	self->is_busy = true;
	return self;
}

static PyObject *get_directory(PyObject *object, PyObject *Py_UNUSED(none))
{
	struct set_object *self = claim_set(object);
	const char *directory;
	int err;

	if (!self)
		return NULL;
	err = pinstage_file_set_get_directory(self->set, &directory);
	self->is_busy = false;
	return err ? raise_last_error(err) : PyBytes_FromString(directory);
}

static PyObject *add_member(PyObject *object, PyObject *args)
{
	struct set_object *self;
	const char *name, *path;
	int err;

	if (!PyArg_ParseTuple(args, "y", &name) || !(self = claim_set(object)))
		return NULL;
	WITHOUT_GIL(err = pinstage_file_set_add(self->set, name, &path));
	self->is_busy = false;
	return err ? raise_last_error(err) : PyBytes_FromString(path);
}

static PyObject *keep_member(PyObject *object, PyObject *args)
{
	struct set_object *self;
	const char *name;
	int err;

	if (!PyArg_ParseTuple(args, "y", &name) || !(self = claim_set(object)))
		return NULL;
	err = pinstage_file_set_keep(self->set, name);
	self->is_busy = false;
	return none_or_error(err);
}

static PyObject *sweep_set(PyObject *object, PyObject *names)
{
	const char **live = borrow_strings(names);
	struct set_object *self = live ? claim_set(object) : NULL;
	int err = 0;

	if (self) {
		WITHOUT_GIL(err = pinstage_file_set_sweep(self->set, live));
		self->is_busy = false;
	}
	free(live);
	return self ? none_or_error(err) : NULL;
}

static PyObject *commit_set(PyObject *object, PyObject *args)
{
	struct set_object *self;
	const char *root;
	Py_ssize_t bytes;
	int err;

	if (!PyArg_ParseTuple(args, "z#", &root, &bytes) || !(self = claim_set(object)))
		return NULL;
	WITHOUT_GIL(err = pinstage_file_set_commit(self->set, root, (uint64_t)bytes));
	self->is_busy = false;
	return none_or_error(err);
}

static PyObject *close_set(PyObject *object, PyObject *Py_UNUSED(none))
{
	struct set_object *self = (struct set_object *)object;

	if (!self->set)
		return new_none();
	if (!claim_set(object))
		return NULL;
	WITHOUT_GIL(pinstage_file_set_release(self->set));
	self->set = NULL;
	self->is_busy = false;
	return new_none();
}

static void deallocate_set(PyObject *object)
{
	WITHOUT_GIL(pinstage_file_set_release(((struct set_object *)object)->set));
	free_object(object);
}

static PyObject *create_file_set(PyObject *Py_UNUSED(module), PyObject *args)
{
	const char *directory, *root, **globs;
	struct set_object *self;
	PyObject *patterns;
	int err = 0;

	if (!PyArg_ParseTuple(args, "yyO", &directory, &root, &patterns))
		return NULL;
	globs = borrow_strings(patterns);
	self = globs ? (struct set_object *)PyType_GenericAlloc(set_type, 0) : NULL;
	if (self)
		WITHOUT_GIL(err = pinstage_file_set_create(directory, root, globs, &self->set));
	free(globs);
	if (!err)
		return (PyObject *)self;
	raise_last_error(err);
	Py_DECREF((PyObject *)self);
	return NULL;
}

bool add_file_sets(PyObject *module)
{
	static PyMethodDef functions[] = {
		{ "create_file_set", create_file_set, METH_VARARGS, NULL },
		{ 0 },
	};
	static PyMethodDef methods[] = {
		{ "directory", get_directory, METH_NOARGS, NULL },
		{ "add", add_member, METH_VARARGS, NULL },
		{ "keep", keep_member, METH_VARARGS, NULL },
		{ "sweep", sweep_set, METH_O, NULL },
		{ "commit", commit_set, METH_VARARGS, NULL },
		{ "close", close_set, METH_NOARGS, NULL },
		{ 0 },
	};
	static PyType_Slot slots[] = {
		{ Py_tp_dealloc, deallocate_set },
		{ Py_tp_methods, methods },
		{ 0 },
	};
	static PyType_Spec spec = { "pinstage._core.FileSet", sizeof(struct set_object), 0,
				    TYPE_FLAGS, slots };

	return PyModule_AddFunctions(module, functions) == 0 && add_type(module, &spec, &set_type);
}
