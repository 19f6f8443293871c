/* SPDX-License-Identifier: MIT */
/*
 * Handles are capsules. The cycle collector does not know those, so it cannot release an object
 * while a finalizer of the same cycle may still use it.
 */
#include "core.h"

static void release_handle(PyObject *handle)
{
	const struct handle_kind *kind = PyCapsule_GetContext(handle);
	void *object = PyCapsule_GetPointer(handle, kind->name);

	WITHOUT_GIL(kind->release(object));
}

PyObject *new_handle(const struct handle_kind *kind, void *object)
{
	PyObject *handle = PyCapsule_New(object, kind->name, release_handle);

	if (handle)
		PyCapsule_SetContext(handle, (void *)kind);
	else
		WITHOUT_GIL(kind->release(object));
	return handle;
}

int from_handle(PyObject *handle, const struct handle_kind *kind, void *pointer)
{
	void *object = PyCapsule_GetPointer(handle, kind->name);

	memcpy(pointer, &object, sizeof(object));
	return object != NULL;
}
