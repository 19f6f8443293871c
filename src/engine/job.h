/* SPDX-License-Identifier: MIT */
/*
 * All that the layers above know of the engine, besides its public functions.
 *
 * Loads that repeat, with many small ranges each, cannot afford to have every range checked. So a
 * template is checked and routed once. A job is then aimed at a buffer with it, has ranges appended
 * that are known to be good, and is submitted; and afterwards it is cleared and used again.
 */
#ifndef PS_ENGINE_JOB_H
#define PS_ENGINE_JOB_H

#include "base/geometry/box.h"
#include "codec/codec.h"
#include "memory/region/pin.h"
#include "source/source.h"

struct ps_job;

/* These options describe the loads that a template is for. */
struct ps_template_options {
	enum pinstage_route route; /* The caller asked for this route. */
	const struct ps_codec *codec;
	/* This file stands for all. One that differs is found out when it is read. */
	struct pinstage_file *file;
	/* This is the size of the files, and of any others that are read with them. */
	uint64_t all_bytes;
	uint64_t range_bytes; /* A usual range has this size. */
	bool random;	      /* The ranges come in no order. */
	bool whole_pages;     /* Every range is whole pages of its file. */
	bool boxes;	      /* The loads are of boxes, which are always buffered. */
	bool host_copy;	      /* The host keeps a copy of what is delivered. */
};

struct ps_template {
	enum pinstage_route wanted;
	enum pinstage_route route; /* MAPPED means that every range comes with its file's pin. */
	uint64_t fallbacks;	   /* enum pinstage_fallback */
	bool wastes_read_ahead;	   /* The files are to expect random reads. */
	bool scatters;
	const struct ps_codec *codec;
};

/* Gives -EINVAL unless a caller's number is a route. */
int ps_route_check(uint32_t route);

/*
 * Chooses the route, and readies the kernels that it needs. Gives -ENOTSUP if a strict queue is
 * denied its route.
 */
int ps_template_init(struct ps_template *template, struct pinstage_queue *queue,
		     const struct ps_template_options *options);

/* Turns a mapped template into a buffered one, when its files could not be pinned after all. */
int ps_template_fall_back(struct ps_template *template, struct pinstage_queue *queue,
			  const char *file, const char *why);

/* Returns the work of so many bytes in so many ranges, for ps_queue_warm_up(). */
uint64_t ps_template_work(const struct ps_template *template, uint64_t bytes, uint64_t ranges);

/*
 * Returns an empty job with room for so many ranges, or NULL if out of memory. The transfers of one
 * FIFO group are served oldest first. A job holds no references, so its owner keeps its files,
 * buffers and codecs alive.
 */
struct ps_job *ps_job_new(struct pinstage_queue *queue, const void *fifo_group,
			  uint64_t max_ranges);

/*
 * Both functions need a job that has no transfer any more. Freeing takes NULL, and needs no queue.
 */
void ps_job_clear(struct ps_job *job);
void ps_job_free(struct ps_job *job);

/*
 * Has the ranges that follow go end to end into a buffer, which has room for them, from its start.
 * Without a template they are plain and buffered. The mirror, if any, takes the host's copy.
 */
void ps_job_aim(struct ps_job *job, const struct ps_template *template,
		struct pinstage_buffer *buffer, char *mirror);

/* Has the ranges that follow go on in the same buffer under another template, at a whole unit. */
void ps_job_change_template(struct ps_job *job, const struct ps_template *template);

/* The range is whole units, not empty, and within its file. Only a mapped range needs the pin. */
int ps_job_append(struct ps_job *job, struct pinstage_file *file, const struct ps_pin *pin,
		  uint64_t offset, uint64_t length);

/*
 * Appends boxes that together fill their memory from 0 on, and that count stored bytes on both
 * sides. They are moved by a shift in the file. Each box takes the room of one range.
 */
void ps_job_append_boxes(struct ps_job *job, struct pinstage_file *file, uint64_t shift,
			 const struct ps_box *boxes, uint64_t count);

int ps_job_submit(struct ps_job *job, struct pinstage_queue *queue, struct pinstage_transfer **out);

/* Does what pinstage_transfer_load() does, as the latest transfer of a FIFO group. */
int ps_transfer_load_in_turn(struct pinstage_queue *queue, const void *fifo_group,
			     const struct pinstage_extent *extents, uint64_t count,
			     const struct pinstage_transfer_options *options,
			     struct pinstage_transfer **transfer);

/*
 * Finds the checksums and the stored sizes of blocks, once the work on a stream, if any, is over.
 * The extents are straight, whole blocks of one view, and go on from the last that was measured.
 * They can then be saved. No transfer of that view may be under way.
 */
int ps_queue_measure(struct pinstage_queue *queue, const struct pinstage_extent *extents,
		     uint64_t count, struct pinstage_stream *after);

/* Returns the report of a transfer that has ended well, or else NULL. It takes no lock. */
const struct pinstage_transfer_info *ps_transfer_report(const struct pinstage_transfer *transfer);

/* The lanes have spent their time like this while somebody was measuring it. */
struct ps_lane_times {
	uint64_t cpu_ns;
	uint64_t disk_ns;
	uint64_t link_ns;
};

/* Holds the queue, and has its lanes measure their time, until ps_queue_leave(). */
int ps_queue_enter(struct pinstage_queue *queue);
void ps_queue_leave(struct pinstage_queue *queue);

struct ps_lane_times ps_queue_times(const struct pinstage_queue *queue);
struct pinstage_device *ps_queue_device(const struct pinstage_queue *queue);
unsigned int ps_queue_max_lanes(const struct pinstage_queue *queue);

/* Starts the lanes that so much work will need, and waits for them. */
void ps_queue_warm_up(struct pinstage_queue *queue, uint64_t work);

#endif
