/* SPDX-License-Identifier: MIT */
#include "loader/members.h"

#include "host/limits.h"

#include <fcntl.h>
#include <limits.h>
#include <pinstage/cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Each may be mapped too, and vm.max_map_count is four times this. */
#define MAX_OPEN 16384

int ps_members_init(struct ps_members *members, uint64_t capacity, uint64_t flags)
{
	char directory[PATH_MAX];

	members->flags = flags;
	members->max_open = ps_clamp(ps_descriptors_free() / 2, 1, MAX_OPEN);
	members->all = calloc(capacity, sizeof(*members->all));
	members->directory = strdup(getcwd(directory, sizeof(directory)) ? directory : ".");
	return members->all && members->directory ? 0 : ps_fail_memory();
}

static void advise(const struct ps_members *members, const struct pinstage_file *file)
{
	if (members->random && file)
		posix_fadvise(file->buffered.fd, 0, 0, POSIX_FADV_RANDOM);
}

/* The rest of the process may have come to need more descriptors than it had. */
static int open_path(struct ps_members *members, struct ps_member *member, const char *path)
{
	struct pinstage_file_options options = { .struct_size = sizeof(options),
						 .flags = members->flags,
						 .name = member->path };
	int err;

	if (members->open >= members->max_open)
		return 1;
	err = pinstage_file_open(path, &options, &member->file);
	if ((err == -EMFILE || err == -ENFILE) && members->open) {
		members->max_open = ps_divide_up(members->open, 2);
		return 1;
	}
	members->open += !err;
	advise(members, member->file);
	return err;
}

static void close_member(struct ps_members *members, struct ps_member *member)
{
	members->open -= member->file != NULL;
	pinstage_file_release(member->file);
	member->file = NULL;
}

/* Each round of this stalls the pipeline, and each file that it closes may be wanted next. */
static void close_some(struct ps_members *members)
{
	uint64_t most = members->max_open;
	uint64_t freed =
		ps_clamp(members->count - ps_min(members->count, most), most / 8 + 1, most);

	while (members->open > most - freed) {
		close_member(members, &members->all[members->hand]);
		members->hand = (members->hand + 1) % members->count;
	}
}

int ps_members_add(struct ps_members *members, const char *path, struct ps_member **out)
{
	struct ps_member *member = &members->all[members->count++];
	int err;

	member->path = strdup(path);
	if (!member->path)
		return ps_fail_memory();
	while ((err = open_path(members, member, path)) == 1)
		close_some(members);
	if (err)
		return err;
	if (ps_file_sequential(member->file))
		return ps_fail(ESPIPE, "%s cannot seek, which a loader needs; copy it to a file",
			       path);
	member->bytes = member->file->bytes;
	member->stamp = member->file->stamp;
	*out = member;
	return 0;
}

/* A new file often gets the inode of one that was removed, so the time of the last write counts. */
static int check_same(const struct ps_member *member)
{
	const struct pinstage_file *file = member->file;
	bool same_inode = !ps_file_sequential(file) && file->stamp.inode == member->stamp.inode;

	if (same_inode && file->bytes < member->bytes)
		return ps_file_fail_shrank(file, file->bytes, member->bytes);
	if (!same_inode || (file->regular && file->stamp.modified_ns != member->stamp.modified_ns))
		return ps_fail(
			ESTALE,
			"%s has been replaced or changed since the loader was made; make another",
			member->path);
	return 0;
}

int ps_members_open(struct ps_members *members, struct ps_member *member)
{
	char path[PATH_MAX];
	bool joined = member->path[0] != '/' &&
		      snprintf(path, sizeof(path), "%s/%s", members->directory, member->path) <
			      (int)sizeof(path);
	int err = open_path(members, member, joined ? path : member->path);

	if (!err)
		err = check_same(member);
	if (err)
		close_member(members, member);
	return err;
}

int ps_members_force_open(struct ps_members *members, struct ps_member *member)
{
	int err = 0;

	while (!member->file && (err = ps_members_open(members, member)) == 1)
		close_some(members);
	return err;
}

void ps_members_expect_direct(struct ps_members *members)
{
	members->max_open = ps_divide_up(members->max_open, 2);
	if (members->open > members->max_open)
		close_some(members);
}

void ps_members_expect_random(struct ps_members *members)
{
	members->random = true;
	for (uint64_t i = 0; i < members->count; i++)
		advise(members, members->all[i].file);
}

int ps_member_pin(struct ps_member *member, struct pinstage_device *device)
{
	bool by_kernel = !ps_device_is_host(device);
	struct pinstage_region_options options = {
		.struct_size = sizeof(options),
		.flags = by_kernel ? PINSTAGE_REGION_DEVICE_MAPPED : 0,
		.device = device,
	};
	unsigned long long address = 0;
	int err;

	if (member->region || !member->bytes)
		return 0;
	err = pinstage_region_map_file(member->file, 0, member->bytes, &options, &member->region);
	if (!err && by_kernel)
		err = pinstage_region_get_cuda(member->region, device, &address);
	member->pin = (struct ps_pin){ pinstage_region_data(member->region), address };
	return err;
}

void ps_members_unpin(struct ps_members *members)
{
	for (uint64_t i = 0; i < members->count; i++) {
		pinstage_region_release(members->all[i].region);
		members->all[i].region = NULL;
	}
}

void ps_members_free(struct ps_members *members)
{
	ps_members_unpin(members);
	for (uint64_t i = 0; i < members->count; i++) {
		close_member(members, &members->all[i]);
		free(members->all[i].path);
	}
	free(members->all);
	free(members->directory);
}
