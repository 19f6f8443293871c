/* SPDX-License-Identifier: MIT */
#include "os/sysfs.h"

#include "base/thread.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The system call and its flag came with Linux 5.9, and older headers lack them. */
#ifndef SYS_close_range
#define SYS_close_range 436
#endif
#ifndef CLOSE_RANGE_UNSHARE
#define CLOSE_RANGE_UNSHARE (1U << 1)
#endif

struct search {
	const char *path;
	ps_sysfs_matcher *match;
	const void *key;
	struct ps_sysfs_line *line;
	char *found;
	int errnum; /* This is the result of opening the file. */
};

static _Thread_local unsigned int failures;

static bool nth_number(char *text, unsigned int nth, uint64_t *value)
{
	for (unsigned int i = 0; i <= nth; i++) {
		text += strspn(text, " \t");
		if (*text < '0' || *text > '9')
			return false;
		*value = strtoull(text, &text, 10);
	}
	return true;
}

static void search_file(struct search *search)
{
	FILE *file = fopen(search->path, "re");

	search->errnum = file ? 0 : errno;
	if (!file)
		return;
	while (!search->found && fgets(search->line->text, sizeof(search->line->text), file))
		search->found = search->match(search->line->text, search->key);
	fclose(file);
}

/* The thread takes an empty table of descriptors for itself. The process's table stays as it is. */
static void *search_with_own_descriptors(void *search)
{
	if (syscall(SYS_close_range, 0U, ~0U, CLOSE_RANGE_UNSHARE) == 0)
		search_file(search);
	return NULL;
}

char *ps_sysfs_search(const char *directory, const char *name, ps_sysfs_matcher *match,
		      const void *key, struct ps_sysfs_line *line)
{
	char path[PATH_MAX];
	struct search search = { .path = path, .match = match, .key = key, .line = line };
	pthread_t thread;

	if (snprintf(path, sizeof(path), "%s/%s", directory, name) >= (int)sizeof(path))
		return NULL;
	search_file(&search);
	if (search.errnum == EMFILE &&
	    ps_thread_start(&thread, search_with_own_descriptors, &search) == 0)
		pthread_join(thread, NULL);
	failures += search.errnum == EMFILE || search.errnum == ENFILE || search.errnum == ENOMEM;
	return search.found;
}

unsigned int ps_sysfs_failures(void)
{
	return failures;
}

static char *match_start(char *line, const void *key)
{
	return strncmp(line, key, strlen(key)) == 0 ? line + strlen(key) : NULL;
}

char *ps_sysfs_find(const char *directory, const char *name, const char *key,
		    struct ps_sysfs_line *line)
{
	return ps_sysfs_search(directory, name, match_start, key, line);
}

bool ps_sysfs_number(const char *directory, const char *name, const char *key, unsigned int nth,
		     uint64_t *value)
{
	struct ps_sysfs_line line;
	char *rest = ps_sysfs_find(directory, name, key, &line);

	return rest && nth_number(rest, nth, value);
}
