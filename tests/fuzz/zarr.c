/* SPDX-License-Identifier: MIT */
/* The input is the metadata of a Zarr folder, with a NUL after each file. An empty one is absent.
 */
#include "format/zarr/ome.h"
#include "fuzz/fuzz.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FOLDER "folder/"

static const char *const files[] = {
	FOLDER "zarr.json", FOLDER "a/zarr.json", FOLDER ".zarray",    FOLDER ".zgroup",
	FOLDER ".zattrs",   FOLDER "a/.zarray",	  FOLDER ".zmetadata",
};

static void write_file(const char *path, const char *text, size_t size)
{
	int fd;

	unlink(path);
	if (!size)
		return;
	fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	REQUIRE(fd >= 0 && write(fd, text, size) == (ssize_t)size);
	close(fd);
}

static void check_key(const char *key)
{
	char path[PATH_MAX];

	if (ps_zarr_join(path, "http://host/folder?query", key) == 0) {
		*strchr(path, '?') = '/';
		REQUIRE(!strstr(path, "/../") && !strpbrk(path, "?#\\ "));
	}
}

static void check_consolidated(const struct ps_zarr_consolidated *all, const char *key)
{
	struct ps_arena arena = { 0 };
	struct ps_zarr_array array;
	struct ps_zarr_node node;
	int err = ps_zarr_consolidated_get(all, key, &node);

	if (!err && node.is_array)
		err = ps_zarr_array_read(&array, node.metadata, node.version, &arena);
	if (err)
		check_refusal(err);
	ps_arena_free(&arena);
}

/* A group at a URL gets its members from these two lists, which a directory does without. */
static void examine_as_remote(const struct ps_zarr_node *root)
{
	struct ps_zarr_consolidated all;
	json_t *paths = json_array();

	if (!ps_zarr_consolidated_open(&all, root, FOLDER, PINSTAGE_FILE_IMMUTABLE) &&
	    !ps_zarr_consolidated_list(&all, paths))
		for (size_t i = 0; i < json_array_size(paths); i++)
			check_consolidated(&all, json_string_value(json_array_get(paths, i)));
	ps_ome_list_members(root, paths);
	for (size_t i = 0; i < json_array_size(paths); i++)
		check_key(json_string_value(json_array_get(paths, i)));
	ps_zarr_document_close(&all.document);
	json_decref(paths);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct ps_zarr_node root;
	size_t at = 0;

	mkdir(FOLDER, 0700);
	mkdir(FOLDER "a", 0700);
	for (size_t i = 0; i < PS_COUNT(files); i++) {
		size_t length = strnlen((const char *)data + at, size - at);

		write_file(files[i], (const char *)data + at, length);
		at = ps_min(at + length + 1, size);
	}
	examine(FOLDER);
	if (!ps_zarr_node_open(&root, FOLDER, 0, PINSTAGE_FILE_IMMUTABLE) && root.version)
		examine_as_remote(&root);
	ps_zarr_node_close(&root);
	return 0;
}
