/* SPDX-License-Identifier: MIT */
/* What the calls that would rebuild a tensor, and the IDs of their storages, say. None is made. */
#include "format/pytorch/pytorch.h"
#include "format/strides.h"

#include <stdio.h>
#include <string.h>

#define MAX_KEY_BYTES 255
#define MAX_ARGUMENTS 8

/* A parameter may hold a subclass of Tensor, which holds the tensor. */
#define MAX_WRAPPERS 4

/* The first of those that make a view of a storage. */
enum view_argument {
	STORAGE,
	STORAGE_OFFSET,
	SHAPE,
	STRIDES,
	REQUIRES_GRAD,
	HOOKS,
	DTYPE, /* only in version 3. Any flags come last */
};

/* The older types are each named by a class of storage. */
static const struct storage_class {
	const char *name, *type;
	uint64_t element_bytes;
} storage_classes[] = {
	{ "FloatStorage", "float32", 4 },
	{ "BFloat16Storage", "bfloat16", 2 },
	{ "HalfStorage", "float16", 2 },
	{ "DoubleStorage", "float64", 8 },
	{ "LongStorage", "int64", 8 },
	{ "IntStorage", "int32", 4 },
	{ "ShortStorage", "int16", 2 },
	{ "CharStorage", "int8", 1 },
	{ "ByteStorage", "uint8", 1 },
	{ "UntypedStorage", "uint8", 1 },
	{ "BoolStorage", "bool", 1 },
	{ "ComplexFloatStorage", "complex64", 8 },
	{ "ComplexDoubleStorage", "complex128", 16 },
	{ "QInt8Storage", "qint8", 1 },
	{ "QUInt8Storage", "quint8", 1 },
	{ "QInt32Storage", "qint32", 4 },
	{ "QUInt4x2Storage", "quint4x2", 1 },
	{ "QUInt2x4Storage", "quint2x4", 1 },
};

enum call_form {
	VIEW,		/* of a storage that has the type */
	VIEW_WITH_TYPE, /* of a storage of bytes */
	PARAMETER,	/* takes a tensor, two more arguments, and perhaps a state */
	SUBCLASS,	/* takes a function, a class, the function's arguments, and a state */
	UNSUPPORTED,
};

static const struct function {
	const char *module, *name;
	enum call_form form;
	const char *refusal;
} functions[] = {
	{ "torch._utils", "_rebuild_tensor_v2", VIEW, NULL },
	{ "torch._utils", "_rebuild_tensor_v3", VIEW_WITH_TYPE, NULL },
	{ "torch._utils", "_rebuild_tensor", VIEW, NULL },
	{ "torch._utils", "_rebuild_parameter", PARAMETER, NULL },
	{ "torch._utils", "_rebuild_parameter_with_state", PARAMETER, NULL },
	{ "torch.nn.parameter", "Parameter", PARAMETER, NULL },
	{ "torch._tensor", "_rebuild_from_type_v2", SUBCLASS, NULL },
	{ "torch._tensor", "_rebuild_from_type", SUBCLASS, NULL },
	{ "torch._utils", "_rebuild_sparse_tensor", UNSUPPORTED,
	  "it is sparse; save its to_dense()" },
	{ "torch._utils", "_rebuild_qtensor", UNSUPPORTED,
	  "it is quantised; save its dequantize() or its int_repr()" },
	{ "torch._utils", "_rebuild_nested_tensor", UNSUPPORTED,
	  "it is nested; save the tensors that its unbind() gives" },
	{ "torch._utils", "_rebuild_meta_tensor_no_storage", UNSUPPORTED,
	  "it is on the meta device, and has no data; save the file without it" },
	{ "torch._utils", "_rebuild_wrapper_subclass", UNSUPPORTED,
	  "it is of a class that wraps other tensors, as DTensor does; save plain tensors" },
};

/* This stands for any other function of PyTorch's whose name says that it rebuilds something. */
static const struct function unknown_function = {
	NULL, NULL, UNSUPPORTED,
	"it is rebuilt by a function that is not known; save it as a plain tensor on the CPU"
};

struct call {
	const struct function *function;
	ps_value arguments[MAX_ARGUMENTS];
};

struct view {
	struct ps_tensor tensor;
	struct ps_torch_storage storage;
	uint64_t shape[PINSTAGE_TENSOR_MAX_RANK], strides[PINSTAGE_TENSOR_MAX_RANK];
};

