/* SPDX-License-Identifier: MIT */
#ifndef PINSTAGE_PACK_H
#define PINSTAGE_PACK_H

#include <pinstage/tensors.h>

PINSTAGE_BEGIN_DECLS

/*
 * Makes a file of the original bytes of a packed one. The call reads only the index; each load
 * unpacks the blocks that it needs. The new file is owned by the caller.
 *
 * -EBADMSG: the file is not packed, or is damaged. -ENODATA: it is cut short. -ENOTSUP: it has a
 * newer version. -ESPIPE: it is sequential. -EBADF: it is for writing.
 */
PINSTAGE_API int pinstage_file_unpack(struct pinstage_file *file, struct pinstage_file **original);

struct pinstage_pack_options {
	uint64_t struct_size;
	/* This is called now and then on the caller's thread, with bytes of the original. Any
	 * result but 0 cancels the call. */
	int (*progress)(void *context, uint64_t done_bytes, uint64_t total_bytes);
	void *context;
};

/*
 * Write one of a catalogue's files, by its index among them, to an empty file: packed without loss,
 * or as the original, byte for byte. The catalogue's file may be packed or not. The queue's device
 * does the work, in at most 192 MiB. The calls return when write(2) would have, and
 * pinstage_file_commit() then puts the file in place; after a failure it does not.
 *
 * Errors are those of a load and of a save. -ERANGE: there is no such file. -EINVAL: the output is
 * not empty. -EBADMSG: a packed block is damaged. -ECANCELED: the progress function said so.
 */
PINSTAGE_API int pinstage_tensors_pack(struct pinstage_queue *queue,
				       const struct pinstage_tensors *tensors, uint64_t file,
				       struct pinstage_file *output,
				       const struct pinstage_pack_options *options);
PINSTAGE_API int pinstage_tensors_unpack(struct pinstage_queue *queue,
					 const struct pinstage_tensors *tensors, uint64_t file,
					 struct pinstage_file *output,
					 const struct pinstage_pack_options *options);

/*
 * Loads the kernel that unpacks, which the first load of a packed file would otherwise do. That can
 * take a third of a second, and on CUDA it waits for running kernels.
 */
PINSTAGE_API int pinstage_unpack_prepare(struct pinstage_device *device);

PINSTAGE_END_DECLS

#endif
