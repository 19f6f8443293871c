/* SPDX-License-Identifier: MIT */
/* Tensors that are saved as shards with an index. */
#include "support/fault/inject.h"
#include "support/files/file_set.h"
#include "support/memory/pool.h"
#include "support/tensor/catalogue.h"

#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#define TENSOR_BYTES UINT64_C(5000)

/* Each tensor is a row of one buffer. */
struct model {
	const uint8_t *bytes;
	struct pinstage_tensor_source *sources;
	uint64_t count;
};

static struct model make_model(uint64_t count)
{
	static const uint64_t shape[] = { TENSOR_BYTES };
	struct model model = { make_random(count * TENSOR_BYTES),
			       own_memory(count * sizeof(*model.sources)), count };
	struct pinstage_buffer *buffer = make_buffer_holding(model.bytes, count * TENSOR_BYTES);

	for (uint64_t i = 0; i < count; i++)
		model.sources[i] =
			SOURCE(.name = formatted("t%u", (unsigned)i), .dtype = "U8", .rank = 1,
			       .shape = shape, .buffer = buffer, .offset = i * TENSOR_BYTES);
	return model;
}

static int try_start(const struct setup *setup, const char *path, const struct model *model,
		     uint64_t max_shard_bytes, struct pinstage_shards **shards)
{
	return pinstage_shards_save(setup->queue, path, model->sources, model->count,
				    STRINGS("format", "pt", NULL), max_shard_bytes, &setup->options,
				    shards);
}

static int try_save_shards(const struct setup *setup, const char *path, const struct model *model,
			   uint64_t max_shard_bytes)
{
	struct pinstage_shards *shards = NULL;
	int err = try_start(setup, path, model, max_shard_bytes, &shards);

	if (!err)
		err = pinstage_shards_commit(shards, PINSTAGE_FOREVER);
	pinstage_shards_release(shards);
	return err;
}

/* Opens the path's directory, as a reader would. */
static bool holds(const char *path, const struct model *model)
{
	size_t scope = scope_open();
	struct pinstage_tensors *tensors = open_tensors(path_beside(path, ""));
	bool same = tensors_info(tensors).count == model->count;

	for (uint64_t i = 0; same && i < model->count; i++) {
		struct pinstage_tensor_info info =
			tensor_info(tensors, index_of(tensors, model->sources[i].name));
		const struct blob *file = read_blob(tensors_info(tensors).files[info.file]);

		same = memcmp(file->bytes + info.offset, model->bytes + i * TENSOR_BYTES,
			      TENSOR_BYTES) == 0;
	}
	scope_close(scope);
	return same;
}

TEST(save_shards, the_index_names_full_shards_and_the_sources_may_change_before_the_commit)
{
	const char *path = make_named_path("model.safetensors");
	struct setup setup = make_setup(SMALL_QUEUE);
	struct model model = make_model(3);
	struct pinstage_shards *shards;

	OK(try_save_shards(&setup, path, &model, 2 * TENSOR_BYTES));
	CHECK_TEXT(read_blob(formatted("%s.index.json", path))->bytes,
		   json_text("{\n  `metadata`: {\n    `total_size`: 15000\n  },\n"
			     "  `weight_map`: {\n"
			     "    `t0`: `model-00001-of-00002.safetensors`,\n"
			     "    `t1`: `model-00001-of-00002.safetensors`,\n"
			     "    `t2`: `model-00002-of-00002.safetensors`\n  }\n}\n"));
	CHECK(holds(path, &model));

	model = make_model(2);
	setup.options.pool = make_pool(4 * MIB, 0);
	OK(try_start(&setup, path, &model, 1, &shards));
	OK(pinstage_shards_wait_reusable(shards, WAIT_LIMIT));
	fill_buffer(model.sources->buffer, 0, 0, 2 * TENSOR_BYTES);
	for (int again = 0; again < 2; again++)
		OK(pinstage_shards_commit(shards, WAIT_LIMIT));
	OK(pinstage_shards_wait_reusable(shards, 0));
	pinstage_shards_release(shards);
	CHECK(holds(path, &model));
}

TEST(save_shards, any_layout_replaces_any_other_and_leaves_only_strangers_beside_it)
{
	static const int counts[] = { 1, 3, 3, 3, 2, 1, 1, 130 };
	const char *path = make_named_path("m[o]del*.safetensors");
	const char *stranger = path_beside(path, "model-00001-of-00003.safetensors.txt");
	struct setup setup = make_setup(SMALL_QUEUE);

	on_the_host_only();
	write_old_file(stranger);
	for (size_t i = 0; i < COUNT(counts); i++) {
		struct model model = make_model((uint64_t)counts[i]);

		note_case("save %zu", i);
		OK(try_save_shards(&setup, path, &model, TENSOR_BYTES));
		CHECK(holds(path, &model));
		CHECK_EQ(count_beside(stranger), counts[i] + (counts[i] > 1));
	}
	CHECK_OLD_FILE(stranger);
}

