/* SPDX-License-Identifier: MIT */
#ifndef PINSTAGE_LOADER_H
#define PINSTAGE_LOADER_H

#include <pinstage/dtype.h>
#include <pinstage/transfer.h>

PINSTAGE_BEGIN_DECLS

#define PINSTAGE_LOADER_STATE_BYTES 128

/*
 * This entry says where a record of varying size is. It is a value, which has no struct_size, and
 * will never grow.
 */
struct pinstage_record {
	uint64_t file;	 /* an index into the field's paths */
	uint64_t offset; /* from the end of that file's header */
	uint64_t length; /* may be 0 */
};

struct pinstage_patches;
struct pinstage_records;

enum pinstage_field_flag {
	/* A file may end in part of a record, which is left out. A stride implies this. */
	PINSTAGE_FIELD_ALLOW_TAIL = 1 << 0,
	/* Each batch also has the field's bytes in host memory, as they are on the device. */
	PINSTAGE_FIELD_HOST_COPY = 1 << 1,
};

/*
 * A field is one column of a data set, such as its samples or their labels. Records are numbered
 * from 0, through the files in order or along the table, and none spans two files. The loader
 * copies the field and all that it points to.
 *
 * Unless there is a table or header_bytes, every file is known by its content, and one of a format
 * that pinstage_file_probe() names is refused, except NumPy's .npy. Of .npy files only the arrays
 * are read, in the machine's byte order; all must have one type, and shapes that differ only in the
 * first axis. The sizes below are then whole elements, a record and its part are whole rows or lie
 * within one, and a conversion or a cast must be from that type.
 */
struct pinstage_field {
	uint64_t struct_size; /* the same in every field of an array */
	uint64_t flags;	      /* enum pinstage_field_flag */
	const char *const *paths;
	uint64_t path_count;
	const uint64_t *header_bytes; /* the bytes to skip in each file, or NULL */

	/* Either records of one size... */
	uint64_t record_bytes; /* Default, for .npy files alone: one index of the first axis */
	uint64_t stride;       /* from one record's start to the next. Default: record_bytes */
	uint64_t part_offset;  /* of the bytes that this field takes from each record */
	uint64_t part_bytes;   /* Default: the rest of the record */

	/* ...or a table, with those four left 0. */
	const struct pinstage_record *table;
	uint64_t table_count;

	uint32_t conversion; /* enum pinstage_conversion; what is taken is whole elements */
	uint32_t reserved;   /* 0 */
	/* A cast, or NULL. For .npy files its stored type may be NULL. With several channels, the
	 * part that is taken of each record must hold every channel equally often. */
	const struct pinstage_cast *cast;
	/* An index, or NULL. It takes the place of the paths and the table, which are left 0. */
	const struct pinstage_records *records;
	/* For records of one size: how many to take from each file, whatever follows them. NULL is
	 * all that a file holds. */
	const uint64_t *record_counts;
	/* Patches, or NULL. Of the other members, only the flags and the cast may be set with them.
	 */
	const struct pinstage_patches *patches;
};

enum pinstage_loader_flag {
	/* Permute the order by seed and epoch. The permutation is the same in every release. */
	PINSTAGE_LOADER_SHUFFLE = 1 << 0,
	/* Go on from each epoch to the next, and prefetch across the boundary. */
	PINSTAGE_LOADER_ENDLESS = 1 << 1,
	/* These two flags decide about the records at the end of an epoch that do not give every
	 * rank a full batch. With neither flag those records are spread over the last batches.
	 * Padding repeats the epoch's order from its start. */
	PINSTAGE_LOADER_DROP_REMAINDER = 1 << 2,
	PINSTAGE_LOADER_PAD_REMAINDER = 1 << 3,
	/* The promise of PINSTAGE_FILE_IMMUTABLE, for every file. */
	PINSTAGE_LOADER_IMMUTABLE = 1 << 4,
	/* PINSTAGE_FILE_GROWING, for every file. The data set is what the files held when the
	 * loader was made. */
	PINSTAGE_LOADER_GROWING = 1 << 5,
};

