/* SPDX-License-Identifier: MIT */
/* This file finds the codec that a caller asks for. */
#include "codec/codec.h"

#include "base/arena.h"
#include "base/error.h"
#include "codec/cast.h"

#include <stdlib.h>

int ps_codec_of_extent(struct ps_codec_set *set, const struct pinstage_extent *extent,
		       const struct ps_codec **codec)
{
	struct ps_conversion found;

	if (extent->cast != set->last_cast || extent->conversion != set->last_conversion) {
		int err = ps_conversion_of(set, extent->conversion, extent->cast, NULL, &found);

		if (err)
			return err;
		set->last_cast = extent->cast;
		set->last_conversion = extent->conversion;
		set->last_codec = found.codec;
	}
	*codec = set->last_codec;
	return 0;
}

int ps_codec_set_add(struct ps_codec_set *set, struct ps_codec *codec)
{
	struct ps_codec **all = ps_grow(set->all, set->count, sizeof(struct ps_codec *));

	if (!all) {
		free(codec);
		return ps_fail_memory();
	}
	all[set->count++] = codec;
	set->all = all;
	return 0;
}

void ps_codec_set_free(struct ps_codec_set *set)
{
	while (set->count)
		free(set->all[--set->count]);
	free(set->all);
	set->all = NULL;
}
