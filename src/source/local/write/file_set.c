/* SPDX-License-Identifier: MIT */
/* A file set is several files that commit as one, by the replacement of the one that names them. */
#include "os/path.h"
#include "os/sync.h"
#include "source/local/write/set_directory.h"
#include "source/output.h"
#include "source/url_set.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <pinstage/file_set.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

/* The temporary name of an atomic file has this after its target's. */
#define TEMPORARY_MARK ".pinstage-"

struct member {
	SLIST_ENTRY(member) link;
	bool added; /* The file is new, and goes if the set is abandoned. */
	char path[];
};

struct pinstage_file_set {
	struct ps_object object;
	struct ps_set_directory directory;
	struct ps_url_set *remote; /* Only a set under a URL has this, and it has no lock. */
	bool commit_tried;
	SLIST_HEAD(, member) members;
	uint64_t member_count;
	char **globs;
};

static int check_plain(const char *name, const char *kind)
{
	if (!name)
		return ps_fail_null(kind);
	if (!*name || strchr(name, '/') || strlen(name) > NAME_MAX || strcmp(name, ".") == 0 ||
	    strcmp(name, "..") == 0)
		return ps_fail(EINVAL, "%s must be the name of a file in the directory, not \"%s\"",
			       kind, name);
	return 0;
}

static bool matches_glob(const struct pinstage_file_set *set, const char *name)
{
	for (char **glob = set->globs; *glob; glob++)
		if (fnmatch(*glob, name, FNM_PERIOD) == 0)
			return strcmp(name, set->directory.root) != 0;
	return false;
}

static int copy_globs(struct pinstage_file_set *set, const char *const *globs)
{
	size_t count = 0;

	while (globs && globs[count])
		count++;
	set->globs = calloc(count + 1, sizeof(*set->globs));
	if (!set->globs)
		return ps_fail_memory();
	for (size_t i = 0; i < count; i++) {
		set->globs[i] = strdup(globs[i]);
		if (!set->globs[i])
			return ps_fail_memory();
	}
	return 0;
}

int pinstage_file_set_create(const char *directory, const char *root, const char *const *globs,
			     struct pinstage_file_set **out)
{
	struct pinstage_file_set *set;
	int err = directory && out ? check_plain(root, "the root")
				   : ps_fail_null("the directory and the out-pointer");

	if (err)
		return err;
	set = calloc(1, sizeof(*set));
	if (!set)
		return ps_fail_memory();
	ps_object_init(&set->object);
	err = ps_set_directory_init(&set->directory, directory, root);
	if (!err)
		err = copy_globs(set, globs);
	if (!err)
		err = ps_is_url(directory)
			      ? ps_url_set_begin(set->directory.target, root, &set->remote)
			      : ps_set_directory_begin(&set->directory);
	if (err)
		pinstage_file_set_release(set);
	else
		*out = set;
	return err;
}

static int check_open(const struct pinstage_file_set *set)
{
	int err = ps_check(set);

	if (!err && set->commit_tried)
		return ps_fail(EBADF, "the commit of %s has been tried; begin a new set",
			       set->directory.target);
	return err;
}

int pinstage_file_set_get_directory(const struct pinstage_file_set *set, const char **directory)
{
	int err = directory ? ps_check(set) : ps_fail_null("the out-pointer");

	if (!err)
		*directory = set->directory.path;
	return err;
}

static int find_member(const struct pinstage_file_set *set, const char *name, char path[PATH_MAX])
{
	int err = check_open(set);

	if (!err)
		err = check_plain(name, "a member");
	if (!err && !matches_glob(set, name))
		err = ps_fail(EINVAL,
			      "a member must match one of the set's globs and not be its root, "
			      "unlike %s",
			      name);
	return err ? err : ps_set_directory_join(&set->directory, name, path);
}

static int list_member(struct pinstage_file_set *set, const char *path, bool added)
{
	struct member *member = malloc(sizeof(*member) + strlen(path) + 1);

	if (!member)
		return ps_fail_memory();
	member->added = added;
	memcpy(member->path, path, strlen(path) + 1);
	SLIST_INSERT_HEAD(&set->members, member, link);
	set->member_count++;
	return 0;
}

int pinstage_file_set_add(struct pinstage_file_set *set, const char *name, const char **out)
{
	char path[PATH_MAX];
	struct stat status;
	int err = out ? find_member(set, name, path) : ps_fail_null("the out-pointer");

	if (err)
		return err;
	if (set->remote ? ps_url_set_had(set->remote, name) : lstat(path, &status) == 0)
		return ps_fail(
			EEXIST,
			"%s exists, and the old set may need it; give the new member another "
			"name",
			path);
	if (!set->remote && errno != ENOENT)
		return ps_fail_errno(errno, "cannot create %s", path);
	err = list_member(set, path, true);
	if (!err)
		*out = SLIST_FIRST(&set->members)->path;
	return err;
}

int pinstage_file_set_keep(struct pinstage_file_set *set, const char *name)
{
	char path[PATH_MAX];
	int err = find_member(set, name, path);

	return err ? err : list_member(set, path, false);
}

/* Gives an entry's own name, or for the temporary name of an atomic file that of its target. */
static const char *target_of(const char *entry, char target[NAME_MAX + 1])
{
	const char *mark = entry[0] == '.' ? strstr(entry + 1, TEMPORARY_MARK) : NULL;

	if (!mark || ps_path_ends(mark, PS_SET_LOCK_SUFFIX))
		return entry;
	snprintf(target, NAME_MAX + 1, "%.*s", (int)(mark - entry - 1), entry + 1);
	return target;
}

static int compare_names(const void *one, const void *other)
{
	return strcmp(*(const char *const *)one, *(const char *const *)other);
}

