/* SPDX-License-Identifier: MIT */
/* Pools of pinned memory, and the blocks that they lend to arrays. */
#include "core.h"

/* Memory that is out of the library's pool. It is made ahead, so that dropping it cannot fail. */
struct loan {
	struct loan *next;
	void *address;
	uint64_t bytes;
};

struct pool_object {
	PyObject base;
	struct pinstage_pool *pool;
	unsigned int fork_depth;
	bool is_for_gpus;

	/* Any stream may be copying these blocks. They go back after one wait for the GPUs. */
	struct loan *dropped;
	uint64_t dropped_count;
	uint64_t dropped_bytes;
};

struct block_object {
	PyObject base;
	struct pool_object *owner;
	struct loan *loan;
	PyObject *stream;	/* the only one that uses the block, or None */
	PyObject *stream_owner; /* keeps the native stream from being destroyed */
};

static PyTypeObject *pool_type, *block_type;

/* A child of fork() has only a copy of the memory, and at exit the driver may have gone. */
static bool takes_blocks_back(const struct pool_object *self)
{
	return self->fork_depth == fork_depth() && Py_IsInitialized();
}

static void add_dropped(struct pool_object *self, struct loan *loan)
{
	loan->next = self->dropped;
	self->dropped = loan;
	self->dropped_count++;
	self->dropped_bytes += loan->bytes;
}

static bool put_loan(struct pool_object *self, const struct loan *loan, PyObject *handle)
{
	struct pinstage_stream *stream;
	int err;

	if (!to_stream(handle, &stream))
		return false;
	WITHOUT_GIL(err = pinstage_pool_put(self->pool, loan->address, stream));
	if (err)
		raise_last_error(err);
	return !err;
}

/* Blocks that are dropped during the wait are not covered by it, and stay for the next one. */
static bool return_dropped(struct pool_object *self)
{
	struct loan *loan = self->dropped, *next;
	bool succeeded;
	int err;

	if (!loan || !takes_blocks_back(self))
		return true;
	self->dropped = NULL;
	self->dropped_count = self->dropped_bytes = 0;
	WITHOUT_GIL(err = pinstage_device_synchronize(NULL));
	if (err)
		raise_last_error(err);
	succeeded = !err;
	for (; loan; loan = next) {
		next = loan->next;
		succeeded = succeeded && put_loan(self, loan, Py_None);
		if (succeeded)
			free(loan);
		else
			add_dropped(self, loan);
	}
	return succeeded;
}

static void deallocate_pool(PyObject *object)
{
	struct pool_object *self = (struct pool_object *)object;
	struct exception pending = take_exception();

	if (!return_dropped(self))
		report_exception();
	for (struct loan *next; self->dropped; self->dropped = next) {
		next = self->dropped->next;
		free(self->dropped);
	}
	WITHOUT_GIL(pinstage_pool_release(self->pool));
	restore_exception(pending);
	free_object(object);
}

static void deallocate_block(PyObject *object)
{
	struct block_object *self = (struct block_object *)object;
	struct pool_object *owner = self->owner;
	struct exception pending = take_exception();

	if (self->loan && self->loan->address && takes_blocks_back(owner)) {
		if (self->stream == Py_None && owner->is_for_gpus) {
			add_dropped(owner, self->loan);
			self->loan = NULL;
		} else if (!put_loan(owner, self->loan, self->stream)) {
			report_exception();
		}
	}
	free(self->loan);
	Py_DECREF(self->stream);
	Py_DECREF(self->stream_owner);
	Py_DECREF((PyObject *)owner);
	restore_exception(pending);
	free_object(object);
}

static int export_block(PyObject *object, struct buffer_view *view, int flags)
{
	const struct loan *loan = ((struct block_object *)object)->loan;

	return export_bytes(object, loan->address, (Py_ssize_t)loan->bytes, view, flags);
}

