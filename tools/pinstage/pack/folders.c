/* SPDX-License-Identifier: MIT */
#include "pack/folders.h"

#include "common/command.h"
#include "common/interrupt.h"
#include "pack/new_folder.h"

#include <errno.h>
#include <fts.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define SNAPSHOTS "/snapshots/"

/* A file whose form is the wanted one already is copied, like any that holds no tensors. */
static int add_file(struct conversion *conversion, const struct new_folder *folder,
		    const char *name, const struct catalogue *catalogue, uint64_t file)
{
	struct output output = { 0 };
	char path[PATH_MAX];
	int status = new_folder_add(folder, name, path);

	if (!status && !conversion->packs && !catalogue->info.packed_bytes[file]) {
		conversion->copied_files++;
		return copy_file(catalogue->info.files[file], path);
	}
	if (!status)
		status = inherit_mode(catalogue->info.files[file], path);
	if (!status)
		status = output_open(&output, path, false);
	if (!status)
		status = convert_file(conversion, catalogue, file, &output);
	output_close(&output);
	return status;
}

static int add_copy(struct conversion *conversion, const struct new_folder *folder,
		    const char *name, const char *from)
{
	char path[PATH_MAX];
	int status = new_folder_add(folder, name, path);

	conversion->copied_files++;
	return status ? status : copy_file(from, path);
}

static int probe_path(const char *path, const char **format)
{
	struct pinstage_file *file = NULL;
	int err = pinstage_file_open(path, NULL, &file);

	if (!err)
		err = pinstage_file_probe(file, format);
	pinstage_file_release(file);
	return check(err);
}

/* A zip archive or a pickle is a model only if it has tensors, and so is not a trainer's settings.
 */
static bool is_pytorch_model(const char *path)
{
	struct pinstage_tensors_info info = { .struct_size = sizeof(info) };
	struct pinstage_tensors *tensors = NULL;

	if (!pinstage_tensors_open(&path, 1, NULL, &tensors))
		pinstage_tensors_query(tensors, &info);
	pinstage_tensors_release(tensors);
	return info.format == PINSTAGE_TENSORS_FORMAT_PYTORCH && info.count;
}

/* A distributed checkpoint's metadata has offsets in such files, of which each may be an archive.
 */
static bool is_read_by_offset(const char *path)
{
	const char *extension = strrchr(path, '.');

	return extension && strcmp(extension, ".distcp") == 0;
}

static bool is_converted(const struct conversion *conversion, const char *path, const char *format)
{
	if (!format || strcmp(format, "packed") == 0)
		return format;
	if (strcmp(format, "zip") == 0 || strcmp(format, "pickle") == 0)
		return conversion->packs && !is_read_by_offset(path) && is_pytorch_model(path);
	return conversion->packs &&
	       (strcmp(format, "safetensors") == 0 || strcmp(format, "GGUF") == 0);
}

/* A part of a split file brings all the others into its catalogue. */
static uint64_t find_file(const struct catalogue *catalogue, const char *path)
{
	uint64_t file = catalogue->info.file_count - 1;

	while (file && strcmp(basename(catalogue->info.files[file]), basename(path)) != 0)
		file--;
	return file;
}

static int add_found_file(struct conversion *conversion, const struct new_folder *folder,
			  const char *name, const char *path)
{
	struct catalogue catalogue;
	const char *format = NULL;
	int status = probe_path(path, &format);

	if (status || !is_converted(conversion, path, format))
		return status ? status : add_copy(conversion, folder, name, path);
	status = catalogue_open(&catalogue, &path, 1, &conversion->common);
	if (!status)
		status =
			add_file(conversion, folder, name, &catalogue, find_file(&catalogue, path));
	catalogue_close(&catalogue);
	return status;
}

/* Hidden folders belong to version control and to downloaders, and the new folder is one too. */
static int add_entry(struct conversion *conversion, const struct new_folder *folder, FTS *tree,
		     FTSENT *entry, size_t root_length)
{
	const char *name = entry->fts_path + root_length;

	if (entry->fts_info == FTS_D && entry->fts_level && entry->fts_name[0] == '.')
		fts_set(tree, entry, FTS_SKIP);
	if (entry->fts_info == FTS_D || entry->fts_info == FTS_DP)
		return STATUS_OK;
	if (entry->fts_info == FTS_F)
		return add_found_file(conversion, folder, name + strspn(name, "/"),
				      entry->fts_path);
	return fail("cannot take %s along: %s; mend or remove it", entry->fts_path,
		    entry->fts_errno ? strerror(entry->fts_errno)
				     : "it is a broken link, a loop of links, or no regular file");
}

static int add_tree(struct conversion *conversion, const struct new_folder *folder, char *root)
{
	FTS *tree = fts_open((char *const[]){ root, NULL }, FTS_LOGICAL | FTS_NOCHDIR, NULL);
	int status = STATUS_OK;
	FTSENT *entry = NULL;

	while (tree && !status && !interrupted() && (entry = fts_read(tree)))
		status = add_entry(conversion, folder, tree, entry, strlen(root));
	if (!entry && errno)
		status = fail("cannot list %s: %s", root, strerror(errno));
	if (tree)
		fts_close(tree);
	return status;
}

/* Of a repository in the Hugging Face cache, only the snapshot that a load would take is meant. */
static int find_root(const struct conversion *conversion, const char *path, char root[PATH_MAX])
{
	struct catalogue catalogue;
	struct stat snapshots;
	char *end;
	int status;

	snprintf(root, PATH_MAX, "%s" SNAPSHOTS "../blobs", path);
	if (stat(root, &snapshots)) {
		snprintf(root, PATH_MAX, "%s", path);
		return STATUS_OK;
	}
	status = catalogue_open(&catalogue, &path, 1, &conversion->common);
	snprintf(root, PATH_MAX, "%s", status ? path : catalogue.info.files[0]);
	catalogue_close(&catalogue);
	end = strrchr(root, '/');
	if (!status && end)
		*end = '\0';
	return status;
}

static int finish_folder(const struct conversion *conversion, struct new_folder *folder,
			 const char *path, int status)
{
	if (!status && !conversion->files)
		status = fail("%s holds no %s file; check the path", path,
			      conversion->packs ? "safetensors, PyTorch or GGUF" : "packed");
	if (!status)
		status = new_folder_commit(folder);
	new_folder_close(folder);
	return status;
}

int convert_folder(struct conversion *conversion, const char *path, const char *out)
{
	struct new_folder folder = { 0 };
	char root[PATH_MAX];
	int status = find_root(conversion, path, root);

	if (!status)
		status = new_folder_begin(&folder, out);
	if (!status)
		status = add_tree(conversion, &folder, root);
	return finish_folder(conversion, &folder, path, status);
}

int convert_shards(struct conversion *conversion, const struct catalogue *catalogue,
		   const char *path, const char *out)
{
	size_t root_length = (size_t)(basename(path) - path);
	struct new_folder folder = { 0 };
	int status = new_folder_begin(&folder, out);
	bool is_index = true;

	for (uint64_t i = 0; !status && i < catalogue->info.file_count; i++) {
		const char *file = catalogue->info.files[i];

		is_index &= strcmp(file, path) != 0;
		if (strncmp(file, path, root_length) != 0 || strstr(file + root_length, "../"))
			status = fail("%s lies outside the folder of %s; convert it by itself",
				      file, path);
		else
			status = add_file(conversion, &folder, file + root_length, catalogue, i);
	}
	if (!status && is_index)
		status = add_copy(conversion, &folder, path + root_length, path);
	return finish_folder(conversion, &folder, path, status);
}
