/* SPDX-License-Identifier: MIT */
/* The files of ggml and llama.cpp. */
#ifndef PS_FORMAT_GGUF_GGUF_H
#define PS_FORMAT_GGUF_GGUF_H

#include "format/format.h"

#define PS_GGUF_MAGIC "GGUF"

/* Writes the raw value of an entry as JSON, which becomes its value. */
int ps_gguf_decode(struct ps_metadata *entry, struct ps_arena *arena);

/* Makes the typed value of an entry from its raw value. */
int ps_gguf_decode_typed(struct ps_metadata *entry, struct ps_arena *arena);

#endif
