/* SPDX-License-Identifier: MIT */
/* Which model a directory means, for the layouts that the formats' own tools write. */
#include "support/tensor/archive.h"
#include "support/tensor/catalogue.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define ST ".safetensors"
#define INDEX "model" ST ".index.json"
#define DIFFUSION "diffusion_pytorch_model"
#define DIFFUSION_INDEX DIFFUSION ST ".index.json"
#define TWO(stem, end) stem "-00001-of-00002" end " " stem "-00002-of-00002" end
#define THREE(stem, end) \
	stem "-00001-of-00003" end " " stem "-00002-of-00003" end " " stem "-00003-of-00003" end
#define SHARDS TWO("model", ST)
/* An index, and the two shards that it names. */
#define OF_TWO(index, stem, end) index "=" stem "-00001-of-00002" end "," stem "-00002-of-00002" end
#define INDEXED OF_TWO(INDEX, "model", ST)

/*
 * Files are apart by spaces, and each has one tensor of its own name, so that a merge would
 * succeed. After "=" come an index's shards, a GGUF file's general.type, or any other file's text.
 * The files after a "|" are a minute newer than those before.
 */
struct layout {
	const char *files;
	const char *variant;
	int errnum;
	const char *expected; /* the files that are taken, or the words that the refusal has */
};

static void write_index(const char *path, char *shards)
{
	struct blob *text = make_blob("{`metadata`:{},`weight_map`:{");

	for (const char *shard; (shard = strsep(&shards, ","));)
		put_text(text, "`%s`:`%s`%s", shard, shard, shards ? "," : "}}");
	write_blob(path, make_blob(json_text(text->bytes)));
}

static void write_file(const char *path, const char *name, char *content)
{
	struct tensor tensor = TENSOR(name, "F32", 2);
	struct gguf *gguf = begin_gguf(3, false);

	if (strstr(name, ".gguf")) {
		gguf_key(gguf, "general.type", GGUF_STRING);
		gguf_string(gguf, content ? content : "model");
		write_gguf(path, gguf, &tensor, 1);
	} else if (strstr(name, "index")) {
		write_index(path, content);
	} else if (content) {
		write_blob(path, make_blob(json_text(content)));
	} else if (strstr(name, ".npy")) {
		write_npy(path, &tensor);
	} else if (!strstr(name, ST) && (strstr(name, ".bin") || strstr(name, ".pt"))) {
		write_torch(path, &tensor);
	} else {
		write_safetensors(path, &tensor, 1, NULL);
	}
}

static const char *write_layout(const char *files)
{
	const char *directory = make_scratch_path();
	struct timespec times[2] = { { .tv_sec = 1000 }, { .tv_sec = 1000 } };
	char *rest = (char *)formatted("%s", files);

	for (char *content; (content = strsep(&rest, " "));) {
		const char *name = strsep(&content, "="),
			   *path = formatted("%s/%s", directory, name);

		if (strcmp(name, "|") == 0) {
			times[1].tv_sec += 60;
			continue;
		}
		write_file(path, name, content);
		CHECK_EQ(utimensat(AT_FDCWD, path, times, 0), 0);
	}
	return directory;
}

static int open_variant(const char *path, const char *variant, struct pinstage_tensors **tensors)
{
	int err;

	*tensors = NULL;
	err = pinstage_tensors_open(&path, 1, &SIZED(pinstage_tensors_options, .variant = variant),
				    tensors);
	own_tensors(*tensors);
	return err;
}

static void check_layout(const struct layout *layout)
{
	const char *directory = write_layout(layout->files);
	char *expected = (char *)formatted("%s", layout->expected);
	struct pinstage_tensors *tensors;
	uint64_t count = 0;

	FAILS(open_variant(directory, layout->variant, &tensors), layout->errnum);
	for (const char *name; (name = strsep(&expected, " ")); count++) {
		if (layout->errnum) {
			MENTIONS(name);
			continue;
		}
		CHECK(count < tensors_info(tensors).file_count);
		CHECK_TEXT(tensors_info(tensors).files[count], formatted("%s/%s", directory, name));
	}
	if (!layout->errnum)
		CHECK_EQ(tensors_info(tensors).file_count, count);
}

static void check_layouts(const struct layout *layouts, size_t count)
{
	on_the_host_only();
	for (size_t i = 0; i < count; i++) {
		size_t scope = scope_open();

		note_case("layout %zu: %s", i, layouts[i].files);
		check_layout(&layouts[i]);
		scope_close(scope);
	}
}

