/* SPDX-License-Identifier: MIT */
/* safetensors files that are damaged, and files that are something else. */
#include "support/tensor/catalogue.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define ENTRY(name, dtype, shape, offsets) \
	"`" name "`:{`dtype`:`" dtype "`,`shape`:[" shape "],`data_offsets`:[" offsets "]}"
#define ONE(dtype, shape, offsets) "{" ENTRY("bias", dtype, shape, offsets) "}"
#define TWO(first, second) \
	"{" ENTRY("gain", "U8", "4", first) "," ENTRY("bias", "U8", "4", second) "}"
#define SOUND ENTRY("bias", "U8", "4", "0,4")

static const struct damage {
	const char *header;
	uint64_t data_bytes;
	int errnum;
	const char *cause;
} damages[] = {
	{ TWO("0,4", "3,7"), 7, EBADMSG, "overlap" },
	{ TWO("0,4", "0,4"), 4, EBADMSG, "overlap" },
	{ TWO("0,4", "5,9"), 9, EBADMSG, "bias" },
	{ TWO("1,5", "5,9"), 9, EBADMSG, "gain" },
	{ TWO("0,4", "4,8"), 9, EBADMSG, "byte" },
	{ "{}", 1, EBADMSG, "byte" },
	{ TWO("0,4", "4,8"), 7, ENODATA, "download" },
	{ ONE("U8", "4", "4,0"), 4, EBADMSG, "bias" },
	{ ONE("U8", "4", "-4,0"), 4, EBADMSG, "bias" },
	{ ONE("U8", "4", "0"), 4, EBADMSG, "bias" },
	{ ONE("U8", "4", "0,4,4"), 4, EBADMSG, "bias" },
	{ ONE("U8", "4", "0,4.0"), 4, EBADMSG, "bias" },
	{ ONE("U8", "4", "`0`,`4`"), 4, EBADMSG, "bias" },
	{ ONE("U8", "4", "0,18446744073709551620"), 4, EBADMSG, "" },
	{ ONE("U8", "9223372036854775807", "0,9223372036854775807"), 4, ENODATA, "download" },
	{ ONE("F32", "2,3", "0,20"), 20, EBADMSG, "shape" },
	{ ONE("F32", "2,3", "0,28"), 28, EBADMSG, "shape" },
	{ ONE("F32", "", "0,0"), 0, EBADMSG, "shape" },
	{ ONE("F32", "0", "0,4"), 4, EBADMSG, "shape" },
	{ ONE("F4", "3", "0,1"), 1, EBADMSG, "bias" },
	{ ONE("F4", "3", "0,2"), 2, EBADMSG, "bias" },
	{ ONE("U8", "-2,-2", "0,4"), 4, EBADMSG, "shape" },
	{ ONE("U8", "4.0", "0,4"), 4, EBADMSG, "shape" },
	{ ONE("U8", "[4]", "0,4"), 4, EBADMSG, "shape" },
	/* Products that wrap around to the size that is there. */
	{ ONE("U8", "4294967296,4294967296", "0,0"), 0, EBADMSG, "bias" },
	{ ONE("F32", "4611686018427387905", "0,4"), 4, EBADMSG, "bias" },
	{ ONE("F24", "4", "0,12"), 11, ENODATA, "download" },
	{ ONE("", "1", "0,4"), 4, EBADMSG, "dtype" },
	{ ONE("U8\\u0000x", "4", "0,4"), 4, EBADMSG, "dtype" },
	{ "{`bias`:{`shape`:[4],`data_offsets`:[0,4]}}", 4, EBADMSG, "dtype" },
	{ "{`bias`:{`dtype`:`U8`,`data_offsets`:[0,1]}}", 1, EBADMSG, "shape" },
	{ "{`bias`:{`dtype`:`U8`,`shape`:[4]}}", 4, EBADMSG, "data_offsets" },
	{ "{`bias`:{`dtype`:8,`shape`:[4],`data_offsets`:[0,4]}}", 4, EBADMSG, "dtype" },
	{ "{`bias`:{`dtype`:`U8`,`dtype`:`I8`,`shape`:[],`data_offsets`:[0,1]}}", 1, EBADMSG,
	  "dtype" },
	{ "{`bias`:[]}", 0, EBADMSG, "bias" },
	{ "{`bias`:null}", 0, EBADMSG, "bias" },
	{ "{" SOUND "," ENTRY("bias", "U8", "4", "4,8") "}", 8, EBADMSG, "bias" },
	{ "{" SOUND "," ENTRY("bi\\u0061s", "U8", "4", "4,8") "}", 8, EBADMSG, "bias" },
	{ "{" ENTRY("bias\\u0000x", "U8", "4", "0,4") "}", 4, EBADMSG, "" },
	{ "{" ENTRY("bias\xff", "U8", "4", "0,4") "}", 4, EBADMSG, "JSON" },
	{ "{`__metadata__`:[`a`]}", 0, EBADMSG, "__metadata__" },
	{ "{" SOUND, 4, EBADMSG, "JSON" },
	{ "{" SOUND ",}", 4, EBADMSG, "JSON" },
	{ "{," SOUND "}", 4, EBADMSG, "JSON" },
	{ "{" SOUND "]", 4, EBADMSG, "JSON" },
	{ "{" SOUND "}}", 4, EBADMSG, "JSON" },
	{ "{" SOUND "} x", 4, EBADMSG, "JSON" },
	{ "{" SOUND " " ENTRY("gain", "U8", "4", "4,8") "}", 8, EBADMSG, "JSON" },
	{ "{`bias", 0, EBADMSG, "JSON" },
	{ "{`bias\\", 0, EBADMSG, "JSON" },
	{ "[]", 0, EBADMSG, "" },
};

