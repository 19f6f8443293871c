/* SPDX-License-Identifier: MIT */
#include "common/command.h"
#include "common/interrupt.h"
#include "common/printable.h"
#include "common/units.h"
#include "inspect/chunks.h"
#include "inspect/print.h"

#include <inttypes.h>
#include <string.h>

/* A cell that is wider than this shifts the rest of its own row, and no other row. */
#define WIDEST_COLUMN 80
#define LONGEST_VALUE 72

enum column {
	NAME,
	DTYPE,
	SHAPE,
	BYTES,
	PATH,
	NOTES,
	COLUMNS
};

struct row {
	const char *cells[COLUMNS]; /* "" where there is nothing to say */
	struct shape_text shape;
	struct size_text size;
	struct chunk_notes notes;
};

static const char *tensor_notes(uint32_t flags)
{
	if (flags & PINSTAGE_TENSOR_UNKNOWN_TYPE)
		return "unknown type, cannot be loaded";
	if (flags & PINSTAGE_TENSOR_FORTRAN_ORDER)
		return flags & PINSTAGE_TENSOR_BIG_ENDIAN ? "big-endian, Fortran order"
							  : "Fortran order";
	if (flags & PINSTAGE_TENSOR_STRIDED)
		return flags & PINSTAGE_TENSOR_BIG_ENDIAN ? "big-endian, strided" : "strided";
	return flags & PINSTAGE_TENSOR_BIG_ENDIAN ? "big-endian" : "";
}

/* The remedy of a refusal is left for a load to give. */
static const char *write_notes(struct row *row, const struct catalogue *catalogue, uint64_t index)
{
	struct pinstage_tensor_info tensor = catalogue_tensor(catalogue, index);
	const char *notes = tensor_notes(tensor.flags);

	if (tensor.refusal)
		snprintf(row->notes.text, sizeof(row->notes.text), "cannot be loaded: %.*s",
			 (int)strcspn(tensor.refusal, ";"), tensor.refusal);
	else if (tensor.flags & PINSTAGE_TENSOR_CHUNKED)
		row->notes = describe_chunks(catalogue, index);
	else if (tensor.flags & PINSTAGE_TENSOR_DECOMPRESSED)
		snprintf(row->notes.text, sizeof(row->notes.text), "%s%scompressed", notes,
			 *notes ? ", " : "");
	else
		return notes;
	return row->notes.text;
}

/* The table leaves out the directory that all files share. */
static size_t shared_directory_length(const struct pinstage_tensors_info *info)
{
	size_t length = 0;

	for (size_t at = 0; info->file_count && info->files[0][at]; at++) {
		for (uint64_t i = 1; i < info->file_count; i++)
			if (info->files[i][at] != info->files[0][at])
				return length;
		if (info->files[0][at] == '/')
			length = at + 1;
	}
	return length;
}

static void fill_row(struct row *row, const struct catalogue *catalogue, uint64_t index,
		     size_t shared)
{
	struct pinstage_tensor_info tensor = catalogue_tensor(catalogue, index);
	const struct pinstage_tensors_info *info = &catalogue->info;
	bool has_files = info->file_count > 1 && info->format != PINSTAGE_TENSORS_FORMAT_ZARR;
	bool is_sized = tensor.bytes || !(tensor.flags & PINSTAGE_TENSOR_UNKNOWN_TYPE);

	row->shape = shape_text(tensor.shape, tensor.rank);
	row->size = size_text(tensor.bytes);
	row->cells[NAME] = tensor.name;
	row->cells[DTYPE] = tensor.dtype;
	row->cells[SHAPE] = row->shape.text;
	row->cells[BYTES] = is_sized ? row->size.text : "unknown";
	row->cells[PATH] = has_files ? info->files[tensor.file] + shared : "";
	row->cells[NOTES] = write_notes(row, catalogue, index);
}

static size_t width_of(const char *text, size_t most)
{
	return smaller(count_characters(text, strlen(text)), most);
}

static size_t widen_column(size_t width, const char *text, size_t most)
{
	size_t needed = width_of(text, smaller(most, WIDEST_COLUMN));

	return needed > width ? needed : width;
}

static void print_padding(const char *text, size_t most, size_t width)
{
	printf("%*s", (int)(width - smaller(width, width_of(text, most))), "");
}

static void print_cell(const char *text, size_t most, size_t width)
{
	print_text(text, strlen(text), most, stdout);
	print_padding(text, most, width);
}

static size_t max_characters(enum column column)
{
	return column == DTYPE ? LONGEST_DTYPE : SIZE_MAX;
}

