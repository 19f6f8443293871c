/* SPDX-License-Identifier: MIT */
/* In these steps a codec runs on the lane's CPU, or its failure is reported. */
#ifndef PS_ENGINE_STEP_DECODE_H
#define PS_ENGINE_STEP_DECODE_H

#include "engine/plan/piece.h"

/* Decodes what is to be decoded in the slot, and makes any host copy of the piece. */
int ps_step_decode(struct ps_piece *piece);

/* Decodes one of a piece's copies straight into its buffer, which is the host's. */
int ps_decode_to_host(const struct ps_piece *piece, const struct ps_copy_op *op);

/* Fails if the piece's kernel has reported bad input. Its copies are over. */
int ps_step_check_status(const struct ps_piece *piece);

/* Encodes the bytes of a save in the slot. */
void ps_step_encode(const struct ps_piece *piece);

/* Words a codec's status, unless it is 0, with the place in the file that the piece has. */
int ps_explain_status(const struct ps_piece *piece, const struct ps_codec *codec, uint32_t status);

#endif
