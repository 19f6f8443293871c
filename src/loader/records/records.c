/* SPDX-License-Identifier: MIT */
#include "loader/records/records.h"

#include "base/sized.h"
#include "base/thread.h"

#include "source/url.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool is_relative(const char *path)
{
	return path[0] != '/' && !ps_is_url(path);
}

/* The files are opened again later, when the process may have changed its directory. */
static int copy_paths(struct pinstage_records *records, const char *const *paths,
		      const char *suffix)
{
	uint64_t count = records->path_count, bytes = 0;
	char directory[PATH_MAX + 1] = "", *text;

	if (getcwd(directory, PATH_MAX) && directory[1])
		memcpy(directory + strlen(directory), "/", sizeof("/"));
	for (uint64_t i = 0; i < count; i++) {
		if (!paths[i])
			return ps_fail(EINVAL, "path %" PRIu64 " must not be NULL", i);
		bytes += sizeof(*paths) + (is_relative(paths[i]) ? strlen(directory) : 0) +
			 strlen(paths[i]) + strlen(suffix) + 1;
	}
	records->paths = malloc(bytes);
	if (!records->paths)
		return ps_fail_memory();
	text = (char *)(records->paths + count);
	for (uint64_t i = 0; i < count; i++) {
		records->paths[i] = text;
		text = stpcpy(text, is_relative(paths[i]) ? directory : "");
		text = stpcpy(stpcpy(text, paths[i]), suffix) + 1;
	}
	return 0;
}

int ps_records_new(const char *const *paths, uint64_t path_count, const char *suffix,
		   struct pinstage_records **out)
{
	struct ps_arena pinned = { 0 };
	struct pinstage_records *records;
	int err;

	if (!out)
		return ps_fail_null("the out-pointer");
	if (!paths || !path_count)
		return ps_fail(EINVAL, "there are no paths to index; give at least one");
	records = calloc(1, sizeof(*records));
	if (!records)
		return ps_fail_memory();
	records->references = 1;
	records->path_count = path_count;
	records->versions = calloc(path_count, sizeof(*records->versions));
	err = records->versions ? ps_url_pin_all(&paths, path_count, &pinned) : ps_fail_memory();
	if (!err)
		err = copy_paths(records, paths, suffix);
	ps_arena_free(&pinned);
	return ps_records_finish(records, err, out);
}

int ps_records_grow(struct pinstage_records *records, uint64_t count)
{
	struct pinstage_record *table = NULL;

	if (ps_add(records->count, count, &count))
		table = reallocarray(records->table, ps_max(count, 1), sizeof(*table));
	if (!table)
		return ps_fail_memory();
	records->table = table;
	records->count = count;
	return 0;
}

static void destroy_records(struct pinstage_records *records)
{
	free(records->paths);
	free(records->versions);
	free(records->stamps);
	free(records->table);
	free(records);
}

int ps_records_finish(struct pinstage_records *records, int err, struct pinstage_records **out)
{
	if (!err && !out)
		err = ps_fail_null("the out-pointer");
	if (!err)
		*out = records;
	else if (records)
		destroy_records(records);
	return err;
}

int ps_records_open(const char *path, struct pinstage_file **file)
{
	const struct pinstage_file_options options = { .struct_size = sizeof(options),
						       .flags = PINSTAGE_FILE_SAME_VERSION };
	int err = pinstage_file_open(path, &options, file);

	if (!err && ps_file_sequential(*file))
		return ps_fail(ESPIPE, "%s cannot seek, which a loader needs; copy it to a file",
			       path);
	return err;
}

int ps_records_check_unchanged(struct pinstage_file *file)
{
	return ps_file_check_version(file, PS_NEVER, file->bytes, file->bytes);
}

int ps_records_open_stamped(const struct pinstage_records *records, uint64_t record, uint64_t flags,
			    struct pinstage_file **file)
{
	return ps_file_open_stamped(records->paths[record], &records->stamps[record], flags, file);
}

int ps_records_check_version(const struct pinstage_records *records, uint64_t index,
			     const struct pinstage_file *file)
{
	if (file->version == records->versions[index] || (file->flags & PINSTAGE_FILE_GROWING))
		return 0;
	return ps_fail(ESTALE, "%s has changed since its records were indexed; index them again",
		       file->name);
}

int ps_record_check_file(const struct pinstage_record *entry, uint64_t record, uint64_t files,
			 const char *name)
{
	if (entry->file < files)
		return 0;
	return ps_fail(ERANGE,
		       "record %" PRIu64 " is in file %" PRIu64 ", but there are %" PRIu64
		       " from %s on; they count from 0",
		       record, entry->file, files, name);
}

int ps_record_check_range(const struct pinstage_record *entry, uint64_t record, const char *path,
			  uint64_t bytes, bool after_header)
{
	if (ps_range_within(entry->offset, entry->length, bytes))
		return 0;
	return ps_fail(ERANGE,
		       "record %" PRIu64 ", of %" PRIu64 " bytes at offset %" PRIu64
		       ", leaves %s, which has %" PRIu64 "%s; check the table",
		       record, entry->length, entry->offset, path, bytes,
		       after_header ? " after its header" : "");
}

static int check_table(struct pinstage_records *records)
{
	uint64_t *sizes = calloc(records->path_count, sizeof(*sizes));
	int err = sizes ? 0 : ps_fail_memory();

	for (uint64_t i = 0; !err && i < records->path_count; i++) {
		struct pinstage_file *file = NULL;

		err = ps_records_open(records->paths[i], &file);
		records->versions[i] = err ? 0 : file->version;
		sizes[i] = err ? 0 : file->bytes;
		pinstage_file_release(file);
	}
	for (uint64_t i = 0; !err && i < records->count; i++) {
		const struct pinstage_record *entry = &records->table[i];

		err = ps_record_check_file(entry, i, records->path_count, records->paths[0]);
		if (!err)
			err = ps_record_check_range(entry, i, records->paths[entry->file],
						    sizes[entry->file], false);
	}
	free(sizes);
	return err;
}

int pinstage_records_create(const char *const *paths, uint64_t path_count,
			    const struct pinstage_record *table, uint64_t count,
			    struct pinstage_records **records)
{
	struct pinstage_records *made = NULL;
	int err = table || !count ? ps_records_new(paths, path_count, "", &made)
				  : ps_fail_null("the table");

	if (!err)
		err = ps_records_grow(made, count);
	if (!err && count)
		memcpy(made->table, table, count * sizeof(*table));
	if (!err)
		err = check_table(made);
	return ps_records_finish(made, err, records);
}

int pinstage_records_query(const struct pinstage_records *records,
			   struct pinstage_records_info *info)
{
	struct pinstage_records_info ours;

	if (!records)
		return ps_fail_null("the index");
	ours = (struct pinstage_records_info){ .paths = records->paths,
					       .path_count = records->path_count,
					       .table = records->table,
					       .count = records->count,
					       .dtype = records->dtype };
	return ps_sized_export(info, &ours, PS_SIZED(records_info));
}

void pinstage_records_release(struct pinstage_records *records)
{
	if (records && !--records->references)
		destroy_records(records);
}
