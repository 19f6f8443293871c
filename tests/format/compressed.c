/* SPDX-License-Identifier: MIT */
/* Files of gzip and zstd, and compressed archives of NumPy's. */
#include "support/tensor/compressed.h"

#include "support/harness/scope.h"
#include "support/tensor/catalogue.h"

#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* The decoder reads and writes a mebibyte at a time. */
#define SEVERAL_BLOCKS (2 * MIB + 77)

static put_stream *const methods[] = { put_gzip, put_zstd };

static int try_decompress(const struct blob *stored, struct pinstage_file **contents)
{
	struct pinstage_file *file =
		open_file(write_blob(make_scratch_path(), stored), PINSTAGE_FILE_IMMUTABLE);
	int err = pinstage_file_decompress(file, contents);

	if (!err)
		own_file(*contents);
	return err;
}

static void check_contents(const struct setup *setup, struct pinstage_file *file,
			   const struct blob *expected)
{
	struct pinstage_extent all =
		range(file, 0, make_guarded_buffer(expected->size), 0, expected->size);

	CHECK_EQ(file_info(file).bytes, expected->size);
	OK(try_load(setup, &all, 1));
	CHECK_BUFFER(all.buffer, 0, expected->bytes, expected->size);
}

TEST(compressed, the_contents_of_all_members_or_frames_load)
{
	static const uint64_t sizes[] = { 0, 1, 300 * KIB, 3 * MIB / 2, SEVERAL_BLOCKS };
	struct setup setup = make_setup(SMALL_QUEUE);
	struct pinstage_file *file;

	for (size_t i = 0; i < COUNT(sizes) * COUNT(methods); i++) {
		const struct blob *contents = make_random_blob(sizes[i / COUNT(methods)]);

		note_case("%zu", i);
		OK(try_decompress(compress_blob(methods[i % COUNT(methods)], contents), &file));
		check_contents(&setup, file, contents);
	}
}

TEST(compressed, padding_and_skipped_frames_are_passed_over_and_other_bytes_are_refused)
{
	struct blob *gzip = make_blob(""), *zstd = make_blob("");
	struct setup setup = make_setup(ONE_LANE);
	struct pinstage_file *file;

	on_the_host_only();
	for (int i = 0; i < 2; i++) {
		put_gzip(gzip, "ab", 2);
		PUT(gzip, "\0\0\0");
		PUT(zstd, "\x53\x2a\x4d\x18\2\0\0\0??");
		put_zstd(zstd, "ab", 2);
	}
	for (int i = 0; i < 2; i++) {
		struct blob *stored = i ? gzip : zstd;

		OK(try_decompress(stored, &file));
		check_contents(&setup, file, make_blob("abab"));
		put_text(stored, "and some more bytes");
		FAILS(try_decompress(stored, &file), EBADMSG);
	}
	FAILS(try_decompress(make_blob("plain text"), &file), EBADMSG);
	MENTIONS("neither gzip nor zstd");
}

TEST(compressed, a_gzip_header_may_lie_across_two_reads)
{
	struct setup setup = make_setup(ONE_LANE);
	struct blob *second = make_blob("");
	struct pinstage_file *file;

	on_the_host_only();
	put_gzip(second, "b", 1);
	second->bytes[3] = 0x1c; /* It has an extra field, a name and a comment. */
	for (uint64_t before = 1; before < 24; before += 3) {
		size_t scope = scope_open();
		struct blob *stored = make_blob("");

		put_gzip(stored, "a", 1);
		put_bytes(stored, make_filled(0, MIB), MIB - before - stored->size);
		put_bytes(stored, second->bytes, 10);
		PUT(stored, "\4\0XY\0\0name\0no\0");
		put_bytes(stored, second->bytes + 10, second->size - 10);
		note_case("%d bytes before the end of a read", (int)before);
		OK(try_decompress(stored, &file));
		check_contents(&setup, file, make_blob("ab"));
		scope_close(scope);
	}
}

TEST(compressed, every_cut_is_an_error_and_no_changed_byte_gives_other_contents)
{
	const struct blob *contents = make_blob("a line, a line, another line, and a last line");
	struct setup setup = make_setup(ONE_LANE);
	struct pinstage_file *file;

	on_the_host_only();
	for (size_t method = 0; method < COUNT(methods); method++) {
		struct blob *stored = make_blob("");

		methods[method](stored, contents->bytes, contents->size);
		for (uint64_t at = 4; at < stored->size; at++) {
			size_t scope = scope_open();

			note_case("method %zu at %d", method, (int)at);
			FAILS(try_decompress(&(struct blob){ stored->bytes, at, 0 }, &file),
			      ENODATA);
			stored->bytes[at] ^= 0x10;
			if (!try_decompress(stored, &file))
				check_contents(&setup, file, contents);
			stored->bytes[at] ^= 0x10;
			scope_close(scope);
		}
	}
}

