/* SPDX-License-Identifier: MIT */
/*
 * Rules that hold for every function:
 *
 * - An int result is 0 or a negative errno, and pinstage_last_error() words it. A required
 *   argument that is NULL gives -EINVAL. Out-pointers are left alone on failure.
 * - A struct starts with struct_size, which the caller sets to its sizeof, unless it says that
 *   it is a value. Fields left zero take their default, as do those that an older header lacks,
 *   and a NULL pointer to options. Unknown flags, and a size below that of version 1.0, give
 *   -EINVAL; unknown trailing bytes that are not zero give -E2BIG.
 * - A timeout is in nanoseconds, and one of 0 never blocks.
 * - Objects keep what they depend on alive, so they can be released in any order. Releasing NULL
 *   does nothing. Any thread may use any object until it is released.
 * - Objects do not survive fork(). In the child, calls that would use one give -ECHILD and
 *   releasing one does nothing. Only a catalogue of tensors goes on working.
 */
#ifndef PINSTAGE_COMMON_H
#define PINSTAGE_COMMON_H

#include <stdint.h>

#ifdef __cplusplus
#define PINSTAGE_BEGIN_DECLS extern "C" {
#define PINSTAGE_END_DECLS }
#else
#define PINSTAGE_BEGIN_DECLS
#define PINSTAGE_END_DECLS
#endif

#define PINSTAGE_API __attribute__((visibility("default")))

#define PINSTAGE_VERSION "1.1.0"

#define PINSTAGE_FOREVER INT64_C(-1) /* a timeout with no end, as any negative one is */

PINSTAGE_BEGIN_DECLS

struct pinstage_batch;
struct pinstage_buffer;
struct pinstage_device;
struct pinstage_file;
struct pinstage_image;
struct pinstage_loader;
struct pinstage_pool;
struct pinstage_queue;
struct pinstage_region;
struct pinstage_stream;
struct pinstage_tensors;
struct pinstage_texture;
struct pinstage_transfer;

/*
 * A fallback is something that the library wanted and did not get. Reports carry a mask of
 * fallbacks. The bytes are right anyway.
 */
enum pinstage_fallback {
	PINSTAGE_FALLBACK_LOCK = 1 << 0,      /* mlock was refused */
	PINSTAGE_FALLBACK_PLACEMENT = 1 << 1, /* memory could not be put on the node wanted */
	PINSTAGE_FALLBACK_URING = 1 << 2,     /* io_uring was refused; threads read instead */
	PINSTAGE_FALLBACK_FIXED = 1 << 3,     /* io_uring refused to register the slots */
	PINSTAGE_FALLBACK_LANES = 1 << 4,     /* a lane could not start; the others did its work */
	PINSTAGE_FALLBACK_DIRECT = 1 << 5,    /* bytes meant for the direct route were buffered */
	PINSTAGE_FALLBACK_MAPPED = 1 << 6,    /* bytes meant for the mapped route were buffered */
	PINSTAGE_FALLBACK_PAGES = 1 << 7,     /* the huge pages asked for could not be had */
	PINSTAGE_FALLBACK_REGISTER = 1 << 8,  /* CUDA would not register the memory as asked */
	PINSTAGE_FALLBACK_KERNEL = 1 << 9,    /* copies or the CPU did a kernel's work */
};

/*
 * Returns one line on the failure of this thread's latest call; after a success the line means
 * nothing. The line is borrowed until the thread's next call into the library, other than a
 * release.
 */
PINSTAGE_API const char *pinstage_last_error(void);

/*
 * Sets the process's way to end a call that has no timeout, and that waits for a server or
 * decompresses a whole file. The calling thread asks the function every 50 ms, and unless that
 * returns 0 the call gives -EINTR.
 */
PINSTAGE_API void pinstage_set_interrupt(int (*interrupted)(void *context), void *context);

/* Returns the version of the running library, as a static string like PINSTAGE_VERSION. */
PINSTAGE_API const char *pinstage_version(void);

PINSTAGE_END_DECLS

#endif
