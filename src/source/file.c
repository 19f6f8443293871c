/* SPDX-License-Identifier: MIT */
/* This file has what every source's files share, and defaults for the operations that one lacks. */
#include "base/sized.h"
#include "base/thread.h"
#include "source/output.h"

#define KNOWN_FLAGS                                                                 \
	(PINSTAGE_FILE_WRITE | PINSTAGE_FILE_IMMUTABLE | PINSTAGE_FILE_SEQUENTIAL | \
	 PINSTAGE_FILE_GROWING | PINSTAGE_FILE_FOLLOW_SYMLINKS | PINSTAGE_FILE_SAME_VERSION)

void ps_file_init(struct pinstage_file *file, const struct ps_source *source, const char *name,
		  uint64_t flags)
{
	static _Atomic uint64_t opened;

	ps_object_init(&file->object);
	file->source = source;
	file->name = name;
	file->id = ++opened;
	file->flags = flags;
}

int ps_file_import_options(struct pinstage_file_options *ours,
			   const struct pinstage_file_options *theirs, const char *default_name,
			   uint64_t implied_flags)
{
	const uint64_t contradiction = PINSTAGE_FILE_WRITE | PINSTAGE_FILE_IMMUTABLE;
	int err = ps_sized_import(ours, theirs, PS_SIZED(file_options));

	if (err)
		return err;
	ours->struct_size = sizeof(*ours);
	ours->flags |= implied_flags;
	if (!ours->name)
		ours->name = default_name;
	if ((ours->flags & contradiction) == contradiction)
		return ps_fail(EINVAL, "%s cannot be both written and immutable; drop one flag",
			       ours->name);
	if ((ours->flags & PINSTAGE_FILE_WRITE) && (ours->flags & PINSTAGE_FILE_SAME_VERSION))
		return ps_fail(EINVAL, "%s cannot be written and keep its version; drop one flag",
			       ours->name);
	return ps_check_flags(ours->flags, KNOWN_FLAGS, "file");
}

int ps_file_refresh_size(struct pinstage_file *file, uint64_t *bytes)
{
	int err = file->source->size(file, bytes);

	if (!err)
		file->bytes = *bytes;
	return err;
}

int ps_file_check_range(struct pinstage_file *file, uint64_t offset, uint64_t end)
{
	uint64_t size = file->bytes;
	int err = end > size ? ps_file_refresh_size(file, &size) : 0;

	if (!err && end > size)
		return ps_fail(ERANGE,
			       "%s has %" PRIu64 " bytes, so the range from %" PRIu64 " to %" PRIu64
			       " passes its end; lower the offset or the length",
			       file->name, size, offset, end);
	return err;
}

int ps_file_fail_shrank(const struct pinstage_file *file, uint64_t size, uint64_t end)
{
	return ps_fail(ENODATA,
		       "%s shrank to %" PRIu64
		       " bytes or fewer while it was being read up to %" PRIu64
		       "; load it again when nothing is writing to it",
		       file->name, size, end);
}

int ps_file_watch_version(struct pinstage_file *file, uint64_t submitted_at)
{
	return file->source->watch_version ? file->source->watch_version(file, submitted_at) : 0;
}

int ps_file_check_version(struct pinstage_file *file, uint64_t launched_at, uint64_t bytes,
			  uint64_t end)
{
	if (!file->source->check_version)
		return 0;
	return file->source->check_version(file, launched_at, bytes, end);
}

void ps_file_add_header(struct pinstage_file *file, uint64_t offset, const char *data,
			uint64_t bytes)
{
	if (file->source->add_header)
		file->source->add_header(file, offset, data, bytes);
}

int ps_file_map(struct pinstage_file *file, uint64_t offset, uint64_t bytes, struct ps_pages *pages)
{
	if (!ps_file_can_map(file))
		return ps_fail(ENOTSUP, "%s cannot be mapped; load it into a region", file->name);
	return file->source->map(file, offset, bytes, pages);
}

