/* SPDX-License-Identifier: MIT */
/* Scattering over every kind of memory. */
#include "support/device/opencl.h"
#include "support/engine/scatter.h"

#ifdef PS_HAVE_CUDA
#include "support/cuda/driver.h"
#endif

#define SIZE (64 * KIB)

/* The parent stays open to the host, whatever the flags. */
static void add_narrowed(struct scatter *scatter, uint64_t flags)
{
	uint64_t offset = device_info(the_device()).alignment;
	struct store store = store_of(alloc_buffer(the_device(), offset + SIZE + 9));

	store.grid.address = offset;
	store.buffer = make_view(store.whole, offset, SHAPE(.width = SIZE), MEMORY(.flags = flags));
	scatter_add_store(scatter, store);
}

static void add_flagged(struct scatter *scatter, uint64_t flags)
{
	scatter_add_store(scatter,
			  store_of(create_buffer(SHAPE(.width = SIZE), MEMORY(.flags = flags))));
	add_narrowed(scatter, flags | PINSTAGE_MEMORY_SUB_BUFFER);
}

static struct pinstage_buffer *wrap_native_memory(void)
{
	struct pinstage_device *device = the_device();
	struct pinstage_buffer *buffer = NULL;

	if (on_backend(PINSTAGE_BACKEND_HOST))
		OK(pinstage_buffer_wrap_host(device, (uint8_t *)own_memory(SIZE + 3) + 3, SIZE,
					     &buffer));
	if (on_backend(PINSTAGE_BACKEND_OPENCL))
		OK(pinstage_buffer_wrap_opencl(
			device, opencl_make_memory(opencl_context_of(device), SIZE), &buffer));
#ifdef PS_HAVE_CUDA
	if (on_backend(PINSTAGE_BACKEND_CUDA)) {
		require_cuda();
		OK(pinstage_buffer_wrap_cuda(
			device, cuda_make_memory(cuda_context_of(device), SIZE + 3) + 3, SIZE,
			&buffer));
	}
#endif
	return own_buffer(buffer);
}

static void add_every_kind(struct scatter *scatter)
{
	for (enum store_kind kind = STORE_LINEAR; kind < STORE_KINDS; kind++)
		if (!store_image_type(kind) || has_image_type(store_image_type(kind)))
			scatter_add_shaped(scatter, kind);
	add_flagged(scatter, PINSTAGE_MEMORY_DEVICE_READ_ONLY);
	add_flagged(scatter, PINSTAGE_MEMORY_DEVICE_WRITE_ONLY);
	add_narrowed(scatter, PINSTAGE_MEMORY_SUB_BUFFER |
				      (scatter->saving ? PINSTAGE_MEMORY_HOST_READ_ONLY
						       : PINSTAGE_MEMORY_HOST_WRITE_ONLY));
	scatter_add_store(scatter, store_of(wrap_native_memory()));
}

static void move_in_every_kind(const struct setup *setup)
{
	for (int saving = 0; saving < 2; saving++) {
		size_t scope = scope_open();
		struct scatter *scatter = make_scatter(setup, saving, 3000);

		for (size_t i = 0; i < COUNT(scatter->files); i++)
			scatter_add_file(scatter, 256 * KIB);
		add_every_kind(scatter);
		note_case("%s", saving ? "save" : "load");
		scatter_fill(scatter,
			     (struct mix){ 120, 3, 2,
					   saving ? PINSTAGE_CONVERT_SWAP64 : LAST_WIDENING });
		scatter_run(scatter);
		scope_close(scope);
	}
}

/* On OpenCL each is a cl_mem of its own, and they all share one allocation. */
static void move_in_many_views(const struct setup *setup)
{
	const uint64_t views = 200, each = 12, step = device_info(the_device()).alignment + 4 * KIB;

	for (int saving = 0; saving < 2; saving++) {
		size_t scope = scope_open();
		struct scatter *scatter =
			make_even_scatter(setup, saving, views * each, 50, 0, step / each - 50 + 1);

		for (uint64_t at = 0; at < views * step; at += step) {
			struct pinstage_buffer *parent = scatter->stores[0].store.buffer;
			struct pinstage_buffer *view = make_view(
				parent, at, SHAPE(.width = step),
				MEMORY(.flags = at / step % 2 ? PINSTAGE_MEMORY_SUB_BUFFER : 0));

			for (struct pinstage_extent *e = scatter->extents;
			     e < scatter->extents + scatter->count; e++) {
				if (e->buffer != parent || e->buffer_offset < at ||
				    e->buffer_offset + e->length > at + step)
					continue;
				e->buffer = view;
				e->buffer_offset -= at;
			}
		}
		scatter_run(scatter);
		scope_close(scope);
	}
}

TEST(scatter_memory, one_transfer_mixes_views_wraps_flagged_buffers_and_images)
{
	for_each_engine(SMALL_QUEUE, move_in_every_kind);
	for_each_engine(SMALLEST_QUEUE, move_in_every_kind);
	for_each_engine(SMALL_QUEUE, move_in_many_views);
}
