/* SPDX-License-Identifier: MIT */
#ifndef PINSTAGE_REGION_H
#define PINSTAGE_REGION_H

#include <pinstage/grid.h>
#include <pinstage/shape.h>

PINSTAGE_BEGIN_DECLS

#define PINSTAGE_MAX_NODES 1024

enum pinstage_region_flag {
	/* Fail where the region would otherwise report a fallback. */
	PINSTAGE_REGION_STRICT = 1 << 0,
	/* Devices only read the memory. */
	PINSTAGE_REGION_READ_ONLY = 1 << 1,
	/* On CUDA the memory counts as pinned in every context, and can be attached in several. */
	PINSTAGE_REGION_PORTABLE = 1 << 2,
	/* On CUDA kernels can address the memory, through pinstage_region_get_cuda(). */
	PINSTAGE_REGION_DEVICE_MAPPED = 1 << 3,
	/* Take the memory from cuMemHostAlloc(), with undefined contents. This flag needs a CUDA
	 * device, and allows no READ_ONLY and no choice of pages or placement. */
	PINSTAGE_REGION_FROM_DRIVER = 1 << 4,
	/* The CPU does not cache the memory, and reads it very slowly. This flag implies
	 * FROM_DRIVER. */
	PINSTAGE_REGION_WRITE_COMBINED = 1 << 5,
};

enum pinstage_pages {
	PINSTAGE_PAGES_AUTO, /* transparent huge pages where they can be had, with no fallback */
	PINSTAGE_PAGES_BASE,
	PINSTAGE_PAGES_TRANSPARENT, /* a fallback unless every whole 2 MiB of it is a huge page */
	PINSTAGE_PAGES_HUGETLB_2M,  /* these two fall back to AUTO */
	PINSTAGE_PAGES_HUGETLB_1G,
};

/* Where the system refuses any placement, each of these is a fallback. */
enum pinstage_placement {
	PINSTAGE_PLACEMENT_NEAR,       /* prefer the device's node; without one, as malloc would */
	PINSTAGE_PLACEMENT_BIND,       /* on the node, or an error if that cannot hold it */
	PINSTAGE_PLACEMENT_PREFER,     /* on the node, and on others once that is full */
	PINSTAGE_PLACEMENT_INTERLEAVE, /* spread over all the nodes that the process may use */
};

enum pinstage_origin {
	PINSTAGE_ORIGIN_ALLOCATED = 1,
	PINSTAGE_ORIGIN_ADOPTED,
	PINSTAGE_ORIGIN_FILE,
};

struct pinstage_region_options {
	uint64_t struct_size;
	uint64_t flags;			/* enum pinstage_region_flag */
	struct pinstage_device *device; /* a device to attach the region to, or NULL */
	const char *label;		/* the region's name in errors and reports; copied */
	uint32_t pages;			/* enum pinstage_pages */
	uint32_t placement;		/* enum pinstage_placement */
	uint32_t node;			/* for BIND and PREFER; otherwise 0 */
	uint32_t reserved;		/* 0 */
};

struct pinstage_region_info {
	uint64_t struct_size;
	uint64_t bytes;	       /* the size asked for; if allocated, rounded up to a page */
	uint64_t pinned_bytes; /* the same size if locked or pinned by CUDA, else 0 */
	uint64_t fallbacks;    /* PINSTAGE_FALLBACK_LOCK, PLACEMENT, PAGES and REGISTER */
	/* The enum pinstage_region_flag values that the region got, which never include STRICT.
	 * CUDA's flags appear once the region is attached there. For the driver's memory, the flags
	 * are what cuMemHostGetFlags() says. */
	uint64_t flags;
	const char *label; /* borrowed from the region; "" if it has none */
	uint32_t origin;   /* enum pinstage_origin */
	uint32_t locked;   /* 1 if mlock or hugetlb keeps the region in memory */
	uint32_t devices;  /* how many devices the region is attached to */
	uint32_t reserved;
	/* The grid is for the CPU, and is one row of bytes unless the region has a shape. */
	struct pinstage_grid grid;
};

struct pinstage_page_info {
	uint64_t struct_size;
	uint64_t page_bytes;	/* the size of the pages that hold most of the region */
	uint64_t huge_bytes;	/* known to be on huge pages, of either kind */
	uint64_t unknown_bytes; /* on a node that the kernel does not name */
	uint64_t node_bytes[PINSTAGE_MAX_NODES]; /* with unknown_bytes, these sum to the size */
};

