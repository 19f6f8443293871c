/* SPDX-License-Identifier: MIT */
#include "support/files/file_set.h"

#include "support/harness/scope.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MEMBER_BYTES 9000

struct member {
	char name[32];
	uint8_t bytes[MEMBER_BYTES];
};

static void describe_member(struct member *member, unsigned generation, unsigned number)
{
	snprintf(member->name, sizeof(member->name), "part-%u-%u", generation, number);
	memset(member->bytes, (int)(2 * generation + number) % 255 + 1, MEMBER_BYTES);
}

int try_begin_set(const char *directory, struct pinstage_file_set **set)
{
	return pinstage_file_set_create(directory, SET_ROOT, (const char *[]){ "part-*", NULL },
					set);
}

static void release_set(void *set)
{
	pinstage_file_set_release(set);
}

struct pinstage_file_set *begin_set(const char *directory)
{
	struct pinstage_file_set *set;

	OK(try_begin_set(directory, &set));
	return own(set, release_set);
}

/* No fault is injected into creat() or write(). */
int try_fill_set(struct pinstage_file_set *set, unsigned generation)
{
	for (unsigned number = 0; number + 1 < SET_FILES; number++) {
		struct member member;
		const char *path;
		int fd, err;

		describe_member(&member, generation, number);
		err = pinstage_file_set_add(set, member.name, &path);
		if (err)
			return err;
		fd = creat(path, 0666);
		CHECK_EQ(write(fd, member.bytes, MEMBER_BYTES), MEMBER_BYTES);
		close(fd);
	}
	return 0;
}

int try_commit_set(struct pinstage_file_set *set, unsigned generation)
{
	char root[16];

	snprintf(root, sizeof(root), "%u\n", generation);
	return pinstage_file_set_commit(set, root, strlen(root));
}

int try_save_set(const char *directory, unsigned generation)
{
	struct pinstage_file_set *set = NULL;
	int err = try_begin_set(directory, &set);

	if (!err)
		err = try_fill_set(set, generation);
	if (!err)
		err = try_commit_set(set, generation);
	pinstage_file_set_release(set);
	return err;
}

unsigned generation_in(const char *directory)
{
	unsigned generation;
	char *end;

	if (access(directory, F_OK))
		return 0;
	generation =
		(unsigned)strtoul(read_blob(formatted("%s/" SET_ROOT, directory))->bytes, &end, 10);
	CHECK(generation && *end == '\n');
	for (unsigned number = 0; number + 1 < SET_FILES; number++) {
		struct member member;

		describe_member(&member, generation, number);
		CHECK_FILE(formatted("%s/%s", directory, member.name), member.bytes, MEMBER_BYTES);
	}
	return generation;
}

int count_entries(const char *directory)
{
	return count_beside(formatted("%s/no such name", directory));
}
