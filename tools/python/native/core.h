/* SPDX-License-Identifier: MIT */
/*
 * What the files of the extension module pinstage._core share. Its stubs describe it to Python.
 *
 * A function that can fail sets a Python exception, and returns NULL or false. The GIL guards all
 * state, and is let go around every call into the library that can block.
 */
#ifndef PINSTAGE_PYTHON_CORE_H
#define PINSTAGE_PYTHON_CORE_H

#define Py_LIMITED_API 0x030a0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <pinstage.h>
#include <pinstage/cuda.h>
#include <stdbool.h>

/* The statement must not use Python. */
#define WITHOUT_GIL(...)                                           \
	do {                                                       \
		PyThreadState *thread_state = PyEval_SaveThread(); \
		__VA_ARGS__;                                       \
		PyEval_RestoreThread(thread_state);                \
	} while (0)

/* The Py_RETURN_NONE of newer headers takes no reference, which Python 3.10 and 3.11 need. */
static inline PyObject *new_none(void)
{
	return Py_NewRef(Py_None);
}

/* module.c */

#define ADD_CONSTANT(module, name) (PyModule_AddIntConstant(module, #name, PINSTAGE_##name) == 0)
#define TYPE_FLAGS (Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION)

/* Each of these adds one file's functions, types and constants to the module. */
bool add_arrays(PyObject *module);
bool add_buffers(PyObject *module);
bool add_catalogue(PyObject *module);
bool add_chunks(PyObject *module);
bool add_descriptors(PyObject *module);
bool add_devices(PyObject *module);
bool add_dlpack(PyObject *module);
bool add_dtypes(PyObject *module);
bool add_file_sets(PyObject *module);
bool add_jobs(PyObject *module);
bool add_loader(PyObject *module);
bool add_offload(PyObject *module);
bool add_patches(PyObject *module);
bool add_pool(PyObject *module);
bool add_probe(PyObject *module);
bool add_raw(PyObject *module);
bool add_records(PyObject *module);
bool add_tensor_loads(PyObject *module);
bool add_tensor_saves(PyObject *module);
bool add_transfers(PyObject *module);
bool add_zarr(PyObject *module);
bool add_urls(PyObject *module);

bool add_type(PyObject *module, PyType_Spec *spec, PyTypeObject **type);

/* Ends the deallocator of a type from add_type(). */
void free_object(PyObject *object);

/* A number that is larger in a child of fork() than in its parent. */
unsigned int fork_depth(void);

/* errors.c */

/* Both raise the exception that stands for a negative errno, and return NULL. */
PyObject *raise_error(int err, const char *sentence);
PyObject *raise_last_error(int err);

/* Gives None for 0, and otherwise raises. */
PyObject *none_or_error(int err);

/*
 * Repeats a call that takes a timeout, without the GIL, while it gives -ETIMEDOUT and the timeout
 * has not passed. Signal handlers run in between. False: one of them has raised.
 */
bool wait_interruptibly(int (*call)(void *context, int64_t timeout_ns), void *context,
			int64_t timeout_ns, int *result);

struct exception {
	PyObject *type, *value, *traceback;
};

/* A deallocator can run while an exception propagates, and must set that aside to use Python. */
struct exception take_exception(void);
void restore_exception(struct exception exception);

/* Clears the current exception, and has the main thread raise it as soon as that runs Python. */
void defer_exception(void);

/* Clears an exception that has no caller to go to. Ctrl-C is deferred, and an error is printed. */
void report_exception(void);

/* urls.c */

/* While this is on, the thread's waits for a server end as they do after Ctrl-C. */
void give_up_on_servers(bool on);

/* arguments.c */

/* A converter for the "O&" of PyArg_ParseTuple(). Its "K" would wrap what does not fit. */
int to_u64(PyObject *number, void *value);

/* The same, from None or the bytes that pack_numbers() makes. They are borrowed; None is NULL. */
struct numbers {
	const uint64_t *values;
	uint64_t count;
};
int to_numbers(PyObject *packed, void *numbers);

/* The same, from the stubs' Cast or None, which leaves the cast zeroed. The cast borrows from it.
 */
