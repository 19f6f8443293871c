/* SPDX-License-Identifier: MIT */
/* From what a caller asks for to a codec. */
#include "codec/codec.h"

#include "codec/conversion.h"

#include <stdlib.h>

int ps_codec_of_extent(struct ps_codec_set *set, const struct pinstage_extent *extent,
		       const struct ps_codec **codec)
{
	(void)set;
	return ps_codec_of_conversion(extent->conversion, codec);
}

void ps_codec_set_free(struct ps_codec_set *set)
{
	while (set->count)
		free(set->all[--set->count]);
	free(set->all);
	set->all = NULL;
}