TEST(compressed, tensor_files_are_known_within_and_sliced)
{
	struct tensor tensor = TENSOR("w", "F32", 300, 301);
	struct setup setup = make_setup(SMALL_QUEUE);

	for (size_t i = 0; i < 2 * COUNT(methods); i++) {
		const char *path = make_named_path(i % 2 ? "w.npy.zst" : "w.npy.gz");
		struct pinstage_tensor_target column =
			TARGET(.slices = SLICES({ 7, 2, 200 }, { 5, 1, 1 }),
			       .buffer = make_guarded_buffer(8));
		struct pinstage_tensors *tensors;

		tensor.flags = 0;
		if (i < COUNT(methods))
			write_npy(path, &tensor);
		else
			write_safetensors(path, &tensor, 1, NULL);
		write_blob(path, compress_blob(methods[i % 2], read_blob(path)));
		tensor.flags = PINSTAGE_TENSOR_DECOMPRESSED;
		tensors = open_tensors(path);
		check_loads(&setup, tensors, &tensor, 1);
		OK(try_tensor_load(&setup, tensors, &column, 1));
		CHECK_BUFFER(column.buffer, 4, tensor.bytes + sizeof(float) * (207 * 301 + 5), 4);
		FAILS(pinstage_tensors_store(setup.queue, tensors, &column, NULL), ENOTSUP);
		CHECK_EQ(truncate(path, 20), 0);
		FAILS(try_tensor_load(&setup, tensors, &column, 1), ESTALE);
	}
}

TEST(compressed, other_contents_are_refused_by_their_start)
{
	struct blob *page = make_blob("<html>");
	struct blob *stored;

	on_the_host_only();
	put_repeated(page, "<p>", MIB);
	stored = compress_blob(put_gzip, page);
	stored->size -= 9;
	CHECK_REFUSED(write_blob(make_scratch_path(), stored), EBADMSG, "HTML");
}

TEST(compressed, a_safetensors_header_whose_length_is_the_magic_of_gzip_is_not_decompressed)
{
	const char *header = json_text("{`w`:{`dtype`:`U8`,`shape`:[1],`data_offsets`:[0,1]}}");
	struct blob *padded = make_blob(header);
	const char *path;

	on_the_host_only();
	put_repeated(padded, " ", 0x088b1f - strlen(header));
	path = write_blob(make_scratch_path(), frame_safetensors(padded->bytes, 1));
	CHECK_EQ(tensor_info(open_tensors(path), 0).flags, 0);
}

static void check_raw(const char *path, uint64_t flags, uint64_t offset, const char *expected)
{
	struct pinstage_raw_array array = SIZED(pinstage_raw_array, .flags = flags, .dtype = "U8",
						.rank = 1, .shape = NUMBERS(3), .offset = offset);
	struct pinstage_tensor_target target = TARGET(.buffer = make_guarded_buffer(3));
	struct setup setup = make_setup(ONE_LANE);
	struct pinstage_tensors *tensors;

	OK(pinstage_tensors_open_raw(path, &array, NULL, &tensors));
	OK(try_tensor_load(&setup, own_tensors(tensors), &target, 1));
	CHECK_BUFFER(target.buffer, 0, expected, 3);
}

TEST(compressed, a_caller_who_asks_for_bytes_or_gives_an_offset_gets_what_is_stored)
{
	struct setup setup = make_setup(ONE_LANE);

	on_the_host_only();
	for (size_t method = 0; method < COUNT(methods); method++) {
		const struct blob *stored = compress_blob(methods[method], make_blob("abcdef"));
		const char *path = write_blob(make_scratch_path(), stored);

		check_contents(&setup, open_file(path, 0), stored);
		check_raw(path, PINSTAGE_RAW_AT_OFFSET, 0, stored->bytes);
		check_raw(path, 0, 2, stored->bytes + 2);
		check_raw(path, 0, 0, "abc");
		check_raw(path, PINSTAGE_RAW_DECOMPRESS, 2, "cde");
	}
}

TEST(compressed, contents_above_the_limit_of_a_file_are_an_error_and_no_signal)
{
	const char *path = write_blob(make_scratch_path(),
				      compress_blob(put_zstd, make_random_blob(SEVERAL_BLOCKS)));
	struct pinstage_file *file = open_file(path, 0), *contents;
	struct rlimit before;
	int err;

	on_the_host_only();
	CHECK_EQ(getrlimit(RLIMIT_FSIZE, &before), 0);
	CHECK_EQ(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ MIB, before.rlim_max }), 0);
	err = pinstage_file_decompress(file, &contents);
	CHECK_EQ(setrlimit(RLIMIT_FSIZE, &before), 0);
	FAILS(err, EFBIG);
	MENTIONS("temporary file");
}

