/* SPDX-License-Identifier: MIT */
/* Saving tensors. */
#include "core.h"

struct save {
	struct pinstage_tensor_source *sources;
	uint64_t count;
	const char **metadata;
};

static void release_pool(void *pool)
{
	pinstage_pool_release(pool);
}

static void release_shards(void *shards)
{
	pinstage_shards_release(shards);
}

static const struct handle_kind pool_kind = { "pinstage.save_pool", release_pool };
static const struct handle_kind shards_kind = { "pinstage.shards", release_shards };

/* Reads the stubs' SaveOptions into a submission. */
static int to_save_options(PyObject *tuple, void *result)
{
	struct pinstage_transfer_options *options = &((struct submission *)result)->options;
	PyObject *pool;
	int packs;

	if (!PyArg_ParseTuple(tuple, "Op", &pool, &packs))
		return 0;
	options->flags |= packs ? PINSTAGE_TRANSFER_PACK : 0;
	return pool == Py_None || from_handle(pool, &pool_kind, &options->pool);
}

static PyObject *create_save_pool(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct pinstage_region_options regions = { .struct_size = sizeof(regions) };
	struct pinstage_pool_options options = { .struct_size = sizeof(options),
						 .regions = &regions };
	struct pinstage_pool *pool;
	int err;

	if (!PyArg_ParseTuple(args, "O&O&O&", to_device, &regions.device, to_u64,
			      &options.max_bytes, to_u64, &options.reserve_bytes))
		return NULL;
	regions.flags = regions.device ? PINSTAGE_REGION_PORTABLE : 0;
	WITHOUT_GIL(err = pinstage_pool_create(&options, &pool));
	return err ? raise_last_error(err) : new_handle(&pool_kind, pool);
}

bool parse_tensor_source(PyObject *tuple, struct pinstage_tensor_source *source)
{
	struct numbers shape, strides;

	source->struct_size = sizeof(*source);
	if (!PyArg_ParseTuple(tuple, "ysO&O&O&", &source->name, &source->dtype, to_numbers, &shape,
			      to_numbers, &strides, to_buffer, &source->buffer))
		return false;
	source->rank = shape.count;
	source->shape = shape.values;
	source->strides = strides.values;
	return true;
}

static bool parse_sources(PyObject *tuple, struct save *save)
{
	save->count = PyTuple_Size(tuple);
	save->sources = allocate_array(save->count, sizeof(*save->sources));
	for (uint64_t i = 0; save->sources && i < save->count; i++)
		if (!parse_tensor_source(PyTuple_GetItem(tuple, (Py_ssize_t)i), &save->sources[i]))
			return false;
	return save->sources != NULL;
}

static int submit_save(const struct submission *submission, void *context,
		       struct pinstage_file *draft, struct pinstage_transfer **transfer)
{
	const struct save *save = context;

	return pinstage_tensors_save(submission->queue, draft, save->sources, save->count,
				     save->metadata, &submission->options, transfer);
}

static PyObject *save_tensors(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct submission submission = { 0 };
	PyObject *sources, *metadata, *transfer = NULL;
	struct save save = { 0 };

	if (!PyArg_ParseTuple(args, "O&O&O!O|O&", to_submission, &submission, to_output,
			      &submission, &PyTuple_Type, &sources, &metadata, to_save_options,
			      &submission))
		return NULL;
	save.metadata = borrow_strings(metadata);
	if (save.metadata && parse_sources(sources, &save))
		transfer = start_transfer(&submission, submit_save, &save);
	free(save.sources);
	free(save.metadata);
	return transfer;
}

static PyObject *save_shards(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct submission submission = { 0 };
	PyObject *sources, *metadata, *handle = NULL;
	struct pinstage_shards *shards;
	struct save save = { 0 };
	uint64_t max_shard_bytes;
	const char *path;
	int err;

	if (!PyArg_ParseTuple(args, "O&yO!OO&O&", to_submission, &submission, &path, &PyTuple_Type,
			      &sources, &metadata, to_save_options, &submission, to_u64,
			      &max_shard_bytes))
		return NULL;
	save.metadata = borrow_strings(metadata);
	if (save.metadata && parse_sources(sources, &save)) {
		WITHOUT_GIL(err = pinstage_shards_save(submission.queue, path, save.sources,
						       save.count, save.metadata, max_shard_bytes,
						       &submission.options, &shards));
		handle = err ? raise_last_error(err) : new_handle(&shards_kind, shards);
	}
	free(save.sources);
	free(save.metadata);
	return handle;
}

static PyObject *wait_for_shards(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct pinstage_shards *shards;
	long long timeout_ns;
	PyObject *handle;
	int commits, err;

	if (!PyArg_ParseTuple(args, "OpL", &handle, &commits, &timeout_ns) ||
	    !from_handle(handle, &shards_kind, &shards))
		return NULL;
	WITHOUT_GIL(err = commits ? pinstage_shards_commit(shards, timeout_ns)
				  : pinstage_shards_wait_reusable(shards, timeout_ns));
	return none_or_error(err);
}

bool add_tensor_saves(PyObject *module)
{
	static PyMethodDef functions[] = {
		{ "save_tensors", save_tensors, METH_VARARGS, NULL },
		{ "create_save_pool", create_save_pool, METH_VARARGS, NULL },
		{ "save_shards", save_shards, METH_VARARGS, NULL },
		{ "wait_for_shards", wait_for_shards, METH_VARARGS, NULL },
		{ 0 },
	};

	return PyModule_AddFunctions(module, functions) == 0 &&
	       ADD_CONSTANT(module, FILE_FOLLOW_SYMLINKS);
}
