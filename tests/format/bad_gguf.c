/* SPDX-License-Identifier: MIT */
/* GGUF files that are damaged. */
#include "support/tensor/catalogue.h"

#include <inttypes.h>

#define TYPE_F32 0
#define TYPE_Q4_0 2

static const char *write_ended(struct gguf *gguf)
{
	return write_blob(make_scratch_path(), end_gguf(gguf, 256));
}

TEST(bad_gguf, other_versions_are_refused)
{
	static const uint32_t versions[] = { 0, 1, 4, 0x103 };

	on_the_host_only();
	for (size_t i = 0; i < 2 * COUNT(versions); i++) {
		note_case("version %u", versions[i / 2]);
		CHECK_REFUSED(write_ended(begin_gguf(versions[i / 2], i % 2)), ENOTSUP, "version");
	}
}

/* Each follows a sound tensor, "gain", that has the first 64 bytes. */
TEST(bad_gguf, a_damaged_tensor_is_refused_with_the_file_and_the_cause)
{
	const struct {
		struct tensor tensor;
		uint64_t offset;
		uint32_t type;
		int errnum;
		const char *cause;
	} cases[] = {
		{ TENSOR("bias", "", 4), 32, TYPE_F32, EBADMSG, "overlap" },
		{ TENSOR("bias", "", 16), 0, TYPE_F32, EBADMSG, "overlap" },
		{ TENSOR("bias", "", 4), 68, TYPE_F32, EBADMSG, "bias" },
		{ TENSOR("bias", "", 49), 64, TYPE_F32, ENODATA, "download" },
		{ TENSOR("bias", "", 4), GIB, TYPE_F32, ENODATA, "download" },
		{ TENSOR("bias", "", 4), UINT64_MAX - 31, TYPE_F32, EBADMSG, "bias" },
		{ TENSOR("bias", "", 4 * GIB, 4 * GIB), 64, TYPE_F32, EBADMSG, "bias" },
		{ TENSOR("bias", "", (UINT64_C(1) << 62) + 1), 64, TYPE_F32, EBADMSG, "bias" },
		{ TENSOR("bias", "", 33), 64, TYPE_Q4_0, EBADMSG, "block" },
		{ TENSOR("bias", "", 2, 16), 64, TYPE_Q4_0, EBADMSG, "block" },
		{ TENSOR("gain", "", 4), 64, TYPE_F32, EBADMSG, "gain" },
		{ TENSOR("bias", "", 32), GIB, UINT32_MAX, ENODATA, "download" },
	};

	on_the_host_only();
	for (size_t i = 0; i < 2 * COUNT(cases); i++) {
		struct gguf *gguf = begin_gguf(3, i % 2);

		note_case("case %zu, order %zu", i / 2, i % 2);
		gguf_entry(gguf, &TENSOR("gain", "", 16), TYPE_F32, 0);
		gguf_entry(gguf, &cases[i / 2].tensor, cases[i / 2].type, cases[i / 2].offset);
		CHECK_REFUSED(write_ended(gguf), cases[i / 2].errnum, cases[i / 2].cause);
	}
}

TEST(bad_gguf, a_name_that_holds_a_nul_is_refused_and_one_that_is_not_utf8_is_kept)
{
	struct tensor tensor = TENSOR("a\xff\033b", "F32", 4);
	struct gguf *gguf = begin_gguf(3, false);
	const char *path = make_scratch_path();

	on_the_host_only();
	check_catalogue(open_tensors(write_gguf(path, gguf, &tensor, 1)), &tensor, 1);
	gguf->blob->bytes[GGUF_KEY_COUNT_AT + 8 + 8 + 1] = '\0';
	CHECK_REFUSED(write_blob(path, gguf->blob), EBADMSG, "NUL");
}

TEST(bad_gguf, damaged_metadata_is_refused_with_the_file_and_the_cause)
{
	static const struct {
		uint32_t type;
		uint64_t bits;
	} alignments[] = { { GGUF_U32, 0 }, { GGUF_U32, 48 }, { GGUF_F32, 0x42000000 } };
	struct gguf *gguf;

	on_the_host_only();
	for (size_t i = 0; i < COUNT(alignments); i++) {
		note_case("alignment %" PRIu64, alignments[i].bits);
		gguf = begin_gguf(3, false);
		gguf_pair(gguf, "general.alignment", alignments[i].type, alignments[i].bits);
		CHECK_REFUSED(write_ended(gguf), EBADMSG, "alignment");
	}
	note_case("unknown types");
	gguf_key(gguf = begin_gguf(3, false), "key", GGUF_F64 + 1);
	CHECK_REFUSED(write_ended(gguf), ENOTSUP, "type");
	gguf_key(gguf = begin_gguf(3, false), "key", GGUF_ARRAY);
	gguf_array(gguf, GGUF_F64 + 1, 1);
	CHECK_REFUSED(write_ended(gguf), ENOTSUP, "type");
}

/* Nothing tells such a file from one that was cut short, or from one above the limits. */
static void check_not_believed(struct gguf *gguf)
{
	const char *path = write_blob(make_scratch_path(), gguf->blob);
	int err = try_open(&path, 1);

	CHECK(err == -ENODATA || err == -EFBIG);
	MENTIONS(path);
}

TEST(bad_gguf, counts_and_lengths_that_the_file_cannot_hold_are_not_believed)
{
	static const uint64_t counts[] = { 1000, 4 * GIB, UINT64_C(1) << 61, UINT64_MAX };
	static const uint32_t types[] = { GGUF_U8, GGUF_F64, GGUF_STRING, GGUF_ARRAY };
	struct gguf *gguf;

	on_the_host_only();
	for (size_t i = 0; i < COUNT(counts); i++) {
		note_case("%" PRIu64, counts[i]);
		for (uint64_t at = GGUF_TENSOR_COUNT_AT; at <= GGUF_KEY_COUNT_AT; at += 8) {
			gguf = begin_gguf(3, false);
			set_number(gguf->blob, at, counts[i], 8, false);
			check_not_believed(gguf);
		}
		gguf_key(gguf = begin_gguf(3, false), "key", GGUF_STRING);
		gguf_number(gguf, GGUF_U64, counts[i]);
		check_not_believed(gguf);
		for (size_t n = 0; n < COUNT(types); n++) {
			gguf_key(gguf = begin_gguf(3, false), "key", GGUF_ARRAY);
			gguf_array(gguf, types[n], counts[i]);
			check_not_believed(gguf);
		}
	}
}
