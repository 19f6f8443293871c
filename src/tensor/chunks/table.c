/* SPDX-License-Identifier: MIT */
#include "tensor/chunks/table.h"

#include "base/sized.h"

#include <stdlib.h>
#include <string.h>

#define DEFAULT_NAME "array"

/* The caller has parsed the container, so this format has no probe and no parser. */
static const struct ps_format chunks_format = { .name = "chunked",
						.id = PINSTAGE_TENSORS_FORMAT_CHUNKS };

/* The codecs of a table work on numbers in the array's byte order. */
static int add_codec(struct ps_chunk_layout *layout, const struct pinstage_codec *codecs,
		     uint64_t index)
{
	bool big_endian = layout->flags & PINSTAGE_CHUNKS_BIG_ENDIAN;
	struct pinstage_codec codec;
	int err = ps_sized_import_nth(&codec, codecs, index, PS_SIZED(codec), "codec");

	if (err)
		return err;
	if (!codec.name)
		return ps_fail_null("the name of a codec");
	if (codec.element_bytes > UINT32_MAX || codec.distance > UINT32_MAX)
		return ps_fail(EOVERFLOW, "a number of codec %" PRIu64 " overflows; check it",
			       index);
	return ps_chain_add(&layout->chain, codec.name,
			    (struct ps_filter){ .element_bytes = (uint32_t)codec.element_bytes,
						.distance = (uint32_t)codec.distance,
						.row_elements = codec.row_elements,
						.block_bytes = codec.block_bytes,
						.big_endian = big_endian });
}

static int describe(const struct pinstage_chunked_array *array, struct ps_chunk_layout *layout,
		    uint64_t *places)
{
	int err;

	if (!array->dtype || (array->rank && !(array->shape && array->chunk_shape)))
		return ps_fail_null("the type and the shapes of a chunked array");
	if ((array->codec_count && !array->codecs) || (array->chunk_count && !array->chunks))
		return ps_fail_null("the codecs and the chunks, if they have a count,");
	*layout = (struct ps_chunk_layout){ .flags = array->flags,
					    .rank = (uint32_t)ps_min(array->rank, UINT32_MAX),
					    .shape = array->shape,
					    .chunk_shape = array->chunk_shape,
					    .order = array->order,
					    .fill = array->fill,
					    .header_bytes = array->header_bytes };
	err = ps_dtype_find(array->dtype, &layout->dtype);
	for (uint64_t i = 0; !err && i < array->codec_count; i++)
		err = add_codec(layout, array->codecs, i);
	return err ? err : ps_chunk_layout_check(layout, places);
}

static int open_file(const char *path, uint64_t flags, struct pinstage_file **file)
{
	const struct pinstage_file_options options = { .struct_size = sizeof(options),
						       .flags =
							       flags | PINSTAGE_FILE_SAME_VERSION };
	int err = pinstage_file_open(path, &options, file);

	if (!err && ps_file_sequential(*file))
		return ps_fail(ESPIPE, "%s cannot seek; copy it to a file", (*file)->name);
	return err;
}

/* Gives the catalogue one of the files, with the tensor if there is an array, which it takes over.
 */
static int add_file(struct pinstage_tensors *tensors, struct pinstage_file *file, const char *name,
		    struct ps_chunked_array *array)
{
	struct ps_reader reader = { .file = file, .file_bytes = file->bytes };
	struct ps_contents contents = { .reader = &reader, .arena = &tensors->arena };
	int err = array ? ps_contents_add_chunked(&contents, (struct ps_tensor){ .name = name },
						  strlen(name), array)
			: 0;

	if (!err)
		err = ps_catalogue_add_contents(tensors, &contents);
	ps_contents_free(&contents);
	return err;
}

static int add_array(struct pinstage_tensors *tensors, struct pinstage_file *const *files,
		     uint64_t count, const struct pinstage_chunked_array *theirs)
{
	struct pinstage_chunked_array given;
	struct ps_chunked_array *array;
	struct ps_chunk_layout layout;
	struct ps_chunk_store *store;
	uint64_t places;
	int err = ps_sized_import(&given, theirs, PS_SIZED(chunked_array));

	if (!err)
		err = describe(&given, &layout, &places);
	if (!err)
		err = ps_chunk_table_new(files, count, given.chunks, given.chunk_count, places,
					 &store);
	if (!err)
		err = ps_chunked_array_new(&layout, store, files[0]->name, tensors->file_flags,
					   &array);
	if (err)
		return ps_fail(-err, "%s: %s", files[0]->name, pinstage_last_error());
	return add_file(tensors, files[0], given.name ? given.name : DEFAULT_NAME, array);
}

int ps_chunk_table_add(struct pinstage_tensors *tensors, const char *const *paths, uint64_t count,
		       const struct pinstage_chunked_array *theirs)
{
	struct pinstage_file **files = calloc(count, sizeof(struct pinstage_file *));
	int err = 0;

	if (!files)
		return ps_fail_memory();
	tensors->format = &chunks_format;
	for (uint64_t i = 0; !err && i < count; i++)
		err = open_file(paths[i], tensors->file_flags, &files[i]);
	if (!err)
		err = add_array(tensors, files, count, theirs);
	for (uint64_t i = 1; !err && i < count; i++)
		err = add_file(tensors, files[i], NULL, NULL);
	for (uint64_t i = 0; i < count; i++)
		pinstage_file_release(files[i]);
	free(files);
	return err ? err : ps_catalogue_seal(tensors);
}
