/* SPDX-License-Identifier: MIT */
#include "common/array/list_scanner.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

bool take_word(const char **text, const char *word)
{
	*text += strspn(*text, " ");
	if (strncmp(*text, word, strlen(word)) != 0)
		return false;
	*text += strlen(word);
	return true;
}

bool take_integer(const char **text, int64_t *number)
{
	const char *start = *text + strspn(*text, " ");
	char *end;

	if (!isdigit((unsigned char)start[*start == '-']))
		return false;
	*number = strtoll(start, &end, 10);
	*text = end;
	return true;
}

bool at_end(const char *text)
{
	return !text[strspn(text, " ")];
}

bool take_separator(const char **text)
{
	return take_word(text, ",") || at_end(*text);
}
