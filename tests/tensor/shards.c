/* SPDX-License-Identifier: MIT */
/* Several files: lists of paths, indexes, directories and the Hugging Face cache. */
#include "support/tensor/catalogue.h"

#include <sys/stat.h>
#include <unistd.h>

#define INDEX "model.safetensors.index.json"
#define FIRST "model-00001-of-00002.safetensors"
#define SECOND "model-00002-of-00002.safetensors"
#define WHOLE_MAP "`norm`:`" SECOND "`,`embed`:`" FIRST "`,`bias`:`" FIRST "`,`head`:`" SECOND "`"
#define COMMIT "0123456789abcdef0123456789abcdef01234567"

/* Two shards of two tensors, with no index yet. */
struct model {
	const char *directory;
	struct tensor tensors[4];
};

static const char *inside(const char *directory, const char *name)
{
	return formatted("%s/%s", directory, name);
}

static struct model make_model(const char *directory, bool backwards)
{
	struct model model = { directory,
			       { TENSOR("embed", "BF16", 9, 4), TENSOR("bias", "U8", 3),
				 TENSOR("norm", "F32", 5), TENSOR("head", "F16", 4, 9) } };

	for (size_t i = 0; i < 2; i++)
		write_safetensors(inside(directory, i == backwards ? FIRST : SECOND),
				  model.tensors + 2 * (i != backwards), 2, "{`format`:`pt`}");
	return model;
}

static const char *write_text(const char *directory, const char *name, const char *text)
{
	return write_blob(inside(directory, name), make_blob(json_text(text)));
}

static const char *write_index(const char *directory, const char *name, const char *map)
{
	return write_text(
		directory, name,
		formatted("{\n  `metadata`: {`total_size`: 1},\n  `weight_map`: {%s}\n}\n", map));
}

static void check_model(const char *path, const struct tensor *expected, uint64_t count)
{
	size_t scope = scope_open();
	struct setup setup = make_setup(ONE_LANE);

	check_loads(&setup, open_tensors(path), expected, count);
	scope_close(scope);
}

TEST(shards, paths_are_listed_in_the_order_given_and_must_agree)
{
	struct model model = make_model(make_scratch_path(), false);
	const struct tensor *all = model.tensors, swapped[] = { all[2], all[3], all[0], all[1] };
	const char *paths[] = { all[2].path, all[0].path, inside(model.directory, "third") };
	struct pinstage_tensors *tensors;

	on_the_host_only();
	tensors = open_all_tensors(paths, 2);
	check_catalogue(tensors, swapped, 4);
	CHECK_EQ(tensors_info(tensors).metadata_count, 1);
	check_metadata_string(tensors, 0, "format", "pt");

	write_safetensors(paths[2], &SCALAR("bias", "U8"), 1, NULL);
	FAILS(try_open(paths, 3), EBADMSG);
	MENTIONS("bias");
	MENTIONS(paths[2]);
	write_npy(paths[2], &SCALAR("", "U8"));
	FAILS(try_open(paths, 3), EINVAL);
	MENTIONS(paths[2]);
}

TEST(shards, the_catalogue_is_the_same_in_whatever_order_they_were_created)
{
	on_the_host_only();
	for (int backwards = 0; backwards < 2; backwards++) {
		struct model model = make_model(make_scratch_path(), backwards);
		const char *index;

		check_model(model.directory, model.tensors, 4);
		index = write_index(model.directory, INDEX, WHOLE_MAP);
		check_model(index, model.tensors, 4);
		check_model(model.directory, model.tensors, 4);
		check_model(formatted("%s/", model.directory), model.tensors, 4);
		CHECK_EQ(tensors_info(open_tensors(index)).file_count, 2);
	}
}

TEST(shards, the_index_wins_over_a_name_in_two_shards_and_other_files_are_ignored)
{
	struct model model = make_model(make_scratch_path(), false);
	struct tensor second[] = { TENSOR("bias", "I64", 2), TENSOR("norm", "F32", 5) };
	const struct tensor *first = model.tensors;

	on_the_host_only();
	write_safetensors(inside(model.directory, SECOND), second, 2, NULL);
	write_safetensors(inside(model.directory, "consolidated.safetensors"),
			  &SCALAR("embed", "U8"), 1, NULL);
	write_text(model.directory, "broken.safetensors", "<html>");

	write_index(model.directory, INDEX, "`bias`:`" FIRST "`,`norm`:`" SECOND "`");
	check_model(model.directory, (struct tensor[]){ first[0], first[1], second[1] }, 3);
	write_index(model.directory, INDEX, "`bias`:`" SECOND "`,`embed`:`" FIRST "`");
	check_model(model.directory, (struct tensor[]){ first[0], second[0], second[1] }, 3);
	write_index(model.directory, INDEX, "`norm`:`" SECOND "`");
	check_model(model.directory, second, 2);
	write_index(model.directory, INDEX, "`norm`:`" SECOND "`,`embed`:`" FIRST "`");
	FAILS(try_open(&model.directory, 1), EBADMSG);
	MENTIONS("bias");
}

