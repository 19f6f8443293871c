/* SPDX-License-Identifier: MIT */
/* What the targets of libFuzzer share. A failed check aborts. */
#ifndef TESTS_FUZZ_FUZZ_H
#define TESTS_FUZZ_FUZZ_H

#include <pinstage.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdnoreturn.h>

#define REQUIRE(condition) ((condition) ? (void)0 : broken(__FILE__, __LINE__, #condition))
noreturn void broken(const char *file, int line, const char *condition);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* An error is a documented one, and has a message of one line. */
void check_refusal(int err);

/* Whether a zstd frame in the data may rightly take more memory than tests/fuzz/run allows. */
bool asks_for_large_window(const uint8_t *data, size_t size);

/* The queue is on the host, and lasts as long as the process. The caller releases the buffer. */
struct pinstage_queue *the_queue(void);
struct pinstage_buffer *wrap_memory(void *memory, uint64_t size);

/* Opens a path. That fails in a documented way, or gives a catalogue that is true to its files. */
void examine(const char *path);

/* The same for a file that holds the one and then the other. */
void examine_bytes(const void *start, size_t start_size, const void *rest, size_t rest_size);

/*
 * Puts the length of the header in front, which mutations would seldom get right. In the input a
 * NUL ends the header, and is left out of the file.
 */
void examine_framed(const void *magic, size_t magic_size, size_t length_bytes, const uint8_t *data,
		    size_t size);

#endif
