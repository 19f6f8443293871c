/* SPDX-License-Identifier: MIT */
#include "format/compressed/stream.h"

#include "codec/filter/libraries.h"
#include "format/reader.h"
#include "os/limits.h"

#include <stdlib.h>
#include <string.h>

#define BLOCK_BYTES PS_MIB
#define SMALLEST_READ (4 * PS_KIB)

/* Each read of a server that is far away waits for a round trip. */
#define DISTANT_READ (16 * PS_MIB)

/* zstd keeps a window of the contents. Its own tool allows the first size unless it is asked. */
#define USUAL_WINDOW_LOG 27
#define LARGEST_WINDOW_LOG (sizeof(size_t) > 4 ? 31 : 30)

#define GET_A_COPY "; get an undamaged copy"

struct decoder {
	struct pinstage_file *file;
	const struct ps_compressed *stream;
	const struct ps_stream_sink *sink;
	uint64_t read_bytes; /* The input has this much room. */
	uint64_t read, written;
	ZSTD_inBuffer in; /* This is what has been read and not yet decoded, for every method. */
	char *input, *output;
};

/* Afterwards the input is empty only at the end of the stream. */
static int fill_input(struct decoder *decoder)
{
	uint64_t length = ps_min(decoder->stream->length - decoder->read, decoder->read_bytes);
	uint64_t offset = decoder->stream->offset + decoder->read;

	if (decoder->in.pos < decoder->in.size || !length)
		return 0;
	decoder->in = (ZSTD_inBuffer){ decoder->input, length, 0 };
	decoder->read += length;
	return ps_file_read(decoder->file, decoder->input, offset, length);
}

static bool input_has_ended(const struct decoder *decoder)
{
	return decoder->in.pos == decoder->in.size && decoder->read == decoder->stream->length;
}

static bool has_enough(const struct decoder *decoder)
{
	return decoder->sink->enough && decoder->written == decoder->sink->enough;
}

static uint64_t output_room(const struct decoder *decoder)
{
	uint64_t enough = decoder->sink->enough;

	return enough ? ps_min(enough - decoder->written, BLOCK_BYTES) : BLOCK_BYTES;
}

static int deliver_output(struct decoder *decoder, uint64_t length)
{
	const struct ps_stream_sink *sink = decoder->sink;

	decoder->written += length;
	return length ? sink->take(sink->context, decoder->output, decoder->written - length,
				   length)
		      : 0;
}

static int fail_cut(const char *method)
{
	return ps_fail(ENODATA, "its %s stream is cut short" PS_FETCH_AGAIN, method);
}

static int fail_zstd(size_t result)
{
	ZSTD_ErrorCode code = ps_zstd.ZSTD_getErrorCode(result);

	if (code == ZSTD_error_memory_allocation)
		return ps_fail_memory();
	if (code == ZSTD_error_frameParameter_windowTooLarge)
		return ps_fail(EFBIG, "its zstd stream needs a window that is too large for the "
				      "free memory; compress it without --long");
	if (code == ZSTD_error_dictionary_wrong)
		return ps_fail(ENOTSUP,
			       "its zstd stream needs a dictionary; compress it without one");
	return ps_fail(EBADMSG, "its zstd stream is damaged (%s)" GET_A_COPY,
		       ps_zstd.ZSTD_getErrorName(result));
}

static int affordable_window_log(void)
{
	uint64_t room = ps_memory_available("") / 4;
	unsigned int log = USUAL_WINDOW_LOG;

	while (log < LARGEST_WINDOW_LOG && UINT64_C(2) << log <= room)
		log++;
	return (int)log;
}

static int decode_frames(struct decoder *decoder, ZSTD_DCtx *context)
{
	for (;;) {
		ZSTD_outBuffer out = { decoder->output, output_room(decoder), 0 };
		int err = fill_input(decoder);
		size_t left;

		if (err)
			return err;
		left = ps_zstd.ZSTD_decompressStream(context, &out, &decoder->in);
		err = ps_zstd.ZSTD_getErrorCode(left) ? fail_zstd(left)
						      : deliver_output(decoder, out.pos);
		if (err || has_enough(decoder) || (input_has_ended(decoder) && !left))
			return err;
		if (input_has_ended(decoder) && out.pos < out.size)
			return fail_cut("zstd");
	}
}

static int decode_zstd(struct decoder *decoder)
{
	ZSTD_DCtx *context;
	int err = ps_load_zstd();

	if (err)
		return err;
	context = ps_zstd.ZSTD_createDCtx();
	if (!context)
		return ps_fail_memory();
	ps_zstd.ZSTD_DCtx_setParameter(context, ZSTD_d_windowLogMax, affordable_window_log());
	err = decode_frames(decoder, context);
	ps_zstd.ZSTD_freeDCtx(context);
	return err;
}

static int lend_input(struct decoder *decoder, struct inflate_state *state)
{
	int err = fill_input(decoder);

	state->next_in = (uint8_t *)decoder->input + decoder->in.pos;
	state->avail_in = (uint32_t)(decoder->in.size - decoder->in.pos);
	return err;
}

