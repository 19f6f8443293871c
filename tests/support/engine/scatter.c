/* SPDX-License-Identifier: MIT */
#include "support/engine/scatter.h"

#include "support/memory/mappings.h"

#include <inttypes.h>

struct scatter *make_seeded_scatter(const struct setup *setup, bool saving, uint64_t capacity,
				    uint64_t seed)
{
	struct scatter *scatter = own_memory(sizeof(*scatter));

	*scatter = (struct scatter){ .setup = setup,
				     .saving = saving,
				     .random = seed,
				     .capacity = capacity,
				     .widest_gap = 39 };
	scatter->extents = own_memory(capacity * sizeof(*scatter->extents));
	note_more(", %s, slots of %" PRIu64, saving ? "save" : "load",
		  queue_info(setup->queue).slot_bytes);
	return scatter;
}

struct scatter *make_scatter(const struct setup *setup, bool saving, uint64_t capacity)
{
	return make_seeded_scatter(setup, saving, capacity, next_seed());
}

void scatter_add_file(struct scatter *scatter, uint64_t size)
{
	struct sample *sample = make_sample(size);
	uint64_t flags = scatter->saving ? PINSTAGE_FILE_WRITE : scatter->setup->file_flags;

	CHECK(scatter->file_count < COUNT(scatter->files));
	scatter->files[scatter->file_count++] =
		(struct scatter_file){ .sample = sample, .file = open_file(sample->path, flags) };
}

void scatter_add_store(struct scatter *scatter, struct store store)
{
	CHECK(scatter->store_count < COUNT(scatter->stores));
	scatter->stores[scatter->store_count++].store = store;
}

void scatter_add_shaped(struct scatter *scatter, enum store_kind kind)
{
	uint32_t type = store_image_type(kind);
	struct box_case box_case = { .random = next_random(&scatter->random),
				     .element_bytes = 4,
				     .format = RGBA8,
				     .width = type && !image_has_rows(type) ? 8000 : 401,
				     .height = type && !image_has_rows(type) ? 1 : 20,
				     .depth = type && !image_has_planes(type) ? 1 : 2 };
	struct store store = { .kind = kind };

	make_store(&box_case, &store, false);
	scatter_add_store(scatter, store);
}

struct store store_of(struct pinstage_buffer *buffer)
{
	struct store store = { .kind = STORE_LINEAR, .buffer = buffer, .whole = buffer };

	store.size = pinstage_buffer_size(buffer);
	store.bytes = make_random(store.size);
	OK(pinstage_buffer_write(buffer, 0, store.bytes, store.size, NULL));
	return store;
}

struct scatter *make_simple_scatter(const struct setup *setup, bool saving, uint64_t capacity,
				    uint64_t file_bytes, uint64_t buffer_bytes)
{
	struct scatter *scatter = make_scatter(setup, saving, capacity);

	scatter_add_file(scatter, file_bytes);
	scatter_add_store(scatter, store_of(alloc_buffer(the_device(), buffer_bytes)));
	return scatter;
}

struct scatter *make_even_scatter(const struct setup *setup, bool saving, uint64_t count,
				  uint64_t length, uint64_t file_gap, uint64_t buffer_gap)
{
	uint64_t file_step = length + file_gap, buffer_step = length + buffer_gap;
	struct scatter *scatter =
		make_simple_scatter(setup, saving, count, count * file_step, count * buffer_step);

	note_more(", %" PRIu64 " ranges of %" PRIu64 ", gaps of %" PRIu64 " and %" PRIu64, count,
		  length, file_gap, buffer_gap);
	for (uint64_t i = 0; i < count; i++)
		scatter_add(scatter, 0, 0,
			    range(NULL, i * file_step, NULL, i * buffer_step, length));
	shuffle_extents(scatter->extents, count);
	return scatter;
}

void scatter_add(struct scatter *scatter, size_t file, size_t store, struct pinstage_extent extent)
{
	struct scatter_file *filed = &scatter->files[file];
	struct scatter_store *held = &scatter->stores[store];

	extent.file = filed->file;
	extent.buffer = held->store.buffer;
	filed->used = side_end(&extent, file_side(&extent), extent.length);
	held->used = side_end(&extent, buffer_side(&extent), buffer_row(&extent));
	if (scatter->count == scatter->capacity || filed->used > filed->sample->size ||
	    held->used > pinstage_buffer_size(extent.buffer))
		fail(HERE("scatter_add"), "extent %" PRIu64 " has no room", scatter->count);
	scatter->extents[scatter->count++] = extent;
	scatter->bytes += reference_io(&extent, scatter->saving, filed->sample->bytes,
				       held->store.bytes + held->store.grid.address);
}