/*
 * Allocates zeroed, page-aligned, page-locked host memory, on several threads if it is large.
 * Children of fork() do not inherit the memory. If CUDA refuses to register the memory, the
 * driver's own memory takes its place, with PINSTAGE_FALLBACK_REGISTER.
 *
 * The region is owned by the caller. -EINVAL: size 0, or options that contradict each other.
 * -ENODEV: no such node, or one with no memory for this process. -ENOMEM: more than the machine,
 * the cgroup or the node can hold. A strict region also gives the error of whatever was refused.
 */
PINSTAGE_API int pinstage_region_alloc(uint64_t size, const struct pinstage_region_options *options,
				       struct pinstage_region **region);

/*
 * Allocates a region of depth * plane_pitch bytes. A row pitch left 0 is a row rounded up to 512,
 * and pinstage_region_query() gives the pitches. -EINVAL: a width of 0, or a pitch that is too
 * narrow. -EOVERFLOW: the size overflows.
 */
PINSTAGE_API int pinstage_region_create(const struct pinstage_shape *shape,
					const struct pinstage_region_options *options,
					struct pinstage_region **region);

/*
 * Faults in and locks the caller's memory, at any alignment. The memory stays the caller's, must
 * outlive the region, and comes back as it was: with its contents, and locked only if it was
 * before.
 *
 * -EINVAL: size 0, or a choice of pages, placement or FROM_DRIVER. -EFAULT: part of the memory is
 * not mapped, or cannot be faulted in. -EACCES: the memory is not writable, or is a shared mapping
 * of a file on a disk, and READ_ONLY is not set. -EEXIST: the memory overlaps another region.
 * -ENOMEM: no room for the part that has not been touched yet.
 */
PINSTAGE_API int pinstage_region_adopt(void *data, uint64_t size,
				       const struct pinstage_region_options *options,
				       struct pinstage_region **region);

/*
 * Maps a range of a file, at any offset, reads it in and locks it. The region is always READ_ONLY,
 * and the CPU cannot write it either. If the file shrinks, devices may read zeros and the CPU gets
 * SIGBUS, so OpenCL takes only immutable files, and pinstage_region_query() tells whether that
 * happened.
 *
 * -EINVAL, -EFAULT: as for adopting. -ESTALE, -ENODATA: the file was written or cut meanwhile.
 * -ERANGE: the range leaves the file. -ESPIPE: a sequential file. -EBADF: a file that is not open
 * for reading. -ENOMEM: no room.
 */
PINSTAGE_API int pinstage_region_map_file(struct pinstage_file *file, uint64_t offset,
					  uint64_t size,
					  const struct pinstage_region_options *options,
					  struct pinstage_region **region);

/*
 * Attaches a region to one more device, until the region is released. The call registers the memory
 * with CUDA, or makes and maps a cl_mem of it for OpenCL. Attaching to the same device again does
 * nothing. After a failure the region is as it was.
 *
 * -EXDEV: a second CUDA context for a region that is not PORTABLE, or a second OpenCL context.
 * -EEXIST: CUDA has the memory registered already, or OpenCL was offered memory that a buffer lives
 * in. -ENOTSUP: the device cannot read memory that is not writable, or OpenCL was offered a file
 * that is not immutable. -ENOMEM: the driver has no room.
 */
PINSTAGE_API int pinstage_region_attach(struct pinstage_region *region,
					struct pinstage_device *device);

/* Returns the memory, which is borrowed from the region, or NULL for a NULL region. */
PINSTAGE_API void *pinstage_region_data(const struct pinstage_region *region);

/*
 * -ESTALE, -ENODATA: the region maps a file that has since been written, or cut, so what was read
 * may be wrong.
 */
PINSTAGE_API int pinstage_region_query(const struct pinstage_region *region,
				       struct pinstage_region_info *info);

/* Asks the kernel where the pages are now. That takes time in proportion to the process's size. */
PINSTAGE_API int pinstage_region_query_pages(const struct pinstage_region *region,
					     struct pinstage_page_info *info);

/* No copy or kernel may still be using the memory. On CUDA this waits for running kernels. */
PINSTAGE_API void pinstage_region_release(struct pinstage_region *region);

PINSTAGE_END_DECLS

#endif
