/* SPDX-License-Identifier: MIT */
/*
 * A scanner for the lists of numbers in an option's value. Each function that succeeds advances the
 * text past its token, and past the spaces before the token.
 */
#ifndef COMMON_ARRAY_LIST_SCANNER_H
#define COMMON_ARRAY_LIST_SCANNER_H

#include <stdbool.h>
#include <stdint.h>

bool take_word(const char **text, const char *word);

/* A number that is too large becomes the largest one, which no shape has room for. */
bool take_integer(const char **text, int64_t *number);

/* Takes a comma, or the end of the text. As in Python, a comma may follow the last item. */
bool take_separator(const char **text);

bool at_end(const char *text);

#endif
