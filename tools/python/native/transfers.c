/* SPDX-License-Identifier: MIT */
/* Transfers, the memory that has to outlive them, and their end when they are dropped or at exit.
 */
#include "core.h"

#include <sys/queue.h>

/*
 * The state of a Transfer. It has references of its own, since other threads find it in the list
 * while the deallocator of its Transfer waits without the GIL.
 */
struct work {
	TAILQ_ENTRY(work) link;
	bool is_listed;
	size_t references;
	size_t waiters; /* threads that are using the next two without the GIL */
	struct pinstage_transfer *transfer;
	struct pinstage_file *draft;
	PyObject *kept;
	char *real_path; /* NULL for a read */
	unsigned int fork_depth;
	bool has_ended;
	bool needs_warning; /* if it fails, since nobody has been told how it ended */
	int result;
	char *sentence;
};

/* The cycle collector does not know this type, so it cannot free the arrays first. */
struct transfer_object {
	PyObject base;
	struct work *work;
};

/* The transfers that are running, and the writes that have failed without anybody being told. */
static TAILQ_HEAD(, work) unsettled = TAILQ_HEAD_INITIALIZER(unsettled);
static PyTypeObject *transfer_type;
static uint64_t read_bytes; /* from files, by the reads that have ended */

static bool is_inherited(const struct work *work)
{
	return work->fork_depth != fork_depth();
}

static void unlist_work(struct work *work)
{
	if (work->is_listed)
		TAILQ_REMOVE(&unsettled, work, link);
	work->is_listed = false;
}

static void waive_warning(struct work *work)
{
	work->needs_warning = false;
	if (work->has_ended)
		unlist_work(work);
}

static void drop_work(struct work *work)
{
	if (--work->references)
		return;
	unlist_work(work);
	free(work->real_path);
	free(work->sentence);
	free(work);
}

/* An exception may keep the Transfer for long, so its file and its arrays go as soon as it ends. */
static void release_resources(struct work *work)
{
	struct pinstage_transfer *transfer = work->transfer;
	struct pinstage_file *draft = work->draft;

	if (!work->has_ended || work->waiters || !transfer)
		return;
	work->transfer = NULL;
	work->draft = NULL;
	WITHOUT_GIL(pinstage_transfer_release(transfer), pinstage_file_release(draft));
	Py_CLEAR(work->kept);
}

static int wait_for_end(void *context, int64_t timeout_ns)
{
	struct work *work = context;
	int err = pinstage_transfer_wait(work->transfer, timeout_ns);

	return !err && work->draft ? pinstage_file_commit(work->draft, timeout_ns) : err;
}

static int wait_for_source(void *context, int64_t timeout_ns)
{
	return pinstage_transfer_wait_reusable(((struct work *)context)->transfer, timeout_ns);
}

static void record_end(struct work *work, int result)
{
	struct pinstage_transfer_info info = { .struct_size = sizeof(info) };

	if (work->has_ended)
		return;
	work->has_ended = true;
	work->result = result;
	work->sentence = result ? strdup(pinstage_last_error()) : NULL;
	if (!work->real_path && pinstage_transfer_query(work->transfer, &info) == 0)
		read_bytes += info.done_bytes;
	if (!result || !work->needs_warning || !work->real_path)
		unlist_work(work);
}

static const char *describe_failure(const struct work *work)
{
	return work->sentence ? work->sentence : strerror(-work->result);
}

/* Waits for the end, or until the timeout passes. False: a signal handler has raised. */
static bool await_work(struct work *work, int64_t timeout_ns)
{
	bool undisturbed;
	int result;

	if (work->has_ended)
		return true;
	work->waiters++;
	undisturbed = wait_interruptibly(wait_for_end, work, timeout_ns, &result);
	work->waiters--;
	if (result != -ETIMEDOUT)
		record_end(work, result);
	release_resources(work);
	return undisturbed;
}

/* Nothing interrupts this, since the arrays must not be touched after it. */
static void stop_work(struct work *work)
{
	int result;

	if (work->has_ended)
		return;
	work->waiters++;
	give_up_on_servers(true);
	WITHOUT_GIL(pinstage_transfer_cancel(work->transfer),
		    result = wait_for_end(work, PINSTAGE_FOREVER));
	give_up_on_servers(false);
	work->waiters--;
	record_end(work, result);
	release_resources(work);
}

/* The same as await_work() without a timeout, but the work has ended also if that gives false. */
static bool finish_work(struct work *work)
{
	struct exception interrupt;

	if (await_work(work, PINSTAGE_FOREVER))
		return true;
	interrupt = take_exception();
	stop_work(work);
	restore_exception(interrupt);
	return false;
}