/* Often none, so that neighbours can merge. */
static uint64_t random_gap(struct scatter *scatter, uint64_t unit)
{
	uint64_t most = below(&scatter->random, 4) ? scatter->widest_gap / unit : 0;

	return unit * below(&scatter->random, most + 1);
}

static struct pinstage_extent random_box(uint64_t *random, struct mix mix, uint64_t pixel)
{
	struct pinstage_extent extent = range(NULL, 0, NULL, 0, 0);
	uint64_t unit;

	if (pixel > 1 && mix.conversion >= FIRST_WIDENING)
		mix.conversion = FIRST_WIDENING - 1;
	if (below(random, 2))
		extent.conversion = (uint32_t)below(random, mix.conversion + 1);
	unit = file_element(extent.conversion) > pixel ? file_element(extent.conversion) : pixel;
	extent.length = round_up_to(1 + below(random, 1 + below(random, mix.length)), unit);
	extent.rows = below(random, mix.rows + 1);
	extent.planes = below(random, mix.planes + 1);
	return extent;
}

/*
 * After what has been used; but a source may start anywhere, or end with the last byte that there
 * is, and its rows and planes may overlap.
 */
static struct side random_side(struct scatter *scatter, const struct pinstage_extent *extent,
			       uint64_t length, uint64_t unit, uint64_t used, uint64_t source_size)
{
	struct side side = { .row_stride = length + random_gap(scatter, unit) };
	uint64_t *random = &scatter->random, end;

	if (source_size && below(random, 8) == 0)
		side.row_stride = unit * (1 + below(random, length / unit));
	if (source_size && below(random, 8) == 0)
		used = below(random, source_size);
	side.plane_stride = extent->rows * side.row_stride + length + random_gap(scatter, unit);
	if (source_size && below(random, 8) == 0)
		side.plane_stride = unit * (1 + below(random, side.plane_stride / unit));
	if (below(random, 3) == 0)
		side.plane_stride = 0;
	side.offset = round_up_to(used, unit) + random_gap(scatter, unit);
	end = side_end(extent, side, length);
	if (end < source_size && below(random, 32) == 0)
		side.offset += source_size - end;
	return side;
}

/* Where that means the same. */
static void leave_row_stride_out(struct side *side, uint64_t length)
{
	if (side->row_stride == length && side->offset % 3)
		side->row_stride = 0;
}

void scatter_add_random(struct scatter *scatter, struct mix mix)
{
	uint64_t *random = &scatter->random;
	const size_t file = below(random, scatter->file_count);
	const size_t store = below(random, scatter->store_count);
	const struct scatter_file *filed = &scatter->files[file];
	const struct scatter_store *held = &scatter->stores[store];
	uint64_t pixel = store_image_type(held->store.kind) ? held->store.grid.element_bytes : 1;
	uint64_t size = pinstage_buffer_size(held->store.buffer);
	struct pinstage_extent extent = random_box(random, mix, pixel);
	uint64_t unit =
		extent.conversion >= FIRST_WIDENING ? buffer_element(extent.conversion) : pixel;
	struct side in_file = random_side(scatter, &extent, extent.length, 1, filed->used,
					  scatter->saving ? 0 : filed->sample->size);
	struct side in_buffer = random_side(scatter, &extent, buffer_row(&extent), unit, held->used,
					    scatter->saving ? size : 0);

	leave_row_stride_out(&in_file, extent.length);
	/* A buffer with rows may be padded, and its strides then have no default. */
	if (held->store.grid.height * held->store.grid.depth <= 1)
		leave_row_stride_out(&in_buffer, buffer_row(&extent));
	else if (!in_buffer.plane_stride)
		in_buffer.plane_stride = (extent.rows ? extent.rows : 1) * in_buffer.row_stride;
	set_sides(&extent, in_file, in_buffer);
	if (side_end(&extent, in_file, extent.length) <= filed->sample->size &&
	    side_end(&extent, in_buffer, buffer_row(&extent)) <= size)
		scatter_add(scatter, file, store, extent);
	/* A source that has been read nearly to its end is read again. */
	if (scatter->saving && held->used > size - size / 8)
		scatter->stores[store].used = 0;
	if (!scatter->saving && filed->used > filed->sample->size - filed->sample->size / 8)
		scatter->files[file].used = 0;
}

