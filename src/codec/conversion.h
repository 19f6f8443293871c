/* SPDX-License-Identifier: MIT */
/* The codecs of enum pinstage_conversion. */
#ifndef PS_CODEC_CONVERSION_H
#define PS_CODEC_CONVERSION_H

#include "codec/codec.h"

/* Gives NULL for PINSTAGE_CONVERT_NONE. -EINVAL: the number is unknown. */
int ps_codec_of_conversion(uint32_t conversion, const struct ps_codec **codec);

#endif
