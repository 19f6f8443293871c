/* SPDX-License-Identifier: MIT */
/* The library's errors as exceptions, and the exceptions that signals raise. */
#include "core.h"

/* Python's signal handlers run between calls into the library, so none waits longer than this. */
#define LONGEST_WAIT_NS INT64_C(50000000)

static PyObject *choose_exception(int err)
{
	switch (-err) {
	case EINVAL:
	case ERANGE:
	case EOVERFLOW:
	case EBADMSG:
	case ENOTSUP:
	case EXDEV:
		return PyExc_ValueError;
	case ENODATA:
		return PyExc_EOFError;
	case ENOMEM:
		return PyExc_MemoryError;
	case ENODEV:
	case ECHILD:
		return PyExc_RuntimeError;
	default:
		return PyExc_OSError;
	}
}

PyObject *raise_error(int err, const char *sentence)
{
	PyObject *kind = choose_exception(err), *exception;
	PyObject *text =
		PyUnicode_DecodeUTF8(sentence, (Py_ssize_t)strlen(sentence), "backslashreplace");

	if (!text)
		return NULL;
	if (err == -EINTR && (PyErr_CheckSignals() || Py_MakePendingCalls()))
		exception = NULL;
	else if (kind == PyExc_OSError)
		exception = PyObject_CallFunction(kind, "iO", -err, text);
	else
		exception = PyObject_CallFunctionObjArgs(kind, text, NULL);
	Py_DECREF(text);
	if (exception)
		PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
	Py_XDECREF(exception);
	return NULL;
}

PyObject *raise_last_error(int err)
{
	return raise_error(err, pinstage_last_error());
}

PyObject *none_or_error(int err)
{
	return err ? raise_last_error(err) : new_none();
}

static int64_t read_clock_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

bool wait_interruptibly(int (*call)(void *context, int64_t timeout_ns), void *context,
			int64_t timeout_ns, int *result)
{
	int64_t start = timeout_ns > 0 ? read_clock_ns() : 0;
	int64_t left = timeout_ns < 0 ? INT64_MAX : timeout_ns;

	for (;;) {
		WITHOUT_GIL(*result =
				    call(context, left < LONGEST_WAIT_NS ? left : LONGEST_WAIT_NS));
		if (*result != -ETIMEDOUT || left <= LONGEST_WAIT_NS)
			return true;
		if (PyErr_CheckSignals() || Py_MakePendingCalls())
			return false;
		if (timeout_ns > 0)
			left = timeout_ns - (read_clock_ns() - start);
		if (left < 0)
			left = 0;
	}
}

struct exception take_exception(void)
{
	struct exception exception;

	PyErr_Fetch(&exception.type, &exception.value, &exception.traceback);
	return exception;
}

void restore_exception(struct exception exception)
{
	PyErr_Restore(exception.type, exception.value, exception.traceback);
}

static int raise_deferred(void *exception)
{
	PyErr_SetObject((PyObject *)Py_TYPE((PyObject *)exception), exception);
	Py_DECREF((PyObject *)exception);
	return -1;
}

void defer_exception(void)
{
	struct exception exception = take_exception();

	PyErr_NormalizeException(&exception.type, &exception.value, &exception.traceback);
	if (Py_AddPendingCall(raise_deferred, exception.value)) {
		/* Python's queue of such calls is full, so a new Ctrl-C takes its place. */
		Py_XDECREF(exception.value);
		PyErr_SetInterrupt();
	}
	Py_XDECREF(exception.type);
	Py_XDECREF(exception.traceback);
}

void report_exception(void)
{
	if (PyErr_ExceptionMatches(PyExc_Exception))
		PyErr_WriteUnraisable(NULL);
	else
		defer_exception();
}
