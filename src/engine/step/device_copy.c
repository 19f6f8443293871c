/* SPDX-License-Identifier: MIT */
#include "engine/step/device_copy.h"

#include "codec/convert.h"
#include "device/copy_split.h"
#include "engine/run/queue.h"

#include <stdlib.h>
#include <string.h>

/* Blocks in one launch, beyond which a large scrap gains less than the small ones lose. */
#define ENOUGH_BLOCKS 8192

struct carriage {
	struct pinstage_device *device;
	enum ps_direction direction;
	struct ps_piece *piece;
	void *stream;
	struct ps_depot *depot; /* NULL if the kernel has no part in it */
};

static bool loading(const struct carriage *carriage)
{
	return carriage->direction == PS_TO_DEVICE;
}

/* What grows moves up the slot, in proportion; so the last row goes first. */
static void convert_move(char *slot, struct ps_move *move)
{
	unsigned int growth = ps_conversion_growth(move->conversion);
	char *grown = slot + (move->host - slot) * growth;

	for (uint64_t row = move->rows; row--;)
		ps_convert(move->conversion, grown + row * move->host_stride * growth,
			   move->host + row * move->host_stride, move->length);
	move->host = grown;
	move->host_stride *= growth;
	move->offset *= growth;
	move->memory_stride *= growth;
	move->length *= growth;
}

void ps_carry_convert(struct ps_piece *piece)
{
	for (unsigned int i = piece->move_count; i--;) {
		struct ps_move *move = &piece->moves[i];

		if (move->conversion)
			convert_move(piece->slot, move);
		for (uint64_t row = 0; move->mirror && row < move->rows; row++)
			memcpy(move->mirror + move->offset + row * move->memory_stride,
			       move->host + row * move->host_stride, move->length);
	}
}

static bool by_kernel(const struct carriage *carriage, const struct ps_move *move)
{
	if (!carriage->depot)
		return false;
	if (move->pinned_at)
		return move->length < PS_SMALL_COPY;
	return ps_kernel_may_use(move->memory, carriage->direction);
}

static int issue(const struct carriage *carriage, const struct ps_move *move, bool inward,
		 void **event)
{
	struct ps_end inside = { move->memory, { move->offset, move->memory_stride, 0 } };
	struct ps_end host = { NULL, { (uintptr_t)move->host, move->host_stride, 0 } };
	struct ps_copy copy = { inward ? inside : host, inward ? host : inside, move->length,
				move->rows, 1 };

	if (!ps_device_has_streams(carriage->device))
		return ps_copy_now(carriage->device, &copy);
	return ps_copy_queue(carriage->device, &copy, carriage->stream, event);
}

/* A range has the same offset in the slot and in the depot. */
static int ship(const struct carriage *carriage, uint64_t offset, uint64_t end, bool inward)
{
	struct ps_move move = { .memory = &carriage->depot->buffer->memory,
				.offset = offset,
				.host = carriage->piece->slot + offset,
				.length = end - offset,
				.rows = 1 };

	return issue(carriage, &move, inward, NULL);
}

static uint64_t place_in(const struct carriage *carriage, const struct ps_memory *memory,
			 uint64_t offset)
{
	return (carriage->device->backend->has_pointers ? memory->native : 0) + memory->origin +
	       offset;
}

static struct ps_scrap scrap_of(const struct carriage *carriage, const struct ps_move *move)
{
	uint64_t inside = place_in(carriage, move->memory, move->offset);
	uint64_t outside = move->pinned_at;

	if (!outside)
		outside = place_in(carriage, &carriage->depot->buffer->memory,
				   (uint64_t)(move->host - carriage->piece->slot));
	if (loading(carriage))
		return (struct ps_scrap){ inside,
					  outside,
					  move->memory_stride,
					  move->host_stride,
					  (uint32_t)move->length,
					  (uint32_t)move->rows };
	return (struct ps_scrap){ outside,
				  inside,
				  move->host_stride,
				  move->memory_stride,
				  (uint32_t)move->length,
				  (uint32_t)move->rows };
}

static int compare_handles(const void *a, const void *b)
{
	return ps_compare(((const struct ps_move *)a)->memory->native,
			  ((const struct ps_move *)b)->memory->native);
}

/* Without pointers, a launch reaches one buffer. */
static void group_by_handle(struct ps_piece *piece)
{
	for (unsigned int i = 1; i < piece->move_count; i++) {
		if (compare_handles(&piece->moves[i - 1], &piece->moves[i]) > 0) {
			qsort(piece->moves, piece->move_count, sizeof(piece->moves[0]),
			      compare_handles);
			return;
		}
	}
}