static void warn_of_failure(struct work *work)
{
	bool is_due = work->result && work->needs_warning && !work->waiters;

	waive_warning(work);
	if (is_due && PyErr_WarnFormat(PyExc_RuntimeWarning, 1,
				       "a %s that nobody waited for is not complete: %s",
				       work->real_path ? "write" : "read", describe_failure(work)))
		report_exception();
}

/* Finishes a write for no caller. Ctrl-C cancels it, and is raised afterwards. */
static void finish_unwatched_write(struct work *work)
{
	bool undisturbed = finish_work(work);
	struct exception interrupt = take_exception();

	warn_of_failure(work);
	restore_exception(interrupt);
	if (!undisturbed)
		defer_exception();
}

static void deallocate_transfer(PyObject *self)
{
	struct work *work = ((struct transfer_object *)self)->work;
	struct exception pending = take_exception();

	if (is_inherited(work)) {
		stop_work(work); /* which the library keeps from reaching the parent's transfer */
	} else if (work->real_path) {
		finish_unwatched_write(work);
	} else {
		stop_work(work);
		if (!pending.type)
			warn_of_failure(work);
	}
	drop_work(work);
	restore_exception(pending);
	free_object(self);
}

static PyObject *give_result(struct work *work)
{
	if (!work->has_ended) {
		PyErr_SetString(PyExc_TimeoutError, "the transfer is still running; wait again");
		return NULL;
	}
	waive_warning(work);
	return work->result ? raise_error(work->result, describe_failure(work)) : new_none();
}

static struct work *work_of(PyObject *self)
{
	return ((struct transfer_object *)self)->work;
}

static PyObject *wait_for_transfer(PyObject *self, PyObject *args)
{
	long long timeout_ns = PINSTAGE_FOREVER;

	if (!PyArg_ParseTuple(args, "|L", &timeout_ns) || !await_work(work_of(self), timeout_ns))
		return NULL;
	return give_result(work_of(self));
}

static PyObject *wait_until_reusable(PyObject *self, PyObject *args)
{
	struct work *work = work_of(self);
	long long timeout_ns = PINSTAGE_FOREVER;
	bool undisturbed;
	int result;

	if (work->has_ended || !work->real_path)
		return wait_for_transfer(self, args);
	if (!PyArg_ParseTuple(args, "|L", &timeout_ns))
		return NULL;
	work->waiters++;
	undisturbed = wait_interruptibly(wait_for_source, work, timeout_ns, &result);
	work->waiters--;
	if (result && result != -ETIMEDOUT)
		record_end(work, result);
	release_resources(work);
	if (!undisturbed)
		return NULL;
	return result ? give_result(work) : new_none();
}

static PyObject *poll_transfer(PyObject *self, PyObject *Py_UNUSED(none))
{
	return await_work(work_of(self), 0) ? PyBool_FromLong(work_of(self)->has_ended) : NULL;
}

static PyObject *cancel_transfer(PyObject *self, PyObject *Py_UNUSED(none))
{
	waive_warning(work_of(self));
	stop_work(work_of(self));
	return new_none();
}

static PyObject *finish_write(PyObject *self, PyObject *Py_UNUSED(none))
{
	finish_unwatched_write(work_of(self));
	return new_none();
}

/* A listed write of this process; with a path, one that is running there. The caller drops it. */
static struct work *find_write(const char *real_path)
{
	struct work *work;

	TAILQ_FOREACH(work, &unsettled, link) {
		if (work->real_path && !is_inherited(work) &&
		    (!real_path || (!work->has_ended && strcmp(work->real_path, real_path) == 0))) {
			work->references++;
			return work;
		}
	}
	return NULL;
}

static struct work *find_read(void)
{
	struct work *work;

	TAILQ_FOREACH(work, &unsettled, link) {
		if (!work->real_path && !is_inherited(work)) {
			work->references++;
			return work;
		}
	}
	return NULL;
}

static PyObject *finish_writes(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none))
{
	struct work *work;

	while ((work = find_write(NULL))) {
		finish_unwatched_write(work);
		drop_work(work);
	}
	return new_none();
}

static PyObject *cancel_reads(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none))
{
	struct work *work;

	while ((work = find_read())) {
		waive_warning(work);
		stop_work(work);
		drop_work(work);
	}
	return new_none();
}

static PyObject *count_read_bytes(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none))
{
	return PyLong_FromUnsignedLongLong(read_bytes);
}

/* Runs when Python has gone, for a package that was imported too late for its atexit handler. */
static void finish_last_writes(void)
{
	struct work *work;

	TAILQ_FOREACH(work, &unsettled, link) {
		if (work->real_path && !is_inherited(work) && !work->has_ended &&
		    wait_for_end(work, PINSTAGE_FOREVER))
			fprintf(stderr, "pinstage: a write is not complete: %s\n",
				pinstage_last_error());
	}
}

