/* SPDX-License-Identifier: MIT */
/* PyTorch's files when they are damaged, or built to exhaust memory or time. */
#include "support/tensor/archive.h"
#include "support/tensor/catalogue.h"

#include <string.h>
#include <sys/resource.h>

#define BYTES(text) text, sizeof(text) - 1

static const struct torch_view vector = { "FloatStorage", "0", 4, 0, 1, { 4 }, { 1 } };

static const char *write_archive(const struct blob *pickle)
{
	return write_blob(make_scratch_path(),
			  end_zip(begin_torch_zip(pickle, make_random_blob(16))));
}

TEST(bad_pytorch, a_view_that_does_not_fit_its_storage_is_refused_by_name)
{
	static const struct {
		struct torch_view view;
		int errnum;
		const char *cause;
	} cases[] = {
		{ { "FloatStorage", "0", 4, 0, 1, { 5 }, { 1 } }, EBADMSG, "leaves its storage" },
		{ { "FloatStorage", "0", 4, 1, 1, { 4 }, { 1 } }, EBADMSG, "leaves its storage" },
		{ { "FloatStorage", "0", 4, 0, 1, { 2 }, { 4 } }, EBADMSG, "leaves its storage" },
		{ { "FloatStorage", "0", 4, 4, 0, { 0 }, { 0 } }, EBADMSG, "leaves its storage" },
		{ { "FloatStorage", "0", 4, INT64_C(1) << 62, 1, { 1 }, { 1 } },
		  EBADMSG,
		  "leaves" },
		{ { "FloatStorage", "0", 4, 0, 1, { 5 }, { INT64_C(1) << 62 } },
		  EBADMSG,
		  "leaves" },
		{ { "FloatStorage", "0", 4, 0, 2, { INT64_MAX, 2 }, { 0, 0 } },
		  EBADMSG,
		  "overflows" },
		{ { "FloatStorage", "0", 4, 3, 1, { 4 }, { -1 } }, EBADMSG, "strides" },
		{ { "FloatStorage", "0", 4, -1, 1, { 4 }, { 1 } }, EBADMSG, "offset" },
		{ { "FloatStorage", "0", 5, 0, 1, { 5 }, { 1 } }, EBADMSG, "has 16 bytes" },
		{ { "FloatStorage", "0", -4, 0, 1, { 4 }, { 1 } }, EBADMSG, "size" },
		{ { "FloatStorage", "1", 4, 0, 1, { 4 }, { 1 } }, EBADMSG, "'1' is missing" },
		{ { "NewStorage", "0", 4, 0, 1, { 4 }, { 1 } }, ENOTSUP, "not known" },
	};

	on_the_host_only();
	for (size_t i = 0; i < COUNT(cases); i++) {
		note_case("view %zu", i);
		CHECK_REFUSED(write_archive(pickle_one_view("lm.head", &cases[i].view)),
			      cases[i].errnum, cases[i].cause);
		MENTIONS("'lm.head'");
	}
}

TEST(bad_pytorch, a_pickle_that_is_malformed_is_refused_with_the_cause)
{
	static const struct {
		const char *bytes;
		size_t size;
		int errnum;
		const char *cause;
	} cases[] = {
		{ BYTES(""), EBADMSG, "ends too soon" },
		{ BYTES("}"), EBADMSG, "ends too soon" },
		{ BYTES("\x8d\xff\xff\xff\xff\xff\xff\xff\xff."), EBADMSG, "ends too soon" },
		{ BYTES("cos\nsystem"), EBADMSG, "ends too soon" },
		{ BYTES("."), EBADMSG, "operands" },
		{ BYTES("N(NR."), EBADMSG, "operands" },
		{ BYTES("]Ne."), EBADMSG, "operands" },
		{ BYTES("}(Nu."), EBADMSG, "no value" },
		{ BYTES("K\1Na."), EBADMSG, "cannot take" },
		{ BYTES("h\5."), EBADMSG, "not stored" },
		{ BYTES("Nr\xff\xff\xff\xff."), EBADMSG, "memo" },
		{ BYTES("Ix\n."), EBADMSG, "number" },
		{ BYTES("\xff."), EBADMSG, "opcode" },
		{ BYTES("ctorch._utils\n_rebuild_tensor_v2\n)R."), EBADMSG, "no storage" },
		{ BYTES("ctorch._utils\n_rebuild_tensor_v9\n)R."), ENOTSUP, "not known" },
	};

	on_the_host_only();
	for (size_t i = 0; i < COUNT(cases); i++) {
		struct blob *pickle = make_blob("");

		note_case("pickle %zu", i);
		put_bytes(pickle, cases[i].bytes, cases[i].size);
		CHECK_REFUSED(write_archive(pickle), cases[i].errnum, cases[i].cause);
	}
}

TEST(bad_pytorch, a_file_that_is_cut_anywhere_or_has_grown_is_refused)
{
	const struct blob *pickle = pickle_one_view("w", &vector), *storage = make_random_blob(16);
	struct blob *files[] = { end_zip(begin_torch_zip(pickle, storage)),
				 frame_torch_legacy(pickle, storage, 4) };
	const char *path = make_scratch_path();

	on_the_host_only();
	for (size_t i = 0; i < COUNT(files); i++) {
		for (uint64_t size = 15; size < files[i]->size; size += 7) {
			note_case("container %zu, cut at %zu", i, (size_t)size);
			CHECK_REFUSED(write_blob(path, &(struct blob){ files[i]->bytes, size, 0 }),
				      ENODATA, "download");
		}
		PUT(files[i], "more");
		CHECK_REFUSED(write_blob(path, files[i]), i ? EBADMSG : ENODATA,
			      i ? "no storage" : "directory");
	}
	CHECK_REFUSED(write_blob(path, frame_torch_legacy(pickle, storage, 3)), EBADMSG,
		      "another size");
}

