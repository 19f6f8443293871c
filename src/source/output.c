/* SPDX-License-Identifier: MIT */
#include "source/output.h"

#include "base/interrupt.h"
#include "os/path.h"

#include <stdlib.h>

int ps_output_open(struct pinstage_file *file)
{
	file->output = calloc(1, sizeof(*file->output));
	if (!file->output)
		return ps_fail_memory();
	file->output->named_npy = ps_path_ends(file->name, PS_NPY_SUFFIX);
	TAILQ_INIT(&file->output->turns);
	pthread_mutex_init(&file->output->lock, NULL);
	pthread_cond_init(&file->output->changed, NULL);
	return 0;
}

void ps_output_close(struct pinstage_file *file)
{
	struct ps_output *output = file->output;

	if (!output)
		return;
	if (output->has_thread)
		ps_interruptible_join(output->thread, &output->interrupted);
	pthread_cond_destroy(&output->changed);
	pthread_mutex_destroy(&output->lock);
	free(output);
}

static int check_atomic_locked(const struct pinstage_file *file)
{
	const struct ps_error *error = &file->output->error;

	if (!error->code || !ps_file_is_atomic(file))
		return 0;
	return ps_fail(-error->code, "%s was discarded, so create it anew: %s", file->name,
		       error->text);
}

int ps_output_check_atomic(const struct pinstage_file *file)
{
	int err;

	pthread_mutex_lock(&file->output->lock);
	err = check_atomic_locked(file);
	pthread_mutex_unlock(&file->output->lock);
	return err;
}

int ps_output_begin_save(struct pinstage_file *file)
{
	struct ps_output *output = file->output;
	int err = 0;

	pthread_mutex_lock(&output->lock);
	if (!output->order_known) {
		output->in_order = file->source->output->may_need_order(file);
		output->order_known = true;
	}
	if (output->committing)
		err = ps_fail(EBADF, "%s has been committed, and takes no more; open it anew",
			      file->name);
	else if (output->closed)
		err = check_atomic_locked(file);
	if (!err)
		output->saves++;
	pthread_mutex_unlock(&output->lock);
	return err;
}

void ps_output_end_save(struct pinstage_file *file, const struct ps_error *error)
{
	struct ps_output *output = file->output;

	pthread_mutex_lock(&output->lock);
	if (error->code && !output->error.code)
		output->error = *error;
	if (!--output->saves)
		pthread_cond_broadcast(&output->changed);
	if (output->error.code && output->atomic)
		output->closed = file->source->output->discard(file, !output->saves);
	pthread_mutex_unlock(&output->lock);
}

void ps_output_note_refusal(struct pinstage_file *file, int err)
{
	if (!ps_file_is_atomic(file))
		return;
	pthread_mutex_lock(&file->output->lock);
	ps_error_save_outcome(&file->output->refusal, err);
	pthread_mutex_unlock(&file->output->lock);
}

static bool is_empty(struct pinstage_file *file)
{
	uint64_t bytes;

	return file->source->size(file, &bytes) || !bytes;
}

static int await_saves(struct pinstage_file *file)
{
	struct ps_output *output = file->output;
	int err = 0;

	pthread_mutex_lock(&output->lock);
	while (output->saves)
		pthread_cond_wait(&output->changed, &output->lock);
	if (!output->error.code && output->refusal.code && is_empty(file))
		output->error = output->refusal;
	if (output->error.code)
		err = ps_fail(-output->error.code, "%s is incomplete, and was not committed: %s",
			      file->name, output->error.text);
	pthread_mutex_unlock(&output->lock);
	return err;
}

static void *run_commit(void *argument)
{
	struct pinstage_file *file = argument;
	struct ps_output *output = file->output;
	int err = await_saves(file);

	if (!err)
		err = file->source->output->commit(file);
	if (err && output->atomic)
		file->source->output->discard(file, true);
	if (err && file->source->output->abort)
		file->source->output->abort(file);

	pthread_mutex_lock(&output->lock);
	ps_error_save_outcome(&output->error, err);
	output->committed = true;
	pthread_cond_broadcast(&output->changed);
	pthread_mutex_unlock(&output->lock);
	return NULL;
}

static void *run_commit_apart(void *argument)
{
	const struct pinstage_file *file = argument;

	ps_interrupt_follow(&file->output->interrupted);
	return run_commit(argument);
}

/* A caller who will wait for the commit anyway runs it on its own thread. */
static int start_commit_locked(struct pinstage_file *file, bool here)
{
	struct ps_output *output = file->output;
	int err = here ? 0 : ps_thread_start(&output->thread, run_commit_apart, file);

	output->committing = !err;
	output->has_thread = !err && !here;
	if (here) {
		pthread_mutex_unlock(&output->lock);
		run_commit(file);
		pthread_mutex_lock(&output->lock);
	}
	return err;
}

/* A wait for a server that has no timeout can be interrupted, which makes the commit give up. */
static bool await_commit_locked(struct pinstage_file *file, uint64_t deadline)
{
	struct ps_output *output = file->output;

	if (!file->remote || deadline != PS_NEVER || output->interrupted)
		return ps_wait_until(&output->changed, &output->lock, deadline);
	ps_wait_until(&output->changed, &output->lock, ps_now() + PS_INTERRUPT_INTERVAL);
	pthread_mutex_unlock(&output->lock);
	if (ps_interrupted())
		output->interrupted = true;
	pthread_mutex_lock(&output->lock);
	return true;
}

int pinstage_file_commit(struct pinstage_file *file, int64_t timeout_ns)
{
	uint64_t deadline = ps_deadline(timeout_ns);
	struct ps_output *output;
	int err = ps_check(file);

	if (err)
		return err;
	output = file->output;
	if (!output)
		return ps_fail(EBADF, "%s is not open for writing, so there is nothing to commit",
			       file->name);
	pthread_mutex_lock(&output->lock);
	if (!output->committing)
		err = start_commit_locked(file, deadline == PS_NEVER);
	while (!err && !output->committed)
		if (!await_commit_locked(file, deadline))
			err = ps_fail(ETIMEDOUT, "%s is still being committed; wait again",
				      file->name);
	if (!err)
		err = ps_error_raise(&output->error);
	pthread_mutex_unlock(&output->lock);
	return err;
}
