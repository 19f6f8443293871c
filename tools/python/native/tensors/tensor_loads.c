/* SPDX-License-Identifier: MIT */
/* Loading tensors, into a caller's array or into new ones, and storing them in place. */
#include "core.h"

struct memory {
	uint64_t address;
	uint64_t bytes;
};

/* The targets of one transfer. Their buffers exist only while it is being submitted. */
struct load {
	struct pinstage_tensors *tensors;
	struct memory_devices devices;
	struct pinstage_tensor_target *targets;
	struct memory *memories;
	uint64_t count;
};

/* How new arrays are made: see load_new_arrays() in the stubs. */
struct allocator {
	PyObject *makers;
	PyObject *get_address;
	PyObject *allocate_other;
	PyObject *before;
	PyObject *kept; /* a list of what has the slices and names that targets point to */

	/* Neighbours mostly share a type, so the latest one's Maker is at hand. It is borrowed. */
	const char *dtype;
	struct maker {
		PyObject *make;
		const char *cast;
		uint64_t element_bytes;
	} maker;
};

static int submit_load(const struct submission *submission, void *context,
		       struct pinstage_file *Py_UNUSED(draft), struct pinstage_transfer **transfer)
{
	struct load *load = context;
	int err = 0;

	for (uint64_t i = 0; !err && i < load->count; i++)
		err = wrap_memory(&load->devices, load->memories[i].address,
				  load->memories[i].bytes, &load->targets[i].buffer);
	if (!err)
		err = pinstage_tensors_load(submission->queue, load->tensors, load->targets,
					    load->count, &submission->options, transfer);
	for (uint64_t i = 0; i < load->count; i++)
		pinstage_buffer_release(load->targets[i].buffer);
	return err;
}

/* Reads the stubs' Placement. The target borrows from it. */
static bool parse_placement(PyObject *placement, struct pinstage_tensor_target *target,
			    struct memory *memory)
{
	struct numbers slices, strides, shape;

	*target = (struct pinstage_tensor_target){ .struct_size = sizeof(*target) };
	if (!PyArg_ParseTuple(placement, "O&O&O&O&O&(zO&)z", to_u64, &target->index, to_u64,
			      &memory->address, to_u64, &memory->bytes, to_numbers, &slices,
			      to_numbers, &strides, &target->dtype, to_numbers, &shape,
			      &target->cast))
		return false;
	target->slices = (const struct pinstage_slice *)slices.values;
	target->slice_count = slices.count * sizeof(*slices.values) / sizeof(*target->slices);
	target->strides = strides.values;
	target->rank = shape.count;
	target->shape = shape.values;
	return true;
}

/* A converter from the stubs' Ids or None, for a target that has been parsed. It borrows them. */
static int to_ids(PyObject *tuple, void *result)
{
	struct pinstage_tensor_target *target = result;
	struct numbers ids;

	if (tuple == Py_None)
		return 1;
	if (!PyArg_ParseTuple(tuple, "O&O&", to_u64, &target->id_axis, to_numbers, &ids))
		return 0;
	target->ids = (const int64_t *)ids.values;
	target->id_count = ids.count;
	return 1;
}

static int store_now(const struct submission *submission, struct load *load)
{
	int err = wrap_memory(&load->devices, load->memories->address, load->memories->bytes,
			      &load->targets->buffer);

	if (!err)
		err = pinstage_tensors_store(submission->queue, load->tensors, load->targets,
					     &submission->options);
	pinstage_buffer_release(load->targets->buffer);
	return err;
}

/* Reads the arguments of load_tensor() and store_tensor(), for a load with room for one target. */
static bool parse_one(PyObject *args, struct submission *submission, struct load *load)
{
	PyObject *placement, *ids = Py_None;
	double scale = 0, bias = 0;

	if (!PyArg_ParseTuple(args, "O&O&O&O|Odd", to_submission, submission, to_catalogue,
			      &load->tensors, to_memory_devices, &load->devices, &placement, &ids,
			      &scale, &bias) ||
	    !parse_placement(placement, load->targets, load->memories))
		return false;
	load->targets->scale = scale;
	load->targets->bias = bias;
	return to_ids(ids, load->targets);
}

static PyObject *store_tensor(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct submission submission = { 0 };
	struct pinstage_tensor_target target;
	struct memory memory;
	struct load load = { .targets = &target, .memories = &memory, .count = 1 };
	int err;

	if (!parse_one(args, &submission, &load))
		return NULL;
	WITHOUT_GIL(err = store_now(&submission, &load));
	return none_or_error(err);
}

static PyObject *load_tensor(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct submission submission = { 0 };
	struct pinstage_tensor_target target;
	struct memory memory;
	struct load load = { .targets = &target, .memories = &memory, .count = 1 };

	if (!parse_one(args, &submission, &load))
		return NULL;
	return start_transfer(&submission, submit_load, &load);
}

/* Gives the function that makes an array for this tensor from its shape, or None. Borrowed. */
static PyObject *find_maker(struct allocator *allocator, const struct pinstage_tensor_info *info)
{
	struct maker *maker = &allocator->maker;
	PyObject *name, *found;
	bool is_usable;

	if (info->block_elements != 1 || info->flags & ~(uint64_t)PINSTAGE_TENSOR_BIG_ENDIAN)
		return Py_None;
	if (allocator->dtype && strcmp(allocator->dtype, info->dtype) == 0)
		return maker->make;
	name = PyUnicode_FromString(info->dtype);
	found = name ? PyObject_GetItem(allocator->makers, name) : NULL;
	is_usable = found && PyList_Append(allocator->kept, found) == 0 &&
		    PyArg_ParseTuple(found, "OzO&", &maker->make, &maker->cast, to_u64,
				     &maker->element_bytes);
	Py_XDECREF(name);
	Py_XDECREF(found);
	allocator->dtype = info->dtype;
	return is_usable ? maker->make : NULL;
}

