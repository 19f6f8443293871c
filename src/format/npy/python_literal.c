/* SPDX-License-Identifier: MIT */
#include "format/npy/python_literal.h"

#include "format/reader.h"

#include <string.h>

bool ps_literal_word(struct ps_literal *text, const char *word)
{
	size_t length = strlen(word);

	text->at += ps_skip_space(text->at, 0, (uint64_t)(text->end - text->at));
	if ((size_t)(text->end - text->at) < length || memcmp(text->at, word, length) != 0)
		return false;
	text->at += length;
	return true;
}

/* Python 2 wrote a u before some strings, and an L after some numbers. */
bool ps_literal_string(struct ps_literal *text, struct ps_literal *content)
{
	char quote;

	ps_literal_word(text, "u");
	if (!ps_literal_word(text, "'") && !ps_literal_word(text, "\""))
		return false;
	quote = text->at[-1];
	content->at = text->at;
	while (text->at < text->end && *text->at != quote)
		text->at += *text->at == '\\' && text->end - text->at > 1 ? 2 : 1;
	if (text->at == text->end)
		return false;
	content->end = text->at++;
	return true;
}

bool ps_literal_number(struct ps_literal *text, uint64_t *number)
{
	const char *start;

	ps_literal_word(text, "");
	*number = 0;
	for (start = text->at; text->at < text->end && *text->at >= '0' && *text->at <= '9';
	     text->at++)
		if (!ps_multiply(*number, 10, number) ||
		    !ps_add(*number, (uint64_t)(*text->at - '0'), number))
			return false;
	if (text->at == start)
		return false;
	ps_literal_word(text, "L");
	return true;
}

bool ps_literal_tuple(struct ps_literal *text, uint64_t *numbers, uint32_t most, uint32_t *count)
{
	if (!ps_literal_word(text, "("))
		return false;
	for (*count = 0; !ps_literal_word(text, ")");) {
		if (*count == most || !ps_literal_number(text, &numbers[(*count)++]))
			return false;
		if (!ps_literal_word(text, ","))
			return ps_literal_word(text, ")");
	}
	return true;
}

bool ps_literal_is(struct ps_literal text, const char *word)
{
	return (size_t)(text.end - text.at) == strlen(word) &&
	       memcmp(text.at, word, strlen(word)) == 0;
}