TEST(shards, an_index_is_known_by_content_and_may_name_files_further_down)
{
	struct model model = make_model(make_scratch_path(), false);
	struct tensor deep = SCALAR("deep", "F32");

	on_the_host_only();
	check_model(write_index(model.directory, "map", WHOLE_MAP), model.tensors, 4);
	check_model(
		write_text(model.directory, "map", "\xef\xbb\xbf{`weight_map`:{" WHOLE_MAP "}}"),
		model.tensors, 4);
	check_model(write_text(model.directory, "map",
			       "\r\n {`weight_map`:{" WHOLE_MAP "},`more`:[1.5,{`a`:null}]}"),
		    model.tensors, 4);
	check_model(write_index(model.directory, "map",
				"`embed`:`.//" FIRST "`,`norm`:`" SECOND "`,`head`:`./" SECOND "`"),
		    model.tensors, 4);
	write_safetensors(inside(model.directory, "a..b/..c"), &deep, 1, NULL);
	check_model(write_index(model.directory, "map", "`deep`:`a..b/..c`"), &deep, 1);
}

TEST(shards, the_metadata_of_an_index_may_hold_any_number_that_python_writes)
{
	struct model model = make_model(make_scratch_path(), false);

	on_the_host_only();
	write_text(model.directory, INDEX,
		   "{`metadata`:{`a`:NaN,`b`:[Infinity,-Infinity,-1],`c`:1e999,"
		   "`d`:99999999999999999999},`weight_map`:{`norm`:`" SECOND "`}}");
	check_model(model.directory, model.tensors + 2, 2);
}

TEST(shards, a_path_may_be_relative)
{
	struct model model = make_model(make_scratch_path(), false);

	on_the_host_only();
	write_index(model.directory, INDEX, WHOLE_MAP);
	CHECK_EQ(chdir(model.directory), 0);
	CHECK_EQ(index_of(open_tensors(INDEX), "head"), 3);
	CHECK_EQ(index_of(open_tensors("."), "head"), 3);
}

/* Each file that lies outside is there, and sound. */
TEST(shards, an_index_that_leaves_its_directory_is_refused)
{
	struct model model = make_model(make_scratch_path(), false);
	const char *below = inside(model.directory, "below");
	const char *const escapes[] = { "../" FIRST,   "sub/../../" FIRST,
					"./../" FIRST, "\\u002e\\u002e\\/" FIRST,
					"..",	       model.tensors[0].path };

	on_the_host_only();
	write_text(below, "sub/file", "");
	for (size_t i = 0; i < COUNT(escapes); i++) {
		note_case("%s", escapes[i]);
		CHECK_REFUSED(write_index(below, INDEX, formatted("`embed`:`%s`", escapes[i])),
			      EBADMSG, "outside");
	}
}

TEST(shards, a_damaged_or_stale_index_is_refused_with_the_file_and_the_cause)
{
	static const struct {
		const char *text;
		int errnum;
		const char *file, *cause;
	} cases[] = {
		{ "{`weight_map`:{`bias`:`" FIRST "`,`embed`:`gone.safetensors`}}", ENOENT, INDEX,
		  "gone.safetensors" },
		{ "{`weight_map`:{" WHOLE_MAP ",`lost`:`" FIRST "`}}", EBADMSG, FIRST, "lost" },
		{ "{`weight_map`:{`bias`:`" FIRST "`,`embed`:`" SECOND "`}}", EBADMSG, SECOND,
		  "embed" },
		{ "{`weight_map`:{" WHOLE_MAP ",`bias`:`" SECOND "`}}", EBADMSG, INDEX, "bias" },
		{ "{`weight_map`:{`embed`:`pointer`}}", EBADMSG, "pointer", "Git LFS" },
		{ "{`weight_map`:{`embed`:`" INDEX "`}}", EBADMSG, INDEX, "" },
		{ "{`weight_map`:{`embed`:`" FIRST "\\u0000`}}", EBADMSG, INDEX, "" },
		{ "{`weight_map`:{`embed`:``}}", EBADMSG, INDEX, "embed" },
		{ "{`weight_map`:{`embed`:1}}", EBADMSG, INDEX, "embed" },
		{ "{`weight_map`:[`" FIRST "`]}", EBADMSG, INDEX, "weight_map" },
		{ "{`weight_map`:{}}", EBADMSG, INDEX, "empty" },
		{ "{`metadata`:{}}", EBADMSG, INDEX, "weight_map" },
		{ "{`weight_map`:{" WHOLE_MAP "}} x", EBADMSG, INDEX, "JSON" },
	};
	struct model model = make_model(make_scratch_path(), false);

	on_the_host_only();
	write_text(model.directory, "pointer", "version https://git-lfs.github.com/spec/v1\n");
	for (size_t i = 0; i < COUNT(cases); i++) {
		note_case("%s", cases[i].text);
		write_text(model.directory, INDEX, cases[i].text);
		FAILS(try_open(&model.directory, 1), cases[i].errnum);
		MENTIONS(cases[i].file);
		MENTIONS(cases[i].cause);
	}
}

