/* SPDX-License-Identifier: MIT */
/* The memory of arrays: as the library's buffers, and through Python's buffer protocol. */
#include "core.h"

#include <fcntl.h>
#include <sys/mman.h>

#define HUGE_ARRAY_BYTES (4 << 20)

/*
 * Python 3.10 has the buffer protocol only in the slots of types such as memoryview, without
 * declarations. These are its numbers and its Py_buffer, which Python 3.11 made stable unchanged.
 */
#define BUFFER_RELEASE_SLOT 2
#define WITH_FORMAT 0x04
#define WITH_SHAPE 0x08
#define WITH_STRIDES 0x18

struct buffer_view {
	void *data;
	PyObject *owner;
	Py_ssize_t bytes;
	Py_ssize_t item_bytes;
	int is_read_only;
	int rank;
	const char *format;
	Py_ssize_t *shape;
	Py_ssize_t *strides;
	Py_ssize_t *suboffsets;
	void *internal;
};

bool get_buffer_address(PyObject *object, uint64_t *address)
{
	int (*get)(PyObject *, struct buffer_view *, int) =
		PyType_GetSlot(Py_TYPE(object), BUFFER_GET_SLOT);
	void (*release)(PyObject *, struct buffer_view *) =
		PyType_GetSlot(Py_TYPE(object), BUFFER_RELEASE_SLOT);
	struct buffer_view view;

	if (!get) {
		PyErr_SetString(PyExc_TypeError, "the array lacks the buffer protocol");
		return false;
	}
	/* No format is asked for, since NumPy has none for dates or bfloat16. */
	if (get(object, &view, WITH_STRIDES))
		return false;
	*address = (uintptr_t)view.data;
	if (release && view.owner == object)
		release(object, &view);
	Py_XDECREF(view.owner);
	return true;
}

int export_bytes(PyObject *owner, void *data, Py_ssize_t size, struct buffer_view *view, int flags)
{
	*view = (struct buffer_view){
		.data = data,
		.owner = Py_NewRef(owner),
		.bytes = size,
		.item_bytes = 1,
		.rank = 1,
		.format = flags & WITH_FORMAT ? "B" : NULL,
		.shape = flags & WITH_SHAPE ? &view->bytes : NULL,
		.strides = (flags & WITH_STRIDES) == WITH_STRIDES ? &view->item_bytes : NULL,
	};
	return 0;
}

static PyObject *address_of(PyObject *Py_UNUSED(module), PyObject *object)
{
	uint64_t address;

	return get_buffer_address(object, &address) ? PyLong_FromUnsignedLongLong(address) : NULL;
}

static void release_buffer(void *buffer)
{
	pinstage_buffer_release(buffer);
}

static const struct handle_kind buffer_kind = { "pinstage.buffer", release_buffer };

int to_buffer(PyObject *handle, void *buffer)
{
	return from_handle(handle, &buffer_kind, buffer);
}

/* Frameworks give an empty array no memory, so that counts as the host's. */
int wrap_memory(const struct memory_devices *devices, uint64_t address, uint64_t size,
		struct pinstage_buffer **buffer)
{
	if (devices->gpu && size)
		return pinstage_buffer_wrap_cuda(devices->gpu, address, size, buffer);
	return pinstage_buffer_wrap_host(devices->host, size ? (void *)(uintptr_t)address : NULL,
					 size, buffer);
}

int to_memory_devices(PyObject *tuple, void *result)
{
	struct memory_devices *devices = result;

	return PyArg_ParseTuple(tuple, "O&O&", to_device, &devices->host, to_device, &devices->gpu);
}

static PyObject *wrap_buffer(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct memory_devices devices;
	struct pinstage_buffer *buffer;
	uint64_t address, size;
	int err;

	if (!PyArg_ParseTuple(args, "O&O&O&", to_memory_devices, &devices, to_u64, &address, to_u64,
			      &size))
		return NULL;
	WITHOUT_GIL(err = wrap_memory(&devices, address, size, &buffer));
	return err ? raise_last_error(err) : new_handle(&buffer_kind, buffer);
}

/* NumPy does this by itself. Faulting in small pages takes longer than filling them. */
void prefer_huge_pages(uint64_t address, uint64_t size)
{
	uint64_t skipped;

	if (size < HUGE_ARRAY_BYTES)
		return;
	skipped = -address % (uint64_t)sysconf(_SC_PAGESIZE);
	WITHOUT_GIL(madvise((void *)(uintptr_t)(address + skipped), size - skipped, MADV_HUGEPAGE));
}

static PyObject *advise_huge_pages(PyObject *Py_UNUSED(module), PyObject *args)
{
	uint64_t address, size;

	if (!PyArg_ParseTuple(args, "O&O&", to_u64, &address, to_u64, &size))
		return NULL;
	prefer_huge_pages(address, size);
	return new_none();
}

/* The kernel gives EFAULT where a load or a store of ours would end the process. */
static int touch_byte(void *byte, bool rewrites)
{
	int ends[2], err = 0;

	if (pipe2(ends, O_CLOEXEC))
		return -errno;
	if (write(ends[1], byte, 1) < 0 || (rewrites && read(ends[0], byte, 1) < 0))
		err = -errno;
	close(ends[0]);
	close(ends[1]);
	return err;
}

static PyObject *test_access(PyObject *number, bool rewrites)
{
	uint64_t address;
	int err;

	if (!to_u64(number, &address))
		return NULL;
	WITHOUT_GIL(err = touch_byte((void *)(uintptr_t)address, rewrites));
	return err && err != -EFAULT ? raise_error(err, strerror(-err)) : PyBool_FromLong(!err);
}

static PyObject *takes_reads(PyObject *Py_UNUSED(module), PyObject *number)
{
	return test_access(number, false);
}

static PyObject *takes_writes(PyObject *Py_UNUSED(module), PyObject *number)
{
	return test_access(number, true);
}

bool add_buffers(PyObject *module)
{
	static PyMethodDef functions[] = {
		{ "address_of", address_of, METH_O, NULL },
		{ "wrap_buffer", wrap_buffer, METH_VARARGS, NULL },
		{ "advise_huge_pages", advise_huge_pages, METH_VARARGS, NULL },
		{ "takes_reads", takes_reads, METH_O, NULL },
		{ "takes_writes", takes_writes, METH_O, NULL },
		{ 0 },
	};

	return PyModule_AddFunctions(module, functions) == 0;
}