TEST(directory, what_a_loader_takes_is_the_model_and_nothing_is_merged_into_it)
{
	static const struct layout layouts[] = {
		{ "model" ST " consolidated" ST " adapter_model" ST " model.fp16" ST " optimizer" ST
		  " m.gguf a.npy",
		  NULL, 0, "model" ST },
		{ INDEXED " " SHARDS " | consolidated" ST " extra" ST, NULL, 0, SHARDS },
		{ SHARDS " consolidated" ST, NULL, 0, "consolidated" ST },
		{ "consolidated" ST " lora" ST, NULL, 0, "consolidated" ST },
		{ "model" ST " open_clip_model" ST " 2_Dense/model" ST, NULL, 0, "model" ST },
		{ SHARDS " adapter_model" ST, NULL, 0, SHARDS },
		{ "adapter_model" ST, NULL, 0, "adapter_model" ST },
		{ "Qwen2.5-7B" ST " m.gguf", NULL, 0, "Qwen2.5-7B" ST },
		{ "weights.index.json=a" ST ",b" ST " a" ST " b" ST " c" ST, NULL, 0,
		  "a" ST " b" ST },
		{ INDEX "=model" ST ",mtp" ST " model" ST " mtp" ST, NULL, 0,
		  "model" ST " mtp" ST },
		{ "model" ST " b" ST " config.json={`x`:NaN,`transformers_weights`:`b" ST "`}",
		  NULL, 0, "b" ST },
		{ "model" ST " config.json={`transformers_weights`:`../b" ST "`}", NULL, EBADMSG,
		  "outside" },
		{ "model" ST " b" ST " config.json=/**/{`transformers_weights`:`b" ST "`}", NULL,
		  EBADMSG, "config.json" },
		{ "model" ST " config.json={damaged", NULL, 0, "model" ST },
		{ "model" ST " " DIFFUSION ST, NULL, EINVAL, DIFFUSION ST },
		{ "ae" ST " flux" ST, NULL, EINVAL, "ae" ST " flux" ST },
		{ "adapter_model" ST " head" ST, NULL, EINVAL, "adapter_model head" },
		{ "adapter_model" ST " m.gguf", NULL, EINVAL, "adapter_model m.gguf" },
		{ "unet/" DIFFUSION ST " vae/" DIFFUSION ST, NULL, ENOENT, "unet vae" },
	};

	check_layouts(layouts, COUNT(layouts));
}

#define BIN "pytorch_model.bin"
#define BIN_SHARDS TWO("pytorch_model", ".bin")
#define BIN_INDEXED OF_TWO(BIN ".index.json", "pytorch_model", ".bin")
#define TRAINER " training_args.bin optimizer.pt scheduler.pt rng_state.pth"

TEST(directory, pytorch_files_are_the_model_where_their_loader_would_take_them)
{
	static const struct layout layouts[] = {
		{ BIN TRAINER " other.pt open_clip_" BIN " a.npy", NULL, 0, BIN },
		{ BIN " model" ST, NULL, 0, "model" ST },
		{ BIN " m.gguf", NULL, 0, "m.gguf" },
		{ BIN " adapter_model" ST " model.fp16" ST, NULL, 0, BIN },
		{ BIN " " INDEXED, NULL, 0, BIN },
		{ BIN "=PK adapter_model" ST, NULL, ENODATA, BIN },
		{ BIN_INDEXED " " BIN_SHARDS TRAINER, NULL, 0, BIN_SHARDS },
		{ BIN_SHARDS, NULL, 0, BIN_SHARDS },
		{ BIN_INDEXED " model.fp16" ST, NULL, ENOENT, "00001-of-00002.bin" },
		{ BIN " | " BIN_INDEXED " " BIN_SHARDS, NULL, EINVAL, BIN ".index.json" },
		{ DIFFUSION ".bin " DIFFUSION ".fp16.bin", NULL, 0, DIFFUSION ".bin" },
		{ DIFFUSION ST " " DIFFUSION ".fp16.bin", "fp16", 0, DIFFUSION ".fp16.bin" },
		{ "model.fp16" ST " pytorch_model.fp16.bin", "fp16", 0, "model.fp16" ST },
		{ BIN, "fp16", ENOENT, "fp16 " BIN },
		{ "adapter_model.bin" TRAINER, NULL, 0, "adapter_model.bin" },
		{ "adapter_model.bin adapter_model" ST, NULL, 0, "adapter_model" ST },
		{ "resnet.pth tokens.bin=text" TRAINER, NULL, 0, "resnet.pth" },
		{ "best.pt last.pt", NULL, EINVAL, "best.pt last.pt" },
		{ "consolidated.00.pth consolidated.01.pth", NULL, EINVAL, "00.pth 01.pth" },
		{ "best.pt=<html>404</html>", NULL, EBADMSG, "HTML" },
		{ "optimizer.pt", NULL, ENOENT, "PyTorch" },
	};

	check_layouts(layouts, COUNT(layouts));
}

