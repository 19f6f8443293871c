/* SPDX-License-Identifier: MIT */
#include "support/loader/formats.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define BLOCK ((size_t)512)

static const uint64_t offsets[WORD_COUNT + 1] = { 0, 5, 5, 10, 12 };

static const char *write_file(const char *directory, const char *name, const void *data,
			      size_t size)
{
	char *path = own_memory(PATH_MAX);
	FILE *file;

	snprintf(path, PATH_MAX, "%s%s", directory, name);
	file = fopen(path, "we");
	CHECK(file && fwrite(data, 1, size, file) == size && fclose(file) == 0);
	return path;
}

static char *put_member(char *header, unsigned int number, const char *data, uint64_t length)
{
	unsigned int sum = 0;

	snprintf(header, 100, "%u.txt", number);
	snprintf(header + 124, 12, "%011o", (unsigned int)length);
	memset(header + 148, ' ', 8);
	for (size_t i = 0; i < BLOCK; i++)
		sum += (unsigned char)header[i];
	snprintf(header + 148, 8, "%06o", sum);
	memcpy(header + BLOCK, data, length);
	return header + (length ? 2 : 1) * BLOCK;
}

struct word_files make_word_files(void)
{
	char archive[(2 * WORD_COUNT + 2) * BLOCK] = "", *end = archive;
	char index[34 + 12 * WORD_COUNT] = "MMIDIDX\0\0\1\0\0\0\0\0\0\0\1\4";
	struct word_files files = { .prefix = make_scratch_path() };

	setenv("XDG_CACHE_HOME", "/dev/null", 1);
	for (size_t i = 0; i < WORD_COUNT; i++) {
		const char *word = &WORDS_JOINED[offsets[i]];
		uint64_t length = offsets[i + 1] - offsets[i];

		files.files[i] = write_file(make_scratch_path(), "", word, length);
		end = put_member(end, (unsigned int)i, word, length);
		index[34 + 4 * i] = (char)length;
		index[34 + 4 * WORD_COUNT + 8 * i] = (char)offsets[i];
	}
	files.shard = write_file(make_scratch_path(), "", archive, sizeof(archive));
	write_file(files.prefix, ".idx", index, sizeof(index));
	write_file(files.prefix, ".bin", WORDS_JOINED, strlen(WORDS_JOINED));
	return files;
}

int index_word_files(const struct word_files *files, struct pinstage_records **indexes)
{
	int err = pinstage_records_index_tar(&files->shard, 1, (const char *[]){ "txt" }, 1,
					     &indexes[FROM_TAR]);

	if (!err)
		err = pinstage_records_index_files(files->files, WORD_COUNT, &indexes[FROM_FILES]);
	return err ? err
		   : pinstage_records_index_megatron(&files->prefix, 1, &indexes[FROM_MEGATRON]);
}

int check_words(const struct pinstage_batch *batch)
{
	char arrived[sizeof(WORDS_JOINED) - 1];
	int err = 0;

	for (uint64_t i = 0; !err && i < FORMAT_COUNT; i++) {
		struct pinstage_batch_field_info info = field_info(batch, i);

		CHECK_BYTES(info.offsets, offsets, sizeof(offsets));
		err = pinstage_buffer_read(info.buffer, 0, arrived, sizeof(arrived), NULL);
		if (!err)
			CHECK_BYTES(arrived, WORDS_JOINED, sizeof(arrived));
	}
	return err;
}
