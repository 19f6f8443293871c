/* SPDX-License-Identifier: MIT */
#include "common/output.h"

#include "common/command.h"
#include "common/interrupt.h"
#include "common/progress.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* /dev/stdout is such a link. /dev/null is not, even if standard output goes there too. */
static bool is_link_to_stdout(const char *path)
{
	struct stat link, file, ours;

	return lstat(path, &link) == 0 && S_ISLNK(link.st_mode) && stat(path, &file) == 0 &&
	       fstat(STDOUT_FILENO, &ours) == 0 && file.st_dev == ours.st_dev &&
	       file.st_ino == ours.st_ino;
}

int output_open(struct output *output, const char *path, bool follow_symlinks)
{
	struct pinstage_file_options options = { .struct_size = sizeof(options),
						 .flags = PINSTAGE_FILE_WRITE };

	if (strcmp(path, "-") != 0) {
		options.flags |= follow_symlinks ? PINSTAGE_FILE_FOLLOW_SYMLINKS : 0;
		output->is_stdout = is_link_to_stdout(path);
		return check(pinstage_file_create(path, &options, &output->file));
	}
	output->is_stdout = true;
	options.flags |= PINSTAGE_FILE_SEQUENTIAL;
	options.name = "standard output";
	return check(pinstage_file_wrap(STDOUT_FILENO, &options, &output->file));
}

int output_wait(struct pinstage_transfer *transfer, bool quiet)
{
	struct pinstage_transfer_info info = { .struct_size = sizeof(info) };
	struct progress progress;
	int err;

	pinstage_transfer_query(transfer, &info);
	progress = progress_start("writing", info.total_bytes, quiet);
	err = progress_wait(&progress, transfer, &info);
	progress_clear();
	return interrupted() ? STATUS_FAILED : check(err);
}

int output_commit(struct output *output)
{
	struct pinstage_file_info info = { .struct_size = sizeof(info) };

	if (!output->file)
		return STATUS_OK;
	if (interrupted() || check(pinstage_file_query(output->file, &info)))
		return STATUS_FAILED;
	/* Syncing what is behind a descriptor is left to whoever opened it. */
	if (info.flags & PINSTAGE_FILE_SEQUENTIAL)
		return STATUS_OK;
	return check(pinstage_file_commit(output->file, PINSTAGE_FOREVER));
}

void output_close(struct output *output)
{
	pinstage_file_release(output->file);
}
