/* SPDX-License-Identifier: MIT */
/* This is the one place where a path is given to its source. */
#include "os/path.h"
#include "source/local/file.h"
#include "source/output.h"
#include "source/url.h"

int pinstage_file_open(const char *path, const struct pinstage_file_options *options,
		       struct pinstage_file **file)
{
	struct pinstage_file_options ours;
	int err;

	if (!path || !file)
		return ps_fail_null("the path and the out-pointer");
	err = ps_file_import_options(&ours, options, path, 0);
	if (err)
		return err;
	return ps_is_url(path) ? ps_url_open(path, &ours, file) : ps_local_open(path, &ours, file);
}

int pinstage_file_create(const char *path, const struct pinstage_file_options *options,
			 struct pinstage_file **file)
{
	struct pinstage_file_options ours;
	int err;

	if (!path || !file)
		return ps_fail_null("the path and the out-pointer");
	err = ps_file_import_options(&ours, options, path, PINSTAGE_FILE_WRITE);
	if (!err)
		err = ps_is_url(path) ? ps_url_create(path, &ours, file)
				      : ps_local_create(path, &ours, file);
	if (!err)
		(*file)->output->named_npy = ps_path_ends(path, PS_NPY_SUFFIX);
	return err;
}