TEST(save_shards, a_save_whose_name_adds_a_date_or_a_step_keeps_its_shards)
{
	const char *path = make_named_path("model.safetensors");
	struct setup setup = make_setup(SMALL_QUEUE);
	struct model model = make_model(2);

	on_the_host_only();
	OK(try_save_shards(&setup, path_beside(path, "model-00010000.safetensors"), &model, 1));
	for (int again = 0; again < 3; again++)
		OK(try_save_shards(&setup, path, &model, 1));
	FAILS(try_save_shards(&setup, path_beside(path, "model-pinstage-00010000.safetensors"),
			      &model, 1),
	      EINVAL);
	CHECK(read_blob(path_beside(path, "model-00010000-00001-of-00002.safetensors")));
	CHECK_EQ(count_beside(path), 6);
}

static atomic_bool sync_held;

static int hold_sync(enum file_step step)
{
	EVENTUALLY(step != STEP_SYNC || !sync_held);
	return 0;
}

static void fill_the_disk(struct io_request *request)
{
	request->error = request->number > 1 ? ENOSPC : 0;
}

TEST(save_shards, a_refusal_a_full_disk_or_a_release_leaves_the_old_shards_alone)
{
	const char *path = make_named_path("model.safetensors");
	struct model old = make_model(2), model = make_model(3);
	struct setup setup = make_setup(ONE_LANE);
	struct pinstage_shards *shards;

	OK(try_save_shards(&setup, path, &old, 1));
	FAILS(try_save_shards(&setup, path, &model, 0), EINVAL);
	FAILS(try_save_shards(&setup, path_beside(path, "model.bin"), &model, 1), EINVAL);
	FAILS(try_save_shards(&setup, path_beside(path, "no/model.safetensors"), &model, 1),
	      ENOENT);
	model.sources[2].name = "t0";
	FAILS(try_save_shards(&setup, path, &model, 1), EINVAL);
	MENTIONS("twice");
	model.sources[2].name = "t2";
	model.sources[2].dtype = "Q4_K";
	FAILS(try_save_shards(&setup, path, &model, 1), EINVAL);
	MENTIONS("Q4_K");
	model.sources[2].dtype = "U8";

	sync_held = true;
	intercept_steps(hold_sync);
	OK(try_start(&setup, path, &model, 1, &shards));
	FAILS(pinstage_shards_commit(shards, A_WHILE), ETIMEDOUT);
	sync_held = false;
	pinstage_shards_release(shards);

	intercept_io(fill_the_disk);
	FAILS(try_save_shards(&setup, path, &model, 1), ENOSPC);
	intercept_io(NULL);
	CHECK(holds(path, &old));
	CHECK_EQ(count_beside(path), 3);
}

static size_t fatal_step;

static int die_at_step(enum file_step step)
{
	(void)step;
	if (strlen(steps_seen()) == fatal_step)
		raise(SIGKILL);
	return 0;
}

/* Objects do not cross fork(), so the child makes its own. Returns whether it has finished. */
static bool save_until_killed(const char *path, struct model model, uint64_t max_shard_bytes)
{
	pid_t child = fork();
	int status;

	if (!child) {
		struct pinstage_device *host = open_device("host");
		struct setup setup = make_setup_on(host, SMALLEST_QUEUE);
		struct pinstage_buffer *buffer;

		OK(pinstage_buffer_wrap_host(host, (void *)model.bytes, model.count * TENSOR_BYTES,
					     &buffer));
		for (uint64_t i = 0; i < model.count; i++)
			model.sources[i].buffer = buffer;
		intercept_steps(die_at_step);
		_exit(try_save_shards(&setup, path, &model, max_shard_bytes) != 0);
	}
	CHECK_EQ(waitpid(child, &status, 0), child);
	CHECK(!status || (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL));
	return !status;
}

TEST(save_shards, a_kill_at_any_step_leaves_the_old_tensors_or_the_new_ones)
{
	static const uint64_t limits[][2] = { { 1, 1 }, { MIB, 1 }, { 1, MIB } };
	struct setup setup = make_setup(SMALLEST_QUEUE);
	struct model old = make_model(2), model = make_model(2);

	on_the_host_only();
	for (size_t i = 0; i < COUNT(limits); i++) {
		const char *path = make_named_path("model.safetensors");
		bool finished = false;

		for (fatal_step = 1; !finished; fatal_step++) {
			note_case("limits %zu, step %zu", i, fatal_step);
			OK(try_save_shards(&setup, path, &old, limits[i][0]));
			CHECK_EQ(count_entries(path_beside(path, "")), limits[i][0] == 1 ? 3 : 1);
			pause_a_while(); /* A reader tells old files from new ones by their times.
					  */
			finished = save_until_killed(path, model, limits[i][1]);
			CHECK(holds(path, &model) || (!finished && holds(path, &old)));
		}
		CHECK(fatal_step > 5);
	}
}
