/* SPDX-License-Identifier: MIT */
/* The container since PyTorch 1.6: a zip archive with NAME/data.pkl, and NAME/data/KEY for each
 * storage. */
#include "format/pytorch/pytorch.h"

#include "base/text.h"
#include "format/zip/zip.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define PICKLE_NAME "/data.pkl"
#define SAVE_AGAIN "load it with PyTorch and save it again"

struct archive {
	struct ps_zip zip;
	struct ps_text path; /* NAME, and after that the rest of the latest lookup */
	uint64_t folder_bytes;
};

/* Gives NULL if there is no such member, or no memory for its name. */
static struct ps_zip_member *find_member(struct archive *archive, const char *path,
					 struct ps_string key)
{
	archive->path.bytes = archive->folder_bytes;
	ps_text_add(&archive->path, path, strlen(path));
	if (key.bytes)
		ps_text_add(&archive->path, key.data, key.bytes);
	return archive->path.lost
		       ? NULL
		       : ps_zip_find(&archive->zip, archive->path.data, archive->path.bytes);
}

static int locate_storage(void *container, struct ps_string key, uint64_t *offset, uint64_t *bytes)
{
	struct archive *archive = container;
	struct ps_zip_member *member = find_member(archive, "/data/", key);
	int err;

	if (!member)
		return archive->path.lost ? ps_fail_memory() : -ENOENT;
	err = ps_zip_locate(&archive->zip, member, SAVE_AGAIN);
	*offset = member->offset;
	*bytes = member->bytes;
	return err;
}

static bool is_main_pickle(const struct ps_zip_member *member)
{
	uint64_t folder_bytes = member->name_bytes - strlen(PICKLE_NAME);

	return ps_zip_name_ends(member, PICKLE_NAME) && folder_bytes <= NAME_MAX &&
	       !memchr(member->name, '/', folder_bytes);
}

static int find_pickle(struct archive *archive, struct ps_zip_member **pickle)
{
	const struct ps_zip *zip = &archive->zip;
	uint64_t count = 0;

	for (uint64_t i = 0; i < zip->count; i++) {
		if (is_main_pickle(&zip->members[i])) {
			*pickle = &zip->members[i];
			count++;
		}
	}
	if (count != 1)
		return ps_reader_fail(zip->reader, ENOTSUP,
				      "the zip archive has %" PRIu64
				      " members called NAME" PICKLE_NAME
				      ", where torch.save() writes one; unzip it",
				      count);
	archive->folder_bytes = (*pickle)->name_bytes - strlen(PICKLE_NAME);
	ps_text_add(&archive->path, (*pickle)->name, archive->folder_bytes);
	return ps_zip_locate(zip, *pickle, SAVE_AGAIN);
}

/* An archive without this member is little-endian. */
static int read_byte_order(struct archive *archive, bool *big_endian)
{
	struct ps_zip_member *member = find_member(archive, "/byteorder", (struct ps_string){ 0 });
	char order[sizeof("little") + 1] = "";
	int err;

	if (!member)
		return 0;
	err = ps_zip_locate(&archive->zip, member, SAVE_AGAIN);
	if (!err)
		err = ps_reader_copy(archive->zip.reader, member->offset,
				     ps_min(member->bytes, sizeof(order) - 1), order);
	*big_endian = strcmp(order, "big") == 0;
	if (!err && !*big_endian && strcmp(order, "little") != 0)
		return ps_reader_fail(
			archive->zip.reader, EBADMSG,
			"its byte order is neither little nor big; get an undamaged copy");
	return err;
}

static int check_no_constants(struct archive *archive)
{
	if (find_member(archive, "/constants/0", (struct ps_string){ 0 }))
		return ps_reader_fail(archive->zip.reader, ENOTSUP,
				      "it is a TorchScript program with constant tensors, which "
				      "have no names; save the state_dict() of its module");
	return archive->path.lost ? ps_fail_memory() : 0;
}

static int read_pickle(struct ps_torch_file *file, const struct ps_zip *zip,
		       const struct ps_zip_member *member)
{
	const char *text;
	int err = ps_pickle_count_memory(&file->pickle, zip->memory_bytes + member->bytes);

	if (!err)
		err = ps_zip_hold(zip, member, &text);
	return err ? err : ps_pickle_read_memory(&file->pickle, text, member->bytes, &file->root);
}

static int read_archive(struct ps_torch_file *file)
{
	struct archive archive = { 0 };
	struct ps_zip_member *pickle = NULL;
	int err = ps_zip_open(&archive.zip, file->contents->reader);

	file->locate = locate_storage;
	file->container = &archive;
	if (!err)
		err = find_pickle(&archive, &pickle);
	if (!err)
		err = read_byte_order(&archive, &file->big_endian);
	if (!err)
		err = check_no_constants(&archive);
	if (!err)
		err = read_pickle(file, &archive.zip, pickle);
	if (!err)
		err = ps_torch_add_tensors(file);
	file->container = NULL;
	free(archive.path.data);
	ps_zip_close(&archive.zip);
	return err;
}

static int read_pytorch(struct ps_contents *contents)
{
	struct ps_torch_file file = { .contents = contents, .pickle.reader = contents->reader };
	int err = ps_torch_is_legacy(contents->reader) ? ps_torch_read_legacy(&file)
						       : read_archive(&file);

	ps_pickle_free(&file.pickle);
	return err ? err : ps_contents_place(contents, 0, PS_TENSORS_MAY_SHARE);
}

static int probe_pytorch(struct ps_reader *reader)
{
	return ps_torch_is_legacy(reader) ? 1 : ps_zip_mentions(reader, PICKLE_NAME);
}

const struct ps_format ps_pytorch_format = { "PyTorch", PINSTAGE_TENSORS_FORMAT_PYTORCH,
					     probe_pytorch, read_pytorch };