static PyObject *get_block(PyObject *object, PyObject *args)
{
	struct pool_object *self = (struct pool_object *)object;
	struct block_object *block;
	long long timeout_ns;
	PyObject *stream, *stream_owner, *result;
	uint64_t bytes;
	int err;

	if (!PyArg_ParseTuple(args, "O&LOO", to_u64, &bytes, &timeout_ns, &stream, &stream_owner))
		return NULL;
	block = PyObject_New(struct block_object, block_type);
	if (!block)
		return NULL;
	block->owner = (struct pool_object *)Py_NewRef(object);
	block->stream = Py_NewRef(stream);
	block->stream_owner = Py_NewRef(stream_owner);
	block->loan = allocate_array(1, sizeof(*block->loan));
	if (!block->loan) {
		Py_DECREF((PyObject *)block);
		return NULL;
	}
	block->loan->bytes = bytes;
	WITHOUT_GIL(err = pinstage_pool_get(self->pool, bytes, timeout_ns, &block->loan->address));
	if (!err)
		return (PyObject *)block;
	result = err == -ETIMEDOUT ? new_none() : raise_last_error(err);
	Py_DECREF((PyObject *)block);
	return result;
}

static PyObject *flush_pool(PyObject *object, PyObject *Py_UNUSED(none))
{
	return return_dropped((struct pool_object *)object) ? new_none() : NULL;
}

static PyObject *trim_pool(PyObject *object, PyObject *number)
{
	uint64_t keep_bytes;
	int err;

	if (!to_u64(number, &keep_bytes))
		return NULL;
	WITHOUT_GIL(err = pinstage_pool_trim(((struct pool_object *)object)->pool, keep_bytes));
	return none_or_error(err);
}

static PyObject *query_pool(PyObject *object, PyObject *Py_UNUSED(none))
{
	struct pinstage_pool_info info = { .struct_size = sizeof(info) };
	struct pool_object *self = (struct pool_object *)object;
	int err;

	WITHOUT_GIL(err = pinstage_pool_query(self->pool, &info));
	if (err)
		return raise_last_error(err);
	return tuple_of_numbers((uint64_t[]){ info.max_bytes, info.held_bytes, info.used_bytes,
					      info.pending_bytes, self->dropped_count,
					      self->dropped_bytes },
				6);
}

static PyObject *create_pool(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct pinstage_region_options regions = { .struct_size = sizeof(regions) };
	struct pinstage_pool_options options = { .struct_size = sizeof(options),
						 .regions = &regions };
	struct pool_object *self;
	long long node;
	int copies_on_fork = true, err;

	if (!PyArg_ParseTuple(args, "O&O&L|p", to_device, &regions.device, to_u64,
			      &options.max_bytes, &node, &copies_on_fork))
		return NULL;
	options.flags = copies_on_fork ? PINSTAGE_POOL_COPY_ON_FORK : 0;
	regions.flags = regions.device ? PINSTAGE_REGION_PORTABLE : 0;
	if (node >= 0) {
		regions.placement = PINSTAGE_PLACEMENT_BIND;
		regions.node = (uint32_t)node;
	}
	self = (struct pool_object *)PyType_GenericAlloc(pool_type, 0);
	if (!self)
		return NULL;
	self->fork_depth = fork_depth();
	self->is_for_gpus = regions.device != NULL;
	WITHOUT_GIL(err = pinstage_pool_create(&options, &self->pool));
	if (!err)
		return (PyObject *)self;
	raise_last_error(err);
	Py_DECREF((PyObject *)self);
	return NULL;
}

bool add_pool(PyObject *module)
{
	static PyMethodDef functions[] = {
		{ "create_pool", create_pool, METH_VARARGS, NULL },
		{ 0 },
	};
	static PyMethodDef methods[] = {
		{ "get", get_block, METH_VARARGS, NULL },
		{ "flush", flush_pool, METH_NOARGS, NULL },
		{ "trim", trim_pool, METH_O, NULL },
		{ "query", query_pool, METH_NOARGS, NULL },
		{ 0 },
	};
	static PyType_Slot pool_slots[] = {
		{ Py_tp_dealloc, deallocate_pool },
		{ Py_tp_methods, methods },
		{ 0 },
	};
	static PyType_Slot block_slots[] = {
		{ Py_tp_dealloc, deallocate_block },
		{ BUFFER_GET_SLOT, export_block },
		{ 0 },
	};
	static PyType_Spec pool_spec = { "pinstage._core.Pool", sizeof(struct pool_object), 0,
					 TYPE_FLAGS, pool_slots };
	static PyType_Spec block_spec = { "pinstage._core.Block", sizeof(struct block_object), 0,
					  TYPE_FLAGS, block_slots };

	return PyModule_AddFunctions(module, functions) == 0 &&
	       add_type(module, &pool_spec, &pool_type) &&
	       add_type(module, &block_spec, &block_type);
}