TEST(directory, a_stale_index_is_never_preferred)
{
	static const struct layout layouts[] = {
		{ INDEXED " " SHARDS " | model" ST, NULL, 0, "model" ST },
		{ INDEXED " " SHARDS " model" ST, NULL, 0, "model" ST },
		{ "model" ST " | " INDEXED, NULL, 0, "model" ST },
		{ "model" ST " | " INDEXED " " SHARDS, NULL, EINVAL, INDEX },
		{ INDEXED " " THREE("model", ST), NULL, 0, THREE("model", ST) },
		{ INDEXED " " SHARDS " | " THREE("model", ST), NULL, EINVAL, INDEX " of-00003" },
		{ INDEXED " " SHARDS " " THREE("model", ST), NULL, EINVAL, INDEX " of-00003" },
		{ OF_TWO("index.json", "model", ST) " " SHARDS " | " THREE("model", ST), NULL,
		  EINVAL, "index.json of-00003" },
		{ THREE("model", ST) " | " INDEXED " " SHARDS, NULL, 0, SHARDS },
		{ INDEXED " " SHARDS " | model-00001-of-00003" ST, NULL, 0, SHARDS },
		{ INDEXED " consolidated" ST, NULL, 0, "consolidated" ST },
		{ INDEXED " adapter_model" ST, NULL, ENOENT, "00001-of-00002" },
		{ INDEXED " head" ST, NULL, EINVAL, INDEX " head" },
		{ INDEXED " model-00001-of-00002" ST, NULL, ENOENT, "00002-of-00002" },
		{ DIFFUSION ST " | " OF_TWO(DIFFUSION_INDEX, DIFFUSION, ST) " " TWO(DIFFUSION, ST),
		  NULL, 0, TWO(DIFFUSION, ST) },
		{ OF_TWO(DIFFUSION_INDEX, DIFFUSION, ST) " " TWO(DIFFUSION, ST) " | " DIFFUSION ST,
		  NULL, EINVAL, DIFFUSION_INDEX },
		{ OF_TWO(DIFFUSION_INDEX, DIFFUSION, ST) " " DIFFUSION ST, NULL, 0, DIFFUSION ST },
	};

	check_layouts(layouts, COUNT(layouts));
}

#define INNER TWO("model.fp16", ST)
#define OUTER TWO("model", ".fp16" ST)

TEST(directory, a_variant_is_taken_on_request_in_either_spelling)
{
	static const struct layout layouts[] = {
		{ "model" ST " model.fp16" ST, "fp16", 0, "model.fp16" ST },
		{ "model" ST " model.fp16" ST, "", 0, "model" ST },
		{ "model" ST " model.fp16" ST, "bf16", ENOENT, "bf16 model.fp16" },
		{ "model.fp16" ST, NULL, 0, "model.fp16" ST },
		{ "model.fp16" ST " model.non_ema" ST, NULL, EINVAL, "fp16 non_ema" },
		{ "model.fp16" ST " model.ema.fp16" ST, "fp16", 0, "model.fp16" ST },
		{ SHARDS " " INNER, NULL, 0, SHARDS },
		{ SHARDS " " INNER, "fp16", 0, INNER },
		{ SHARDS " " OUTER, "fp16", 0, OUTER },
		{ INNER " " OUTER, "fp16", EINVAL, "model.fp16-00001 00002.fp16" },
		{ "model" ST " " INNER " " OF_TWO("model" ST ".index.fp16.json", "model.fp16", ST),
		  "fp16", 0, INNER },
		{ "model" ST " " OUTER
		  " " OF_TWO("model" ST ".fp16.index.json", "model", ".fp16" ST),
		  "fp16", 0, OUTER },
		{ "model" ST " | " OUTER
		  " " OF_TWO("model" ST ".fp16.index.json", "model", ".fp16" ST),
		  NULL, 0, "model" ST },
		{ "a.npy b.npy", "a", ENOENT, "variant" },
	};
	struct pinstage_tensors *tensors;
	const char *file;

	check_layouts(layouts, COUNT(layouts));
	file = formatted("%s/model.fp16" ST, write_layout("model.fp16" ST));
	OK(open_variant(file, "fp16", &tensors));
	FAILS(open_variant(file, "bf16", &tensors), ENOENT);
}

