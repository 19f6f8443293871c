/* SPDX-License-Identifier: MIT */
/* Offloads, which stream groups of tensors through an array's memory. */
#include "core.h"

static void release_offload(void *offload)
{
	pinstage_offload_release(offload);
}

static const struct handle_kind offload_kind = { "pinstage.offload", release_offload };

static int to_offload(PyObject *handle, void *offload)
{
	return from_handle(handle, &offload_kind, offload);
}

/* The groups borrow from a tuple of the stubs' Groups. Each owns its array of targets. */
struct groups {
	struct pinstage_offload_group *all;
	Py_ssize_t count;
};

static bool parse_group(PyObject *members, struct pinstage_offload_group *group)
{
	Py_ssize_t count = PyTuple_Size(members);
	struct pinstage_tensor_target *targets;

	targets = count < 0 ? NULL : allocate_array(count, sizeof(*targets));
	if (!targets)
		return false;
	*group = (struct pinstage_offload_group){ sizeof(*group), targets, count };
	for (Py_ssize_t i = 0; i < count; i++) {
		targets[i].struct_size = sizeof(*targets);
		if (!PyArg_ParseTuple(PyTuple_GetItem(members, i), "O&O&z", to_u64,
				      &targets[i].index, to_u64, &targets[i].offset,
				      &targets[i].cast))
			return false;
	}
	return true;
}

static bool parse_groups(PyObject *tuple, struct groups *groups)
{
	groups->all = allocate_array(PyTuple_Size(tuple), sizeof(*groups->all));
	if (!groups->all)
		return false;
	groups->count = PyTuple_Size(tuple);
	for (Py_ssize_t i = 0; i < groups->count; i++)
		if (!parse_group(PyTuple_GetItem(tuple, i), &groups->all[i]))
			return false;
	return true;
}

static PyObject *create_offload(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct pinstage_offload_options options = { .struct_size = sizeof(options) };
	struct pinstage_tensors *tensors;
	struct pinstage_offload *offload;
	struct pinstage_buffer *buffer;
	struct pinstage_queue *queue;
	struct groups groups = { 0 };
	PyObject *tuple, *result = NULL;
	int err;

	if (!PyArg_ParseTuple(args, "O&O&O!O&O&", to_queue, &queue, to_catalogue, &tensors,
			      &PyTuple_Type, &tuple, to_buffer, &buffer, to_u64,
			      &options.host_bytes))
		return NULL;
	if (parse_groups(tuple, &groups)) {
		WITHOUT_GIL(err = pinstage_offload_create(queue, tensors, groups.all, groups.count,
							  buffer, &options, &offload));
		result = err ? raise_last_error(err) : new_handle(&offload_kind, offload);
	}
	for (Py_ssize_t i = 0; i < groups.count; i++)
		free((void *)groups.all[i].targets);
	free(groups.all);
	return result;
}

struct take {
	struct pinstage_offload *offload;
	uint64_t group;
	uint64_t offset;
};

static int try_take(void *context, int64_t timeout_ns)
{
	struct take *take = context;

	return pinstage_offload_take(take->offload, take->group, timeout_ns, &take->offset);
}

/* Python runs no signal handler between the take and its entry in the dict. */
static PyObject *take_group(PyObject *Py_UNUSED(module), PyObject *args)
{
	PyObject *group, *held, *offset;
	struct take take;
	int err;

	if (!PyArg_ParseTuple(args, "O&OO!", to_offload, &take.offload, &group, &PyDict_Type,
			      &held) ||
	    !to_u64(group, &take.group) ||
	    !wait_interruptibly(try_take, &take, PINSTAGE_FOREVER, &err))
		return NULL;
	if (err)
		return err == -ENOBUFS ? PyBool_FromLong(false) : raise_last_error(err);
	offset = PyLong_FromUnsignedLongLong(take.offset);
	err = !offset || PyDict_SetItem(held, group, offset);
	Py_XDECREF(offset);
	if (!err)
		return PyBool_FromLong(true);
	WITHOUT_GIL(pinstage_offload_put(take.offload, take.group, NULL));
	return NULL;
}

static PyObject *put_groups(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct pinstage_offload *offload;
	struct pinstage_stream *stream;
	PyObject *held, *key;
	uint64_t group;
	int err;

	if (!PyArg_ParseTuple(args, "O&O!O&", to_offload, &offload, &PyDict_Type, &held, to_stream,
			      &stream))
		return NULL;
	while (PyDict_Next(held, &(Py_ssize_t){ 0 }, &key, NULL)) {
		if (!to_u64(key, &group))
			return NULL;
		WITHOUT_GIL(err = pinstage_offload_put(offload, group, stream));
		if (err)
			return raise_last_error(err);
		if (PyDict_DelItem(held, key))
			return NULL;
	}
	return new_none();
}

static PyObject *query_offload(PyObject *Py_UNUSED(module), PyObject *handle)
{
	struct pinstage_offload_info info = { .struct_size = sizeof(info) };
	struct pinstage_offload *offload;
	int err;

	if (!to_offload(handle, &offload))
		return NULL;
	WITHOUT_GIL(err = pinstage_offload_query(offload, &info));
	if (err)
		return raise_last_error(err);
	return tuple_of_numbers((uint64_t[]){ info.resident_bytes, info.ring_bytes, info.host_bytes,
					      info.from_host_bytes, info.from_file_bytes,
					      info.misses },
				6);
}

bool add_offload(PyObject *module)
{
	static PyMethodDef functions[] = {
		{ "create_offload", create_offload, METH_VARARGS, NULL },
		{ "take_group", take_group, METH_VARARGS, NULL },
		{ "put_groups", put_groups, METH_VARARGS, NULL },
		{ "query_offload", query_offload, METH_O, NULL },
		{ 0 },
	};

	return PyModule_AddFunctions(module, functions) == 0 &&
	       ADD_CONSTANT(module, OFFLOAD_ALIGNMENT);
}