static void reclaim_input(struct decoder *decoder, const struct inflate_state *state)
{
	decoder->in.pos = decoder->in.size - state->avail_in;
}

static int inflate_blocks(struct decoder *decoder, struct inflate_state *state, const char *method)
{
	for (;;) {
		uint32_t room = (uint32_t)output_room(decoder);
		int result, err = lend_input(decoder, state);

		if (err)
			return err;
		state->next_out = (uint8_t *)decoder->output;
		state->avail_out = room;
		result = ps_isal.isal_inflate(state);
		reclaim_input(decoder, state);
		if (result != ISAL_DECOMP_OK)
			return ps_fail(EBADMSG, "its %s stream %s" GET_A_COPY, method,
				       result == ISAL_INCORRECT_CHECKSUM ? "fails its CRC check"
									 : "is damaged");
		err = deliver_output(decoder, room - state->avail_out);
		if (err || has_enough(decoder) || state->block_state == ISAL_BLOCK_FINISH)
			return err;
		if (input_has_ended(decoder) && state->avail_out == room)
			return fail_cut(method);
	}
}

/* isal_inflate() would read the header too, but loses its place in one that spans two inputs. */
static int pass_gzip_header(struct decoder *decoder, struct inflate_state *state)
{
	uint64_t offset = decoder->read - (decoder->in.size - decoder->in.pos);
	struct isal_gzip_header header;
	int result;

	ps_isal.isal_gzip_header_init(&header);
	do {
		int err = input_has_ended(decoder) ? fail_cut("gzip") : lend_input(decoder, state);

		if (err)
			return err;
		result = ps_isal.isal_read_gzip_header(state, &header);
		reclaim_input(decoder, state);
	} while (result == ISAL_END_INPUT);
	if (result != ISAL_DECOMP_OK)
		return ps_fail(EBADMSG, "it has no gzip header at offset %" PRIu64 GET_A_COPY,
			       offset);
	return 0;
}

/* Tapes and some archivers pad a member with zeros. */
static int pass_padding(struct decoder *decoder)
{
	int err = 0;

	while (!err && !input_has_ended(decoder)) {
		err = fill_input(decoder);
		if (err || decoder->input[decoder->in.pos])
			break;
		decoder->in.pos++;
	}
	return err;
}

static int decode_gzip_members(struct decoder *decoder, struct inflate_state *state)
{
	int err;

	do {
		ps_isal.isal_inflate_init(state);
		state->crc_flag = ISAL_GZIP_NO_HDR_VER;
		err = pass_gzip_header(decoder, state);
		if (!err)
			err = inflate_blocks(decoder, state, "gzip");
		if (!err)
			err = pass_padding(decoder);
	} while (!err && !has_enough(decoder) && !input_has_ended(decoder));
	return err;
}

static int decode_zip_member(struct decoder *decoder, struct inflate_state *state)
{
	int err;

	ps_isal.isal_inflate_init(state);
	state->crc_flag = ISAL_GZIP_NO_HDR;
	err = inflate_blocks(decoder, state, "deflate");
	if (!err && !has_enough(decoder) && state->crc != decoder->stream->crc)
		return ps_fail(EBADMSG, "it fails its CRC check" GET_A_COPY);
	return err;
}

static int decode_deflate(struct decoder *decoder)
{
	struct inflate_state *state;
	int err = ps_load_isal();

	if (err)
		return err;
	state = malloc(sizeof(*state));
	if (!state)
		return ps_fail_memory();
	err = decoder->stream->method == PS_STREAM_GZIP ? decode_gzip_members(decoder, state)
							: decode_zip_member(decoder, state);
	free(state);
	return err;
}

int ps_stream_decode(struct pinstage_file *file, const struct ps_compressed *stream,
		     const struct ps_stream_sink *sink, uint64_t *bytes)
{
	struct decoder decoder = { .file = file, .stream = stream, .sink = sink };
	int err;

	decoder.read_bytes = file->distant && !sink->enough
				     ? DISTANT_READ
				     : ps_max(output_room(&decoder), SMALLEST_READ);
	decoder.input = malloc(decoder.read_bytes + output_room(&decoder));
	if (!decoder.input)
		return ps_fail_memory();
	decoder.output = decoder.input + decoder.read_bytes;
	err = stream->method == PS_STREAM_ZSTD ? decode_zstd(&decoder) : decode_deflate(&decoder);
	free(decoder.input);
	*bytes = decoder.written;
	return err;
}

static int copy_block(void *context, const char *data, uint64_t offset, uint64_t length)
{
	memcpy((char *)context + offset, data, length);
	return 0;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the sink writes the data */
int ps_stream_peek(struct pinstage_file *file, const struct ps_compressed *stream, char *data,
		   uint64_t *length)
{
	const struct ps_stream_sink sink = { copy_block, data, *length };

	return ps_stream_decode(file, stream, &sink, length);
}