/* An earlier write to the same file could otherwise land last. */
static bool await_earlier_writes(const char *real_path)
{
	bool undisturbed = true;
	struct work *work;

	while (undisturbed && (work = find_write(real_path))) {
		undisturbed = await_work(work, PINSTAGE_FOREVER);
		drop_work(work);
	}
	return undisturbed;
}

static int submit_work(struct work *work, const struct submission *submission,
		       submit_function *submit, void *context)
{
	int err = 0;

	if (submission->path)
		err = pinstage_file_create(submission->path, &submission->file_options,
					   &work->draft);
	if (!err)
		err = submit(submission, context, work->draft, &work->transfer);
	if (err)
		pinstage_file_release(work->draft);
	else if (work->draft)
		pinstage_file_commit(work->draft,
				     0); /* goes on, and a later call gives its result */
	return err;
}

/* Until it has started, it counts as ended, so that dropping it does nothing. */
static PyObject *new_transfer(const char *real_path)
{
	struct work *work = allocate_array(1, sizeof(*work));
	struct transfer_object *self;

	if (!work)
		return NULL;
	*work = (struct work){ .references = 1, .has_ended = true, .fork_depth = fork_depth() };
	work->real_path = real_path ? strdup(real_path) : NULL;
	self = real_path && !work->real_path ? (void *)PyErr_NoMemory()
					     : PyObject_New(struct transfer_object, transfer_type);
	if (self)
		self->work = work;
	else
		drop_work(work);
	return (PyObject *)self;
}

PyObject *start_transfer(const struct submission *submission, submit_function *submit,
			 void *context)
{
	PyObject *self;
	struct work *work;
	int err;

	if (submission->path && !await_earlier_writes(submission->real_path))
		return NULL;
	self = new_transfer(submission->real_path);
	if (!self)
		return NULL;
	work = work_of(self);
	WITHOUT_GIL(err = submit_work(work, submission, submit, context));
	if (err) {
		raise_last_error(err);
		goto drop_transfer;
	}
	work->has_ended = false;
	work->needs_warning = !submission->waits && !submission->is_private;
	work->kept = Py_NewRef(submission->kept);
	work->is_listed = true;
	TAILQ_INSERT_TAIL(&unsettled, work, link);
	if (!submission->waits)
		return self;
	if (!finish_work(work))
		goto drop_transfer;
	if (!work->result)
		return self;
	raise_error(work->result, describe_failure(work));
drop_transfer:
	Py_DECREF(self);
	return NULL;
}

int to_submission(PyObject *tuple, void *result)
{
	struct submission *submission = result;

	submission->options.struct_size = sizeof(submission->options);
	return PyArg_ParseTuple(tuple, "O&O&Op", to_queue, &submission->queue, to_stream,
				&submission->options.after, &submission->kept, &submission->waits);
}

int to_output(PyObject *tuple, void *result)
{
	struct submission *submission = result;

	submission->file_options.struct_size = sizeof(submission->file_options);
	return PyArg_ParseTuple(tuple, "yyO&", &submission->path, &submission->real_path, to_u64,
				&submission->file_options.flags);
}

bool add_transfers(PyObject *module)
{
	static PyMethodDef functions[] = {
		{ "finish_writes", finish_writes, METH_NOARGS, NULL },
		{ "cancel_reads", cancel_reads, METH_NOARGS, NULL },
		{ "count_read_bytes", count_read_bytes, METH_NOARGS, NULL },
		{ 0 },
	};
	static PyMethodDef methods[] = {
		{ "wait", wait_for_transfer, METH_VARARGS, NULL },
		{ "wait_reusable", wait_until_reusable, METH_VARARGS, NULL },
		{ "done", poll_transfer, METH_NOARGS, NULL },
		{ "cancel", cancel_transfer, METH_NOARGS, NULL },
		{ "finish_write", finish_write, METH_NOARGS, NULL },
		{ 0 },
	};
	static PyType_Slot slots[] = {
		{ Py_tp_dealloc, deallocate_transfer },
		{ Py_tp_methods, methods },
		{ 0 },
	};
	static PyType_Spec spec = { "pinstage._core.Transfer", sizeof(struct transfer_object), 0,
				    TYPE_FLAGS, slots };

	/* If Python has no room for this function, the other two ways remain. */
	Py_AtExit(finish_last_writes);
	return PyModule_AddFunctions(module, functions) == 0 &&
	       add_type(module, &spec, &transfer_type);
}