TEST(bad_safetensors, a_damaged_header_is_refused_with_the_file_and_the_cause)
{
	const char *path = make_scratch_path();

	on_the_host_only();
	for (size_t i = 0; i < COUNT(damages); i++) {
		size_t scope = scope_open();

		note_case("%s", damages[i].header);
		write_blob(path,
			   frame_safetensors(json_text(damages[i].header), damages[i].data_bytes));
		CHECK_REFUSED(path, damages[i].errnum, damages[i].cause);
		scope_close(scope);
	}
}

TEST(bad_safetensors, a_name_in_a_message_stays_text_and_leaves_room_for_the_cause)
{
	struct blob *header = make_blob("{`\\u001b[2J\\n\\u0007");
	const char *path = make_scratch_path();

	on_the_host_only();
	put_repeated(header, "long", 5000);
	put_text(header, "`:{`dtype`:`F32`,`shape`:[],`data_offsets`:[0,3]}}");
	CHECK_REFUSED(write_blob(path, frame_safetensors(json_text(header->bytes), 3)), EBADMSG,
		      "F32");
	CHECK(!strpbrk(pinstage_last_error(), "\033\a"));
}

static void cut_everywhere(const char *path, uint64_t shortest)
{
	for (uint64_t size = read_blob(path)->size - 1; size >= shortest; size--) {
		note_case("%s, cut to %" PRIu64 " bytes", path, size);
		CHECK_EQ(truncate(path, (off_t)size), 0);
		CHECK_REFUSED(path, ENODATA, "download");
	}
}

/* The shortest cut is the least by which a format can be known. */
TEST(not_tensors, a_file_of_any_format_that_is_cut_anywhere_is_an_unfinished_download)
{
	struct tensor two[] = { TENSOR("a", "F32", 2, 3), TENSOR("b", "I16", 5) };
	struct gguf *gguf = begin_gguf(3, false);

	on_the_host_only();
	gguf_key(gguf, "tokens", GGUF_ARRAY);
	gguf_array(gguf, GGUF_STRING, 2);
	gguf_string(gguf, "one");
	gguf_string(gguf, "two");
	gguf_pair(gguf, "count", GGUF_U64, 2);
	cut_everywhere(write_safetensors(make_named_path("s"), two, 2, "{`a`:`b`}"), 9);
	cut_everywhere(write_npy(make_named_path("n"), two), 6);
	cut_everywhere(write_gguf(make_named_path("g"), gguf, two, 2), 4);
}

#define BYTES(text) text, sizeof(text) - 1

static const struct {
	const char *bytes;
	size_t size;
	int errnum;
	const char *cause;
} look_alikes[] = {
	{ BYTES("version https://git-lfs.github.com/spec/v1\noid sha256:0123\nsize 548105171\n"),
	  EBADMSG, "Git LFS" },
	{ BYTES("<!DOCTYPE html>\n<html><body>404</body></html>"), EBADMSG, "HTML" },
	{ BYTES("<!doctype html><title>Sign in</title>"), EBADMSG, "HTML" },
	{ BYTES("<style>\n{ color: red }</style>"), EBADMSG, "HTML" },
	{ BYTES("\r\n  <html><head><title>502 Bad Gateway</title></head></html>"), EBADMSG,
	  "HTML" },
	{ BYTES("PK\3\4\0\0\10\10\0\0\0\0\0\0\0\0archive/data.pkl"), ENODATA, "zip" },
	{ BYTES("\x80\2\x8a\nl\xfc\x9c\x46\xf9 j\xa8P\x19.\x80\2M\xe9\3."), ENODATA, "download" },
	{ BYTES("\x80\4\x95\20\0\0\0\0\0\0\0}\x94\x8c\1a\x94K\1s."), ENOTSUP, "pickle" },
	{ BYTES("\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"), EBADMSG,
	  "zeros" },
	{ BYTES(""), ENODATA, "empty" },
	{ BYTES("{\"architectures\": [\"GPT2LMHeadModel\"]}"), EBADMSG, "JSON" },
	{ BYTES("Entry not found"), EBADMSG, "safetensors" },
	{ BYTES("x"), ENODATA, "download" },
};

TEST(not_tensors, the_message_says_what_a_look_alike_is_whatever_it_is_called)
{
	static const char *const names[] = { "model.safetensors", "model.gguf", "a.npy", "blob" };

	on_the_host_only();
	for (size_t i = 0; i < COUNT(look_alikes) * COUNT(names); i++) {
		const size_t n = i / COUNT(names);
		size_t scope = scope_open();
		struct blob *file = make_blob("");

		note_case("look-alike %zu", n);
		put_bytes(file, look_alikes[n].bytes, look_alikes[n].size);
		CHECK_REFUSED(write_blob(make_named_path(names[i % COUNT(names)]), file),
			      look_alikes[n].errnum, look_alikes[n].cause);
		scope_close(scope);
	}
}

/* Nobody writes to the pipe, so opening it must not wait. */
TEST(not_tensors, a_missing_file_or_one_that_cannot_seek_is_refused)
{
	const char *path = make_scratch_path();

	on_the_host_only();
	CHECK_REFUSED(path, ENOENT, "No such file");
	CHECK_EQ(mkfifo(path, 0600), 0);
	CHECK_REFUSED(path, ESPIPE, "");
	CHECK_REFUSED("/dev/zero", ESPIPE, "");
}
