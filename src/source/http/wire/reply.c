/* SPDX-License-Identifier: MIT */
#include "source/http/wire/reply.h"

#include "base/arith.h"

#include <stdlib.h>
#include <string.h>

void ps_reply_reset(struct ps_reply *reply)
{
	free(reply->next_page);
	*reply = (struct ps_reply){ .length = PS_UNKNOWN,
				    .start = PS_UNKNOWN,
				    .end = PS_UNKNOWN,
				    .total = PS_UNKNOWN,
				    .retry_seconds = PS_UNKNOWN };
}

/* Passes a number below 2^63 and the character that must follow it, or gives PS_UNKNOWN. */
static uint64_t take_number(const char **text, char follower)
{
	const char *at = *text;
	uint64_t number = 0;

	for (; *at >= '0' && *at <= '9'; at++)
		if (!ps_multiply(number, 10, &number) ||
		    !ps_add(number, (uint64_t)(*at - '0'), &number))
			return PS_UNKNOWN;
	if (at == *text || *at != follower || number >= INT64_MAX)
		return PS_UNKNOWN;
	*text = at + (follower != '\0');
	return number;
}

static void take_range(struct ps_reply *reply, const char *value)
{
	const char *total = strchr(value, '/');
	uint64_t first, last;

	if (strncasecmp(value, "bytes ", strlen("bytes ")) != 0 || !total)
		return;
	total++;
	value += strlen("bytes ");
	first = take_number(&value, '-');
	last = take_number(&value, '/');
	reply->total = take_number(&total, '\0');
	if (first <= last && last < reply->total) {
		reply->start = first;
		reply->end = last + 1;
	}
}

/* The value may go back to the server in a header, so it must be free of control characters. */
static void take_text(char *place, size_t room, const char *value)
{
	for (const char *at = value; *at; at++)
		if ((unsigned char)*at < ' ')
			return;
	if (strlen(value) < room)
		memcpy(place, value, strlen(value) + 1);
}

void ps_reply_take_code(struct ps_reply *reply, const char *text)
{
	size_t length =
		strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789");

	length = ps_min(length, sizeof(reply->code) - 1);
	memcpy(reply->code, text, length);
	reply->code[length] = '\0';
}

static bool take_link(struct ps_reply *reply, const char *value)
{
	const char *relation = strstr(value, "rel=\"next\"");
	const char *url = relation ? memrchr(value, '<', (size_t)(relation - value)) : NULL;

	if (!url)
		return true;
	free(reply->next_page);
	reply->next_page = strndup(url + 1, strcspn(url + 1, ">"));
	return reply->next_page;
}

static bool take_header(struct ps_reply *reply, const char *name, const char *value)
{
	if (strcasecmp(name, "Content-Length") == 0)
		reply->length = take_number(&value, '\0');
	else if (strcasecmp(name, "Content-Range") == 0)
		take_range(reply, value);
	else if (strcasecmp(name, "Content-Encoding") == 0)
		reply->encoded = *value && strcasecmp(value, "identity") != 0;
	else if (strcasecmp(name, "Transfer-Encoding") == 0)
		reply->chunked = strcasestr(value, "chunked");
	else if (strcasecmp(name, "ETag") == 0)
		take_text(reply->tag, sizeof(reply->tag), value);
	else if (strcasecmp(name, "Last-Modified") == 0)
		take_text(reply->modified, sizeof(reply->modified), value);
	else if (strcasecmp(name, "Retry-After") == 0)
		reply->retry_seconds = take_number(&value, '\0');
	else if (strcasecmp(name, "X-Amz-Bucket-Region") == 0)
		take_text(reply->region, sizeof(reply->region), value);
	else if (strcasecmp(name, "X-Error-Code") == 0)
		ps_reply_take_code(reply, value);
	else if (strcasecmp(name, "Link") == 0)
		return take_link(reply, value);
	return true;
}

static bool take_trimmed_line(struct ps_reply *reply, char *line)
{
	char *value = strchr(line, ':');

	if (strncmp(line, "HTTP/", strlen("HTTP/")) == 0) {
		ps_reply_reset(reply);
		reply->status = (unsigned int)strtoul(line + strcspn(line, " "), NULL, 10);
	} else if (!*line) {
		reply->complete = reply->status >= 200;
	} else if (value) {
		*value++ = '\0';
		return take_header(reply, line, value + strspn(value, " \t"));
	}
	return true;
}

/* Lines after the last header are trailers, which must not alter what has been checked. */
bool ps_reply_take_line(struct ps_reply *reply, const char *line, size_t length)
{
	char *copy;
	bool taken;

	if (reply->complete)
		return true;
	while (length && strchr(" \t\r\n", line[length - 1]))
		length--;
	copy = strndup(line, length);
	taken = copy && take_trimmed_line(reply, copy);
	free(copy);
	return taken;
}
