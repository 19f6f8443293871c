/* SPDX-License-Identifier: MIT */
#include "common/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

static const char prefixes[] = "KMGTPE";

/* This type holds the product of any 64-bit number and any unit. */
__extension__ typedef unsigned __int128 wide;

/* Returns 0 if the suffix is not a unit. */
static uint64_t parse_unit(const char *suffix)
{
	const char *prefix = strchr(prefixes, toupper((unsigned char)*suffix));
	uint64_t unit = 1, base = 1024;

	if (!*suffix || strcasecmp(suffix, "B") == 0)
		return 1;
	if (!prefix)
		return 0;
	if (strcasecmp(suffix + 1, "B") == 0)
		base = 1000;
	else if (suffix[1] && strcasecmp(suffix + 1, "iB") != 0)
		return 0;
	for (const char *p = prefixes; p <= prefix; p++)
		unit *= base;
	return unit;
}

bool parse_size(const char *text, uint64_t *bytes)
{
	wide number = 0, scale = 1;
	bool fraction = false;
	uint64_t unit;

	if (!isdigit((unsigned char)*text))
		return false;
	for (; isdigit((unsigned char)*text) || (*text == '.' && !fraction); text++) {
		if (*text == '.') {
			fraction = true;
			continue;
		}
		number = number * 10 + (wide)(*text - '0');
		scale *= fraction ? 10 : 1;
		if (number > UINT64_MAX || scale > UINT64_MAX)
			return false;
	}
	unit = parse_unit(text + (*text == ' '));
	if (!unit || number * unit % scale || number * unit / scale > INT64_MAX)
		return false;
	*bytes = (uint64_t)(number * unit / scale);
	return true;
}

struct size_text size_text(uint64_t bytes)
{
	double value = (double)bytes / 1024;
	const char *prefix = prefixes;
	struct size_text size;

	for (; value >= 1024; prefix++)
		value /= 1024;
	if (bytes < 1024)
		snprintf(size.text, sizeof(size.text), "%" PRIu64 " B", bytes);
	else
		snprintf(size.text, sizeof(size.text), "%.2f %ciB", value, *prefix);
	return size;
}

struct shape_text shape_text(const uint64_t *sizes, uint64_t rank)
{
	struct shape_text shape = { "scalar" };
	size_t used = 0;

	for (uint64_t i = 0; i < rank; i++)
		used += (size_t)snprintf(shape.text + used, sizeof(shape.text) - used, "%s%" PRIu64,
					 i ? " x " : "", sizes[i]);
	return shape;
}
