/* SPDX-License-Identifier: MIT */
/* What can happen to bytes while they are in a slot. */
#ifndef PS_CODEC_CONVERT_H
#define PS_CODEC_CONVERT_H

#include <pinstage/transfer.h>

/* The size of the elements that a conversion works on, which no cut may divide. 0 if unknown. */
unsigned int ps_conversion_unit(uint32_t conversion);

/* How many times larger a known conversion makes them. */
unsigned int ps_conversion_growth(enum pinstage_conversion conversion);

/* On whole elements at any alignment. The result may overlap them, but not start before them. */
void ps_convert(enum pinstage_conversion conversion, char *to, const char *from, uint64_t length);

#endif
