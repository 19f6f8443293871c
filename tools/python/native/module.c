/* SPDX-License-Identifier: MIT */
/* The module, and what all of its types need. */
#include "core.h"

#include <pthread.h>

static unsigned int forks;

static void count_fork(void)
{
	forks++;
}

unsigned int fork_depth(void)
{
	return forks;
}

bool add_type(PyObject *module, PyType_Spec *spec, PyTypeObject **type)
{
	*type = (PyTypeObject *)PyType_FromSpec(spec);
	return *type && PyModule_AddType(module, *type) == 0;
}

void free_object(PyObject *object)
{
	PyTypeObject *type = Py_TYPE(object);

	PyObject_Free(object);
	Py_DECREF((PyObject *)type);
}

PyMODINIT_FUNC PyInit__core(void);

PyMODINIT_FUNC PyInit__core(void)
{
	static PyModuleDef definition = { PyModuleDef_HEAD_INIT, .m_name = "pinstage._core",
					  .m_size = -1 };
	PyObject *module;

	if (pthread_atfork(NULL, NULL, count_fork))
		return PyErr_NoMemory();
	module = PyModule_Create(&definition);
	if (!module)
		return NULL;
	if (PyModule_AddStringConstant(module, "VERSION", pinstage_version()) == 0 &&
	    add_arrays(module) && add_buffers(module) && add_catalogue(module) &&
	    add_chunks(module) && add_descriptors(module) && add_devices(module) &&
	    add_dlpack(module) && add_dtypes(module) && add_jobs(module) && add_loader(module) &&
	    add_patches(module) && add_pool(module) && add_probe(module) && add_raw(module) &&
	    add_records(module) && add_tensor_loads(module) && add_tensor_saves(module) &&
	    add_transfers(module) && add_urls(module) && add_zarr(module) &&
	    add_file_sets(module) && add_offload(module))
		return module;
	Py_DECREF(module);
	return NULL;
}