TEST(directory, shards_without_an_index_must_be_one_whole_save)
{
	static const struct layout layouts[] = {
		{ SHARDS " " THREE("model", ST), NULL, EINVAL, "of-00002 of-00003" },
		{ SHARDS " model-00003-of-00003" ST, NULL, EINVAL, "of-00002 of-00003" },
		{ SHARDS " " TWO("ema", ST), NULL, EINVAL, "model-0 ema-0" },
		{ TWO("a", "") " " THREE("a", ""), NULL, EINVAL, "of-00002 of-00003" },
		{ "m-1-of-3" ST " m-3-of-3" ST, NULL, ENOENT, "m-2-of-3" },
		{ "m-2-of-2" ST, NULL, ENOENT, "m-1-of-2" },
		{ "m-1-of-2" ST, NULL, ENOENT, "m-2-of-2" },
		{ "m-0-of-2" ST " m-1-of-2" ST, NULL, 0, "m-0-of-2" ST " m-1-of-2" ST },
		{ "part-1" ST " part-2" ST, NULL, 0, "part-1" ST " part-2" ST },
		{ "t0" ST " t1" ST, NULL, 0, "t0" ST " t1" ST },
		{ "part-0" ST " part-2" ST, NULL, EINVAL, "part-0 part-2" },
		{ "encoder_1" ST " encoder_2" ST, NULL, EINVAL, "encoder_1 encoder_2" },
		{ "a.npy b.fp16.npy model.npy", NULL, 0, "a.npy b.fp16.npy model.npy" },
		{ "a.npy b-1-of-2.npy", NULL, ENOENT, "b-2-of-2" },
	};

	check_layouts(layouts, COUNT(layouts));
}

TEST(directory, a_gguf_model_is_one_quantisation_without_projector_or_adapter)
{
	static const struct layout layouts[] = {
		{ "m-Q4_K_M.gguf mmproj-F16.gguf style.gguf=adapter eyes.gguf=mmproj", NULL, 0,
		  "m-Q4_K_M.gguf" },
		{ "m-Q4_0.gguf m-Q4_1.gguf", NULL, EINVAL, "Q4_0 Q4_1" },
		{ "m-Q4_K.gguf m-Q4_K_M.gguf", "q4_k", 0, "m-Q4_K.gguf" },
		{ "m.BF16.gguf m.F16.gguf mmproj-F16.gguf", "F16", 0, "m.F16.gguf" },
		{ "m-Q8_0.gguf mmproj-F16.gguf", "F16", ENOENT, "Q8_0" },
		{ "a-Q8_0.gguf b-Q8_0.gguf", "Q8_0", EINVAL, "a-Q8_0 b-Q8_0" },
		{ "model" ST " m-Q2_K.gguf " TWO("m-Q8_0", ".gguf"), "Q8_0", 0,
		  TWO("m-Q8_0", ".gguf") },
		{ "m.gguf " TWO("m", ".gguf"), NULL, EINVAL, "m.gguf of-00002" },
		{ "m-Q2_K.gguf " TWO("Q8_0/m", ".gguf"), "Q8_0", 0, TWO("Q8_0/m", ".gguf") },
		{ "mmproj-F16.gguf", NULL, 0, "mmproj-F16.gguf" },
	};

	check_layouts(layouts, COUNT(layouts));
}

TEST(directory, the_parts_of_a_split_gguf_file_are_one_model_whatever_their_names)
{
	const char *directory = write_layout("mmproj.gguf");

	on_the_host_only();
	for (uint64_t i = 0; i < 2; i++) {
		const char *name = i ? "tail" : "head";
		struct gguf *gguf = begin_gguf(3, false);

		gguf_pair(gguf, "split.no", GGUF_U16, i);
		gguf_pair(gguf, "split.count", GGUF_U16, 2);
		write_gguf(formatted("%s/%s.gguf", directory, name), gguf, &SCALAR(name, "F32"), 1);
	}
	CHECK_EQ(tensors_info(open_tensors(directory)).count, 2);
}

TEST(directory, an_empty_file_among_tensor_files_without_extensions_is_refused_by_name)
{
	static const struct layout layouts[] = {
		{ "a b notes.txt= _SUCCESS= LICENSE=MIT", NULL, 0, "a b" },
		{ "a hollow= z", NULL, ENODATA, "hollow" },
		{ "layer.weight layer.bias=", NULL, ENODATA, "layer.bias" },
		{ "model" ST " done=", NULL, 0, "model" ST },
	};
	const char *directory;

	check_layouts(layouts, COUNT(layouts));
	directory = write_layout("a");
	CHECK_EQ(symlink("gone", formatted("%s/link", directory)), 0);
	CHECK_REFUSED(directory, ENODATA, "link");
	directory = write_layout("blobs/f00d blobs/beef snapshots/1/README=");
	CHECK_REFUSED(formatted("%s/blobs", directory), EINVAL, "snapshot");
}

TEST(directory, a_long_list_of_candidates_says_how_many_are_left_out)
{
	struct blob *files = make_blob("m" ST);
	const char *directory;

	on_the_host_only();
	for (int i = 1; i < 100; i++)
		put_text(files, " step-%d00" ST, i);
	directory = write_layout(files->bytes);
	CHECK_REFUSED(directory, EINVAL, "more");
}
