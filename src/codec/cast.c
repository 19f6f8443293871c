/* SPDX-License-Identifier: MIT */
#include "codec/cast.h"

#include "base/error.h"
#include "base/sized.h"
#include "codec/swap.h"
#include "device/backend.h"
#include "device/cast/cast.h"
#include "device/cast/f16c.h"

#include <stdlib.h>
#include <string.h>

/* So many of a set's latest codecs are tried before another is made. */
#define LATEST 16

_Static_assert(sizeof(struct ps_cast_parameters) <= PS_MAX_PARAMETER_BYTES, "they fit a slot");

static const struct {
	const char *from, *to;
} widenings[] = {
	[PINSTAGE_CONVERT_U8_TO_16] = { "U8", "U16" },
	[PINSTAGE_CONVERT_U8_TO_32] = { "U8", "U32" },
	[PINSTAGE_CONVERT_U8_TO_64] = { "U8", "U64" },
	[PINSTAGE_CONVERT_U16_TO_32] = { "U16", "U32" },
	[PINSTAGE_CONVERT_U16_TO_64] = { "U16", "U64" },
	[PINSTAGE_CONVERT_U32_TO_64] = { "U32", "U64" },
	[PINSTAGE_CONVERT_I8_TO_16] = { "I8", "I16" },
	[PINSTAGE_CONVERT_I8_TO_32] = { "I8", "I32" },
	[PINSTAGE_CONVERT_I8_TO_64] = { "I8", "I64" },
	[PINSTAGE_CONVERT_I16_TO_32] = { "I16", "I32" },
	[PINSTAGE_CONVERT_I16_TO_64] = { "I16", "I64" },
	[PINSTAGE_CONVERT_I32_TO_64] = { "I32", "I64" },
};

/* Only the part of the parameters that is in use is allocated. */
struct cast_codec {
	struct ps_codec base;
	_Alignas(16) char parameters[];
};

static uint32_t cast_on_lane(const struct ps_codec *codec, char *to, const char *from,
			     uint64_t units, uint64_t position)
{
	return ps_cast_on_host(codec->parameters, to, from, units, position);
}

static int explain_status(const struct ps_codec *codec, uint32_t status)
{
	(void)codec;
	return ps_cast_check_status(status);
}

static const struct ps_codec *find_codec(const struct ps_codec_set *set,
					 const struct ps_cast_parameters *parameters, size_t bytes)
{
	for (uint64_t i = set->count; i > set->count - ps_min(set->count, LATEST); i--) {
		const struct ps_codec *codec = set->all[i - 1];

		if (codec->kernel == PS_KERNEL_CAST && codec->parameter_bytes == bytes &&
		    memcmp(codec->parameters, parameters, bytes) == 0)
			return codec;
	}
	return NULL;
}

/* The CPU has vector instructions for the floats of 16 bits and more. */
static bool is_cheap_on_lane(const struct ps_cast_request *request)
{
	const struct ps_dtype *source = request->source, *target = request->target;

	return source->kind == PINSTAGE_DTYPE_FLOAT && source->block_bytes <= sizeof(float) &&
	       target->block_bytes > 1 && target->block_bytes <= source->block_bytes &&
	       !request->scale_count && !request->bias_count && ps_has_f16c();
}

static int make_codec(struct ps_codec_set *set, const struct ps_cast_request *request,
		      const struct ps_codec **out)
{
	struct ps_cast_parameters parameters;
	struct cast_codec *codec;
	size_t bytes;
	int err = ps_cast_parameters_fill(&parameters, request);

	if (err)
		return err;
	bytes = ps_cast_parameters_bytes(&parameters);
	*out = find_codec(set, &parameters, bytes);
	if (*out)
		return 0;
	codec = malloc(sizeof(*codec) + bytes);
	if (!codec)
		return ps_fail_memory();
	codec->base = (struct ps_codec){
		.stored_unit = (uint32_t)request->source->block_bytes,
		.delivered_unit = (uint32_t)request->target->block_bytes,
		.kernel = PS_KERNEL_CAST,
		.cheap_on_lane = is_cheap_on_lane(request),
		.parameter_bytes = (uint32_t)bytes,
		.parameters = memcpy(codec->parameters, &parameters, bytes),
		.decode = cast_on_lane,
		.explain = request->source->kind == PINSTAGE_DTYPE_BOOL ? explain_status : NULL,
	};
	*out = &codec->base;
	return ps_codec_set_add(set, &codec->base);
}