static int fail_damaged(const char *what)
{
	return ps_fail(EBADMSG, "%s; get an undamaged copy", what);
}

static bool starts_with(struct ps_string string, const char *prefix)
{
	return string.data && string.bytes >= strlen(prefix) &&
	       memcmp(string.data, prefix, strlen(prefix)) == 0;
}

/* Gives the name of a global of one of PyTorch's modules, or else PS_VALUE_MISSING. */
static ps_value get_torch_name(const struct ps_pickle *pickle, ps_value global)
{
	ps_value names[2];

	ps_pickle_unpack(pickle, global, names, 2);
	if (ps_pickle_kind(pickle, global) == PS_VALUE_GLOBAL &&
	    (ps_pickle_is_string(pickle, names[0], "torch") ||
	     starts_with(ps_pickle_string(pickle, names[0]), "torch.")))
		return names[1];
	return PS_VALUE_MISSING;
}

/* The ID is a tuple of "storage", a class, a key, a device and a count. The old format adds one. */
static void unpack_id(const struct ps_pickle *pickle, ps_value value, ps_value fields[6])
{
	ps_value id;

	ps_pickle_unpack(pickle, value, &id, 1);
	ps_pickle_unpack(pickle, id, fields, 6);
}

/* The old format also has IDs for the source code of modules. */
bool ps_torch_is_storage(const struct ps_pickle *pickle, ps_value value)
{
	ps_value fields[6];

	if (ps_pickle_kind(pickle, value) != PS_VALUE_PERSISTENT)
		return false;
	unpack_id(pickle, value, fields);
	return ps_pickle_is_string(pickle, fields[0], "storage");
}

static const struct storage_class *find_storage_class(const struct ps_pickle *pickle,
						      ps_value global)
{
	ps_value name = get_torch_name(pickle, global);

	for (size_t i = 0; i < PS_COUNT(storage_classes); i++)
		if (ps_pickle_is_string(pickle, name, storage_classes[i].name))
			return &storage_classes[i];
	return NULL;
}

int ps_torch_read_storage(const struct ps_pickle *pickle, ps_value value,
			  struct ps_torch_storage *storage)
{
	const struct storage_class *class;
	ps_value fields[6];
	uint64_t count;

	unpack_id(pickle, value, fields);
	class = find_storage_class(pickle, fields[1]);
	if (!class)
		return ps_fail(ENOTSUP,
			       "its storage is of a class that is not known; use a newer library");
	if (fields[5] != PS_VALUE_MISSING && fields[5] != PS_VALUE_NONE)
		return ps_fail(ENOTSUP, "its storage is a part of another; load the file with "
					"PyTorch and save it again");
	*storage = (struct ps_torch_storage){ ps_pickle_string(pickle, fields[2]), class->type,
					      class->element_bytes, 0 };
	if (!storage->key.data || storage->key.bytes > MAX_KEY_BYTES ||
	    !ps_pickle_count(pickle, fields[4], &count) ||
	    !ps_multiply(count, class->element_bytes, &storage->bytes))
		return fail_damaged("its storage has no valid key or size");
	return 0;
}

static const struct function *find_function(const struct ps_pickle *pickle, ps_value global)
{
	ps_value name = get_torch_name(pickle, global);

	if (!name)
		return NULL;
	for (size_t i = 0; i < PS_COUNT(functions); i++)
		if (ps_pickle_is_global(pickle, global, functions[i].module, functions[i].name))
			return &functions[i];
	return starts_with(ps_pickle_string(pickle, name), "_rebuild") ? &unknown_function : NULL;
}

static bool read_call(const struct ps_pickle *pickle, ps_value function, ps_value arguments,
		      struct call *call)
{
	call->function = find_function(pickle, function);
	ps_pickle_unpack(pickle, arguments, call->arguments, MAX_ARGUMENTS);
	return call->function;
}

/* Both parts are missing if the value is no call. */
static void unpack_call(const struct ps_pickle *pickle, ps_value value, ps_value parts[2])
{
	ps_pickle_unpack(pickle,
			 ps_pickle_kind(pickle, value) >= PS_VALUE_CALL ? value : PS_VALUE_MISSING,
			 parts, 2);
}

bool ps_torch_is_tensor(const struct ps_pickle *pickle, ps_value value)
{
	ps_value parts[2];

	unpack_call(pickle, value, parts);
	return find_function(pickle, parts[0]);
}

