/* SPDX-License-Identifier: MIT */
#include "engine/step/decode.h"

#include <string.h>

/* A kernel does not say which of the piece's ranges was bad. */
int ps_explain_status(const struct ps_piece *piece, const struct ps_codec *codec, uint32_t status)
{
	const struct ps_request *first = piece->requests;
	int err;

	if (!status)
		return 0;
	err = codec->explain(codec, status);
	if (piece->request_count == 1)
		return ps_fail(-err, "%s, between offsets %" PRIu64 " and %" PRIu64 ": %s",
			       first->file->name, first->offset, first->offset + first->needed,
			       pinstage_last_error());
	for (const struct ps_request *other = first; other < first + piece->request_count; other++)
		if (other->file != first->file)
			return ps_fail(-err, "%s, or a file that was read with it: %s",
				       first->file->name, pinstage_last_error());
	return ps_fail(-err, "%s: %s", first->file->name, pinstage_last_error());
}

/* The last row goes first, since what grows in a slot moves up. */
static int decode_rows(const struct ps_piece *piece, const struct ps_copy_op *op, char *to,
		       uint64_t to_stride)
{
	const struct ps_codec *codec = op->codec;
	uint64_t units = op->length / codec->stored_unit;
	uint32_t status = 0;

	for (uint64_t row = op->rows; !status && row--;)
		status =
			codec->decode(codec, to + row * to_stride, op->host + row * op->host_stride,
				      units, op->offset + row * op->memory_stride);
	return ps_explain_status(piece, codec, status);
}

/* All of a piece grows alike, so each byte moves up the slot in proportion. */
static int decode_in_slot(const struct ps_piece *piece, struct ps_copy_op *op)
{
	uint64_t growth = ps_codec_growth(op->codec);
	char *grown = piece->slot + (uint64_t)(op->host - piece->slot) * growth;
	int err = decode_rows(piece, op, grown, op->host_stride * growth);

	op->host = grown;
	op->host_stride *= growth;
	op->length = ps_codec_delivered(op->codec, op->length);
	op->codec = NULL;
	op->decoder = PS_DECODE_NOWHERE;
	return err;
}

int ps_step_decode(struct ps_piece *piece)
{
	int err = 0;

	for (unsigned int i = piece->copy_op_count; !err && i--;) {
		struct ps_copy_op *op = &piece->copy_ops[i];

		if (op->decoder == PS_DECODE_IN_SLOT)
			err = decode_in_slot(piece, op);
		for (uint64_t row = 0; op->mirror && row < op->rows; row++)
			memcpy(op->mirror + op->offset + row * op->memory_stride,
			       op->host + row * op->host_stride, op->length);
	}
	return err;
}

int ps_decode_to_host(const struct ps_piece *piece, const struct ps_copy_op *op)
{
	return decode_rows(piece, op, (char *)ps_memory_address(op->memory) + op->offset,
			   op->memory_stride);
}

int ps_step_check_status(const struct ps_piece *piece)
{
	return piece->status ? ps_explain_status(piece, piece->device_codec, *piece->status) : 0;
}

void ps_step_encode(const struct ps_piece *piece)
{
	for (unsigned int i = 0; i < piece->copy_op_count; i++) {
		const struct ps_copy_op *op = &piece->copy_ops[i];

		for (uint64_t row = 0; op->codec && op->codec->encode && row < op->rows; row++)
			op->codec->encode(op->codec, op->host + row * op->host_stride,
					  op->length / op->codec->stored_unit);
	}
}
