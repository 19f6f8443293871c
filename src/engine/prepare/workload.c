/* SPDX-License-Identifier: MIT */
#include "engine/prepare/workload.h"

#include <stdlib.h>

/*
 * Read-ahead is fastest, and leaves the largest pages in the cache, over long segments. But lanes
 * then work far apart, and whoever waits for groups wants the first ones first.
 */
#define LONG_SEGMENT (512 * PS_MIB)
#define SHORT_SEGMENT (32 * PS_MIB)

/* Mapped and registered at a time. More gains nothing, and the last copy overlaps nothing. */
#define WINDOW_BYTES (64 * PS_MIB)

/*
 * Direct reads in flight that keep a disk busy. More lanes than hold this would only cost CPU.
 * A save takes every lane, since a disk's write rate goes on rising with the depth.
 */
#define DIRECT_DEPTH (32 * PS_MIB)

/* Handling a range costs about as much as reading this many more bytes. */
#define RANGE_COST (8 * PS_KIB)

/* With more ranges than this to a slot, planning a piece is a task of its own. */
#define MANY_RANGES 64

/* A gather's segments are worth waking a lane for once they have so many rows, or bytes. */
#define ROWS_PER_SEGMENT 512
#define BYTES_PER_SEGMENT (512 * PS_KIB)

/* A segment of chunks decodes between these sizes, and a byte costs as much as reading so many. */
#define LEAST_DECODED PS_MIB
#define MOST_DECODED (32 * PS_MIB)
#define DECODING_COST 8

/* Pages of a segment that are asked after. */
#define SAMPLES UINT64_C(5)

/* Samples lie inside the segment, since the start of a file is often cached for its header. */
static bool is_mostly_cold(struct ps_segment segment)
{
	uint64_t step = segment.bytes / SAMPLES;
	unsigned int cold = 0;

	for (unsigned int i = 0; i < SAMPLES; i++) {
		ps_segment_skip(&segment, i ? step : step / 2);
		cold += ps_file_cold_at(segment.item->file,
					ps_box_run(&segment.item->box, segment.nth).file_offset);
	}
	return cold > SAMPLES / 2;
}

static uint64_t gathered_row_bytes(const struct ps_job *job)
{
	return job->item_count ? job->items->file->row_bytes : 0;
}

/* Segments are multiples of this. */
static uint64_t least_segment(const struct ps_job *job)
{
	uint64_t row = ps_min(gathered_row_bytes(job), BYTES_PER_SEGMENT);

	if (!row)
		return job->queue.sizing.slot_bytes;
	return ps_round_up(ps_min(row * ROWS_PER_SEGMENT, BYTES_PER_SEGMENT), 16 * PS_KIB);
}

/* Equal segments, as many for each lane, so that lanes seldom end up sharing one. */
static uint64_t segment_limit(const struct ps_job *job)
{
	const struct ps_sizing *sizing = &job->queue.sizing;
	uint64_t total = job->bytes;
	uint64_t longest = job->grouped ? SHORT_SEGMENT : LONG_SEGMENT;
	uint64_t each = ps_max(ps_divide_up(total, sizing->lanes), 1);

	return ps_round_up(ps_divide_up(each, ps_divide_up(each, longest)), least_segment(job));
}

/* Returns the size of the chunks that the job touches, of which it may take far less. */
static uint64_t count_decoded(const struct ps_job *job)
{
	uint64_t bytes = 0;

	for (const struct ps_item *item = job->items; item < job->items + job->item_count; item++)
		if (item->file->chunk_bytes &&
		    (item == job->items || !ps_items_share_chunk(item - 1, item)))
			bytes = ps_min(bytes + item->file->chunk_bytes, PS_MAX_LANES * PS_GIB);
	return bytes;
}

/*
 * Chunks take unequal times, so a lane gets several segments. A loader's lanes go on with the next
 * batch instead, and its chunks are mostly in the cache, where small pieces would only cost calls.
 */
static uint64_t decoded_limit(const struct ps_job *job, uint64_t decoded)
{
	uint64_t each = decoded / job->queue.sizing.lanes;

	return job->fifo_group ? ps_max(each, LEAST_DECODED)
			       : ps_clamp(each / 4, LEAST_DECODED, MOST_DECODED);
}

