/* SPDX-License-Identifier: MIT */
/* Access flags. */
#include "support/device/shaped.h"
#include "support/engine/setup.h"

#define SIZE 256
#define SQUARE SHAPE(.element_bytes = 4, .width = 8, .height = 8, .row_pitch = 32)
#define SQUARE_IMAGE shape_of_image(PINSTAGE_IMAGE_2D, RGBA8, 8, 8, 1)

#define FLAG(name)                            \
	{                                     \
		PINSTAGE_MEMORY_##name, #name \
	}

static const struct flag {
	uint64_t value;
	const char *name;
} contradictions[][2] = {
	{ FLAG(DEVICE_READ_ONLY), FLAG(DEVICE_WRITE_ONLY) },
	{ FLAG(HOST_READ_ONLY), FLAG(HOST_WRITE_ONLY) },
	{ FLAG(HOST_READ_ONLY), FLAG(HOST_NO_ACCESS) },
	{ FLAG(HOST_WRITE_ONLY), FLAG(HOST_NO_ACCESS) },
	{ FLAG(USE_HOST), FLAG(COPY_HOST) },
	{ FLAG(USE_HOST), FLAG(ALLOC_HOST) },
}, host_accesses[] = { FLAG(HOST_READ_ONLY), FLAG(HOST_WRITE_ONLY), FLAG(HOST_NO_ACCESS) };

static void check_names_both(int err, const struct flag *pair)
{
	FAILS(err, EINVAL);
	MENTIONS(pair[0].name);
	MENTIONS(pair[1].name);
}

TEST(access, flags_that_contradict_each_other_are_refused_by_name)
{
	struct pinstage_buffer *parent = alloc_buffer(the_device(), SIZE), *buffer = NULL;
	struct pinstage_image_shape shape = SQUARE_IMAGE;
	struct pinstage_image *image = NULL;

	for (size_t i = 0; i < COUNT(contradictions); i++) {
		const struct flag *pair = contradictions[i];
		struct pinstage_memory_options options =
			MEMORY(.flags = pair[0].value | pair[1].value);

		note_case("%s and %s", pair[0].name, pair[1].name);
		if (options.flags & PINSTAGE_MEMORY_USE_HOST) {
			options.data = own_memory(SIZE);
			options.data_bytes = SIZE;
		} else {
			check_names_both(pinstage_buffer_view(parent, 0, NULL, &options, &buffer),
					 pair);
		}
		check_names_both(pinstage_buffer_create(the_device(), &SQUARE, &options, &buffer),
				 pair);
		if (has_image_type(shape.type))
			check_names_both(
				pinstage_image_create(the_device(), &shape, &options, &image),
				pair);
	}
	CHECK(!buffer && !image);
}

static void check_verdict(int err, bool allowed)
{
	FAILS(err, allowed ? 0 : EACCES);
	if (!allowed)
		MENTIONS("guarded");
}

static void try_writes(const struct setup *setup, struct pinstage_buffer *buffer, bool allowed)
{
	struct sample *sample = make_sample(SIZE);
	struct pinstage_extent extent = range(open_file(sample->path, 0), 0, buffer, 0, SIZE);
	struct pinstage_buffer *of_the_host;

	check_verdict(pinstage_buffer_write(buffer, 0, sample->bytes, SIZE, NULL), allowed);
	check_verdict(pinstage_buffer_write_box(buffer, NULL, sample->bytes, NULL, NULL), allowed);
	check_verdict(try_load(setup, &extent, 1), allowed);
	extent.length = 0;
	extent.file_shape = &SQUARE;
	check_verdict(try_load(setup, &extent, 1), allowed);
	/* On the host, that is a copy within the device. */
	if (on_backend(PINSTAGE_BACKEND_HOST))
		return;
	OK(pinstage_buffer_wrap_host(NULL, sample->bytes, SIZE, &of_the_host));
	check_verdict(pinstage_buffer_copy(buffer, own_buffer(of_the_host), NULL, NULL), allowed);
}

static void try_reads(const struct setup *setup, struct pinstage_buffer *buffer, bool allowed)
{
	struct sample *sample = make_sparse_sample(0);
	struct pinstage_extent extent =
		range(open_file(sample->path, PINSTAGE_FILE_WRITE), 0, buffer, 0, SIZE);
	struct pinstage_buffer *of_the_host;
	uint8_t *data = own_memory(SIZE);

	check_verdict(pinstage_buffer_read(buffer, 0, data, SIZE, NULL), allowed);
	check_verdict(pinstage_buffer_read_box(buffer, NULL, data, NULL, NULL), allowed);
	check_verdict(try_save(setup, &extent, 1), allowed);
	extent.length = 0;
	extent.file_shape = &SQUARE;
	check_verdict(try_save(setup, &extent, 1), allowed);
	OK(pinstage_buffer_wrap_host(NULL, data, SIZE, &of_the_host));
	own_buffer(of_the_host);
	if (!on_backend(PINSTAGE_BACKEND_HOST))
		check_verdict(pinstage_buffer_copy(of_the_host, buffer, NULL, NULL), allowed);
	CHECK_EQ(sample_size_now(sample), allowed ? SIZE : 0);
	CHECK_BYTES(data, make_filled(allowed ? GUARD : 0, SIZE), SIZE);
}