int ps_file_open_writer(struct pinstage_file *file, struct pinstage_file **writer)
{
	if (file->flags & PINSTAGE_FILE_IMMUTABLE)
		return ps_fail(EROFS, "%s was opened as immutable; open it without that promise",
			       file->name);
	if (!file->source->open_writer)
		return ps_fail(ENOTSUP, "%s cannot be written in place; copy it to a local file",
			       file->name);
	return file->source->open_writer(file, writer);
}

bool ps_file_cold_at(struct pinstage_file *file, uint64_t offset)
{
	return file->source->cold_at && file->source->cold_at(file, offset);
}

unsigned int ps_file_open_direct(struct pinstage_file *file)
{
	unsigned int alignment = file->alignment;

	return alignment || !file->source->open_direct ? alignment
						       : file->source->open_direct(file);
}

void ps_file_expect_random(struct pinstage_file *file)
{
	if (file->source->expect_random)
		file->source->expect_random(file);
}

void ps_file_inherit(struct pinstage_file *file)
{
	if (file->source->inherit)
		file->source->inherit(file);
	ps_object_inherit(&file->object);
}

int ps_file_reserve_range(struct pinstage_file *file, const void *user, uint64_t offset,
			  uint64_t end, bool write)
{
	const void *present = NULL;

	if (atomic_compare_exchange_strong(&file->user, &present, user))
		file->reserved_end = file->position;
	else if (present != user)
		return ps_fail(EBUSY, "%s is in use by another transfer; wait for that one",
			       file->name);
	if (offset < file->reserved_end || (write && offset != file->reserved_end))
		return ps_fail(ESPIPE,
			       "%s cannot seek, and will have reached offset %" PRIu64
			       "; go on from there, in order",
			       file->name, file->reserved_end);
	file->reserved_end = end;
	return 0;
}

void ps_file_end_use(struct pinstage_file *file, const void *user)
{
	atomic_compare_exchange_strong(&file->user, &user, NULL);
}

int ps_request_result(const struct ps_request *request)
{
	const struct pinstage_file *file = request->file;
	uint64_t reached = request->offset + request->done;
	int err;

	if (!request->errnum)
		return 0;
	err = file->source->explain ? file->source->explain(request) : 0;
	if (err)
		return err;
	if (request->errnum == ENODATA)
		return ps_file_fail_shrank(file, reached, request->offset + request->needed);
	return ps_fail_errno(request->errnum, "cannot %s %s at offset %" PRIu64,
			     request->write ? "write" : "read", file->name, reached);
}

int pinstage_file_query(const struct pinstage_file *file, struct pinstage_file_info *info)
{
	struct pinstage_file_info ours = { 0 };
	int err = ps_check(file);

	if (err)
		return err;
	ours.flags = file->flags;
	if (ps_file_sequential(file))
		ours.bytes = file->position;
	else
		err = ps_file_refresh_size(ps_mutable(file), &ours.bytes);
	return err ? err : ps_sized_export(info, &ours, PS_SIZED(file_info));
}

int pinstage_file_read(struct pinstage_file *file, uint64_t offset, void *data, uint64_t bytes)
{
	uint64_t launched_at = ps_now(), end;
	int err = data || !bytes ? ps_check(file) : ps_fail_null("the data");

	if (err)
		return err;
	if (!file->readable)
		return ps_fail(EBADF, "%s is not open for reading; open it anew", file->name);
	if (ps_file_sequential(file))
		return ps_fail(ESPIPE, "%s cannot seek; read it with a transfer", file->name);
	if (!ps_add(offset, bytes, &end))
		end = UINT64_MAX;
	err = ps_file_check_range(file, offset, end);
	if (err || !bytes)
		return err;
	err = ps_file_watch_version(file, launched_at);
	launched_at = ps_now();
	if (!err)
		err = ps_file_read(file, data, offset, bytes);
	return err ? err : ps_file_check_version(file, launched_at, bytes, end);
}

void pinstage_file_release(struct pinstage_file *file)
{
	if (!file || !ps_object_drop(&file->object))
		return;
	if (file->revision_users)
		--*file->revision_users;
	ps_output_close(file);
	file->source->close(file);
}
