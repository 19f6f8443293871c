/* SPDX-License-Identifier: MIT */
/* Which of a directory's files are the model. */
#ifndef PS_TENSOR_MODEL_MODEL_DIRECTORY_H
#define PS_TENSOR_MODEL_MODEL_DIRECTORY_H

#include "tensor/model/directory_listing.h"

/*
 * Lists the files that make up the model in a directory, in order. The variant may be NULL. Free
 * the listing also after a failure.
 */
int ps_directory_list(const char *directory, const char *variant, struct ps_listing *listing);

#endif
