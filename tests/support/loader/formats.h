/* SPDX-License-Identifier: MIT */
/* Three small data sets that hold the same records, one in each format that can be indexed. */
#ifndef TESTS_SUPPORT_LOADER_FORMATS_H
#define TESTS_SUPPORT_LOADER_FORMATS_H

#include "support/loader/fixture.h"

#define WORD_COUNT 4
#define WORDS_JOINED "helloworld!!"

struct word_files {
	const char *shard; /* Its members have the extension "txt". */
	const char *files[WORD_COUNT];
	const char *prefix;
};

enum {
	FROM_TAR,
	FROM_FILES,
	FROM_MEGATRON,
	FORMAT_COUNT
};

/* The scope owns the files. The process is left without a cache of indexes. */
struct word_files make_word_files(void);

/* Makes an index in each format, up to the first error. The caller releases them. */
int index_word_files(const struct word_files *files, struct pinstage_records **indexes);

/* Checks that each of the batch's fields has all the words, and gives an error of reading one. */
int check_words(const struct pinstage_batch *batch);

#endif
