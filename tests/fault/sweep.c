/* SPDX-License-Identifier: MIT */
#include "fault/sweep.h"

#include "support/device/native.h"
#include "support/device/standin.h"
#include "support/fault/inject.h"
#include "support/harness/scope.h"
#include "support/harness/usage.h"

#include <fnmatch.h>
#include <string.h>

#ifdef PS_HAVE_CUDA
#include "libcuda/functions.h"
#else
#define STANDIN_FUNCTIONS(X)
#endif

/*
 * Nothing could make up for a release that fails, and entering the context is part of every one.
 * Elsewhere a failure to enter takes the same way as that of the call which it was for.
 */
#define CUDA_RELEASES \
	"cu*@(Destroy|Free|FreeHost|Release|Unload|Unregister|@(Get|Push|Pop)Current|CaptureMode)"

#ifdef __SANITIZE_ADDRESS__
#define FINDS_LEAKS true
#else
#define FINDS_LEAKS false
#endif

#define NAME(name, version) "cu" #name,
static const char *const cuda_functions[] = { STANDIN_FUNCTIONS(NAME) NULL };

static const struct path {
	const char *engine_name, *route_name;
	uint32_t engine, route;
	uint64_t file_flags;
	bool as_the_first; /* in what it asks of drivers, and about the system's limits */
} paths[] = {
	{ "uring", "auto", PINSTAGE_ENGINE_URING, PINSTAGE_ROUTE_AUTO, 0, false },
	{ "uring", "direct", PINSTAGE_ENGINE_URING, PINSTAGE_ROUTE_DIRECT, 0, true },
	{ "threads", "buffered", PINSTAGE_ENGINE_THREADS, PINSTAGE_ROUTE_BUFFERED, 0, true },
	{ "threads", "mapped and immutable", PINSTAGE_ENGINE_THREADS, PINSTAGE_ROUTE_MAPPED,
	  PINSTAGE_FILE_IMMUTABLE, false },
};

static struct fault fault;
static bool reached;

static bool matches(const char *pattern, const char *function)
{
	return fnmatch(pattern, function, FNM_EXTMATCH) == 0;
}

static bool is_cuda(const char *function)
{
	return matches("cu[A-Z]*", function);
}

static bool is_opencl(const char *function)
{
	return matches("cl[A-Z]*", function);
}

void begin_faults(void)
{
	if (is_cuda(fault.function))
		standin()->fail(fault.function, fault.nth, STANDIN_FAIL_ONCE);
	else
		plan_fault(fault);
}

/* Where the call is not the last word on the matter. */
static bool is_consequence(int err)
{
	return (err == -EISDIR && matches("stat", fault.function)) ||
	       (err == -ENOMEM && matches("fopen", fault.function) &&
		strstr(pinstage_last_error(), "the memory limits could not be read")) ||
	       (err == -ENODEV && matches("clGet@(Platform|Device)IDs", fault.function)) ||
	       (err == -EIO && is_opencl(fault.function) &&
		strstr(pinstage_last_error(), "put behind"));
}

int end_faults(int err)
{
	int errnum = is_cuda(fault.function) ? (standin()->recover() ? EIO : 0) : withdraw_fault();

	reached = errnum;
	FAILS(err, !err || (reached && is_consequence(err)) ? -err : errnum);
	if (err && is_cuda(fault.function))
		MENTIONS("CUDA_ERROR_UNKNOWN");
	return err;
}

bool fault_passes(void)
{
	return !fault.lasting && !is_cuda(fault.function) && !is_opencl(fault.function);
}

static void run(void (*job)(const struct variant *), const struct path *path)
{
	struct variant variant = {
		.queue = SIZED(pinstage_queue_options, .max_pinned_bytes = 256 * KIB,
			       .engine = path->engine),
		.options = SIZED(pinstage_transfer_options, .route = path->route),
		.file_flags = path->file_flags,
	};
	size_t scope = scope_open();

	note_case("call %u of %s%s", fault.nth, fault.function,
		  fault.lasting ? ", and all later ones" : "");
	the_device();
	if (!on_backend(PINSTAGE_BACKEND_HOST))
		variant.options.after = native()->make_stream(the_device()).stream;
	job(&variant);
	scope_close(scope);
	if (standin()) {
		release_the_device();
		standin()->check_leaks();
	}
}

/* Runs the job without a fault, which also lets drivers start what they keep. */
static size_t list_functions(void (*job)(const struct variant *), const struct path *path,
			     const char **functions)
{
	uint64_t calls[COUNT(cuda_functions)] = { 0 };
	size_t count = 0;

	for (size_t i = 0; standin() && cuda_functions[i]; i++)
		calls[i] = standin()->calls_of(cuda_functions[i]);
	fault = (struct fault){ "nothing", 0, false };
	run(job, path);
	/* The system is asked the same whatever the device, but for memory to share with it. */
	for (size_t i = 0; function_called(i); i++)
		if (on_backend(PINSTAGE_BACKEND_HOST) || is_opencl(function_called(i)) ||
		    matches("@(" ALLOCATION "|eventfd|pthread_create)", function_called(i)))
			functions[count++] = function_called(i);
	for (size_t i = 0; standin() && cuda_functions[i]; i++)
		if (calls[i] < standin()->calls_of(cuda_functions[i]) &&
		    !matches(CUDA_RELEASES, cuda_functions[i]))
			functions[count++] = cuda_functions[i];
	return count;
}

/* A fault that lasts starts only at powers of two. Gives the number of calls. */
static unsigned fail_each_call(void (*job)(const struct variant *), const struct path *path,
			       const char *function, bool lasting)
{
	const struct usage before = usage_now();
	const int references = opencl_references();

	fault = (struct fault){ function, 0, lasting };
	do {
		fault.nth += lasting && fault.nth ? fault.nth : 1;
		run(job, path);
		check_usage_returns(before);
		CHECK_EQ(opencl_references(), references);
	} while (reached);
	return fault.nth - 1;
}

static void sweep_path(void (*job)(const struct variant *), const struct path *path,
		       const char *pattern)
{
	const char *functions[256];
	unsigned calls = 0;
	size_t count;

	if (!FINDS_LEAKS)
		skip("needs a build with SANITIZE=address, to find leaks");
	if (on_real_gpu())
		skip("would take too long on a real GPU");
	note_setup(path->engine_name, path->route_name);
	count = list_functions(job, path, functions);
	for (size_t i = 0; i < count; i++) {
		if (!matches(pattern, functions[i]))
			continue;
		calls += fail_each_call(job, path, functions[i], false);
		if (!is_cuda(functions[i]))
			fail_each_call(job, path, functions[i], true);
	}
	CHECK(calls > 3);
}

void sweep(void (*job)(const struct variant *), const char *functions)
{
	sweep_path(job, paths, functions);
}

void sweep_each_variant(void (*job)(const struct variant *))
{
	for (const struct path *path = paths; path < paths + COUNT(paths); path++)
		if (!path->as_the_first || on_backend(PINSTAGE_BACKEND_HOST))
			sweep_path(job, path, path->as_the_first ? BUT_LIMITS : "*");
}
