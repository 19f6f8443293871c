/* SPDX-License-Identifier: MIT */
/* Lists of numbers in an option's value. What is taken is passed over, with the spaces before it.
 */
#ifndef COMMON_ARRAY_LIST_SCANNER_H
#define COMMON_ARRAY_LIST_SCANNER_H

#include <stdbool.h>
#include <stdint.h>

bool take_word(const char **text, const char *word);

/* One that is too large becomes the largest, which no shape has room for. */
bool take_integer(const char **text, int64_t *number);

/* A comma, or the end. As in Python, the last item may have a comma too. */
bool take_separator(const char **text);

bool at_end(const char *text);

#endif
