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

/* Puts one '?' for each of those, in place. */
char *make_printable(char *text);

/* Prints it that way, and ends it in "..." if it has more than so many characters. */
void print_text(const char *text, size_t length, size_t most, FILE *stream);

size_t count_characters(const char *text, size_t length);

bool is_utf8(const char *text, size_t length);

/* Valid UTF-8 without a NUL. */
bool is_plain_utf8(const char *text, size_t length);

/* With quotes. A parser gets the same text back, but for U+FFFD in place of each stray byte. */
void print_json_string(const char *text, size_t length, FILE *stream);

/* What is valid JSON already, on one line and with the same meaning. */
void print_json_source(const char *source, size_t length, FILE *stream);

#endif
