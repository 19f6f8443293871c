/* SPDX-License-Identifier: MIT */
/* What a file says it is, and raw data that only begins like a format. */
#include "support/files/pipe.h"
#include "support/tensor/catalogue.h"

#include <string.h>
#include <sys/ioctl.h>

#define BYTES(text) text, sizeof(text) - 1

struct example {
	const char *format;
	const char *start;
	size_t start_bytes;
	uint64_t at; /* of more bytes, with zeros before them */
	const char *more;
	size_t more_bytes;
};

#define START(format, text)                       \
	{                                         \
		format, BYTES(text), 0, BYTES("") \
	}

static const struct example examples[] = {
	START("npy", "\x93NUMPY"),
	START("GGUF", "GGUF\3\0\0\0"),
	START("GGUF", "GGUF\0\0\0\3\0\0"),
	START("GGUF", "GGUF"),
	START("safetensors", "\x40\0\0\0\0\0\0\0{\"weight\":{\"dty"),
	START("packed", "\x89PSPACK\n\1\0\0\0"),
	START("safetensors", "\x08\0\0\0\0\0\0\0{}      "),
	START("safetensors", "\xff\xff\xff\xff\xff\0\0\0{\"w\":{\"data_offsets\":[0,4]}}"),
	START("safetensors", "\x40\0\0\0\0\0\0\0?\"w\":{\"data_offsets\":[0,4]}}"),
	START("zip", "PK\3\4\0\0\x08\x08\0\0"),
	START("pickle", "\x80\2]q\0(K\1K\2e."),
	START("pickle", "\x80\4\x95\5\0\0\0\0\0\0\0\x8c\1a\x94."),
	START("pickle", "\x80\2\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.\x80\2M"),
	{ "pickle", BYTES("\x80\4B\0\x20\0\0"), 7 + 8192, BYTES("\x94.") },
	START("gzip", "\x1f\x8b\x08\0\0\0\0\0\0\3\x4b\4\0"),
	START("zstd", "\x28\xb5\x2f\xfd\x24\1"),
	START("xz", "\3757zXZ\0\0\4"),
	START("bzip2", "BZh91AY&SY"),
	{ "tar", BYTES("name"), 257, BYTES("ustar  \0") },
	{ "HDF5", BYTES("MATLAB 7.3"), 512, BYTES("\x89HDF\r\n\x1a\n") },
	START("NetCDF", "CDF\1\0\0\0\0\0\0\0\x0a"),
	START("Arrow", "ARROW1\0\0"),
	START("Arrow", "\xff\xff\xff\xff\x78\0\0\0\x10\0\0\0\0\0\x0a\0\x0c\0\6\0\5\0\x08\0\x0a\0\0"
		       "\0\0\1\4\0"),
	START("Parquet", "PAR1\x15\4"),
	{ "TIFF", BYTES("II*\0\0\x20\0\0"), 8192, BYTES("\x09\0\0\1\4\0\1\0\0\0") },
	START("PNG", "\x89PNG\r\n\x1a\n"),
	{ "NIfTI", BYTES("\x5c\1\0\0"), 344, BYTES("n+1\0") },
	{ "MRC", BYTES("\x40\0\0\0"), 208, BYTES("MAP DD\0\0") },
	START("NRRD", "NRRD0004\ntype: short\n"),
	START("WAV", "RIFF\x24\0\0\0WAVEfmt "),
	START("Megatron index", "MMIDIDX\0\0\1"),
	START("IDX", "\0\0\x08\1\0\0\0\3\5\0\4"),
	START("Git LFS pointer", "version https://git-lfs.github.com/spec/v1\n"),

	START(NULL, ""),
	START(NULL, "GGUF is a format for the weights of models."),
	START(NULL, "PAR1 is a receptor."),
	START(NULL, "CDF\1 and more bytes"),
	START(NULL, "{\"text\": \"JSON has no header\"}"),
	START(NULL, "[\n      {\"data_offsets\": 0}]"),
	START(NULL, "\7\0\0\0\0\0\0\0{\0\0\0\0\0\0\0"),
	START(NULL, "\7\0\0\0\0\0\0\0{\"\0\0\0\0\0\0"),
	START(NULL, "\2\0\0\0\0\0\0\0{}\0\0\0\0\0\0"),
	START(NULL, "\x1f\x8b\x08\0\0\0\0\0\0\0\0\0\0\0\0\0"),
	START(NULL, "\0\0\x08\1\0\0\0\3\5\0\4\1"),
	START(NULL, "II*\0\x08\0\0\0\1\0\2\0\3\0\4\0\5\0"),
	START(NULL, "\xff\xff\xff\xff\x78\0\0\0\x10\0\0\0\1\0\0\0\2\0\0\0\3\0\0\0\x0a\0\0\0"),
};

static const char *probe(struct pinstage_file *file)
{
	const char *format = "untouched";

	OK(pinstage_file_probe(file, &format));
	return format ? format : "nothing";
}

TEST(tensor_probe, a_header_is_known_by_more_than_its_first_bytes)
{
	on_the_host_only();
	for (const struct example *one = examples; one < examples + COUNT(examples); one++) {
		size_t scope = scope_open();
		struct sample *sample = make_sparse_sample(0);

		note_case("example %td", one - examples);
		sample_write(sample, 0, one->start, one->start_bytes);
		sample_write(sample, one->at, one->more, one->more_bytes);
		CHECK_TEXT(probe(open_file(sample->path, 0)),
			   one->format ? one->format : "nothing");
		scope_close(scope);
	}
}

TEST(tensor_probe, tokens_stay_raw_even_if_the_first_is_the_start_of_a_magic_number)
{
	static const char *const starts[] = { "\x80\2", "\x80\3", "\x80\4", "\x80\5",  "\x1f\x8b",
					      "PK",	"II",	  "\0\0",   "\xff\xd8" };
	struct pinstage_file *file;
	struct sample *sample;
	uint64_t random = 1;
	uint16_t tokens[300];

	on_the_host_only();
	sample = make_sparse_sample(sizeof(tokens));
	file = open_file(sample->path, PINSTAGE_FILE_GROWING);
	for (size_t round = 0; round < 5000; round++) {
		note_case("round %zu", round);
		for (size_t i = 0; i < COUNT(tokens); i++)
			tokens[i] = (uint16_t)below(&random, round % 2 ? 50257 : 256);
		memcpy(tokens, starts[round % COUNT(starts)], sizeof(*tokens));
		sample_write(sample, 0, tokens, sizeof(tokens));
		CHECK_TEXT(probe(file), "nothing");
	}
}

TEST(tensor_probe, a_pipe_keeps_its_bytes_and_a_file_for_writing_is_refused)
{
	const char *format;
	struct pipe *pipe;
	int unread;

	on_the_host_only();
	pipe = make_pipe_to_load();
	pipe_write(pipe, BYTES("\x93NUMPY"));
	CHECK_TEXT(probe(pipe->file), "nothing");
	CHECK_EQ(ioctl(pipe->far_end, FIONREAD, &unread), 0);
	CHECK_EQ(unread, 6);
	FAILS(pinstage_file_probe(make_pipe_to_save()->file, &format), EBADF);
	FAILS(pinstage_file_probe(pipe->file, NULL), EINVAL);
	FAILS(pinstage_file_probe(NULL, &format), EINVAL);
}
