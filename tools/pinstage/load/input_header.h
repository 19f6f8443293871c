/* SPDX-License-Identifier: MIT */
/* Keeps the header of a file from being loaded as the elements of --shape and --dtype. */
#ifndef LOAD_INPUT_HEADER_H
#define LOAD_INPUT_HEADER_H

#include "common/array/array.h"
#include "common/options.h"
#include "load/input.h"

/*
 * Moves the offset of a seekable input to its data, if the input is a tensor file that holds just
 * this array. Any other input with a known header is refused.
 */
int input_skip_header(struct input *input, const struct array *array,
		      const struct common_options *common);

/* Waits for the first bytes of a pipe or socket, leaves them there, and refuses a known header. */
int input_refuse_header(const struct input *input);

/* Refuses to copy an input to this .npy path, unless the input's range is a whole .npy file. */
int input_require_npy(const struct input *input, const char *path,
		      const struct common_options *common);

#endif
