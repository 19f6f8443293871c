/* SPDX-License-Identifier: MIT */
/* This file sets up one try of an exchange, and passes on what libcurl receives. */
#include "base/arith.h"
#include "base/thread.h"
#include "source/http/wire/exchange.h"

#include <pinstage/common.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

/* A larger buffer saves few calls, and falls out of the CPU's cache. */
#define LARGEST_BUFFER (256 * PS_KIB)
#define SMALLEST_BUFFER (16 * PS_KIB)

#define LONGEST_TEXT (64 * PS_MIB)
#define LONGEST_REFUSAL (64 * PS_KIB)

void ps_exchange_add_header(struct ps_exchange *exchange, const char *format, ...)
{
	struct curl_slist *headers = NULL;
	va_list arguments;
	char *line;

	va_start(arguments, format);
	if (vasprintf(&line, format, arguments) >= 0) {
		/* A key or a token that was pasted with its line break must not end the header. */
		line[strcspn(line, "\r\n")] = '\0';
		headers = ps_curl.slist_append(exchange->headers, line);
		free(line);
	}
	va_end(arguments);
	if (headers)
		exchange->headers = headers;
	else
		exchange->headers_lost = true;
}

/* Returns whether the try goes on. */
static bool note_verdict(struct ps_exchange *exchange, int verdict)
{
	if (verdict < 0)
		ps_error_save(&exchange->error, verdict);
	exchange->verdict = verdict;
	return !verdict || verdict == PS_DECLINE;
}

static void note_life(struct ps_exchange *exchange)
{
	exchange->due = ps_now() + exchange->resource->timeout_ns;
}

/* A location from an earlier exchange may have expired, so its refusals say nothing of the file. */
static int judge_headers(struct ps_exchange *exchange)
{
	int verdict = exchange->old_location && exchange->reply.status >= 300
			      ? PS_DECLINE
			      : exchange->ops->begin(exchange);

	exchange->accepted = !verdict;
	return verdict;
}

static size_t receive_header(char *line, size_t unit, size_t count, void *argument)
{
	struct ps_exchange *exchange = argument;
	bool was_complete = exchange->reply.complete;
	int verdict = exchange->verdict;

	note_life(exchange);
	if (!ps_reply_take_line(&exchange->reply, line, unit * count))
		verdict = ps_fail_memory();
	else if (exchange->reply.complete && !was_complete)
		verdict = judge_headers(exchange);
	return note_verdict(exchange, verdict) ? unit * count : 0;
}

static size_t receive_body(char *data, size_t unit, size_t count, void *argument)
{
	struct ps_exchange *exchange = argument;
	size_t bytes = unit * count;

	note_life(exchange);
	if (exchange->accepted)
		return note_verdict(exchange, exchange->ops->take(exchange, data, bytes)) ? bytes
											  : 0;
	ps_text_add(&exchange->text, data, bytes);
	return exchange->text.bytes <= LONGEST_REFUSAL ? bytes : 0;
}

static size_t send_body(char *data, size_t unit, size_t count, void *argument)
{
	struct ps_exchange *exchange = argument;
	size_t bytes = ps_min(unit * count, exchange->body_bytes - exchange->sent);

	note_life(exchange);
	if (bytes)
		memcpy(data, exchange->body + exchange->sent, bytes);
	exchange->sent += bytes;
	return bytes;
}

/* libcurl starts again by itself when a kept connection turns out to be closed. */
static int rewind_body(void *argument, curl_off_t offset, int origin)
{
	struct ps_exchange *exchange = argument;

	if (origin != SEEK_SET || (uint64_t)offset > exchange->body_bytes)
		return CURL_SEEKFUNC_CANTSEEK;
	exchange->sent = (uint64_t)offset;
	return CURL_SEEKFUNC_OK;
}

/* With a folder of certificates, libcurl parses the whole bundle again for each connection. */
static bool set_certificates(CURL *handle, const struct ps_resource *resource)
{
	if (resource->ca_file && ps_curl.easy_setopt(handle, CURLOPT_CAINFO, resource->ca_file))
		return false;
	if (resource->ca_directory || resource->ca_file || ps_curl.has_ca_file)
		return ps_curl.easy_setopt(handle, CURLOPT_CAPATH, resource->ca_directory) !=
		       CURLE_OUT_OF_MEMORY;
	return true;
}

