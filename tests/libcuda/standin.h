/* SPDX-License-Identifier: MIT */
/*
 * A stand-in for libcuda.so.1 that needs no GPU and is stricter than the driver. What a correct
 * program can meet is an error code. A mistake of the program's aborts it with a message, even
 * where the driver would let it pass.
 *
 * One lock guards all state. The functions declared here need it held, unless they say otherwise.
 */
#ifndef TESTS_LIBCUDA_STANDIN_H
#define TESTS_LIBCUDA_STANDIN_H

#define CUDA_ENABLE_DEPRECATED /* texture references */

#pragma GCC visibility push(default)
#include "libcuda/functions.h"
CUresult cuCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice device);
#pragma GCC visibility pop

#include "libcuda/hooks.h"

#include <pthread.h>
#include <stdnoreturn.h>
#include <sys/queue.h>

#define DEVICES 2
#define GRANULE ((size_t)2 << 20)
#define TEXTURE_ALIGNMENT 512

/* call.c */

enum call_kind {
	CALL_ANYWHERE,
	CALL_IN_CONTEXT,
	CALL_CLEAN_UP, /* in a context too, but works after a sticky error */
};

/* Opens every entry point: takes the lock until the function returns, and may return an error. */
#define ENTER(name, kind)                                                                     \
	__attribute__((cleanup(call_leave))) CUresult refusal = call_enter("cu" #name, kind); \
	if (refusal)                                                                          \
	return refusal

CUresult call_enter(const char *function, enum call_kind kind);
void call_leave(const CUresult *refusal);

/* For a call that has waited: the work may have been lost meanwhile. */
CUresult completion_result(void);

/* These three need no lock. */
void call_count(void);
noreturn void die(const char *format, ...) __attribute__((format(printf, 1, 2)));
void *allocate(size_t bytes);

extern pthread_mutex_t lock;

struct settings {
	uint64_t memory_bytes;
	uint64_t max_registration_bytes;
	int max_pitch;
	bool hide_references;
	bool play_cuda_12_0;
	bool refuse_read_only;
	bool expect_overlaps;
	bool hold_copies;
	bool fail_unregistering;
	bool share_page_tables;
	bool broken; /* by a sticky error */
};
extern struct settings settings;

/* ledger.c */

enum resource {
	ALLOCATIONS,
	PHYSICAL_HANDLES,
	REGISTRATIONS,
	HOST_ALLOCATIONS,
	ARRAYS,
	TEXTURES,
	MODULES,
	STREAMS,
	EVENTS,
	CONTEXTS,
	PRIMARY_RETAINS,
	PUSHES,
	RESOURCE_KINDS,
};

struct ledger {
	long held[RESOURCE_KINDS];
};

/* The owner is NULL for what belongs to no context. */
void ledger_add(CUcontext owner, enum resource resource, int change);

/* Aborts unless the context holds nothing. NULL stands for the whole process. */
void ledger_check(CUcontext owner);

/* device.c */

void device_require(CUdevice device);
size_t device_attribute(CUdevice_attribute attribute);

/* context.c */

struct CUctx_st {
	bool live;
	CUdevice device;
	unsigned retains;
	CUcontext primary; /* of a green context; otherwise NULL */
	CUstream legacy;
	struct ledger ledger;
};

/* Aborts if there is none. */
CUcontext context_current(void);
void context_require(CUcontext owner, const char *thing);

/* The context whose memory the current one uses: itself, or the primary one of a green context. */
CUcontext context_of_memory(void);
void context_require_memory(CUcontext owner, const char *thing);

/* A green context retains its primary one. NULL if there are too many. */
CUcontext context_create_green(CUdevice device);
void context_destroy_green(CUcontext context);

/* Needs no lock. */
uint64_t context_synchronizations(int device);

/* Makes it current on a thread of the stand-in's own. */
void context_enter(CUcontext context);

/* memory.c */

enum memory_kind {
	MEMORY_PLAIN,
	MEMORY_MANAGED,
	MEMORY_POOLED,
	MEMORY_VIRTUAL,
	MEMORY_ARRAY, /* no caller ever learns its address */
};

enum granule_state {
	GRANULE_FRESH, /* to be poisoned when it is first used */
	GRANULE_USED,
	GRANULE_UNMAPPED,
	GRANULE_NO_ACCESS,
};

struct allocation {
	LIST_ENTRY(allocation) link;
	enum memory_kind kind;
	CUcontext context; /* NULL for pooled and virtual memory */
	CUdevice device;
	CUdeviceptr address; /* the CPU cannot touch it, unless it is managed */
	size_t size;
	uint8_t *backing;
	unsigned copies;    /* asynchronous ones, in flight */
	unsigned textures;  /* objects that view it */
	uint8_t granules[]; /* enum granule_state */
};

/* Has a granule to spare, so that the address just past its end is in no other mapping. */
void *memory_map(size_t size, int protection);
void memory_unmap(void *memory, size_t size);

size_t memory_free_bytes(void);
struct allocation *memory_create(enum memory_kind kind, size_t size);
void memory_destroy(struct allocation *allocation);

/* NULL if the address is in none. */
struct allocation *memory_find(CUdeviceptr address);

/* Aborts unless the current context may use the whole range. */
struct allocation *memory_require(CUdeviceptr address, size_t size);

/* Where the bytes of a range that passed memory_require() really are. */
uint8_t *memory_bytes(struct allocation *allocation, CUdeviceptr address, size_t size);

/* registration.c */

struct registration {
	LIST_ENTRY(registration) link;
	CUcontext context;
	uintptr_t address;
	size_t size;
	unsigned flags; /* those of cuMemHostRegister, or with a mapping those of cuMemHostAlloc */
	void *mapping;	/* what cuMemHostAlloc took it from; NULL for the caller's memory */
	uint8_t *aliases;  /* with DEVICEMAP: a range for each device, which faults on the CPU */
	unsigned copies;   /* in flight */
	unsigned textures; /* objects that view it */
};

/* NULL if the range touches none. */
struct registration *registration_find(uintptr_t address, size_t size);

/* Aborts unless the current context may use it in this way. */
void registration_require(const struct registration *registration, bool writing);

/* By a pointer from cuMemHostGetDevicePointer, of any device. NULL for any other pointer. */
struct registration *registration_find_alias(CUdeviceptr pointer);

/* The host memory behind a pointer from cuMemHostGetDevicePointer; NULL for any other pointer. */
uint8_t *registration_resolve(CUdeviceptr pointer, size_t size);

/* side.c */

/* What a copy moves: planes of rows of bytes. */
struct box {
	size_t width, height, depth;
};

/* Where a box lies. Pageable memory has neither an allocation nor a registration. */
struct side {
	uint8_t *bytes;
	size_t row_pitch, plane_pitch;
	struct allocation *allocation;
	struct registration *registration;
};

/* These abort unless the current context may use the box there, in this way. */
struct side side_on_host(const void *host, size_t row_pitch, size_t plane_pitch, struct box box,
			 bool writing);
struct side side_on_device(CUdeviceptr address, size_t row_pitch, size_t plane_pitch,
			   struct box box, bool writing);

/* What a truncation has taken from a file's mapping reads as zeros, and raises no signal. */
void copy_from_mapping(uint8_t *target, const uint8_t *source, size_t size);

/* Rows are counted through the planes. These two need no lock. */
uint8_t *side_row(const struct side *side, struct box box, size_t row);
bool sides_overlap(const struct side *one, struct box box, const struct side *other,
		   struct box other_box);

void side_count_copies(const struct side *side, int change);
void side_count_textures(const struct side *side, int change);

/* copy.c */

/* Which sides the caller gave as host memory decides how long the driver makes it wait. */
enum direction {
	WITHIN_DEVICE = 0,
	FROM_HOST = 1 << 0,
	TO_HOST = 1 << 1,
};

struct copy {
	struct side to, from;
	struct box box;
	enum direction direction;
};

/* Needs no lock. */
void copy_now(const struct copy *copy);

CUresult copy_sync(struct copy copy);
void copy_async(struct copy copy, CUstream stream);

/* array.c */

struct CUarray_st {
	LIST_ENTRY(CUarray_st) link;
	CUDA_ARRAY3D_DESCRIPTOR descriptor;
	size_t element_bytes;
	struct box box; /* packed, with no dimension 0 */
	struct allocation *allocation;
};

/* 0 for a format that does not exist. */
size_t format_bytes(CUarray_format format, unsigned channels);

/* Aborts unless it is a live array of the current context. */
CUarray array_require(CUarray array);

/* texture.c */

/* Aborts unless a texture can view it. The side has no bytes for an array. */
struct side texture_require_resource(const CUDA_RESOURCE_DESC *resource);

/* module.c */

/* Aborts unless it is a function of the current context. Its module must outlast the work. */
const struct kernel *function_kernel(CUfunction function);
void function_launched(CUfunction function, uint64_t ticket);

/* kernel.c */

const struct kernel *kernel_named(const char *name);

/* stream.c */

/* A piece of work on a stream. The stream frees it. With no more set, it is only a marker. */
struct work {
	STAILQ_ENTRY(work) link;
	uint64_t ticket; /* ascends over all streams */
	uint64_t not_before_ns;
	uint64_t awaited_ticket;
	void (*run)(struct work *work); /* called without the lock */
	struct copy copy;
	bool counted; /* among the copies of both sides */
	bool holdable;
	uint8_t value;
	CUhostFn host_function;
	void *argument;
	uint8_t staged[];
};

CUstream stream_create(CUcontext context, bool blocking);
void stream_destroy(CUstream stream);
CUcontext stream_context(CUstream stream);

/* Whether a stream of the context, or of its green contexts, is being captured. */
bool streams_capturing(CUcontext context);

/* Gives the work's ticket. The stream must be of the current context; NULL is the legacy one. */
uint64_t stream_submit(CUstream stream, struct work *work);
uint64_t stream_submit_marker(CUstream stream);

/* Until the work is complete, giving up the memory of either side of its copy aborts. */
void stream_submit_counted(CUstream stream, struct work *work);

bool ticket_pending(uint64_t ticket);
void ticket_wait(uint64_t ticket);

/* Waits for what is now queued in a context, or with NULL in all. */
void streams_drain(CUcontext context);
void streams_wake(void);
unsigned streams_count_copies(void);

#endif
