/* SPDX-License-Identifier: MIT */
/* The part of pinstage load that loads tensors. */
#ifndef LOAD_LOAD_TENSORS_H
#define LOAD_LOAD_TENSORS_H

#include "common/catalogue.h"

struct tensor_options {
	struct words patterns;
	const char *slice, *cast, *out, *save; /* each NULL if it was not given */
	struct level_option level;
	uint32_t into; /* enum into */
	bool verify, pack;
};

/* Runs the whole load, and prints its report. */
int load_tensors(const struct common_options *common, const struct tensor_options *options);

#endif
