/* SPDX-License-Identifier: MIT */
/* Loaders. A batch of the library's never leaves the call that takes it, so none can leak. */
#include "core.h"

static void release_loader(void *loader)
{
	pinstage_loader_release(loader);
}

static const struct handle_kind loader_kind = { "pinstage.loader", release_loader };

static int to_loader(PyObject *handle, void *loader)
{
	return from_handle(handle, &loader_kind, loader);
}

/* Reads the stubs' LoaderField. The field borrows from it, and the caller frees its paths. */
static bool parse_field(PyObject *tuple, struct pinstage_field *field, struct pinstage_cast *cast)
{
	struct numbers headers, counts;
	PyObject *paths;

	field->struct_size = sizeof(*field);
	if (!PyArg_ParseTuple(tuple, "O&OO&O&O&O&O&O&O&O&", to_u64, &field->flags, &paths,
			      to_numbers, &headers, to_u64, &field->record_bytes, to_u64,
			      &field->stride, to_u64, &field->part_offset, to_u64,
			      &field->part_bytes, to_cast, cast, to_records_or_patches, field,
			      to_numbers, &counts))
		return false;
	field->cast = cast->to ? cast : NULL;
	field->header_bytes = headers.values;
	field->record_counts = counts.values;
	if (field->records || field->patches)
		return true;
	field->paths = borrow_strings(paths);
	field->path_count = field->paths ? PyTuple_Size(paths) : 0;
	return field->paths != NULL;
}

static int to_options(PyObject *tuple, void *result)
{
	struct pinstage_loader_options *options = result;
	struct numbers order;

	*options = (struct pinstage_loader_options){ .struct_size = sizeof(*options) };
	if (!PyArg_ParseTuple(tuple, "O&O&O&O&IIII", to_u64, &options->flags, to_u64,
			      &options->batch_size, to_u64, &options->seed, to_numbers, &order,
			      &options->rank, &options->world, &options->prefetch, &options->route))
		return 0;
	options->order = order.values;
	options->order_count = order.count;
	return 1;
}

/* Shares make the loader a mix, and the fields are then those of each source in turn. */
static int create_plain_or_mixed(struct pinstage_queue *queue, const struct pinstage_field *fields,
				 uint64_t count, struct numbers shares,
				 const struct pinstage_loader_options *options,
				 struct pinstage_loader **loader)
{
	if (!shares.count)
		return pinstage_loader_create(queue, fields, count, options, loader);
	return pinstage_loader_create_mix(queue, fields, count / shares.count, shares.values,
					  shares.count, options, loader);
}

static PyObject *create_loader(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct pinstage_loader_options options;
	struct pinstage_loader *loader;
	struct pinstage_field *fields;
	struct pinstage_cast *casts;
	struct pinstage_queue *queue;
	struct numbers shares;
	PyObject *tuple, *handle = NULL;
	Py_ssize_t count, parsed = 0;
	int err;

	if (!PyArg_ParseTuple(args, "O&O!O&O&", to_queue, &queue, &PyTuple_Type, &tuple, to_options,
			      &options, to_numbers, &shares))
		return NULL;
	count = PyTuple_Size(tuple);
	fields = allocate_array(count, sizeof(*fields));
	casts = fields ? allocate_array(count, sizeof(*casts)) : NULL;
	if (!casts) {
		free(fields);
		return NULL;
	}
	while (parsed < count &&
	       parse_field(PyTuple_GetItem(tuple, parsed), &fields[parsed], &casts[parsed]))
		parsed++;
	if (parsed == count) {
		WITHOUT_GIL(err = create_plain_or_mixed(queue, fields, count, shares, &options,
							&loader));
		handle = err ? raise_last_error(err) : new_handle(&loader_kind, loader);
	}
	while (parsed--)
		free((void *)fields[parsed].paths);
	free(casts);
	free(fields);
	return handle;
}