static bool open_call(struct ps_pickle *pickle, ps_value value, struct call *call)
{
	ps_value parts[2];

	unpack_call(pickle, value, parts);
	if (!read_call(pickle, parts[0], parts[1], call))
		return false;
	pickle->nodes[value].marks |= PS_TORCH_LISTED;
	return true;
}

/* Gives the innermost call, which makes the view. */
static int unwrap_tensor(struct ps_pickle *pickle, ps_value value, struct call *call,
			 ps_value *state)
{
	bool known = open_call(pickle, value, call);

	for (unsigned int wrappers = 0; known && wrappers <= MAX_WRAPPERS; wrappers++) {
		enum call_form form = call->function->form;

		if (form == UNSUPPORTED)
			return ps_fail(ENOTSUP, "%s", call->function->refusal);
		if (form != PARAMETER && form != SUBCLASS)
			return 0;
		if (!*state)
			*state = call->arguments[3];
		known = form == PARAMETER
				? open_call(pickle, call->arguments[0], call)
				: read_call(pickle, call->arguments[0], call->arguments[2], call);
	}
	return ps_fail(ENOTSUP, "%s", unknown_function.refusal);
}

static int read_sizes(const struct ps_pickle *pickle, ps_value tuple, uint64_t *sizes,
		      uint32_t *count)
{
	ps_value items[PINSTAGE_TENSOR_MAX_RANK];
	enum ps_value_kind kind = ps_pickle_kind(pickle, tuple);
	bool valid = kind == PS_VALUE_TUPLE || kind == PS_VALUE_LIST;

	*count = ps_pickle_unpack(pickle, tuple, items, PS_COUNT(items));
	if (*count > PS_COUNT(items))
		return ps_fail(EFBIG, "it has more axes than the limit of %d",
			       PINSTAGE_TENSOR_MAX_RANK);
	for (uint32_t i = 0; valid && i < *count; i++)
		valid = ps_pickle_count(pickle, items[i], &sizes[i]);
	return valid ? 0 : fail_damaged("its shape or its strides are not a tuple of sizes");
}

static int read_geometry(const struct ps_pickle *pickle, const struct call *call, struct view *view)
{
	uint32_t stride_count = 0;
	int err = read_sizes(pickle, call->arguments[SHAPE], view->shape, &view->tensor.rank);

	if (!err)
		err = read_sizes(pickle, call->arguments[STRIDES], view->strides, &stride_count);
	if (!err && stride_count != view->tensor.rank)
		return fail_damaged("it does not have a stride for each axis");
	if (!err && !ps_pickle_count(pickle, call->arguments[STORAGE_OFFSET], &view->tensor.offset))
		return fail_damaged("its offset in its storage is no count");
	return err;
}

/* A tensor with the flag "conj" or "neg" has other values than those in its storage. */
static int check_flags(const struct ps_pickle *pickle, const struct call *call)
{
	ps_value flags = call->arguments[call->function->form == VIEW ? DTYPE : DTYPE + 1];

	if (ps_pickle_first_link(pickle, flags))
		return ps_fail(ENOTSUP, "it is conjugated or negated lazily; save its "
					"resolve_conj().resolve_neg()");
	return 0;
}

static const struct ps_dtype *find_dtype(const char *torch_name)
{
	const struct ps_dtype *dtype;

	if (ps_dtype_find(torch_name, &dtype) || !dtype->array_name)
		return NULL;
	return strcmp(dtype->array_name, torch_name) == 0 ? dtype : NULL;
}

static int read_dtype(struct ps_torch_file *file, const struct call *call, struct view *view)
{
	struct ps_string given = ps_pickle_string(
		&file->pickle, get_torch_name(&file->pickle, call->arguments[DTYPE]));
	const char *name = view->storage.type;
	char copy[64];

	if (call->function->form == VIEW_WITH_TYPE) {
		if (!given.bytes || given.bytes >= sizeof(copy) ||
		    memchr(given.data, 0, given.bytes))
			return fail_damaged("it has no type");
		snprintf(copy, sizeof(copy), "%.*s", (int)given.bytes, given.data);
		name = copy;
	}
	view->tensor.dtype = find_dtype(name);
	if (!view->tensor.dtype) {
		view->tensor.dtype = ps_dtype_unknown(file->contents->arena, name);
		view->tensor.flags |= PINSTAGE_TENSOR_UNKNOWN_TYPE;
	}
	return view->tensor.dtype ? 0 : ps_fail_memory();
}

