/* SPDX-License-Identifier: MIT */
#include "support/files/save_target.h"

#include "support/harness/scope.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char old_text[] = "the checkpoint of yesterday";

void write_old_file(const char *path)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);

	CHECK(fd >= 0);
	CHECK_EQ(write(fd, old_text, sizeof(old_text)), sizeof(old_text));
	CHECK_EQ(close(fd), 0);
}

const char *make_target(void)
{
	const char *path = make_scratch_path();

	write_old_file(path);
	return path;
}

const char *path_beside(const char *path, const char *name)
{
	char *beside;

	CHECK(asprintf(&beside, "%.*s/%s", (int)(strrchr(path, '/') - path), path, name) > 0);
	return own(beside, free);
}

int count_beside(const char *path)
{
	DIR *directory = opendir(path_beside(path, "."));
	int count = 0;

	CHECK(directory);
	for (struct dirent *entry = readdir(directory); entry; entry = readdir(directory))
		count += strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0 &&
			 strcmp(entry->d_name, strrchr(path, '/') + 1) != 0;
	closedir(directory);
	return count;
}

struct pinstage_file *create_file_with(const char *path, uint64_t flags)
{
	struct pinstage_file *file;

	OK(pinstage_file_create(path, &SIZED(pinstage_file_options, .flags = flags), &file));
	return own_file(file);
}

struct pinstage_file *create_file(const char *path)
{
	struct pinstage_file *file;

	OK(pinstage_file_create(path, NULL, &file));
	return own_file(file);
}

struct job make_replacement(const char *path, uint64_t size)
{
	const uint8_t *bytes = make_random(size);

	return (struct job){ NULL,
			     range(create_file(path), 0, make_buffer_holding(bytes, size), 0, size),
			     bytes };
}

struct pinstage_transfer_info replace(const struct setup *setup, const char *path,
				      const struct job *job)
{
	struct pinstage_transfer_info info = finish(start_save(setup, &job->extent, 1));

	OK(pinstage_file_commit(job->extent.file, WAIT_LIMIT));
	CHECK_FILE(path, job->bytes, job->extent.length);
	return info;
}

void check_file(struct place place, const char *path, const void *expected, uint64_t size)
{
	size_t scope = scope_open();
	struct sample found = { .fd = open(path, O_RDONLY | O_CLOEXEC) };

	if (found.fd < 0)
		fail(place, "cannot open it: %s", strerror(errno));
	own_descriptor(found.fd);
	check_equal(place, (int64_t)sample_size_now(&found), (int64_t)size);
	check_sample(place, &found, 0, expected, size);
	scope_close(scope);
}

void check_old_file(struct place place, const char *path)
{
	check_file(place, path, old_text, sizeof(old_text));
}