static bool set_body(struct ps_exchange *exchange)
{
	CURL *handle = exchange->handle;

	ps_curl.easy_setopt(handle, CURLOPT_UPLOAD, 1L);
	ps_curl.easy_setopt(handle, CURLOPT_INFILESIZE_LARGE, (curl_off_t)exchange->body_bytes);
	ps_curl.easy_setopt(handle, CURLOPT_UPLOAD_BUFFERSIZE, (long)LARGEST_BUFFER);
	ps_curl.easy_setopt(handle, CURLOPT_READFUNCTION, send_body);
	ps_curl.easy_setopt(handle, CURLOPT_READDATA, exchange);
	ps_curl.easy_setopt(handle, CURLOPT_SEEKFUNCTION, rewind_body);
	ps_curl.easy_setopt(handle, CURLOPT_SEEKDATA, exchange);
	ps_exchange_add_header(exchange, "Expect:");
	return !ps_curl.easy_setopt(handle, CURLOPT_CUSTOMREQUEST, exchange->method);
}

/* Only the options that copy a text can fail in a way that matters. */
static bool set_options(struct ps_exchange *exchange)
{
	CURL *handle = exchange->handle;

	ps_curl.easy_setopt(handle, CURLOPT_PRIVATE, exchange);
	ps_curl.easy_setopt(handle, CURLOPT_ERRORBUFFER, exchange->curl_error);
	ps_curl.easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
	ps_curl.easy_setopt(handle, CURLOPT_PATH_AS_IS, 1L);
	ps_curl.easy_setopt(handle, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
	/* HTTP/2 would put all requests on one connection, and servers limit each connection. */
	ps_curl.easy_setopt(handle, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
#if LIBCURL_VERSION_NUM >= 0x075700
	/* Without this, giving up a try waits for the answer of the name server. */
	ps_curl.easy_setopt(handle, CURLOPT_QUICK_EXIT, 1L);
#endif
	ps_curl.easy_setopt(
		handle, CURLOPT_BUFFERSIZE,
		(long)ps_clamp(exchange->expected_bytes, SMALLEST_BUFFER, LARGEST_BUFFER));
	ps_curl.easy_setopt(handle, CURLOPT_HEADERFUNCTION, receive_header);
	ps_curl.easy_setopt(handle, CURLOPT_HEADERDATA, exchange);
	ps_curl.easy_setopt(handle, CURLOPT_WRITEFUNCTION, receive_body);
	ps_curl.easy_setopt(handle, CURLOPT_WRITEDATA, exchange);
	if (exchange->method && !set_body(exchange))
		return false;
	ps_curl.easy_setopt(handle, CURLOPT_HTTPHEADER, exchange->headers);
	return set_certificates(handle, exchange->resource) &&
	       !ps_curl.easy_setopt(handle, CURLOPT_URL, exchange->url);
}

int ps_exchange_begin_try(struct ps_exchange *exchange)
{
	struct ps_text url = { 0 };
	int err = exchange->resource->service->address(exchange, &url);

	free(exchange->url);
	exchange->url = url.data;
	if (err)
		return err;
	ps_reply_reset(&exchange->reply);
	free(exchange->text.data);
	exchange->text = (struct ps_text){ 0 };
	exchange->verdict = 0;
	exchange->accepted = false;
	exchange->progressed = false;
	exchange->sent = 0;
	exchange->curl_error[0] = '\0';
	ps_exchange_add_header(exchange, "User-Agent: pinstage/" PINSTAGE_VERSION);
	ps_exchange_add_header(exchange, "Accept-Encoding: identity");
	if (exchange->ops->ask)
		exchange->ops->ask(exchange);
	exchange->handle = url.lost ? NULL : ps_curl.easy_init();
	if (!exchange->handle || !set_options(exchange) || exchange->headers_lost)
		return ps_fail_memory();
	note_life(exchange);
	return 0;
}

void ps_exchange_drop_try(struct ps_exchange *exchange)
{
	ps_curl.easy_cleanup(exchange->handle);
	ps_curl.slist_free_all(exchange->headers);
	exchange->handle = NULL;
	exchange->headers = NULL;
}

void ps_exchange_clear(struct ps_exchange *exchange)
{
	ps_reply_reset(&exchange->reply);
	free(exchange->text.data);
	free(exchange->location);
	free(exchange->url);
}

static int begin_text(struct ps_exchange *exchange)
{
	ps_text_add(&exchange->text, "", 0);
	return exchange->reply.status / 100 == 2 ? 0 : PS_DECLINE;
}

static int take_text(struct ps_exchange *exchange, const char *data, size_t bytes)
{
	if (exchange->text.bytes + bytes > LONGEST_TEXT)
		return ps_fail(EPROTO, "the server's answer about %s passes %s; check the endpoint",
			       exchange->resource->name, PS_SIZE(LONGEST_TEXT));
	ps_text_add(&exchange->text, data, bytes);
	return 0;
}

static int end_text(struct ps_exchange *exchange, bool whole)
{
	if (exchange->text.lost)
		return ps_fail_memory();
	return whole ? 0 : PS_AGAIN;
}

const struct ps_exchange_ops ps_collect_text = { .begin = begin_text,
						 .take = take_text,
						 .end = end_text };