static bool locate_array(const struct allocator *allocator, const struct load *load,
			 PyObject *array, struct memory *memory)
{
	PyObject *address;
	bool found;

	if (allocator->get_address == Py_None)
		return get_buffer_address(array, &memory->address);
	address = PyObject_CallFunctionObjArgs(allocator->get_address, array, NULL);
	found = address && to_u64(address, &memory->address);
	Py_XDECREF(address);
	if (found && !load->devices.gpu)
		prefer_huge_pages(memory->address, memory->bytes);
	return found;
}

static PyObject *allocate_in_python(struct allocator *allocator, struct load *load, uint64_t at,
				    PyObject *item)
{
	PyObject *pair = PyObject_CallFunctionObjArgs(allocator->allocate_other, item, NULL);
	PyObject *array, *placement, *result = NULL;

	if (pair && PyArg_ParseTuple(pair, "OO", &array, &placement) &&
	    PyList_Append(allocator->kept, placement) == 0 &&
	    parse_placement(placement, &load->targets[at], &load->memories[at]))
		result = Py_NewRef(array);
	Py_XDECREF(pair);
	return result;
}

/* Gives a new array for an item, and fills in the target at that position. */
static PyObject *allocate_target(struct allocator *allocator, struct load *load, uint64_t at,
				 PyObject *item)
{
	struct pinstage_tensor_target *target = &load->targets[at];
	struct pinstage_tensor_info info;
	PyObject *maker, *shape, *array;

	if (!PyLong_CheckExact(item))
		return allocate_in_python(allocator, load, at, item);
	maker = query_tensor(load->tensors, item, &info) ? find_maker(allocator, &info) : NULL;
	if (maker == Py_None)
		return allocate_in_python(allocator, load, at, item);
	shape = maker ? tuple_of_numbers(info.shape, info.rank) : NULL;
	if (!shape)
		return NULL;
	array = PyObject_CallFunctionObjArgs(maker, shape, NULL);
	Py_DECREF(shape);
	target->struct_size = sizeof(*target);
	target->index = PyLong_AsUnsignedLongLong(item);
	target->cast = allocator->maker.cast;
	load->memories[at].bytes = info.bytes / info.block_bytes * allocator->maker.element_bytes;
	if (array && !locate_array(allocator, load, array, &load->memories[at]))
		Py_CLEAR(array);
	return array;
}

static bool call_before(const struct allocator *allocator, Py_ssize_t at)
{
	PyObject *result;

	if (allocator->before == Py_None)
		return true;
	result = PyObject_CallFunction(allocator->before, "n", at);
	if (!result)
		return false;
	Py_DECREF(result);
	return true;
}

/* Replaces each item of the list with its array. */
static bool allocate_targets(struct allocator *allocator, struct load *load, PyObject *list)
{
	load->count = PyList_Size(list);
	load->targets = allocate_array(load->count, sizeof(*load->targets));
	load->memories = allocate_array(load->count, sizeof(*load->memories));
	if (!load->targets || !load->memories)
		return false;
	allocator->kept = PyList_New(0);
	if (!allocator->kept)
		return false;
	for (Py_ssize_t at = 0; at < (Py_ssize_t)load->count; at++) {
		PyObject *array;

		if (!call_before(allocator, at))
			return false;
		array = allocate_target(allocator, load, at, PyList_GetItem(list, at));
		if (!array || PyList_SetItem(list, at, array))
			return false;
	}
	return true;
}

static PyObject *load_new_arrays(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct submission submission = { .is_private = true };
	struct allocator allocator = { 0 };
	struct load load = { 0 };
	PyObject *items, *arrays, *transfer = NULL, *result;

	if (!PyArg_ParseTuple(args, "O&O&O&OOOOO", to_submission, &submission, to_catalogue,
			      &load.tensors, to_memory_devices, &load.devices, &items,
			      &allocator.makers, &allocator.get_address, &allocator.allocate_other,
			      &allocator.before))
		return NULL;
	arrays = PySequence_List(items);
	if (!arrays)
		return NULL;
	submission.kept = arrays;
	if (allocate_targets(&allocator, &load, arrays))
		transfer = start_transfer(&submission, submit_load, &load);
	result = transfer ? PyTuple_Pack(2, transfer, arrays) : NULL;
	Py_XDECREF(transfer);
	Py_DECREF(arrays);
	Py_XDECREF(allocator.kept);
	free(load.targets);
	free(load.memories);
	return result;
}

static PyObject *query_available_bytes(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none))
{
	struct pinstage_system_info info = { .struct_size = sizeof(info) };
	int err;

	WITHOUT_GIL(err = pinstage_system_query(&info));
	return err ? raise_last_error(err) : PyLong_FromUnsignedLongLong(info.available_bytes);
}

bool add_tensor_loads(PyObject *module)
{
	static PyMethodDef functions[] = {
		{ "load_tensor", load_tensor, METH_VARARGS, NULL },
		{ "store_tensor", store_tensor, METH_VARARGS, NULL },
		{ "load_new_arrays", load_new_arrays, METH_VARARGS, NULL },
		{ "query_available_bytes", query_available_bytes, METH_NOARGS, NULL },
		{ 0 },
	};

	return PyModule_AddFunctions(module, functions) == 0;
}
