/* SPDX-License-Identifier: MIT */
#include "support/cuda/samplings.h"

#include <stdio.h>

#define CLAMP PINSTAGE_ADDRESS_CLAMP
#define BORDER PINSTAGE_ADDRESS_BORDER
#define WRAP PINSTAGE_ADDRESS_WRAP
#define MIRROR PINSTAGE_ADDRESS_MIRROR
#define NORMALIZED PINSTAGE_TEXTURE_NORMALIZED

/* Every mode on all axes, and on each axis beside others. */
static const struct pinstage_texture_options addressings[] = {
	{ .address = { CLAMP, CLAMP, CLAMP } },
	{ .address = { BORDER, BORDER, BORDER } },
	{ .address = { CLAMP, BORDER, CLAMP } },
	{ .address = { BORDER, CLAMP, BORDER } },
	{ .flags = NORMALIZED, .address = { CLAMP, CLAMP, CLAMP } },
	{ .flags = NORMALIZED, .address = { BORDER, BORDER, BORDER } },
	{ .flags = NORMALIZED, .address = { WRAP, WRAP, WRAP } },
	{ .flags = NORMALIZED, .address = { MIRROR, MIRROR, MIRROR } },
	{ .flags = NORMALIZED, .address = { CLAMP, BORDER, WRAP } },
	{ .flags = NORMALIZED, .address = { BORDER, WRAP, MIRROR } },
	{ .flags = NORMALIZED, .address = { WRAP, MIRROR, CLAMP } },
	{ .flags = NORMALIZED, .address = { MIRROR, CLAMP, BORDER } },
};

_Static_assert(SAMPLINGS == 4 * COUNT(addressings), "each has two filters and two ways to read");

struct pinstage_texture_options sampling(size_t index, struct pinstage_format format)
{
	struct pinstage_texture_options options = addressings[index / 4];

	options.struct_size = sizeof(options);
	options.filter = index & 1 ? PINSTAGE_FILTER_LINEAR : PINSTAGE_FILTER_POINT;
	options.flags |= index & 2 ? PINSTAGE_TEXTURE_READ_INTEGER : 0;
	options.format = format;
	return options;
}

const char *sampling_name(const struct pinstage_texture_options *options)
{
	static const char *const modes[] = { "clamp", "border", "wrap", "mirror" };
	static char name[128];

	snprintf(name, sizeof(name), "%s, %s/%s/%s, %s%s%s", cuda_format_name(options->format),
		 modes[options->address[0]], modes[options->address[1]], modes[options->address[2]],
		 options->filter == PINSTAGE_FILTER_LINEAR ? "linear" : "point",
		 options->flags & NORMALIZED ? ", normalised" : "",
		 options->flags & PINSTAGE_TEXTURE_READ_INTEGER ? ", integer" : "");
	return name;
}
