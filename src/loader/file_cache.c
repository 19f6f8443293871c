/* SPDX-License-Identifier: MIT */
#include "loader/file_cache.h"

#include <pinstage/cuda.h>
#include <stdlib.h>

int ps_members_init(struct ps_members *members, uint64_t capacity, uint64_t flags)
{
	members->flags = flags;
	members->all = calloc(capacity, sizeof(*members->all));
	return members->all ? 0 : ps_fail_memory();
}

int ps_members_add(struct ps_members *members, const char *path, struct ps_member **out)
{
	const struct pinstage_file_options options = {
		.struct_size = sizeof(options),
		.flags = members->flags | PINSTAGE_FILE_SAME_VERSION,
	};
	struct ps_member *member = &members->all[members->count];
	int err = pinstage_file_open(path, &options, &member->file);

	if (err)
		return err;
	members->count++;
	if (ps_file_sequential(member->file))
		return ps_fail(ESPIPE, "%s cannot seek, which a loader needs; copy it to a file",
			       path);
	member->path = member->file->name;
	member->bytes = member->file->bytes;
	*out = member;
	return 0;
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
	for (uint64_t i = 0; i < members->count; i++)
		pinstage_file_release(members->all[i].file);
	free(members->all);
}