static int is_always_interrupted(void *context)
{
	(void)context;
	return 1;
}

TEST(compressed, a_long_decoding_can_be_interrupted)
{
	const struct blob *stored = compress_blob(put_gzip, make_random_blob(SEVERAL_BLOCKS));
	struct pinstage_file *contents;

	on_the_host_only();
	pinstage_set_interrupt(is_always_interrupted, NULL);
	FAILS(try_decompress(stored, &contents), EINTR);
}

/* The second array is stored, and the others are deflated. Gives the first stream's offset. */
static uint64_t write_archive(const char *path, struct tensor arrays[3], bool zip64)
{
	struct zip *zip = begin_zip(zip64);
	uint64_t contents = 0, offsets[3];

	for (int i = 0; i < 3; i++) {
		const struct blob *npy = read_blob(write_npy(make_scratch_path(), &arrays[i]));

		offsets[i] = (i == 1 ? zip_member : zip_deflated_member)(
			zip, formatted("%s.npy", arrays[i].name), npy);
		arrays[i].offset += contents;
		arrays[i].path = path;
		arrays[i].flags = PINSTAGE_TENSOR_DECOMPRESSED;
		contents += npy->size;
	}
	write_blob(path, end_zip(zip));
	return offsets[0];
}

TEST(compressed, the_members_of_an_archive_load_on_many_lanes)
{
	struct setup setup = make_setup(SMALL_QUEUE);

	for (int zip64 = 0; zip64 < 2; zip64++) {
		struct tensor arrays[] = { TENSOR("a", "U8", SEVERAL_BLOCKS), TENSOR("b", "F32", 5),
					   TENSOR("c", "I16", 3, 4) };
		const char *path = make_scratch_path();

		write_archive(path, arrays, zip64);
		check_loads(&setup, open_tensors(path), arrays, COUNT(arrays));
	}
}

TEST(compressed, a_damaged_member_gives_none_of_its_bytes_and_the_others_load)
{
	struct tensor arrays[] = { TENSOR("a", "U8", SEVERAL_BLOCKS), TENSOR("b", "U8", 5),
				   TENSOR("c", "U8", 4) };
	struct pinstage_tensor_target first =
		TARGET(.slices = SLICES({ 0, 4, 1 }), .buffer = make_guarded_buffer(4));
	const char *path = make_scratch_path();
	uint64_t stream = write_archive(path, arrays, false);
	struct setup setup = make_setup(SMALL_QUEUE);
	struct blob *archive = read_blob(path);
	struct pinstage_tensors *tensors;

	archive->bytes[stream + SEVERAL_BLOCKS - 9] ^= 1;
	tensors = open_tensors(write_blob(path, archive));
	for (int attempt = 0; attempt < 2; attempt++) {
		FAILS(try_tensor_load(&setup, tensors, &first, 1), EBADMSG);
		MENTIONS("member 'a.npy'");
		CHECK_FILLED(first.buffer, 0, GUARD, 4);
	}
	first.index = 2;
	OK(try_tensor_load(&setup, tensors, &first, 1));
	CHECK_BUFFER(first.buffer, 0, arrays[2].bytes, 4);
}

TEST(compressed, a_member_of_another_size_than_its_entry_says_is_refused)
{
	static const uint64_t claims[] = { 200, 300, UINT32_MAX - 1 };
	struct pinstage_tensor_target target = TARGET(.buffer = make_guarded_buffer(1));
	struct setup setup = make_setup(ONE_LANE);
	struct tensor array = TENSOR("a", "U8", 1);
	struct blob *npy = read_blob(write_npy(make_scratch_path(), &array));

	on_the_host_only();
	put_repeated(npy, "x", 250 - npy->size);
	for (size_t i = 0; i < COUNT(claims); i++) {
		struct zip *zip = begin_zip(false);
		const char *path;

		zip_deflated_member(zip, "a.npy", npy);
		set_number(zip->directory, 24, claims[i], 4, false);
		path = write_blob(make_scratch_path(), end_zip(zip));
		if (claims[i] > MIB)
			CHECK_REFUSED(path, EBADMSG, "'a.npy': it does not have");
		else
			FAILS(try_tensor_load(&setup, open_tensors(path), &target, 1), EBADMSG);
		MENTIONS_NUMBER(claims[i]);
	}
}