static void print_row(const char *const *cells, const size_t *widths)
{
	for (enum column i = NAME; i < BYTES; i++) {
		print_cell(cells[i], max_characters(i), widths[i]);
		fputs("  ", stdout);
	}
	printf("%*s", (int)widths[BYTES], cells[BYTES]);
	if (*cells[PATH]) {
		fputs("  ", stdout);
		print_cell(cells[PATH], SIZE_MAX, *cells[NOTES] ? widths[PATH] : 0);
	}
	fputs(*cells[NOTES] ? "  " : "", stdout);
	print_cell(cells[NOTES], SIZE_MAX, 0);
	putchar('\n');
}

static void print_tensors(const struct catalogue *catalogue, bool quiet)
{
	const char *headings[COLUMNS] = { "name", "dtype", "shape", "size", "file", "notes" };
	size_t widths[COLUMNS] = { 0 }, shared = shared_directory_length(&catalogue->info);
	struct row row;

	for (uint64_t n = 0; n < catalogue->info.count && !interrupted(); n++) {
		fill_row(&row, catalogue, n, shared);
		for (enum column i = NAME; i < COLUMNS; i++)
			widths[i] = widen_column(widths[i], row.cells[i], max_characters(i));
	}
	for (enum column i = NAME; i < COLUMNS; i++) {
		if (i >= PATH && !widths[i])
			headings[i] = "";
		widths[i] = widen_column(widths[i], headings[i], SIZE_MAX);
	}
	if (!quiet && catalogue->info.count)
		print_row(headings, widths);
	for (uint64_t n = 0; n < catalogue->info.count && !interrupted(); n++) {
		fill_row(&row, catalogue, n, shared);
		print_row(row.cells, widths);
	}
}

static int print_metadata(const struct catalogue *catalogue)
{
	struct pinstage_metadata_info entry;
	size_t width = 0;

	for (uint64_t i = 0; i < catalogue->info.metadata_count; i++) {
		if (interrupted() || catalogue_metadata(catalogue, i, &entry))
			return STATUS_FAILED;
		width = widen_column(width, entry.key, LONGEST_VALUE);
	}
	for (uint64_t i = 0; i < catalogue->info.metadata_count; i++) {
		if (interrupted() || catalogue_metadata(catalogue, i, &entry))
			return STATUS_FAILED;
		fputs(i ? "  " : "metadata\n  ", stdout);
		print_cell(entry.key, LONGEST_VALUE, width);
		fputs("  ", stdout);
		print_text(entry.value, entry.value_bytes, LONGEST_VALUE, stdout);
		fputs(i + 1 < catalogue->info.metadata_count ? "\n" : "\n\n", stdout);
	}
	return STATUS_OK;
}

static void print_total(const struct total *total)
{
	printf("%" PRIu64 " tensor%s, %" PRIu64 " parameter%s, %s", total->tensors,
	       plural(total->tensors), total->parameters, plural(total->parameters),
	       SIZE(total->bytes));
}

static void print_totals(const struct totals *totals, const struct pinstage_tensors_info *info)
{
	size_t width = 0;

	print_total(&totals->all);
	if (info->format == PINSTAGE_TENSORS_FORMAT_ZARR)
		puts(" in zarr");
	else
		printf(" in %" PRIu64 " %s file%s\n", info->file_count, format_names[info->format],
		       plural(info->file_count));
	for (size_t i = 0; i < totals->dtype_count; i++)
		width = widen_column(width, totals->by_dtype[i].dtype, LONGEST_DTYPE);
	for (size_t i = 0; i < totals->dtype_count; i++) {
		fputs("  ", stdout);
		print_cell(totals->by_dtype[i].dtype, LONGEST_DTYPE, width);
		fputs("  ", stdout);
		print_total(&totals->by_dtype[i]);
		putchar('\n');
	}
}

static void print_packing(struct packed_files packed)
{
	if (packed.count)
		printf("%" PRIu64 " packed file%s: %s in %s, a ratio of %.3f\n", packed.count,
		       plural(packed.count), SIZE(packed.bytes), SIZE(packed.packed_bytes),
		       (double)packed.packed_bytes / (double)packed.bytes);
}

int inspect_as_table(const struct catalogue *catalogue, const struct totals *totals, bool quiet)
{
	print_tensors(catalogue, quiet);
	if (interrupted())
		return STATUS_FAILED;
	if (quiet)
		return STATUS_OK;
	if (catalogue->info.count)
		putchar('\n');
	if (print_metadata(catalogue))
		return STATUS_FAILED;
	print_totals(totals, &catalogue->info);
	print_packing(catalogue_packed_files(catalogue));
	return STATUS_OK;
}
