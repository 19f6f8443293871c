/* SPDX-License-Identifier: MIT */
/* pinstage load, once its options have turned out to mean tensors. */
#ifndef LOAD_LOAD_TENSORS_H
#define LOAD_LOAD_TENSORS_H

#include "common/options.h"

struct tensor_options {
	struct words patterns;
	const char *slice, *out, *save; /* each NULL if it was not given */
	bool verify;
};

/* Does all the rest of the command, down to its report. */
int load_tensors(const struct common_options *common, const struct tensor_options *options);

#endif
