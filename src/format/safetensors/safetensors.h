/* SPDX-License-Identifier: MIT */
/* The safetensors format, which is also the one that is written. */
#ifndef PS_FORMAT_SAFETENSORS_SAFETENSORS_H
#define PS_FORMAT_SAFETENSORS_SAFETENSORS_H

#include "format/format.h"

#define PS_SAFETENSORS_LENGTH_BYTES 8 /* before the header, which they measure */
#define PS_SAFETENSORS_METADATA "__metadata__"

/* Whether the file looks more like safetensors than raw data could by chance. */
bool ps_safetensors_has_signs(const struct ps_reader *reader);

#endif
