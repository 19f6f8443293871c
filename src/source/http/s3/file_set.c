/* SPDX-License-Identifier: MIT */
/*
 * A store has no locks. A set's root is replaced only if it is still the one that the set began
 * with, and a set removes only what it saw when it began. So of two writers one fails, and neither
 * removes a member of the other's commit.
 */
#include "base/thread.h"
#include "os/path.h"
#include "source/http/file.h"
#include "source/http/s3/object.h"
#include "source/http/wire/client.h"
#include "source/url_set.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

/* A removal may follow a failure or Ctrl-C, and must not hold up either for long. */
#define REMOVAL_TIMEOUT (2 * PS_SECOND)
#define REMOVAL_TRIES 3

struct ps_url_set {
	struct ps_resource *root;
	const char *directory;
	const char *condition; /* This header holds while the root is the old one, or is absent. */
	bool had_root;
	json_t *names; /* This has a key for each object that was there at the start. */
};

struct conditional_put {
	struct ps_exchange exchange;
	const char *condition;
};

static int note_name(void *names, const struct pinstage_url_entry *entry)
{
	if (!entry->flags &&
	    json_object_set_new_nocheck(names, ps_path_last(entry->url), json_null()))
		return ps_fail_memory();
	return 0;
}

static int list_names(const char *directory, json_t **names)
{
	*names = json_object();
	return *names ? pinstage_url_list(directory, note_name, *names) : ps_fail_memory();
}

static int note_root(struct ps_url_set *set)
{
	struct pinstage_file *file = NULL;
	int err = pinstage_file_open(set->root->path, NULL, &file);

	set->had_root = !err;
	if (err == -ENOENT)
		set->condition = "If-None-Match: *";
	else if (!err && ps_http(file)->condition)
		set->condition = ps_resource_keep(set->root, "%s", ps_http(file)->condition);
	pinstage_file_release(file);
	if (set->root->lost)
		return ps_fail_memory();
	return err == -ENOENT ? 0 : err;
}

/* The root is noted first, so a listing that has another writer's commit belongs to a lost race. */
int ps_url_set_begin(const char *directory, const char *root, struct ps_url_set **out)
{
	struct ps_url_set *set;
	char url[PATH_MAX];
	int err;

	if (ps_url_scheme(directory) != PS_SCHEME_S3)
		return ps_fail(EROFS, "%s can only be read; save to a path or to s3://", directory);
	if (snprintf(url, sizeof(url), "%s/%s", directory, root) >= PATH_MAX)
		return ps_fail_errno(ENAMETOOLONG, "cannot save in %s", directory);
	*out = set = calloc(1, sizeof(*set));
	if (!set)
		return ps_fail_memory();
	set->directory = directory;
	err = ps_s3_resource(url, &set->root);
	if (!err)
		err = note_root(set);
	return err ? err : list_names(directory, &set->names);
}

bool ps_url_set_had(const struct ps_url_set *set, const char *name)
{
	return json_object_get(set->names, name);
}

int ps_url_remove(const char *url)
{
	struct ps_exchange exchange = { .ops = &ps_collect_text, .method = "DELETE" };
	struct ps_resource *resource;
	int err = ps_s3_resource(url, &resource);

	if (err)
		return err;
	resource->timeout_ns = ps_min(resource->timeout_ns, REMOVAL_TIMEOUT);
	resource->tries = REMOVAL_TRIES;
	exchange.resource = resource;
	err = ps_exchange_complete(&exchange);
	ps_exchange_clear(&exchange);
	ps_resource_free(resource);
	return err == -ENOENT ? 0 : err;
}

static int check_members(const struct ps_url_set *set, const char *const *members, size_t count)
{
	json_t *names;
	int err = list_names(set->directory, &names);

	for (size_t i = 0; !err && i < count; i++)
		if (!json_object_get(names, members[i]))
			err = ps_fail(
				ENOENT,
				"%s/%s is missing; write every member before the commit, and one "
				"set at a time",
				set->directory, members[i]);
	json_decref(names);
	return err;
}

static void add_condition(struct ps_exchange *exchange)
{
	const struct conditional_put *put = (const struct conditional_put *)exchange;

	if (put->condition)
		ps_exchange_add_header(exchange, "%s", put->condition);
}

/* Gives the status of the last reply too. */
static int put_root(const struct ps_url_set *set, const char *condition, const void *data,
		    uint64_t bytes, unsigned int *status)
{
	struct ps_exchange_ops ops = ps_collect_text;
	struct conditional_put put = { { .resource = set->root,
					 .ops = &ops,
					 .method = "PUT",
					 .body = data,
					 .body_bytes = bytes,
					 .known_server = true },
				       condition };
	int err;

	ops.ask = add_condition;
	err = ps_exchange_complete(&put.exchange);
	*status = put.exchange.reply.status;
	ps_exchange_clear(&put.exchange);
	return err;
}

static int fail_overtaken(const struct ps_url_set *set)
{
	return ps_fail(
		EBUSY,
		"another save to %s was committed meanwhile; give each writer a path of its own",
		set->directory);
}

/* A try whose answer was lost may have put the root in place. Gives -EBUSY if another has. */
static int check_root_is(const struct ps_url_set *set, const void *data, uint64_t bytes)
{
	struct pinstage_file *file = NULL;
	char *present = malloc(bytes + 1);
	int err = present ? pinstage_file_open(set->root->path, NULL, &file) : ps_fail_memory();
	bool same = !err && file->bytes == bytes;

	if (same)
		err = ps_file_read(file, present, 0, bytes);
	same = same && !err && memcmp(present, data, bytes) == 0;
	pinstage_file_release(file);
	free(present);
	if (same || (err && err != -ENOENT))
		return err;
	return fail_overtaken(set);
}

/* Few stores take a condition for a removal, so the root is looked at just before. */
static int remove_root(const struct ps_url_set *set, bool *may_be_in_place)
{
	struct ps_url_set now = { .root = set->root };
	int err = note_root(&now);

	if (err)
		return err;
	if (now.had_root && (!set->had_root || (now.condition && set->condition &&
						strcmp(now.condition, set->condition) != 0)))
		return fail_overtaken(set);
	*may_be_in_place = true;
	return now.had_root ? ps_url_remove(set->root->path) : 0;
}

int ps_url_set_commit(struct ps_url_set *set, const char *const *members, size_t count,
		      const void *root, uint64_t bytes, bool *may_be_in_place)
{
	unsigned int status;
	int err = check_members(set, members, count);

	if (err)
		return err;
	if (!root)
		return remove_root(set, may_be_in_place);
	*may_be_in_place = true;
	err = put_root(set, set->condition, root, bytes, &status);
	if (err && status == 501)
		return put_root(set, NULL, root, bytes, &status);
	if (err && (status == 404 || status == 409 || status == 412))
		err = check_root_is(set, root, bytes);
	*may_be_in_place = err != -EBUSY;
	return err;
}

void ps_url_set_remove_old(const struct ps_url_set *set, ps_url_set_filter *is_old,
			   const void *context)
{
	char url[PATH_MAX];

	for (void *at = json_object_iter(set->names); at;
	     at = json_object_iter_next(set->names, at))
		if (is_old(context, json_object_iter_key(at)) &&
		    ps_path_beside(url, set->root->path, json_object_iter_key(at)) &&
		    ps_url_remove(url))
			return;
}

void ps_url_set_free(struct ps_url_set *set)
{
	if (!set)
		return;
	ps_resource_free(set->root);
	json_decref(set->names);
	free(set);
}
