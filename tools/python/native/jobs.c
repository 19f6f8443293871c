/* SPDX-License-Identifier: MIT */
/* Loading many ranges of files as one transfer, and finding out which ranges those are. */
#include "core.h"

#include <fcntl.h>

/* The bits of an entry of /proc/self/pagemap. */
#define PAGE_PRESENT (UINT64_C(1) << 63)
#define PAGE_SWAPPED (UINT64_C(1) << 62)
#define PAGE_OF_FILE (UINT64_C(1) << 61)
#define PAGES_AT_ONCE 2048

struct job {
	struct pinstage_extent *extents;
	struct pinstage_cast *casts; /* one for each extent */
	Py_ssize_t count;
};

/* Reads the stubs' Range. The extent borrows from it. */
static bool parse_range(PyObject *range, struct pinstage_extent *extent, struct pinstage_cast *cast)
{
	*extent = (struct pinstage_extent){ .struct_size = sizeof(*extent) };
	*cast = (struct pinstage_cast){ .struct_size = sizeof(*cast) };
	if (!PyArg_ParseTuple(range, "O&O&O&O&O&ss", to_file, &extent->file, to_u64,
			      &extent->file_offset, to_u64, &extent->length, to_buffer,
			      &extent->buffer, to_u64, &extent->buffer_offset, &cast->from,
			      &cast->to))
		return false;
	if (strcmp(cast->from, cast->to) != 0)
		extent->cast = cast;
	return true;
}

static bool parse_ranges(PyObject *ranges, struct job *job)
{
	job->count = PyTuple_Size(ranges);
	job->extents = allocate_array(job->count, sizeof(*job->extents));
	job->casts = allocate_array(job->count, sizeof(*job->casts));
	if (!job->extents || !job->casts)
		return false;
	for (Py_ssize_t i = 0; i < job->count; i++)
		if (!parse_range(PyTuple_GetItem(ranges, i), &job->extents[i], &job->casts[i]))
			return false;
	return true;
}

static int submit_job(const struct submission *submission, void *context,
		      struct pinstage_file *Py_UNUSED(draft), struct pinstage_transfer **transfer)
{
	struct job *job = context;

	return pinstage_transfer_load(submission->queue, job->extents, job->count,
				      &submission->options, transfer);
}

static PyObject *read_ranges(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct submission submission = { .is_private = true };
	PyObject *ranges, *transfer = NULL;
	struct job job = { 0 };

	if (!PyArg_ParseTuple(args, "O&O!", to_submission, &submission, &PyTuple_Type, &ranges))
		return NULL;
	if (parse_ranges(ranges, &job))
		transfer = start_transfer(&submission, submit_job, &job);
	free(job.extents);
	free(job.casts);
	return transfer;
}

static PyObject *describe_range(const struct pinstage_tensors *tensors, uint64_t index)
{
	struct pinstage_tensor_info info = { .struct_size = sizeof(info) };
	int err = pinstage_tensors_query_tensor(tensors, index, &info);

	if (err)
		return raise_last_error(err);
	return Py_BuildValue("NKKNN", decode_text(info.name, strlen(info.name)),
			     (unsigned long long)info.offset, (unsigned long long)info.bytes,
			     decode_text(info.dtype, strlen(info.dtype)),
			     tuple_of_numbers(info.shape, info.rank));
}

static PyObject *list_ranges(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct pinstage_tensors *tensors;
	Py_ssize_t count;
	PyObject *list;

	if (!PyArg_ParseTuple(args, "O&n", to_catalogue, &tensors, &count))
		return NULL;
	list = PyList_New(count);
	for (Py_ssize_t i = 0; list && i < count; i++) {
		PyObject *range = describe_range(tensors, i);

		if (!range || PyList_SetItem(list, i, range))
			Py_CLEAR(list);
	}
	return list;
}

/* Gives 1 if a page is the process's own, as a written page of a private mapping is; or -errno. */
static int find_own_page(int pagemap, uint64_t address, uint64_t size)
{
	uint64_t page_size = (uint64_t)sysconf(_SC_PAGESIZE);
	uint64_t page = address / page_size, end = (address + size + page_size - 1) / page_size;
	uint64_t entries[PAGES_AT_ONCE];

	while (page < end) {
		uint64_t count = end - page < PAGES_AT_ONCE ? end - page : PAGES_AT_ONCE;
		ssize_t bytes = pread(pagemap, entries, count * sizeof(*entries),
				      (off_t)(page * sizeof(*entries)));

		if (bytes < (ssize_t)sizeof(*entries))
			return bytes < 0 ? -errno : -EIO;
		count = (uint64_t)bytes / sizeof(*entries);
		for (uint64_t i = 0; i < count; i++)
			if (entries[i] & (PAGE_PRESENT | PAGE_SWAPPED) &&
			    !(entries[i] & PAGE_OF_FILE))
				return 1;
		page += count;
	}
	return 0;
}

static int find_written_page(uint64_t address, uint64_t size)
{
	int pagemap = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC), found;

	if (pagemap < 0)
		return -errno;
	/* A sandbox whose table does not even show the stack would hide every write. */
	found = find_own_page(pagemap, (uintptr_t)&pagemap, sizeof(pagemap));
	if (found == 1)
		found = find_own_page(pagemap, address, size);
	else if (found == 0)
		found = -ENOTSUP;
	close(pagemap);
	return found;
}

static PyObject *has_written_page(PyObject *Py_UNUSED(module), PyObject *args)
{
	uint64_t address, size;
	int found;

	if (!PyArg_ParseTuple(args, "O&O&", to_u64, &address, to_u64, &size))
		return NULL;
	WITHOUT_GIL(found = find_written_page(address, size));
	return found < 0 ? raise_error(found, "cannot read /proc/self/pagemap")
			 : PyBool_FromLong(found);
}

bool add_jobs(PyObject *module)
{
	static PyMethodDef functions[] = {
		{ "read_ranges", read_ranges, METH_VARARGS, NULL },
		{ "list_ranges", list_ranges, METH_VARARGS, NULL },
		{ "has_written_page", has_written_page, METH_VARARGS, NULL },
		{ 0 },
	};

	return PyModule_AddFunctions(module, functions) == 0;
}