/* A file that cannot be removed does no harm, and the next sweep tries it again. */
static int remove_unspared(const struct pinstage_file_set *set, const char **spared, size_t count)
{
	DIR *listing = opendir(set->directory.path);

	if (!listing)
		return ps_fail_errno(errno, "cannot list %s", set->directory.path);
	qsort(spared, count, sizeof(*spared), compare_names);
	for (const struct dirent *entry; (entry = readdir(listing));) {
		char room[NAME_MAX + 1];
		const char *name = target_of(entry->d_name, room);

		if (matches_glob(set, name) &&
		    !bsearch(&name, spared, count, sizeof(*spared), compare_names))
			unlinkat(dirfd(listing), entry->d_name, 0);
	}
	closedir(listing);
	return 0;
}

static int sweep_directory(const struct pinstage_file_set *set, const char *const *live)
{
	const struct member *member;
	const char **spared;
	size_t count = 0;
	int err;

	while (live && live[count])
		count++;
	spared = calloc(count + set->member_count + 1, sizeof(*spared));
	if (!spared)
		return ps_fail_memory();
	for (size_t i = 0; i < count; i++)
		spared[i] = live[i];
	SLIST_FOREACH(member, &set->members, link)
		spared[count++] = ps_path_last(member->path);
	err = remove_unspared(set, spared, count);
	free(spared);
	return err;
}

/* A dead save may have replaced the root without syncing it, so the old root could come back. */
int pinstage_file_set_sweep(struct pinstage_file_set *set, const char *const *live)
{
	int err = live ? check_open(set) : ps_fail_null("the list of live names");

	/* Without a lock, what looks dead may be another writer's. */
	if (!err && set->remote)
		return 0;
	if (!err && set->directory.place == PS_PLACE_EXISTING)
		err = ps_sync_path(set->directory.path);
	return err ? err : sweep_directory(set, live);
}

static int sync_members(const struct pinstage_file_set *set)
{
	const struct member *member;

	SLIST_FOREACH(member, &set->members, link) {
		int err = ps_sync_path(member->path);

		if (err == -ENOENT)
			return ps_fail(ENOENT,
				       "%s is missing; write every member before the commit",
				       member->path);
		if (err)
			return err;
	}
	return ps_sync_path(set->directory.path);
}

static int remove_root(struct pinstage_file_set *set, const char *path)
{
	set->directory.may_be_in_place = set->directory.place != PS_PLACE_HIDDEN;
	return ps_remove_durably(path);
}

/* A failed commit of the root may yet have renamed it, so the next sweep judges its members. */
static int replace_root(struct pinstage_file_set *set, const char *path, const void *data,
			uint64_t bytes)
{
	struct pinstage_file *file;
	int err = pinstage_file_create(path, NULL, &file);

	if (err)
		return err;
	err = ps_file_is_atomic(file)
		      ? file->source->output->write(file, data, 0, bytes)
		      : ps_fail(EINVAL, "%s is not a regular file; remove it first", path);
	if (!err) {
		set->directory.may_be_in_place = set->directory.place != PS_PLACE_HIDDEN;
		err = pinstage_file_commit(file, PINSTAGE_FOREVER);
	}
	pinstage_file_release(file);
	return err;
}

static bool is_left_over(const void *context, const char *name)
{
	const struct pinstage_file_set *set = context;
	const struct member *member;

	SLIST_FOREACH(member, &set->members, link)
		if (strcmp(ps_path_last(member->path), name) == 0)
			return false;
	return matches_glob(set, name);
}

static int commit_remote(struct pinstage_file_set *set, const void *root, uint64_t bytes)
{
	const char **names = calloc(set->member_count + 1, sizeof(*names));
	const struct member *member;
	size_t count = 0;
	int err;

	if (!names)
		return ps_fail_memory();
	SLIST_FOREACH(member, &set->members, link)
		names[count++] = ps_path_last(member->path);
	err = ps_url_set_commit(set->remote, names, count, root, bytes,
				&set->directory.may_be_in_place);
	free(names);
	if (!err)
		ps_url_set_remove_old(set->remote, is_left_over, set);
	return err;
}

int pinstage_file_set_commit(struct pinstage_file_set *set, const void *root, uint64_t bytes)
{
	char path[PATH_MAX];
	int err = check_open(set);

	if (!err && !root && bytes)
		err = ps_fail_null("a root that has bytes");
	if (err)
		return err;
	set->commit_tried = true;
	if (set->remote)
		return commit_remote(set, root, bytes);
	err = ps_set_directory_join(&set->directory, set->directory.root, path);
	if (!err)
		err = sync_members(set);
	if (!err)
		err = root ? replace_root(set, path, root, bytes) : remove_root(set, path);
	if (err)
		return err;
	sweep_directory(set, NULL);
	return set->directory.place == PS_PLACE_EXISTING
		       ? 0
		       : ps_set_directory_publish(&set->directory);
}

/* Returns false if a server has failed, which would fail as slowly for each further member. */
static bool remove_member(const struct pinstage_file_set *set, const struct member *member)
{
	if (set->remote)
		return !ps_url_remove(member->path);
	unlink(member->path);
	return true;
}

void pinstage_file_set_release(struct pinstage_file_set *set)
{
	struct member *member;
	bool removes = true;

	if (!set || !ps_object_drop(&set->object))
		return;
	while ((member = SLIST_FIRST(&set->members))) {
		SLIST_REMOVE_HEAD(&set->members, link);
		if (removes && member->added && !set->directory.may_be_in_place)
			removes = remove_member(set, member);
		free(member);
	}
	ps_set_directory_close(&set->directory);
	for (char **glob = set->globs; glob && *glob; glob++)
		free(*glob);
	free(set->globs);
	ps_url_set_free(set->remote);
	free(set);
}
