/* SPDX-License-Identifier: MIT */
/*
 * Text from files, which stays text whatever it holds. Controls, marks that reorder or break a
 * line, and bytes that are not UTF-8 are never printed as they are.
 */
#ifndef COMMON_PRINTABLE_H
#define COMMON_PRINTABLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

/* Replaces each unsafe character with one '?', in place. */
char *make_printable(char *text);

/* Prints the text as make_printable() leaves it, cut to "most" characters that end in "...". */
void print_text(const char *text, size_t length, size_t most, FILE *stream);

size_t count_characters(const char *text, size_t length);

bool is_utf8(const char *text, size_t length);

/* Returns whether the text is valid UTF-8 without a NUL. */
bool is_plain_utf8(const char *text, size_t length);

/* Prints a quoted string. A parser gets the same text, but U+FFFD for each invalid byte. */
void print_json_string(const char *text, size_t length, FILE *stream);

/* Prints text that is valid JSON already, on one line and with the same meaning. */
void print_json_source(const char *source, size_t length, FILE *stream);

#endif