int to_cast(PyObject *tuple, void *result);

/* The strings of a tuple of bytes, borrowed, and then NULL. The caller frees the array. */
const char **borrow_strings(PyObject *tuple);

/* Zeroed memory for free(), also if the count is 0. */
void *allocate_array(size_t count, size_t size);

/* Bytes that are not UTF-8 become surrogates, so that the text can be encoded again. */
PyObject *decode_text(const char *text, size_t length);

PyObject *tuple_of_numbers(const uint64_t *values, uint64_t count);

/* handles.c */

/* A handle owns an object of the library's, and releases it with its last reference. */
struct handle_kind {
	const char *name;
	void (*release)(void *object);
};

/* Takes the object, also if it fails. */
PyObject *new_handle(const struct handle_kind *kind, void *object);

/* Stores the handle's object, borrowed, in a pointer of its type. Returns as a converter does. */
int from_handle(PyObject *handle, const struct handle_kind *kind, void *pointer);

/* devices.c */

/* Converters from handles. A device or a stream may be None, which is NULL. */
int to_device(PyObject *handle, void *device);
int to_queue(PyObject *handle, void *queue);
int to_stream(PyObject *handle, void *stream);

/* buffers.c */

int to_buffer(PyObject *handle, void *buffer);

/* Whose memory an address is: the GPU's, or the host's if that is NULL. */
struct memory_devices {
	struct pinstage_device *host;
	struct pinstage_device *gpu;
};
int to_memory_devices(PyObject *tuple, void *result);

/* Gives a negative errno, and needs no GIL. */
int wrap_memory(const struct memory_devices *devices, uint64_t address, uint64_t size,
		struct pinstage_buffer **buffer);

void prefer_huge_pages(uint64_t address, uint64_t size);

/* Where the first element is of an object that has the buffer protocol. */
bool get_buffer_address(PyObject *object, uint64_t *address);

/* For a type's slot BUFFER_GET_SLOT: describes memory as writable bytes, which the owner keeps. */
#define BUFFER_GET_SLOT 1
struct buffer_view;
int export_bytes(PyObject *owner, void *data, Py_ssize_t size, struct buffer_view *view, int flags);

/* transfers.c */

/* How a transfer is to run. */
struct submission {
	struct pinstage_queue *queue;
	struct pinstage_transfer_options options;
	PyObject *kept; /* keeps the arrays' memory alive until the transfer ends; borrowed */
	int waits; /* the transfer has ended when start_transfer() returns, however that does */
	bool is_private; /* nobody else has the arrays, so a read may be dropped without a warning
			  */

	/* For a write. The path is NULL for a read. */
	const char *path;
	const char *real_path; /* writes that share it land in order */
	struct pinstage_file_options file_options;
};

/* Converters that fill parts of a zeroed submission, from the stubs' Submission and Output. */
int to_submission(PyObject *tuple, void *result);
int to_output(PyObject *tuple, void *result);

/* Hands the work to the library, without the GIL. The draft is NULL for a read. */
typedef int submit_function(const struct submission *submission, void *context,
			    struct pinstage_file *draft, struct pinstage_transfer **transfer);

/* Gives a Transfer. For a write it also creates the file, and commits or abandons it. */
PyObject *start_transfer(const struct submission *submission, submit_function *submit,
			 void *context);

/* raw.c */

int to_file(PyObject *handle, void *file);

/* records.c */

/* None leaves the pointer as it is. */
int to_records(PyObject *handle, void *records);

/* catalogue.c */

/* Takes the catalogue, also if it fails. */
PyObject *new_catalogue(struct pinstage_tensors *tensors);

int to_catalogue(PyObject *handle, void *tensors);
bool query_tensor(const struct pinstage_tensors *tensors, PyObject *number,
		  struct pinstage_tensor_info *info);

/* tensor_saves.c */

/* Reads the stubs' TensorSource. The source borrows from it. */
bool parse_tensor_source(PyObject *tuple, struct pinstage_tensor_source *source);

/* patches.c */

/* This converter sets a field's index or its patches, from a handle of either kind or None. */
int to_records_or_patches(PyObject *handle, void *result);

#endif
