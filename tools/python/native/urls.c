/* SPDX-License-Identifier: MIT */
/* URLs: what they name, their credentials, and Ctrl-C during a wait for their server. */
#include "core.h"

#include <sys/syscall.h>

/* The GIL guards this. It takes a bucket's name, and gives what fills the library's struct. */
static PyObject *credentials_provider;

static _Thread_local bool giving_up;

void give_up_on_servers(bool on)
{
	giving_up = on;
}

/* Only the main thread runs signal handlers, so no other takes the GIL for this. */
static int check_signals(void *Py_UNUSED(context))
{
	PyGILState_STATE state;
	bool raised;

	if (giving_up)
		return true;
	if (!Py_IsInitialized() || !PyGILState_GetThisThreadState() ||
	    syscall(SYS_gettid) != getpid())
		return false;
	state = PyGILState_Ensure();
	raised = !PyErr_Occurred() && PyErr_CheckSignals();
	if (raised)
		defer_exception();
	PyGILState_Release(state);
	return raised;
}

#define COPY(place, text) ((size_t)snprintf(place, sizeof(place), "%s", text) < sizeof(place))

static int take_credentials(PyObject *answer, struct pinstage_s3_credentials *credentials)
{
	const char *id, *secret, *token, *region, *endpoint, *error;

	if (!PyArg_ParseTuple(answer, "sssssO&s", &id, &secret, &token, &region, &endpoint, to_u64,
			      &credentials->valid_ns, &error))
		return -EINVAL;
	if (!COPY(credentials->access_key_id, id) ||
	    !COPY(credentials->secret_access_key, secret) ||
	    !COPY(credentials->session_token, token) || !COPY(credentials->region, region) ||
	    !COPY(credentials->endpoint, endpoint))
		error = "they are too long";
	snprintf(credentials->error, sizeof(credentials->error), "%s", error);
	return *error ? -EACCES : 0;
}

static int get_credentials(void *Py_UNUSED(context), const char *bucket,
			   struct pinstage_s3_credentials *credentials)
{
	PyGILState_STATE state = PyGILState_Ensure();
	struct exception propagating = take_exception();
	PyObject *provider = Py_XNewRef(credentials_provider);
	PyObject *answer = provider ? PyObject_CallFunction(provider, "s", bucket) : NULL;
	int err = answer ? take_credentials(answer, credentials) : -EINTR;

	if (PyErr_Occurred())
		report_exception();
	Py_XDECREF(answer);
	Py_XDECREF(provider);
	restore_exception(propagating);
	PyGILState_Release(state);
	return err;
}

static PyObject *set_credentials(PyObject *Py_UNUSED(module), PyObject *provider)
{
	PyObject *before = credentials_provider;

	credentials_provider = provider == Py_None ? NULL : Py_NewRef(provider);
	pinstage_url_set_credentials(credentials_provider ? get_credentials : NULL, NULL);
	Py_XDECREF(before);
	return new_none();
}

static PyObject *is_url(PyObject *Py_UNUSED(module), PyObject *path)
{
	const char *text = PyBytes_AsString(path);

	return text ? PyBool_FromLong(pinstage_is_url(text)) : NULL;
}

static PyObject *redact(PyObject *Py_UNUSED(module), PyObject *text)
{
	const char *original = PyBytes_AsString(text);
	char *copy = original ? strdup(original) : NULL;
	PyObject *result;

	if (!copy)
		return original ? PyErr_NoMemory() : NULL;
	pinstage_url_redact(copy);
	result = PyBytes_FromString(copy);
	free(copy);
	return result;
}

static PyObject *query_url(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct pinstage_url_info info = { .struct_size = sizeof(info) };
	const char *url;
	int err;

	if (!PyArg_ParseTuple(args, "y", &url))
		return NULL;
	WITHOUT_GIL(err = pinstage_url_query(url, &info));
	if (err)
		return raise_last_error(err);
	return Py_BuildValue("NKK", PyBool_FromLong((info.flags & PINSTAGE_URL_DIRECTORY) != 0),
			     (unsigned long long)info.bytes, (unsigned long long)info.version);
}

struct listing {
	PyObject *entries;
	PyThreadState *thread; /* The library runs without the GIL, which each entry takes back. */
};

static int add_entry(void *context, const struct pinstage_url_entry *entry)
{
	struct listing *listing = context;
	PyObject *item;
	bool added;

	PyEval_RestoreThread(listing->thread);
	item = Py_BuildValue("yNL", entry->url, PyBool_FromLong(entry->flags != 0),
			     (long long)entry->modified);
	added = item && PyList_Append(listing->entries, item) == 0;
	Py_XDECREF(item);
	listing->thread = PyEval_SaveThread();
	return added ? 0 : -ENOMEM;
}

static PyObject *list_url(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct listing listing;
	const char *url;
	int err;

	if (!PyArg_ParseTuple(args, "y", &url) || !(listing.entries = PyList_New(0)))
		return NULL;
	listing.thread = PyEval_SaveThread();
	err = pinstage_url_list(url, add_entry, &listing);
	PyEval_RestoreThread(listing.thread);
	if (!err)
		return listing.entries;
	Py_DECREF(listing.entries);
	return PyErr_Occurred() ? NULL : raise_last_error(err);
}

static PyObject *read_file(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct pinstage_file_info info = { .struct_size = sizeof(info) };
	struct pinstage_file *file;
	uint64_t offset, most;
	PyObject *bytes;
	char *data;
	int err;

	if (!PyArg_ParseTuple(args, "O&O&O&", to_file, &file, to_u64, &offset, to_u64, &most))
		return NULL;
	WITHOUT_GIL(err = pinstage_file_query(file, &info));
	if (err)
		return raise_last_error(err);
	offset = offset < info.bytes ? offset : info.bytes;
	most = most < info.bytes - offset ? most : info.bytes - offset;
	bytes = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)most);
	if (!bytes)
		return NULL;
	data = PyBytes_AsString(bytes);
	WITHOUT_GIL(err = pinstage_file_read(file, offset, data, most));
	if (!err)
		return bytes;
	Py_DECREF(bytes);
	return raise_last_error(err);
}

static PyObject *measure_file(PyObject *Py_UNUSED(module), PyObject *handle)
{
	struct pinstage_file_info info = { .struct_size = sizeof(info) };
	struct pinstage_file *file;
	int err;

	if (!to_file(handle, &file))
		return NULL;
	WITHOUT_GIL(err = pinstage_file_query(file, &info));
	return err ? raise_last_error(err) : PyLong_FromUnsignedLongLong(info.bytes);
}

bool add_urls(PyObject *module)
{
	static PyMethodDef functions[] = {
		{ "is_url", is_url, METH_O, NULL },
		{ "list_url", list_url, METH_VARARGS, NULL },
		{ "measure_file", measure_file, METH_O, NULL },
		{ "query_url", query_url, METH_VARARGS, NULL },
		{ "read_file", read_file, METH_VARARGS, NULL },
		{ "redact", redact, METH_O, NULL },
		{ "set_credentials", set_credentials, METH_O, NULL },
		{ 0 },
	};

	pinstage_set_interrupt(check_signals, NULL);
	return PyModule_AddFunctions(module, functions) == 0;
}