static unsigned int fill_table(const struct carriage *carriage)
{
	struct ps_piece *piece = carriage->piece;
	unsigned int count = 0;

	if (!carriage->device->backend->has_pointers)
		group_by_handle(piece);
	for (unsigned int i = 0; i < piece->move_count; i++)
		if (by_kernel(carriage, &piece->moves[i]))
			piece->table[count++] = scrap_of(carriage, &piece->moves[i]);
	return count;
}

/* Takes the moves from *next on that one launch can make. */
static void fill_launch(const struct carriage *carriage, unsigned int *next,
			struct ps_launch *launch)
{
	const struct ps_piece *piece = carriage->piece;
	uintptr_t handle = piece->moves[*next].memory->native;
	uint64_t largest = 0;

	launch->count = 0;
	for (; *next < piece->move_count; ++*next) {
		const struct ps_move *move = &piece->moves[*next];

		if (!carriage->device->backend->has_pointers && move->memory->native != handle)
			break;
		if (by_kernel(carriage, move)) {
			launch->count++;
			largest = ps_max(largest, move->rows * move->length);
		}
	}
	launch->to = loading(carriage) ? handle : launch->table;
	launch->from = loading(carriage) ? launch->table : handle;
	launch->slices = (uint32_t)ps_min(ps_divide_up(largest, PS_SLICE_BYTES),
					  ENOUGH_BLOCKS / ps_max(launch->count, 1));
}

static int run_kernel(const struct carriage *carriage, uint64_t table_offset)
{
	struct pinstage_device *device = carriage->device;
	struct ps_launch launch = { .table = carriage->depot->buffer->memory.native,
				    .table_offset = table_offset };
	int err = 0;

	for (unsigned int next = 0; !err && next < carriage->piece->move_count;) {
		fill_launch(carriage, &next, &launch);
		if (launch.count)
			err = device->backend->kernel->run(device, &launch, carriage->stream);
		launch.table_offset += launch.count * sizeof(struct ps_scrap);
	}
	return err;
}

/* A save brings back all of the slot, so this comes before any other copy into it. */
static int scatter(const struct carriage *carriage, unsigned int count)
{
	uint64_t table = (uint64_t)((char *)carriage->piece->table - carriage->piece->slot);
	int err;

	pthread_mutex_lock(&carriage->depot->lock);
	err = ship(carriage, loading(carriage) ? 0 : table, table + count * sizeof(struct ps_scrap),
		   true);
	if (!err)
		err = run_kernel(carriage, table);
	if (!err && !loading(carriage))
		err = ship(carriage, 0, table, false);
	pthread_mutex_unlock(&carriage->depot->lock);
	return err;
}

static struct carriage carriage_for(const struct pinstage_transfer *transfer,
				    struct ps_piece *piece)
{
	struct pinstage_queue *queue = transfer->queue;
	const struct ps_item *item = piece->source.item;
	struct carriage carriage = { ps_item_device(item, queue->device), transfer->direction,
				     piece, queue->streams[transfer->direction], NULL };

	if (item->on_host)
		return carriage;
	if (item->pin) {
		carriage.depot =
			&queue->depots[PS_DIRECTIONS + queue->pinned_pieces++ % PS_PIN_DEPOTS];
		carriage.stream = carriage.depot->own_stream;
	} else if (transfer->scatters && piece->table) {
		carriage.depot = &queue->depots[transfer->direction];
	}
	return carriage;
}

int ps_carry(const struct pinstage_transfer *transfer, struct ps_piece *piece, void **stream,
	     void **event)
{
	struct carriage carriage = carriage_for(transfer, piece);
	unsigned int scraps = carriage.depot ? fill_table(&carriage) : 0, left;
	int err;

	*stream = carriage.stream;
	if (scraps < (piece->source.item->pin ? 1 : PS_WORTH_A_KERNEL))
		carriage.depot = NULL;
	left = piece->move_count - (carriage.depot ? scraps : 0);
	err = carriage.depot ? scatter(&carriage, scraps) : 0;
	if (!err && !left)
		return carriage.device->backend->event_mark(carriage.device, *stream, event);
	for (const struct ps_move *move = piece->moves; !err && left; move++)
		if (!by_kernel(&carriage, move))
			err = issue(&carriage, move, loading(&carriage), --left ? NULL : event);
	return err;
}
