/* SPDX-License-Identifier: MIT */
#include "tensor/model/huggingface.h"

#include "format/json/json.h"
#include "tensor/model/directory_listing.h"
#include "tensor/shard_index.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WEIGHTS_KEY "transformers_weights"

static bool has_directory(const char *parent, const char *name, char path[PATH_MAX])
{
	return ps_listing_join(path, parent, name) && ps_path_is_directory(path);
}

static int follow_reference(const char *path, const char *snapshots, char snapshot[PATH_MAX])
{
	char text[NAME_MAX + 1] = "", commit[NAME_MAX + 1];
	struct pinstage_file *file;
	int err = pinstage_file_open(path, NULL, &file);

	if (err)
		return err;
	if (file->regular)
		err = ps_file_read(file, text, 0, ps_min(file->bytes, NAME_MAX));
	pinstage_file_release(file);
	if (!err && (sscanf(text, " %255[0-9A-Za-z_-]", commit) != 1 ||
		     !ps_listing_join(snapshot, snapshots, commit)))
		return ps_fail(EBADMSG, "%s names no snapshot; name one in %s", path, snapshots);
	return err;
}

/* A repository in the Hugging Face cache names its current snapshot in refs/main. */
int ps_huggingface_snapshot(const char *repository, char snapshot[PATH_MAX])
{
	char path[PATH_MAX], snapshots[PATH_MAX];
	struct ps_listing all = { 0 };
	struct ps_name_list names = { 0 };
	int err;

	if (!has_directory(repository, "snapshots", snapshots) ||
	    !(has_directory(repository, "refs", path) || has_directory(repository, "blobs", path)))
		return 0;
	err = ps_listing_join(path, repository, "refs/main")
		      ? follow_reference(path, snapshots, snapshot)
		      : -ENOENT;
	if (err != -ENOENT)
		return err;
	err = ps_listing_read(snapshots, &all);
	for (uint64_t i = 0; !err && i < all.count; i++)
		ps_name_list_add(&names, all.paths[i]);
	if (!err && all.count != 1)
		err = ps_fail(all.count ? EINVAL : ENOENT,
			      "%s has %" PRIu64
			      " snapshots, and no refs/main to choose by; name one%s%s",
			      repository, all.count, all.count ? ": " : "", names.text);
	if (!err)
		snprintf(snapshot, PATH_MAX, "%s", all.paths[0]);
	ps_listing_free(&all);
	return err;
}

bool ps_huggingface_is_blobs(const char *directory)
{
	char resolved[PATH_MAX], path[PATH_MAX];

	return realpath(directory, resolved) && ps_path_ends(resolved, "/blobs") &&
	       has_directory(resolved, "../snapshots", path);
}

static int take_weights(void *context, const char *key, json_t *value)
{
	json_t **weights = context;

	if (strcmp(key, WEIGHTS_KEY) == 0) {
		json_decref(*weights);
		*weights = json_incref(value);
	}
	return 0;
}

/* Few configurations have the key, and the others are not parsed, so cannot refuse a model. */
static int read_weights(struct ps_reader *reader, json_t **weights)
{
	static const char quoted[] = "\"" WEIGHTS_KEY "\"";
	struct ps_json_parser json = { .reader = reader,
				       .at = ps_reader_text_start(reader),
				       .end = reader->file_bytes,
				       .map = "quantization_config",
				       .most_keys = PS_MAX_TENSORS,
				       .any_number = true,
				       .take_member = take_weights,
				       .context = weights };
	int err = ps_reader_need(reader, 0, reader->file_bytes);

	if (err || !memmem(reader->start, reader->start_bytes, quoted, strlen(quoted)))
		return err;
	return ps_json_read(&json);
}

int ps_huggingface_configured_weights(const char *directory, char path[PATH_MAX])
{
	struct ps_input_file input = { 0 };
	char config[PATH_MAX];
	json_t *weights = NULL;
	const char *name;
	int err = 0;

	if (ps_listing_join(config, directory, "config.json"))
		err = ps_listing_peek(config, &input);
	if (!err && input.reader.file_bytes)
		err = read_weights(&input.reader, &weights);
	name = ps_json_text(weights);
	if (!err && name && !(ps_stays_inside(name) && ps_listing_join(path, directory, name)))
		err = ps_fail(EBADMSG,
			      "%s: its " WEIGHTS_KEY " " PS_NAME
			      " is outside its directory; name the weights",
			      config, name);
	json_decref(weights);
	ps_input_file_close(&input);
	return err;
}