static int cut_segments(struct ps_workload *workload, const struct ps_job *job, uint64_t decoded)
{
	struct ps_segment rest = { .item = job->items, .bytes = job->bytes };
	uint64_t limit = segment_limit(job), room = 0;

	while (rest.bytes) {
		struct ps_segment *segment = workload->segments;

		if (workload->segment_count == room) {
			room = 2 * room + job->queue.sizing.lanes;
			segment = realloc(segment, room * sizeof(*segment));
			if (!segment)
				return ps_fail_memory();
			workload->segments = segment;
		}
		segment += workload->segment_count++;
		*segment = rest.item->file->chunk_bytes
				   ? ps_plan_chunk_segment(&rest, decoded_limit(job, decoded))
				   : ps_plan_segment(&rest, limit, WINDOW_BYTES);
		if (segment->route == PINSTAGE_ROUTE_AUTO)
			segment->route = segment->item->saved || is_mostly_cold(*segment)
						 ? PINSTAGE_ROUTE_DIRECT
						 : PINSTAGE_ROUTE_BUFFERED;
	}
	return 0;
}

static unsigned int lanes_for(const struct ps_job *job, enum pinstage_route route)
{
	const struct ps_queue_traits *queue = &job->queue;
	const struct ps_sizing *sizing = &queue->sizing;

	/* The driver registers one window at a time. */
	if (route == PINSTAGE_ROUTE_MAPPED &&
	    queue->link->device->mapping_reader == PS_MAPPING_BY_DMA)
		return 1;
	if (route == PINSTAGE_ROUTE_DIRECT && queue->uring && job->direction == PS_TO_DEVICE &&
	    !job->small_ranges)
		return (unsigned int)ps_divide_up(DIRECT_DEPTH, ps_lane_bytes(sizing));
	return sizing->lanes;
}

/* Beyond a gibibyte for each lane, more work changes nothing; the caps keep sums small. */
uint64_t ps_work_of(uint64_t bytes, uint64_t ranges, bool pinned)
{
	bytes = ps_min(bytes, PS_MAX_LANES * PS_GIB);
	return pinned ? bytes / 2 : bytes + ps_min(ranges, UINT32_MAX) * RANGE_COST;
}

static void weigh_job(struct ps_workload *workload, struct ps_job *job, uint64_t decoded)
{
	const struct ps_sizing *sizing = &job->queue.sizing;
	uint64_t total = job->bytes, ranges = 0, lanes = 1;
	bool pinned = true, distant = false;

	for (uint64_t i = 0; i < job->item_count; i++) {
		ranges += ps_item_ranges(&job->items[i]);
		pinned &= job->items[i].pin != NULL;
		distant |= job->items[i].file->distant;
	}
	job->ranges = ranges;
	job->small_ranges =
		ranges > MANY_RANGES && total / ranges < sizing->slot_bytes / MANY_RANGES;
	job->reads_ahead = distant && !job->small_ranges && !ps_job_is_serial(job);
	for (uint64_t i = 0; !ps_job_is_serial(job) && i < workload->segment_count; i++)
		lanes = ps_max(lanes, lanes_for(job, workload->segments[i].route));
	workload->work = ps_work_of(total, ranges, pinned) + decoded * DECODING_COST;
	/*
	 * Gathers come again and again, so starting a lane for each of their segments pays. So does
	 * it where each segment begins with a round trip.
	 */
	if ((gathered_row_bytes(job) || job->reads_ahead) && workload->segment_count > 1) {
		lanes = ps_min(lanes, workload->segment_count);
		workload->work = ps_max(workload->work, lanes * PS_WORK_PER_LANE);
	}
	workload->lanes_useful = (unsigned int)ps_clamp(workload->work / sizing->slot_bytes, 1,
							ps_min(lanes, sizing->lanes));
}

int ps_workload_cut(struct ps_workload *workload, struct ps_job *job)
{
	uint64_t decoded = count_decoded(job);
	int err = cut_segments(workload, job, decoded);

	if (!err)
		weigh_job(workload, job, decoded);
	return err;
}