/*
 * An epoch's order is divided into steps of world * batch_size records, of which each rank takes
 * batch_size consecutive ones, rank 0 the first. By default the last step or two are shorter, so
 * that every record comes once and all ranks take equally many batches, of which none is empty.
 * Where that is impossible, with batches of 1 or fewer records than ranks, a shuffled epoch leaves
 * out fewer than world records and an unshuffled one is refused.
 */
struct pinstage_loader_options {
	uint64_t struct_size;
	uint64_t flags;	     /* enum pinstage_loader_flag */
	uint64_t batch_size; /* in records. Default: 1 */
	uint64_t seed;	     /* 0 unless the loader shuffles or has patches */
	uint64_t epoch;	     /* the first epoch */
	/* The record numbers of an epoch, which may repeat or leave out any; copied. NULL is every
	 * record, ascending. With any other order, a count of 0 makes the epoch empty. */
	const uint64_t *order;
	uint64_t order_count;
	uint32_t rank;
	uint32_t world; /* Default: 1 */
	/* Batches that load ahead of the one in use, at most 4096. The ring has one batch more.
	 * Default: as many as make 128 MiB, from 2 to 63; a record counts as at least 256 bytes. */
	uint32_t prefetch;
	/* enum pinstage_route. MAPPED pins the whole data set until the loader is released, and has
	 * the device gather from it. A field with a conversion, a cast or a host copy is buffered
	 * instead. */
	uint32_t route;
};

enum pinstage_limit {
	PINSTAGE_LIMIT_UNKNOWN,	 /* no batch has been taken yet */
	PINSTAGE_LIMIT_CONSUMER, /* batches are there before they are needed */
	PINSTAGE_LIMIT_DISK,
	PINSTAGE_LIMIT_CPU,
	PINSTAGE_LIMIT_LINK,
};

struct pinstage_loader_info {
	uint64_t struct_size;
	uint64_t records;      /* in the data set, or in all sources of a mix */
	uint64_t batches;      /* how many this rank gets in a whole epoch */
	uint64_t epoch;	       /* the epoch that the caller is in */
	uint64_t batches_left; /* the batches yet to be taken in that epoch */
	uint64_t pinned_bytes; /* of a pinned data set, outside the queue's budget */
	uint64_t fallbacks;    /* PINSTAGE_FALLBACK_DIRECT, MAPPED, KERNEL and LOCK */

	/* The other members count from when loading began, or began again after a seek or a
	 * restore. */
	uint64_t taken_batches;
	uint64_t taken_bytes; /* as in the files; the sum of the next three */
	uint64_t buffered_bytes;
	uint64_t direct_bytes;
	uint64_t mapped_bytes;
	uint64_t elapsed_ns; /* until the latest batch was taken */
	uint64_t starved_ns; /* in waits that outlasted the work on the batches put back */
	/* These times are summed over the queue's lanes, which were at work, waited for reads, or
	 * waited for copies. */
	uint64_t cpu_ns;
	uint64_t disk_ns;
	uint64_t link_ns;
	uint32_t limit;	   /* enum pinstage_limit, as judged from those times */
	uint32_t prefetch; /* as in effect */
};

/*
 * This report says what a field delivers for each record, after any conversion or cast. Its
 * pointers are borrowed from the loader.
 */
struct pinstage_loader_field_info {
	uint64_t struct_size;
	uint64_t bytes; /* 0 for a field with a table */
	/* The last three members describe .npy files and patches, and are otherwise 0. The dtype is
	 * as in struct pinstage_tensor_info. The shape is the arrays' without the first axis; with
	 * a size, stride or part, it is one row of elements. */
	const char *dtype;
	uint64_t rank;
	const uint64_t *shape;
};

/*
 * Makes a loader of batches on the queue's device. The call opens every file, reads a little of
 * each to recognise the data set, and allocates the ring. The loader loads no batch before the
 * first call to take a batch, seek or restore. It keeps only as many files open as the process can
 * spare. The loader is owned by the caller.
 *
 * -EINVAL: a file that is empty, of another format, not a whole number of records or shorter than
 * its header; fields that differ in their number of records; a rank outside the world; an
 * unshuffled epoch that the ranks cannot share; or an endless loader with no batch in an epoch.
 * -ERANGE: the table leaves a file, or the order names a record that there is not. -ESPIPE: a file
 * that cannot seek. -EOVERFLOW: a batch's size overflows. -ENOTSUP: a cast that is not offered; a
 * strict queue was refused the route, for any field; or an array is in Fortran order, or is
 * big-endian and is widened or structured. Or an error of pinstage_file_open(), or of
 * pinstage_tensors_open().
 */