/* PyTorch counts a byte of two F4 numbers as one element, and safetensors as two. */
static int count_block_elements(struct view *view)
{
	uint64_t factor = view->tensor.dtype->block_elements;
	uint32_t last = view->tensor.rank - 1;
	bool fits;

	if (factor == 1)
		return 0;
	if (!view->tensor.rank || (view->shape[last] > 1 && view->strides[last] != 1))
		return ps_fail(ENOTSUP, "its elements share bytes, but not along its last axis; "
					"save its contiguous(), with at least one axis");
	fits = ps_multiply(view->shape[last], factor, &view->shape[last]);
	view->strides[last] = 1;
	for (uint32_t axis = 0; axis < last; axis++)
		fits = fits && ps_multiply(view->strides[axis], factor, &view->strides[axis]);
	return fits ? 0 : fail_damaged("its size overflows");
}

/* Turns the offset from elements into bytes. An empty view may start anywhere. */
static int check_within_storage(struct view *view)
{
	struct ps_tensor *tensor = &view->tensor;
	uint64_t span;
	bool fits = ps_strides_span(tensor->dtype, view->shape, view->strides, tensor->rank, &span);

	if (fits && !span)
		tensor->offset = 0;
	if (!fits || !ps_multiply(tensor->offset, tensor->dtype->block_bytes, &tensor->offset) ||
	    !ps_range_within(tensor->offset, span, view->storage.bytes))
		return ps_fail(EBADMSG,
			       "the view leaves its storage of %" PRIu64
			       " bytes; get an undamaged copy",
			       view->storage.bytes);
	return 0;
}

static int read_view(struct ps_torch_file *file, const struct call *call, struct view *view)
{
	struct ps_pickle *pickle = &file->pickle;
	ps_value storage = call->arguments[STORAGE];
	int err;

	if (!ps_torch_is_storage(pickle, storage))
		return fail_damaged("it has no storage");
	pickle->nodes[storage].marks |= PS_TORCH_LISTED;
	err = ps_torch_read_storage(pickle, storage, &view->storage);
	if (!err)
		err = read_geometry(pickle, call, view);
	if (!err)
		err = check_flags(pickle, call);
	if (!err)
		err = read_dtype(file, call, view);
	if (!err)
		err = count_block_elements(view);
	return err ? err : check_within_storage(view);
}

static int blame_tensor(const struct ps_torch_file *file, struct ps_string name, int err)
{
	const struct ps_tensor tensor = { .name = name.data };

	return ps_tensor_blame(&tensor, file->contents->reader->file->name, err);
}

static int locate_view(const struct ps_torch_file *file, struct ps_string name, struct view *view)
{
	struct ps_string key = view->storage.key;
	uint64_t offset, bytes;
	int err = file->locate(file->container, key, &offset, &bytes);

	if (err == -ENOENT)
		return blame_tensor(file, name,
				    ps_fail(EBADMSG,
					    "its storage '%.*s' is missing; get an undamaged copy",
					    (int)key.bytes, key.data));
	if (err)
		return err;
	if (bytes != view->storage.bytes)
		return blame_tensor(file, name,
				    ps_fail(EBADMSG,
					    "its storage '%.*s' has %" PRIu64
					    " bytes, but the pickle says %" PRIu64
					    "; get an undamaged copy",
					    (int)key.bytes, key.data, bytes, view->storage.bytes));
	view->tensor.offset += offset;
	return 0;
}

int ps_torch_add_tensor(struct ps_torch_file *file, ps_value value, struct ps_string name,
			ps_value *state)
{
	struct view view;
	struct call call;
	int err;

	view.tensor =
		(struct ps_tensor){ .name = name.data,
				    .shape = view.shape,
				    .strides = view.strides,
				    .flags = file->big_endian ? PINSTAGE_TENSOR_BIG_ENDIAN : 0 };
	*state = PS_VALUE_MISSING;
	err = unwrap_tensor(&file->pickle, value, &call, state);
	if (!err)
		err = read_view(file, &call, &view);
	if (err)
		return blame_tensor(file, name, err);
	err = locate_view(file, name, &view);
	return err ? err : ps_contents_add(file->contents, view.tensor, name.bytes);
}
