/* SPDX-License-Identifier: MIT */
/* As much of Python's literals as the header of a .npy file uses. Spaces are passed over. */
#ifndef PS_FORMAT_NPY_PYTHON_LITERAL_H
#define PS_FORMAT_NPY_PYTHON_LITERAL_H

#include <stdbool.h>
#include <stdint.h>

/* Text that is yet to be read. Each function takes from its front, and is false if it cannot. */
struct ps_literal {
	const char *at, *end;
};

/* Also true for an empty word, which takes just the spaces. */
bool ps_literal_word(struct ps_literal *text, const char *word);

/* Gives what stands between the quotes, with any escapes as they are. */
bool ps_literal_string(struct ps_literal *text, struct ps_literal *content);

bool ps_literal_number(struct ps_literal *text, uint64_t *number);

/* Of at most so many numbers. */
bool ps_literal_tuple(struct ps_literal *text, uint64_t *numbers, uint32_t most, uint32_t *count);

/* Whether it is exactly this. */
bool ps_literal_is(struct ps_literal text, const char *word);

#endif
