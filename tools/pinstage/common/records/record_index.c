/* SPDX-License-Identifier: MIT */
#include "common/records/record_index.h"

#include "common/command.h"
#include "common/system/descriptor_limit.h"
#include "common/units.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

const char *const record_format_names[] = {
	[RECORDS_TAR] = "tar", [RECORDS_FILES] = "files", [RECORDS_MEGATRON] = "megatron"
};

/* A path list owns its items. */
struct path_list {
	char **items;
	size_t count, room;
};

static bool has_suffix(const char *path, const char *suffix)
{
	const char *dot = strrchr(path, '.');

	return dot && strcmp(dot, suffix) == 0;
}

static bool exists(const char *path)
{
	struct pinstage_url_info url = { .struct_size = sizeof(url) };

	return !(pinstage_is_url(path) ? pinstage_url_query(path, &url) : access(path, F_OK));
}

static bool has_index(const char *path, size_t prefix_length)
{
	char index[PATH_MAX];

	return snprintf(index, sizeof(index), "%.*s.idx", (int)prefix_length, path) < PATH_MAX &&
	       exists(index);
}

/* The name of either file of one of Megatron's pairs stands for their prefix. */
static size_t prefix_length(const char *path)
{
	size_t length = strlen(path);
	bool named = has_suffix(path, ".idx") || has_suffix(path, ".bin");

	return named && !has_index(path, length) ? length - strlen(".idx") : length;
}

static bool is_megatron(const char *path)
{
	size_t length = prefix_length(path);

	return has_index(path, length) && (path[length] || !exists(path));
}

/* A file that cannot be read is no shard here, and whatever reads it next words the error. */
static bool is_tar(const char *path)
{
	struct pinstage_file *file = NULL;
	const char *format = NULL;
	struct stat status;

	if ((pinstage_is_url(path) || (stat(path, &status) == 0 && S_ISREG(status.st_mode))) &&
	    !pinstage_file_open(path, NULL, &file))
		pinstage_file_probe(file, &format);
	pinstage_file_release(file);
	return format && strcmp(format, "tar") == 0;
}

int record_index_choose(struct record_index *index, const struct common_options *common)
{
	if (index->member && (index->each_file || index->list))
		return fail_usage("--member cannot go with --files or --files-from; drop one");
	if (index->list && common->operand_count)
		return fail_usage("--files-from cannot go with a FILE; add %s to the list",
				  common->operands[0]);
	if (index->each_file || index->list)
		index->format = RECORDS_FILES;
	else if (index->member || (common->operand_count && is_tar(common->operands[0])))
		index->format = RECORDS_TAR;
	else if (common->operand_count && is_megatron(common->operands[0]))
		index->format = RECORDS_MEGATRON;
	return STATUS_OK;
}

static int add_path(struct path_list *paths, const char *path, size_t length)
{
	if (paths->count == paths->room) {
		char **items = reallocarray(paths->items, 2 * paths->room + 1, sizeof(*items));

		if (!items)
			return fail_memory();
		paths->items = items;
		paths->room = 2 * paths->room + 1;
	}
	paths->items[paths->count] = strndup(path, length);
	return paths->items[paths->count++] ? STATUS_OK : fail_memory();
}

/* Editors on Windows start a file with a byte order mark, and end each line with CR and LF. */
static int add_line(struct path_list *paths, const char *line, bool is_first)
{
	static const char mark[] = "\xef\xbb\xbf";
	size_t length;

	if (is_first && strncmp(line, mark, strlen(mark)) == 0)
		line += strlen(mark);
	length = strcspn(line, "\n");
	if (length && line[length - 1] == '\r')
		length--;
	return length ? add_path(paths, line, length) : STATUS_OK;
}

static int read_lines(struct path_list *paths, FILE *stream, const char *name)
{
	int status = STATUS_OK;
	char *line = NULL;
	size_t room = 0, number = 0;

	for (ssize_t length; !status && (length = getline(&line, &room, stream)) > 0;) {
		number++;
		if (strlen(line) != (size_t)length)
			status = fail("line %zu of %s has a NUL; give one path a line, in UTF-8",
				      number, name);
		else
			status = add_line(paths, line, number == 1);
	}
	if (!status && !feof(stream))
		status = fail("cannot read %s: %s", name, strerror(errno));
	free(line);
	return status || paths->count ? status : fail("%s lists no file; give one a line", name);
}

static int read_list(struct path_list *paths, const char *name)
{
	FILE *stream;
	int status;

	if (strcmp(name, "-") == 0)
		return read_lines(paths, stdin, "standard input");
	stream = fopen(name, "re");
	if (!stream)
		return fail("cannot open %s: %s", name, strerror(errno));
	status = read_lines(paths, stream, name);
	fclose(stream);
	return status;
}

static int list_paths(struct path_list *paths, const struct record_index *index,
		      const struct common_options *common)
{
	int status = index->list ? read_list(paths, index->list) : STATUS_OK;

	for (int i = 0; !status && i < common->operand_count; i++) {
		const char *path = common->operands[i];

		status = add_path(paths, path,
				  index->format == RECORDS_MEGATRON ? prefix_length(path)
								    : strlen(path));
	}
	for (size_t i = 1; !status && index->format == RECORDS_MEGATRON && i < paths->count; i++)
		if (strcmp(paths->items[i], paths->items[i - 1]) == 0 &&
		    strcmp(common->operands[i], common->operands[i - 1]) != 0)
			return fail_usage("%s and %s are one data set; give only one of them",
					  common->operands[i - 1], common->operands[i]);
	return status;
}

static int index_paths(struct record_index *index, const char *const *paths, uint64_t count)
{
	if (index->format == RECORDS_TAR)
		return pinstage_records_index_tar(paths, count, &index->member, 1, &index->records);
	if (index->format == RECORDS_FILES)
		return pinstage_records_index_files(paths, count, &index->records);
	return pinstage_records_index_megatron(paths, count, &index->records);
}

static void measure_records(struct record_index *index)
{
	for (uint64_t i = 0; i < index->info.count; i++) {
		uint64_t length = index->info.table[i].length;

		index->bytes += length;
		index->shortest = i ? smaller(index->shortest, length) : length;
		index->longest = length > index->longest ? length : index->longest;
	}
}

int record_index_open(struct record_index *index, const struct common_options *common)
{
	struct path_list paths = { 0 };
	int status = list_paths(&paths, index, common);

	raise_descriptor_limit();
	if (!status)
		status = check(index_paths(index, (const char *const *)paths.items, paths.count));
	while (paths.count)
		free(paths.items[--paths.count]);
	free(paths.items);
	index->info.struct_size = sizeof(index->info);
	if (!status)
		status = check(pinstage_records_query(index->records, &index->info));
	if (!status)
		measure_records(index);
	return status;
}

void record_index_close(struct record_index *index)
{
	pinstage_records_release(index->records);
}
