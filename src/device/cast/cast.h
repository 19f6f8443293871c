/* SPDX-License-Identifier: MIT */
/* Which casts are offered, their parameters, and the cast kernel's twin on the host. */
#ifndef PS_DEVICE_CAST_CAST_H
#define PS_DEVICE_CAST_CAST_H

#include "base/dtype.h"
#include "device/kernels/cast.h"

#include <stddef.h>

/*
 * The result is that of PyTorch's x.to(target) * scale + bias. A count of 0 leaves a term out, a
 * count of 1 makes it a Python scalar, and a larger count makes it a tensor of the target type,
 * with a value for each channel.
 */
struct ps_cast_request {
	const struct ps_dtype *source, *target;
	bool swapped; /* the source has the other byte order */
	const double *scale, *bias;
	uint64_t scale_count, bias_count;
	uint64_t channel_elements; /* how many consecutive elements share a channel, if there are
				      several */
};

/* -ENOTSUP for a cast that is not offered, and -EINVAL for a scale or a bias that does not suit. */
int ps_cast_parameters_fill(struct ps_cast_parameters *parameters,
			    const struct ps_cast_request *request);

/* The part of the parameters that is in use: a multiple of 16 bytes. */
static inline size_t ps_cast_parameters_bytes(const struct ps_cast_parameters *parameters)
{
	return offsetof(struct ps_cast_parameters, terms) +
	       parameters->channels * sizeof(parameters->terms[0]);
}

/*
 * Casts count elements at any alignment, and gives the status that the kernel would. The position
 * is that of `to` in the caller's buffer, in bytes. The two ranges may overlap if `to` is not above
 * `from` and the elements do not grow, or if `to` is not below `from` and they do not shrink.
 */
uint32_t ps_cast_on_host(const struct ps_cast_parameters *parameters, char *to, const char *from,
			 uint64_t count, uint64_t position);

/* The same without the instructions that only newer CPUs have, so that tests can compare the two.
 */
uint32_t ps_cast_on_any_host(const struct ps_cast_parameters *parameters, char *to,
			     const char *from, uint64_t count, uint64_t position);

/* 0 for a status of 0. Otherwise words what the cast found, and gives -EBADMSG. */
int ps_cast_check_status(uint32_t status);

#endif