void scatter_fill(struct scatter *scatter, struct mix mix)
{
	for (uint64_t left = scatter->capacity - scatter->count; left; left--)
		scatter_add_random(scatter, mix);
	CHECK_LE(scatter->capacity / 2, scatter->count);
	shuffle_extents(scatter->extents, scatter->count);
}

void shuffle_extents(struct pinstage_extent *extents, uint64_t count)
{
	uint64_t random = count;

	for (; count > 1; count--) {
		struct pinstage_extent *chosen = &extents[below(&random, count)];
		struct pinstage_extent last = extents[count - 1];

		extents[count - 1] = *chosen;
		*chosen = last;
	}
}

struct pinstage_transfer *scatter_start(const struct scatter *scatter)
{
	return (scatter->saving ? start_save : start_load)(scatter->setup, scatter->extents,
							   scatter->count);
}

/* A wrong byte means little without the extent that was to write it, or the one before it. */
static void note_culprit(const struct scatter *scatter, const void *target, uint64_t offset)
{
	const struct pinstage_extent *nearest = NULL;
	uint64_t least = UINT64_MAX;

	for (const struct pinstage_extent *e = scatter->extents;
	     e < scatter->extents + scatter->count; e++) {
		uint64_t start = scatter->saving ? e->file_offset : e->buffer_offset;

		if ((e->file == target || e->buffer == target) && start <= offset &&
		    offset - start < least) {
			least = offset - start;
			nearest = e;
		}
	}
	if (nearest)
		note_more("\n  %" PRIu64 " bytes into %" PRIu64 " x %" PRIu64 " x %" PRIu64
			  " at %" PRIu64 " of the file and %" PRIu64
			  " of the buffer, conversion %u",
			  least, nearest->length, nearest->rows, nearest->planes,
			  nearest->file_offset, nearest->buffer_offset, nearest->conversion);
}

static void check_store(const struct scatter *scatter, size_t index)
{
	const struct store *store = &scatter->stores[index].store;
	uint8_t *actual = own_memory(store->size);
	uint64_t same;

	OK(pinstage_buffer_read(store->whole, 0, actual, store->size, NULL));
	same = count_same(actual, store->bytes, store->size);
	if (same < store->size) {
		note_more("\n  buffer %zu, of kind %d", index, store->kind);
		note_culprit(scatter, store->buffer, same - store->grid.address);
	}
	CHECK_BYTES(actual, store->bytes, store->size);
	drop(actual);
}

static void check_file(const struct scatter *scatter, const struct scatter_file *filed)
{
	const struct sample *sample = filed->sample;
	size_t scope = scope_open();
	const uint8_t *actual = sample_read(sample, 0, sample->size);
	uint64_t same = count_same(actual, sample->bytes, sample->size);

	if (same < sample->size)
		note_culprit(scatter, filed->file, same);
	CHECK_BYTES(actual, sample->bytes, sample->size);
	CHECK_EQ(sample_size_now(sample), sample->size);
	scope_close(scope);
}

void scatter_check(const struct scatter *scatter)
{
	for (size_t i = 0; i < scatter->store_count; i++)
		check_store(scatter, i);
	for (size_t i = 0; i < scatter->file_count; i++)
		check_file(scatter, &scatter->files[i]);
}

struct pinstage_transfer_info scatter_finish(const struct scatter *scatter,
					     struct pinstage_transfer *transfer)
{
	struct pinstage_transfer_info info = finish(transfer);

	CHECK_EQ(info.total_bytes, scatter->bytes);
	CHECK_EQ(info.fallbacks & PINSTAGE_FALLBACK_KERNEL, 0);
	scatter_check(scatter);
	return info;
}

struct pinstage_transfer_info scatter_run(const struct scatter *scatter)
{
	return scatter_finish(scatter, scatter_start(scatter));
}