/* It is filled and inspected by copies within the device. */
static void try_every_path(const struct setup *setup, struct pinstage_buffer *buffer,
			   uint64_t access)
{
	struct pinstage_buffer *other = make_guarded_buffer(SIZE);

	CHECK(buffer_info(buffer).flags & access);
	OK(pinstage_buffer_copy(buffer, other, NULL, NULL));
	try_reads(setup, buffer, access == PINSTAGE_MEMORY_HOST_READ_ONLY);
	try_writes(setup, buffer, access == PINSTAGE_MEMORY_HOST_WRITE_ONLY);
	fill_buffer(other, 0, 0, SIZE);
	OK(pinstage_buffer_copy(other, buffer, NULL, NULL));
	if (access != PINSTAGE_MEMORY_HOST_WRITE_ONLY)
		CHECK_FILLED(other, 0, GUARD, SIZE);
}

TEST(access, the_host_is_refused_what_the_flags_forbid_on_every_path_and_nothing_else)
{
	struct setup setup = make_setup(ONE_LANE);

	for (size_t i = 0; i < COUNT(host_accesses); i++) {
		uint64_t access = host_accesses[i].value;
		struct pinstage_memory_options options =
			MEMORY(.flags = access, .label = "guarded");
		size_t scope = scope_open();

		note_case("%s: a buffer", host_accesses[i].name);
		try_every_path(&setup, create_buffer(SQUARE, options), access);
		note_case("%s: a view that narrows", host_accesses[i].name);
		try_every_path(&setup,
			       make_view(alloc_buffer(the_device(), SIZE + 1), 1, SQUARE, options),
			       access);
		note_case("%s: a sub-buffer that inherits", host_accesses[i].name);
		try_every_path(
			&setup,
			make_view(create_buffer(SQUARE, options), 0, SQUARE,
				  MEMORY(.flags = PINSTAGE_MEMORY_SUB_BUFFER, .label = "guarded")),
			access);
		note_case("%s: an image", host_accesses[i].name);
		if (has_image_type(PINSTAGE_IMAGE_2D))
			try_every_path(&setup, create_pixels(SQUARE_IMAGE, options), access);
		scope_close(scope);
	}
}

TEST(access, a_view_may_narrow_the_access_of_its_parent_and_not_widen_it)
{
	static const struct {
		uint64_t parent, asked, result; /* 0 if it is refused */
	} cases[] = {
		{ PINSTAGE_MEMORY_DEVICE_READ_ONLY, PINSTAGE_MEMORY_DEVICE_WRITE_ONLY, 0 },
		{ PINSTAGE_MEMORY_DEVICE_WRITE_ONLY, PINSTAGE_MEMORY_DEVICE_READ_ONLY, 0 },
		{ PINSTAGE_MEMORY_HOST_READ_ONLY, PINSTAGE_MEMORY_HOST_WRITE_ONLY, 0 },
		{ PINSTAGE_MEMORY_HOST_WRITE_ONLY, PINSTAGE_MEMORY_HOST_READ_ONLY, 0 },
		{ PINSTAGE_MEMORY_HOST_NO_ACCESS, PINSTAGE_MEMORY_HOST_READ_ONLY, 0 },
		{ PINSTAGE_MEMORY_HOST_NO_ACCESS, PINSTAGE_MEMORY_HOST_WRITE_ONLY, 0 },
		{ PINSTAGE_MEMORY_HOST_READ_ONLY, PINSTAGE_MEMORY_HOST_NO_ACCESS,
		  PINSTAGE_MEMORY_HOST_NO_ACCESS },
		{ PINSTAGE_MEMORY_HOST_WRITE_ONLY, PINSTAGE_MEMORY_HOST_WRITE_ONLY,
		  PINSTAGE_MEMORY_HOST_WRITE_ONLY },
		{ PINSTAGE_MEMORY_DEVICE_READ_ONLY | PINSTAGE_MEMORY_ALLOC_HOST,
		  PINSTAGE_MEMORY_HOST_READ_ONLY,
		  PINSTAGE_MEMORY_DEVICE_READ_ONLY | PINSTAGE_MEMORY_HOST_READ_ONLY },
	};

	for (size_t i = 0; i < 2 * COUNT(cases); i++) {
		uint64_t kind = i % 2 ? PINSTAGE_MEMORY_SUB_BUFFER : 0,
			 result = cases[i / 2].result;
		struct pinstage_buffer *view = NULL;

		note_case("case %zu, %s", i / 2, kind ? "a sub-buffer" : "a view");
		FAILS(pinstage_buffer_view(
			      create_buffer(SQUARE, MEMORY(.flags = cases[i / 2].parent)), 0, NULL,
			      &MEMORY(.flags = cases[i / 2].asked | kind), &view),
		      result ? 0 : EINVAL);
		if (own_buffer(view))
			CHECK_EQ(buffer_info(view).flags, result | kind);
	}
}