static int import_cast(struct pinstage_cast *ours, uint32_t conversion,
		       const struct pinstage_cast *theirs)
{
	if (ps_swap_codec(conversion) || !conversion)
		return ps_sized_import(ours, theirs, PS_SIZED(cast));
	if (conversion >= PS_COUNT(widenings))
		return ps_fail(EINVAL, "unknown conversion %u", conversion);
	if (theirs)
		return ps_fail(EINVAL, "conversion %u is a cast already; give only one of the two",
			       conversion);
	*ours = (struct pinstage_cast){ .from = widenings[conversion].from,
					.to = widenings[conversion].to };
	return 0;
}

static int find_types(struct ps_cast_request *request, const struct pinstage_cast *cast,
		      const char *stored)
{
	const char *from = cast->from ? cast->from : stored;

	if (!from || !cast->to)
		return ps_fail_null("the two types of a cast");
	if (ps_dtype_find(from, &request->source) || ps_dtype_find(cast->to, &request->target))
		return ps_fail(ENOTSUP,
			       "there is no cast from %.200s to %.200s; use types that "
			       "pinstage_dtype_query(3) lists",
			       from, cast->to);
	if (stored && strcmp(request->source->name, stored) != 0)
		return ps_fail(EINVAL,
			       "it holds %.200s, but is to be cast from %s; name the stored type",
			       stored, request->source->name);
	return 0;
}

static int check_swap(const struct ps_codec *swap, const struct ps_dtype *source)
{
	if (!swap || swap->stored_unit == source->number_bytes)
		return 0;
	return ps_fail(EINVAL,
		       "a swap of %u bytes does not suit a cast from %s; change the conversion",
		       swap->stored_unit, source->name);
}

int ps_conversion_of(struct ps_codec_set *set, uint32_t conversion,
		     const struct pinstage_cast *cast, const char *stored,
		     struct ps_conversion *result)
{
	const struct ps_codec *swap = ps_swap_codec(conversion);
	struct ps_cast_request request;
	struct pinstage_cast ours;
	uint64_t channels;
	int err;

	*result = (struct ps_conversion){ .codec = swap, .period_bytes = ps_codec_unit(swap) };
	if (!cast && (swap || !conversion))
		return 0;
	err = import_cast(&ours, conversion, cast);
	if (err)
		return err;
	request = (struct ps_cast_request){ .swapped = swap,
					    .scale = ours.scale,
					    .scale_count = ours.scale_count,
					    .bias = ours.bias,
					    .bias_count = ours.bias_count,
					    .channel_elements = ps_max(ours.channel_elements, 1) };
	channels = ps_max(ours.scale_count, ours.bias_count);
	err = find_types(&request, &ours, stored);
	if (!err)
		err = check_swap(swap, request.source);
	if (!err && (channels || request.source != request.target))
		err = make_codec(set, &request, &result->codec);
	if (err)
		return err;
	result->delivered = request.target->name;
	result->period_bytes = request.source->block_bytes *
			       (channels > 1 ? channels * request.channel_elements : 1);
	return 0;
}

int ps_cast_check(const struct ps_dtype *from, const struct ps_dtype *to)
{
	struct ps_cast_parameters parameters;

	if (from == to)
		return 0;
	return ps_cast_parameters_fill(&parameters,
				       &(struct ps_cast_request){ .source = from, .target = to });
}

int pinstage_cast_prepare(const struct pinstage_cast *cast, struct pinstage_device *device)
{
	struct ps_codec_set set = { 0 };
	struct ps_conversion conversion;
	int err = device ? ps_check(device) : 0;

	if (err || !cast)
		return err ? err : ps_fail_null("the cast");
	err = ps_conversion_of(&set, PINSTAGE_CONVERT_NONE, cast, NULL, &conversion);
	if (!err && device && ps_codec_wants_kernel(conversion.codec, device))
		ps_device_load_kernel(device, PS_KERNEL_CAST);
	ps_codec_set_free(&set);
	return err;
}
