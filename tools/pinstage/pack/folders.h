/* SPDX-License-Identifier: MIT */
/* A model of several files goes to a new folder, in which each file keeps its name. */
#ifndef PACK_FOLDERS_H
#define PACK_FOLDERS_H

#include "pack/conversion.h"

/* Converts the models in a folder and below it, and copies every other file. */
int convert_folder(struct conversion *conversion, const char *path, const char *out);

/* Converts the files that an index or a part of a split file led to, and copies an index. */
int convert_shards(struct conversion *conversion, const struct catalogue *catalogue,
		   const char *path, const char *out);

#endif