static PyObject *query_loader(PyObject *Py_UNUSED(module), PyObject *handle)
{
	struct pinstage_loader_info info = { .struct_size = sizeof(info) };
	struct pinstage_loader *loader;
	int err;

	if (!to_loader(handle, &loader))
		return NULL;
	WITHOUT_GIL(err = pinstage_loader_query(loader, &info));
	if (err)
		return raise_last_error(err);
	return tuple_of_numbers((uint64_t[]){ info.records, info.batches, info.epoch,
					      info.batches_left, info.taken_batches,
					      info.taken_bytes, info.elapsed_ns, info.starved_ns,
					      info.limit },
				9);
}

static PyObject *seek_loader(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct pinstage_loader *loader;
	uint64_t epoch, index;
	int err;

	if (!PyArg_ParseTuple(args, "O&O&O&", to_loader, &loader, to_u64, &epoch, to_u64, &index))
		return NULL;
	WITHOUT_GIL(err = pinstage_loader_seek(loader, epoch, index));
	return none_or_error(err);
}

static PyObject *save_loader_state(PyObject *Py_UNUSED(module), PyObject *handle)
{
	char state[PINSTAGE_LOADER_STATE_BYTES];
	struct pinstage_loader *loader;
	int err;

	if (!to_loader(handle, &loader))
		return NULL;
	/* This runs for every batch and never waits, but getting the GIL back could take long. */
	err = pinstage_loader_save_state(loader, state, sizeof(state));
	return err ? raise_last_error(err) : PyBytes_FromStringAndSize(state, sizeof(state));
}

static PyObject *restore_loader_state(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct pinstage_loader *loader;
	const char *state;
	Py_ssize_t size;
	int err;

	if (!PyArg_ParseTuple(args, "O&y#", to_loader, &loader, &state, &size))
		return NULL;
	WITHOUT_GIL(err = pinstage_loader_restore_state(loader, state, size));
	return none_or_error(err);
}

struct take {
	struct pinstage_loader *loader;
	struct memory_devices devices;
	struct pinstage_stream *stream;
	struct numbers targets; /* the address and the size of each field's array, in turn */
	PyObject *allocate;	/* gives the address for the data of a field with offsets */
	struct pinstage_batch *batch;
	struct pinstage_batch_info info;
};

/* The copy is needed because the ring is filled again. */
static int copy_out(const struct take *take, struct pinstage_buffer *source, uint64_t bytes,
		    const uint64_t *target)
{
	struct pinstage_box box = { .struct_size = sizeof(box), .width = bytes };
	struct pinstage_buffer *buffer = NULL;
	int err = wrap_memory(&take->devices, target[0], target[1], &buffer);

	if (!err)
		err = pinstage_buffer_copy(buffer, source, &box, take->stream);
	pinstage_buffer_release(buffer);
	return err;
}

/* Of a field with offsets, this copies only those. */
static int copy_field(const struct take *take, uint64_t number)
{
	struct pinstage_batch_field_info field = { .struct_size = sizeof(field) };
	const uint64_t *target = &take->targets.values[2 * number];
	int err = pinstage_batch_query_field(take->batch, number, &field);

	if (err)
		return err;
	if (field.offsets)
		return copy_out(take, field.offset_buffer,
				(take->info.count + 1) * sizeof(*field.offsets), target);
	return copy_out(take, field.buffer, field.bytes, target);
}

static bool copy_ragged_fields(const struct take *take)
{
	int err = 0;

	for (unsigned long long i = 0; !err && i < take->targets.count / 2; i++) {
		struct pinstage_batch_field_info field = { .struct_size = sizeof(field) };
		uint64_t target[2];
		PyObject *address;
		bool allocated;

		err = pinstage_batch_query_field(take->batch, i, &field);
		if (err || !field.offsets)
			continue;
		target[1] = field.bytes;
		address = PyObject_CallFunction(take->allocate, "KK", i,
						(unsigned long long)field.bytes);
		allocated = address && to_u64(address, &target[0]);
		Py_XDECREF(address);
		if (!allocated)
			return false;
		if (field.bytes)
			WITHOUT_GIL(err = copy_out(take, field.buffer, field.bytes, target));
	}
	return !err || raise_last_error(err);
}

