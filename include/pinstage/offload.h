/* SPDX-License-Identifier: MIT */
/*
 * An offload streams groups of tensors, such as the layers of a model, through a buffer that is too
 * small for all of them. It keeps some groups resident, and loads the others into a ring ahead of
 * their use.
 */
#ifndef PINSTAGE_OFFLOAD_H
#define PINSTAGE_OFFLOAD_H

#include <pinstage/tensors.h>

PINSTAGE_BEGIN_DECLS

#define PINSTAGE_OFFLOAD_ALIGNMENT 256 /* every group starts at a multiple of this */

struct pinstage_offload;

/* The tensors of a group are used together. */
struct pinstage_offload_group {
	uint64_t struct_size; /* the same in every group of an array */
	/* The targets have no buffer, strides or ids. Their offsets count from the group's start,
	 * and ascend without overlap. */
	const struct pinstage_tensor_target *targets;
	uint64_t count;
};

struct pinstage_offload_options {
	uint64_t struct_size;
	/* Streamed groups are kept, packed, in up to so much pinned host memory. Default: none, so
	 * every load reads the catalogue's files. */
	uint64_t host_bytes;
};

struct pinstage_offload_info {
	uint64_t struct_size;
	uint64_t resident_bytes; /* the part of the buffer that is set aside for resident groups */
	uint64_t ring_bytes;	 /* the rest of the buffer */
	uint64_t host_bytes;	 /* the pinned memory that the packed groups take */
	/* The loads that were taken have delivered so many bytes, from each of the two sources. */
	uint64_t from_host_bytes;
	uint64_t from_file_bytes;
	uint64_t misses; /* how often a take found that the load of its group had not begun */
};

/*
 * Makes an offload that owns the contents of a buffer, on which no work may be pending. Groups
 * count from 0, and are expected in that order, over and over, until takes show another. Nothing
 * that is passed need outlive the call. The offload is owned by the caller.
 *
 * -ENOBUFS: the largest group does not fit the buffer. -EINVAL: there is no group, a group has no
 * bytes, or a target breaks the rules above. -EXDEV: the buffer is not of the queue's context.
 * Other errors are those of pinstage_tensors_alloc() for a target.
 */
PINSTAGE_API int pinstage_offload_create(struct pinstage_queue *queue,
					 const struct pinstage_tensors *tensors,
					 const struct pinstage_offload_group *groups,
					 uint64_t count, struct pinstage_buffer *buffer,
					 const struct pinstage_offload_options *options,
					 struct pinstage_offload **offload);

/*
 * Waits until a group has arrived, and gives its offset in the buffer. Any stream may then read the
 * group, and none may write it, until it has been put back as often as it was taken. The first take
 * of a group that goes to host memory also waits for the packing, whatever the timeout.
 *
 * -ETIMEDOUT: the group is still on its way. -ENOBUFS: the groups that are held leave no room.
 * -ERANGE: there is no such group. Other errors are those of a load; the next take tries again.
 */
PINSTAGE_API int pinstage_offload_take(struct pinstage_offload *offload, uint64_t group,
				       int64_t timeout_ns, uint64_t *offset);

/*
 * Lets the group's memory be reused: at once with a NULL stream, otherwise when the work now on the
 * stream is complete. The call does not wait for that work. Later work on the stream follows the
 * work that earlier groups were put behind. After a failure the group is still held.
 *
 * -EINVAL: the group is not held. -ERANGE: there is no such group. -EXDEV: the stream belongs to
 * another context. -EBUSY: the stream is being captured into a CUDA graph.
 */
PINSTAGE_API int pinstage_offload_put(struct pinstage_offload *offload, uint64_t group,
				      struct pinstage_stream *after);

PINSTAGE_API int pinstage_offload_query(const struct pinstage_offload *offload,
					struct pinstage_offload_info *info);

/*
 * Stops the loads, and waits for the work that groups were put behind. The buffer's contents are
 * then the caller's again, and groups that were still held are intact.
 */
PINSTAGE_API void pinstage_offload_release(struct pinstage_offload *offload);

PINSTAGE_END_DECLS

#endif