PINSTAGE_API int pinstage_loader_create(struct pinstage_queue *queue,
					const struct pinstage_field *fields, uint64_t field_count,
					const struct pinstage_loader_options *options,
					struct pinstage_loader **loader);

/*
 * Makes a loader that mixes several data sets, its sources. The fields are those of source 0, then
 * those of source 1 and so on, field_count for each. An epoch has exactly shares[i] records of
 * source i, spread evenly through the epoch. A source gives all of its records before it repeats
 * one, and each epoch goes on where the one before has stopped. The sources may store a field
 * differently, but must deliver it alike.
 *
 * The errors are those of pinstage_loader_create(), and these. -EINVAL: the shares are all 0; a
 * source with a share has no records; a field differs between sources in the type or the size that
 * it delivers; or the options have an order. -EOVERFLOW: the shares add up to more than 2^62.
 */
PINSTAGE_API int pinstage_loader_create_mix(struct pinstage_queue *queue,
					    const struct pinstage_field *fields,
					    uint64_t field_count, const uint64_t *shares,
					    uint64_t source_count,
					    const struct pinstage_loader_options *options,
					    struct pinstage_loader **loader);

/*
 * Takes the next batch, which has arrived and can be used on any stream. The caller holds the batch
 * until pinstage_batch_put(). At the end of a loader that is not endless, the batch is NULL.
 * Threads may share a loader, and each batch goes to one of them.
 *
 * -ETIMEDOUT: the batch has not arrived yet. -ENOBUFS: the caller holds every batch of the ring.
 * Any other error is that of loading the batch: an error of pinstage_transfer_wait() or of opening
 * a file, such as -ESTALE for a file that has changed since the loader was made. Such a batch does
 * not count as taken, and its error repeats until a seek or a restore. If work on a stream that was
 * given to pinstage_batch_put() has failed, that place of the ring gives -EIO for good.
 */
PINSTAGE_API int pinstage_loader_next(struct pinstage_loader *loader, int64_t timeout_ns,
				      struct pinstage_batch **batch);

/*
 * Goes on from the batch of this index in an epoch, in constant time. Batches that are held stay as
 * they are. -ERANGE: the index is above the number of batches in an epoch.
 */
PINSTAGE_API int pinstage_loader_seek(struct pinstage_loader *loader, uint64_t epoch,
				      uint64_t index);

/*
 * Writes PINSTAGE_LOADER_STATE_BYTES that say how far the batches that were taken have come. Ranks
 * that have taken equally many have the same state. Any later release, on any machine, restores the
 * state. -ERANGE: the size, which is the room for the state, is too small.
 */
PINSTAGE_API int pinstage_loader_save_state(const struct pinstage_loader *loader, void *state,
					    uint64_t size);

/*
 * Goes on from a saved state, in constant time; the rank, world and batch size may differ from what
 * they were. After a failure the loader is as it was. -EBADMSG: not a state, a damaged one, or a
 * size that is not the state's. -ENOTSUP: one from a later release. -EINVAL: one of another data
 * set, order or seed; or the ranks cannot share what it leaves of an unshuffled epoch.
 */
PINSTAGE_API int pinstage_loader_restore_state(struct pinstage_loader *loader, const void *state,
					       uint64_t size);

PINSTAGE_API int pinstage_loader_query(const struct pinstage_loader *loader,
				       struct pinstage_loader_info *info);

/* Fields count from 0, as they were given. -ERANGE: there is no such field. */
PINSTAGE_API int pinstage_loader_query_field(const struct pinstage_loader *loader, uint64_t field,
					     struct pinstage_loader_field_info *info);

/*
 * Stops loading. Batches that the caller holds stay valid. The ring is freed with the last of them,
 * after a wait for the streams that still use its batches.
 */
PINSTAGE_API void pinstage_loader_release(struct pinstage_loader *loader);

PINSTAGE_END_DECLS

#endif
