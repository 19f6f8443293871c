/* SPDX-License-Identifier: MIT */
#include "device/cast/cast.h"

#include "base/error.h"
#include "device/cast/float_mode.h"
#include "device/kernels/numbers.h"

#include <string.h>

/* The kernel adds eight rounds of channels to an index, and the sum must fit 64 bits. */
#define MAX_CHANNEL_ELEMENTS ((UINT64_C(1) << 52) - 1)

static const char *const number_names[] = {
#define X(name, shift) #name,
	PS_NUMBERS(X)
#undef X
};

static bool find_number(const struct ps_dtype *dtype, uint32_t *number)
{
	for (*number = 0; *number < PS_COUNT(number_names); ++*number)
		if (strcmp(number_names[*number], dtype->name) == 0)
			return true;
	return false;
}

static bool holds_every_value(const struct ps_dtype *target, const struct ps_dtype *source)
{
	if (source->kind == PINSTAGE_DTYPE_BOOL || source == target)
		return true;
	if (source->kind == PINSTAGE_DTYPE_FLOAT || target->block_bytes <= source->block_bytes)
		return false;
	return source->kind == PINSTAGE_DTYPE_UNSIGNED || target->kind == PINSTAGE_DTYPE_SIGNED;
}

static int find_numbers(struct ps_cast_parameters *parameters,
			const struct ps_cast_request *request)
{
	const struct ps_dtype *source = request->source, *target = request->target;
	const char *why = NULL;

	if (!find_number(source, &parameters->source) || !find_number(target, &parameters->target))
		why = "only BOOL, the integers and the floats of 8 bits or more are cast";
	else if (target->kind != PINSTAGE_DTYPE_FLOAT && !holds_every_value(target, source))
		why = "the target must be a float, or an integer that holds every value of the "
		      "source";
	if (!why)
		return 0;
	return ps_fail(ENOTSUP,
		       "there is no cast from %.200s to %.200s: %s; load it as it is stored, and "
		       "convert it afterwards",
		       source->name, target->name, why);
}

static int check_terms(const struct ps_cast_request *request)
{
	uint64_t channels = ps_max(request->scale_count, request->bias_count);
	uint64_t fewer = ps_min(request->scale_count, request->bias_count);

	if (channels &&
	    (request->target->kind != PINSTAGE_DTYPE_FLOAT || request->target->block_bytes == 1))
		return ps_fail(EINVAL,
			       "a cast from %s to %s takes no scale or bias; leave them out, or "
			       "cast to F16, BF16, F32 or F64",
			       request->source->name, request->target->name);
	if ((request->scale_count && !request->scale) || (request->bias_count && !request->bias))
		return ps_fail_null("a scale or a bias that has a count");
	if (channels > PS_CAST_MAX_CHANNELS)
		return ps_fail(EINVAL,
			       "the scale or the bias has %" PRIu64 " values; give at most %d",
			       channels, PS_CAST_MAX_CHANNELS);
	if (fewer > 1 && fewer != channels)
		return ps_fail(EINVAL,
			       "the scale has %" PRIu64 " values and the bias has %" PRIu64
			       "; give each one value, or one for every channel",
			       request->scale_count, request->bias_count);
	if (channels > 1 &&
	    (!request->channel_elements || request->channel_elements > MAX_CHANNEL_ELEMENTS))
		return ps_fail(EINVAL,
			       "a channel cannot have %" PRIu64
			       " consecutive elements; give from 1 to 2^52 - 1",
			       request->channel_elements);
	return 0;
}

static float round_term(uint32_t number, double term)
{
	return number == PS_NUMBER_F32 ? (float)term
				       : ps_round_float(number, ps_round_to_odd(term));
}

/*
 * A missing term becomes one that changes nothing, not even the sign of a zero. PyTorch multiplies
 * by a scalar as an F32, whatever the target, but rounds a scalar to the target before adding it.
 */
static void fill_terms(union ps_cast_terms *terms, uint32_t target,
		       const struct ps_cast_request *request, uint32_t channel)
{
	double scale = request->scale_count ? request->scale[channel % request->scale_count] : 1.0;
	double bias = request->bias_count ? request->bias[channel % request->bias_count] : -0.0;

	*terms = (union ps_cast_terms){ .doubles = { 0, 0 } };
	if (target == PS_NUMBER_F64) {
		terms->doubles[0] = scale;
		terms->doubles[1] = bias;
	} else {
		terms->floats[0] =
			round_term(request->scale_count > 1 ? target : PS_NUMBER_F32, scale);
		terms->floats[1] = round_term(target, bias);
	}
}

int ps_cast_parameters_fill(struct ps_cast_parameters *parameters,
			    const struct ps_cast_request *request)
{
	int err = find_numbers(parameters, request);
	uint64_t mode;

	if (!err)
		err = check_terms(request);
	if (err)
		return err;
	parameters->swapped = request->swapped && request->source->number_bytes > 1;
	parameters->channels = (uint32_t)ps_max(request->scale_count, request->bias_count);
	parameters->channel_elements = parameters->channels > 1 ? request->channel_elements : 1;
	parameters->reserved = 0;
	mode = ps_exchange_float_mode(PS_IEEE_FLOAT_MODE);
	for (uint32_t channel = 0; channel < parameters->channels; channel++)
		fill_terms(&parameters->terms[channel], parameters->target, request, channel);
	ps_exchange_float_mode(mode);
	return 0;
}

int ps_cast_check_status(uint32_t status)
{
	if (!status)
		return 0;
	return ps_fail(EBADMSG, "a BOOL is stored as a byte that is neither 0 nor 1; check the "
				"file, or load the data as U8");
}