static int take_and_copy(void *context, int64_t timeout_ns)
{
	struct take *take = context;
	int err = pinstage_loader_next(take->loader, timeout_ns, &take->batch);

	if (!err)
		err = pinstage_batch_query(take->batch, &take->info);
	for (uint64_t i = 0; !err && i < take->targets.count / 2; i++)
		err = copy_field(take, i);
	return err;
}

static void put_batch(const struct take *take)
{
	if (pinstage_batch_put(take->batch, take->stream))
		pinstage_batch_put(take->batch,
				   NULL); /* The stream has failed, and runs no more. */
}

static PyObject *take_batch(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct take take = { .info.struct_size = sizeof(take.info) };
	PyObject *result;
	int err;

	if (!PyArg_ParseTuple(args, "O&O&O&O&O", to_loader, &take.loader, to_memory_devices,
			      &take.devices, to_stream, &take.stream, to_numbers, &take.targets,
			      &take.allocate) ||
	    !wait_interruptibly(take_and_copy, &take, PINSTAGE_FOREVER, &err))
		return NULL;
	if (err)
		result = raise_last_error(err);
	else if (!copy_ragged_fields(&take))
		result = NULL;
	else
		result = Py_BuildValue("KKy#y#", (unsigned long long)take.info.count,
				       (unsigned long long)take.info.padding, take.info.records,
				       (Py_ssize_t)(take.info.count * sizeof(uint64_t)),
				       take.info.sources,
				       (Py_ssize_t)(take.info.count * sizeof(uint32_t)));
	WITHOUT_GIL(put_batch(&take));
	return result;
}

/* A with statement would run signal handlers as it ends, and so could lose the result. */
static PyObject *call_locked(PyObject *Py_UNUSED(module), PyObject *args)
{
	PyObject *lock, *function, *release, *acquired, *result = NULL;

	if (!PyArg_ParseTuple(args, "OO", &lock, &function))
		return NULL;
	release = PyObject_GetAttrString(lock, "release");
	acquired = release ? PyObject_CallMethod(lock, "acquire", NULL) : NULL;
	if (acquired) {
		struct exception exception;

		result = PyObject_CallNoArgs(function);
		exception = take_exception();
		Py_XDECREF(PyObject_CallNoArgs(release));
		restore_exception(exception);
	}
	Py_XDECREF(acquired);
	Py_XDECREF(release);
	return result;
}

bool add_loader(PyObject *module)
{
	static PyMethodDef functions[] = {
		{ "create_loader", create_loader, METH_VARARGS, NULL },
		{ "query_loader", query_loader, METH_O, NULL },
		{ "seek_loader", seek_loader, METH_VARARGS, NULL },
		{ "save_loader_state", save_loader_state, METH_O, NULL },
		{ "restore_loader_state", restore_loader_state, METH_VARARGS, NULL },
		{ "take_batch", take_batch, METH_VARARGS, NULL },
		{ "call_locked", call_locked, METH_VARARGS, NULL },
		{ 0 },
	};

	return PyModule_AddFunctions(module, functions) == 0 && ADD_CONSTANT(module, ROUTE_AUTO) &&
	       ADD_CONSTANT(module, ROUTE_BUFFERED) && ADD_CONSTANT(module, ROUTE_DIRECT) &&
	       ADD_CONSTANT(module, ROUTE_MAPPED) && ADD_CONSTANT(module, LOADER_SHUFFLE) &&
	       ADD_CONSTANT(module, LOADER_ENDLESS) &&
	       ADD_CONSTANT(module, LOADER_DROP_REMAINDER) &&
	       ADD_CONSTANT(module, LOADER_PAD_REMAINDER) &&
	       ADD_CONSTANT(module, LOADER_IMMUTABLE) && ADD_CONSTANT(module, LOADER_GROWING) &&
	       ADD_CONSTANT(module, FIELD_ALLOW_TAIL);
}