/* Each case sets a number in the storage's local header, in its entry, or in the end record. */
TEST(bad_pytorch, an_archive_that_disagrees_with_itself_is_refused)
{
	static const struct {
		const char *record;
		uint64_t at, value;
		unsigned bytes;
		int errnum;
		const char *cause;
	} cases[] = {
		{ "PK\3\4", 0, 'Q', 1, EBADMSG, "not at offset" },
		{ "PK\3\4", 43, '1', 1, EBADMSG, "not at offset" },
		{ "PK\3\4", 28, 6, 2, EBADMSG, "runs into" },
		{ "PK\1\2", 8, 1, 2, ENOTSUP, "encrypted" },
		{ "PK\1\2", 10, 8, 2, ENOTSUP, "compressed" },
		{ "PK\1\2", 24, 17, 4, EBADMSG, "no valid entry" },
		{ "PK\1\2", 28, 99, 2, EBADMSG, "no valid entry" },
		{ "PK\1\2", 42, UINT32_MAX, 4, EBADMSG, "no valid entry" },
		{ "PK\1\2", 42, 0, 4, EBADMSG, "runs into" },
		{ "PK\1\2", 42, 9999, 4, EBADMSG, "runs into" },
		{ "PK\5\6", 10, 1, 2, EBADMSG, "more than the 1" },
		{ "PK\5\6", 10, 9999, 2, EBADMSG, "no room" },
		{ "PK\5\6", 16, 1, 4, EBADMSG, "not where" },
		{ "cuda", 0, 'C', 1, EBADMSG, "CRC" },
	};

	on_the_host_only();
	for (size_t i = 0; i < COUNT(cases); i++) {
		struct blob *file = end_zip(begin_torch_zip(pickle_one_view("w", &vector),
							    make_blob("0123456789abcdef")));
		uint64_t last = file->size - 4;

		note_case("damage %zu", i);
		while (memcmp(file->bytes + last, cases[i].record, 4) != 0)
			last--;
		set_number(file, last + cases[i].at, cases[i].value, cases[i].bytes, false);
		CHECK_REFUSED(write_blob(make_scratch_path(), file), cases[i].errnum,
			      cases[i].cause);
	}
}

TEST(bad_pytorch, a_member_that_leaves_the_tensors_in_doubt_is_refused)
{
	static const struct {
		const char *name;
		int errnum;
		const char *cause;
	} cases[] = {
		{ "archive/data/0", EBADMSG, "twice" },
		{ "other/data.pkl", ENOTSUP, "2 members" },
		{ "archive/byteorder", EBADMSG, "byte order" },
		{ "archive/constants/0", ENOTSUP, "TorchScript" },
	};

	on_the_host_only();
	for (size_t i = 0; i < COUNT(cases); i++) {
		struct zip *zip =
			begin_torch_zip(pickle_one_view("w", &vector), make_random_blob(16));

		note_case("%s", cases[i].name);
		zip_member(zip, cases[i].name, make_blob("middle"));
		CHECK_REFUSED(write_blob(make_scratch_path(), end_zip(zip)), cases[i].errnum,
			      cases[i].cause);
	}
}

static const char *write_wrapped(const char *wrapper, uint64_t times)
{
	struct blob *pickle = make_blob("");

	pickle_view(pickle, &vector);
	put_repeated(pickle, wrapper, times);
	PUT(pickle, ".");
	return write_archive(pickle);
}

TEST(bad_pytorch, nesting_and_expansion_are_bounded)
{
	on_the_host_only();
	CHECK_EQ(tensors_info(open_tensors(write_wrapped("\x85", 255))).count, 1);
	CHECK_REFUSED(write_wrapped("\x85", 256), EFBIG, "nested too deeply");
	CHECK_REFUSED(write_wrapped("\x85", 100000), EFBIG, "nested too deeply");
	CHECK_EQ(tensors_info(open_tensors(write_wrapped("2\x86", 10))).count, 1024);
	CHECK_REFUSED(write_wrapped("2\x86", 60), EFBIG, "expands");
}

/* Every tensor would have the long key in its name. */
static const char *write_long_names(void)
{
	struct blob *pickle = make_blob("}X");

	put_number(pickle, 4 * MIB, 4, false);
	put_repeated(pickle, "long", MIB);
	pickle_view(pickle, &vector);
	put_repeated(pickle, "2\x86", 20);
	PUT(pickle, "s.");
	return write_blob(make_scratch_path(), frame_torch_legacy(pickle, make_random_blob(16), 4));
}

TEST(bad_pytorch, a_pickle_that_is_built_to_exhaust_memory_is_refused_within_256_mebibytes)
{
	struct rusage before, after;

	on_the_host_only();
	CHECK_EQ(getrusage(RUSAGE_SELF, &before), 0);
	CHECK_REFUSED(write_long_names(), EFBIG, "expands");
	CHECK_REFUSED(write_wrapped("\x85\x85\x85\x85\x85\x85\x85\x85\x85\x85", MIB), EFBIG,
		      "192 MiB");
	CHECK_EQ(getrusage(RUSAGE_SELF, &after), 0);
	/* The sanitizer copies what is reallocated, and keeps what is freed. */
#ifndef __SANITIZE_ADDRESS__
	CHECK_LE((after.ru_maxrss - before.ru_maxrss) * KIB, 256 * MIB);
#endif
}
