/* SPDX-License-Identifier: MIT */
/* The swap codec reverses the bytes of each element. */
#ifndef PS_CODEC_SWAP_H
#define PS_CODEC_SWAP_H

#include "codec/codec.h"

/* Returns NULL unless the conversion is a swap. */
const struct ps_codec *ps_swap_codec(uint32_t conversion);

#endif