/* Each step adds what takes precedence over all before it. */
TEST(directory, safetensors_come_before_gguf_then_npy_then_any_known_content)
{
	struct tensor two[] = { TENSOR("a", "F32", 2), TENSOR("b", "I8", 3) };
	const char *directory = make_scratch_path();

	on_the_host_only();
	CHECK_EQ(mkdir(directory, 0700), 0);
	CHECK_REFUSED(directory, ENOENT, "tensor");
	write_text(directory, "config.json", "{`n_layer`:12}");
	write_text(directory, "README.md", "# A model\n");
	write_safetensors(inside(directory, "onnx/model.safetensors"), two, 2, NULL);
	write_text(directory, "old.safetensors/README.md", "");
	write_index(directory, "model_state.pdparams.index.json", "`a`:`model_state.pdparams`");
	CHECK_EQ(mkfifo(inside(directory, "pipe"), 0600), 0);
	CHECK_REFUSED(directory, ENOENT, "tensor");

	write_safetensors(inside(directory, "y"), &two[1], 1, NULL);
	write_safetensors(inside(directory, "x"), &two[0], 1, NULL);
	check_model(directory, two, 2);
	write_npy(inside(directory, "b.npy"), &two[1]);
	write_npy(inside(directory, "a.npy"), &two[0]);
	check_model(directory, two, 2);
	write_gguf(inside(directory, "model.gguf"), begin_gguf(3, false), two, 2);
	check_model(directory, two, 2);
	write_safetensors(inside(directory, "model.safetensors"), two, 2, NULL);
	check_model(directory, two, 2);
	write_index(directory, "pytorch_model.bin.index.json", "`a`:`pytorch_model.bin`");
	write_text(directory, "model_index.json", "{`unet`:[`diffusers`,`UNet`]}");
	check_model(directory, two, 2);
}

/* Moves a file of the snapshot to the blobs, and leaves a link. */
static void make_a_link(const char *cache, const char *path, const char *hash)
{
	const char *blob = write_blob(formatted("%s/blobs/%s", cache, hash), read_blob(path));

	CHECK(access(blob, R_OK) == 0 && unlink(path) == 0);
	CHECK_EQ(symlink(formatted("../../blobs/%s", hash), path), 0);
}

TEST(directory, links_of_the_cache_lead_to_blobs_and_shards_are_found_beside_the_link)
{
	const char *cache = make_named_path("models--someone--tiny");
	struct model model = make_model(inside(cache, "snapshots/" COMMIT), false);
	const char *index = write_index(model.directory, INDEX, WHOLE_MAP);
	struct tensor blob[] = { model.tensors[0], model.tensors[1] };

	on_the_host_only();
	make_a_link(cache, model.tensors[0].path, "f00d");
	make_a_link(cache, model.tensors[2].path, "beef");
	make_a_link(cache, index, "cafe");
	make_model(inside(cache, "snapshots/0000"), false);
	make_model(inside(cache, "snapshots/ffff"), false);
	check_model(index, model.tensors, 4);
	check_model(model.directory, model.tensors, 4);
	check_model(model.tensors[0].path, model.tensors, 2);
	CHECK_EQ(mkdir(inside(cache, "refs"), 0700), 0);
	CHECK_REFUSED(cache, EINVAL, "3 snapshots");
	CHECK_EQ(mkfifo(inside(cache, "refs/main"), 0600), 0);
	CHECK_REFUSED(cache, EBADMSG, "no snapshot");
	CHECK_EQ(unlink(inside(cache, "refs/main")), 0);
	write_text(cache, "refs/main", COMMIT);
	check_model(cache, model.tensors, 4);
	write_text(cache, "refs/main", COMMIT "\n");
	check_model(cache, model.tensors, 4);
	blob[0].path = blob[1].path = inside(cache, "blobs/f00d");
	check_model(blob[0].path, blob, 2);

	CHECK_EQ(unlink(blob[0].path), 0);
	FAILS(try_open(&cache, 1), ENOENT);
	MENTIONS(FIRST);
	/* With no index either, half a model must not pass for a whole one. */
	CHECK_EQ(unlink(index), 0);
	FAILS(try_open(&cache, 1), ENOENT);
	MENTIONS(FIRST);
}
