/* SPDX-License-Identifier: MIT */
/* This file decides what follows a try: success, failure, a redirect, or another try. */
#include "base/arith.h"
#include "base/thread.h"
#include "source/http/wire/exchange.h"

#include <stdlib.h>
#include <string.h>

#define MOST_REDIRECTS 10
#define MOST_RECOVERIES 2

/* A host that has never answered is more likely to be mistyped than to be restarting. */
#define TRIES_FOR_A_STRANGER 3

/* Pauses double from the first share of the timeout to the longest: from 50 ms to 8 s by default.
 */
#define FIRST_PAUSE_SHARE 400
#define LONGEST_PAUSE_FACTOR 160

/* A server may ask for a pause of up to so many timeouts. */
#define LONGEST_ASKED_PAUSE 3

/* Each place has the hash of an origin that has answered this process. A newer one may take it. */
static _Atomic uint64_t known_origins[256];

static uint64_t hash_origin(const char *url)
{
	uint64_t hash = 1;

	for (size_t i = 0, length = ps_url_origin_length(url); i < length; i++)
		hash = (hash ^ (unsigned char)url[i]) * UINT64_C(0x100000001b3);
	return hash;
}

static void note_answer(struct ps_exchange *exchange)
{
	uint64_t hash = hash_origin(exchange->url);

	if (!exchange->known_server)
		known_origins[hash % PS_COUNT(known_origins)] = hash;
	exchange->known_server = true;
}

static bool is_stranger(const struct ps_exchange *exchange)
{
	uint64_t hash = hash_origin(exchange->url);

	return !exchange->known_server && known_origins[hash % PS_COUNT(known_origins)] != hash;
}

static const char *verb_of(const struct ps_exchange *exchange)
{
	return exchange->method ? "write" : "read";
}

static int errno_of(unsigned int status)
{
	if (status == 404 || status == 410)
		return ENOENT;
	return status == 401 || status == 403 || status == 407 ? EACCES : EIO;
}

/* A refusal's body may repeat the request's secrets, so a message has only its code. */
int ps_exchange_fail_status(const struct ps_exchange *exchange)
{
	const struct ps_reply *reply = &exchange->reply;

	return ps_fail(errno_of(reply->status), "cannot %s %s: the server answered %u%s%s; %s",
		       verb_of(exchange), exchange->resource->name, reply->status,
		       *reply->code ? " " : "", reply->code,
		       exchange->resource->service->remedy(exchange));
}

static int fail_after_tries(const struct ps_exchange *exchange, const char *cause)
{
	return ps_fail(EIO,
		       "cannot %s %s: %u tries in a row brought nothing, and at the last %s; check "
		       "the address, the server and the network, or raise PINSTAGE_URL_TRIES",
		       verb_of(exchange), exchange->resource->name, exchange->tries, cause);
}

static int try_at_once(struct ps_exchange *exchange)
{
	exchange->due = 0;
	return PS_AGAIN;
}

static void forget_location(struct ps_exchange *exchange)
{
	free(exchange->location);
	exchange->location = NULL;
	exchange->old_location = false;
	exchange->redirects = 0;
}

/* The clock's low digits spread the tries of clients that have failed together. */
static int try_later(struct ps_exchange *exchange, unsigned int most_tries, const char *cause)
{
	uint64_t timeout = exchange->resource->timeout_ns, now = ps_now();
	uint64_t factor = ps_min(UINT64_C(1) << ps_min(exchange->tries, 16), LONGEST_PAUSE_FACTOR);
	uint64_t pause = timeout / FIRST_PAUSE_SHARE * factor;

	exchange->tries += !exchange->progressed;
	if (exchange->tries >= most_tries)
		return fail_after_tries(exchange, cause);
	pause += pause / 2048 * (now % 1021);
	if (exchange->reply.retry_seconds != PS_UNKNOWN)
		pause = ps_max(pause,
			       ps_min(ps_min(exchange->reply.retry_seconds, UINT32_MAX) * PS_SECOND,
				      LONGEST_ASKED_PAUSE * timeout));
	exchange->due = now + pause;
	/* A location may expire during the pause. */
	exchange->old_location = exchange->location;
	return PS_AGAIN;
}

static bool is_secure(const char *url)
{
	return strncasecmp(url, "https:", strlen("https:")) == 0;
}

static int follow_redirect(struct ps_exchange *exchange, const char *location)
{
	const char *name = exchange->resource->name;
	char *copy;

	if (ps_url_scheme(location) != PS_SCHEME_HTTP ||
	    (is_secure(exchange->url) && !is_secure(location)))
		return ps_fail(EPROTO,
			       "%s redirects to a URL of the scheme %.*s, which is not safe to "
			       "follow; check the URL",
			       name, (int)ps_min(strcspn(location, ":"), 20), location);
	if (++exchange->redirects > MOST_REDIRECTS)
		return ps_fail(EPROTO, "%s redirects more than %d times; check the URL", name,
			       MOST_REDIRECTS);
	copy = strdup(location);
	if (!copy)
		return ps_fail_memory();
	free(exchange->location);
	exchange->location = copy;
	return try_at_once(exchange);
}

static bool is_transient(const struct ps_reply *reply)
{
	return reply->status == 408 || reply->status == 429 ||
	       (reply->status >= 500 && reply->status != 501) ||
	       strcmp(reply->code, "RequestTimeout") == 0;
}

static int take_refusal(struct ps_exchange *exchange)
{
	const struct ps_service *service = exchange->resource->service;
	const char *code = exchange->text.data ? strstr(exchange->text.data, "<Code>") : NULL;
	struct ps_reply *reply = &exchange->reply;
	char *location = NULL, cause[128];

	if (code)
		ps_reply_take_code(reply, code + strlen("<Code>"));
	if (is_transient(reply)) {
		snprintf(cause, sizeof(cause), "the server answered %u%s%s", reply->status,
			 *reply->code ? " " : "", reply->code);
		return try_later(exchange, exchange->resource->tries, cause);
	}
	if (exchange->old_location) {
		forget_location(exchange);
		return try_at_once(exchange);
	}
	if (service->recover && !exchange->location && exchange->recoveries < MOST_RECOVERIES &&
	    service->recover(exchange)) {
		exchange->recoveries++;
		return try_at_once(exchange);
	}
	if (!exchange->method)
		ps_curl.easy_getinfo(exchange->handle, CURLINFO_REDIRECT_URL, &location);
	return location ? follow_redirect(exchange, location) : ps_exchange_fail_status(exchange);
}

static const char *describe_result(const struct ps_exchange *exchange, CURLcode result)
{
	if (result == CURLE_OK)
		return "the reply ended early";
	if (result == CURLE_OPERATION_TIMEDOUT)
		return "the server was silent for longer than PINSTAGE_URL_TIMEOUT_MS";
	return *exchange->curl_error ? exchange->curl_error : ps_curl.easy_strerror(result);
}

static int take_breakdown(struct ps_exchange *exchange, CURLcode result)
{
	const char *name = exchange->resource->name, *cause = describe_result(exchange, result);
	unsigned int tries = exchange->resource->tries;

	switch (result) {
	case CURLE_OUT_OF_MEMORY:
		return ps_fail_memory();
	case CURLE_PEER_FAILED_VERIFICATION:
	case CURLE_SSL_CACERT_BADFILE:
		return ps_fail(EKEYREJECTED,
			       "cannot trust the server of %s (%s); if it is right, name its "
			       "authority's certificate in CURL_CA_BUNDLE, or AWS_CA_BUNDLE for S3",
			       name, cause);
	case CURLE_URL_MALFORMAT:
		return ps_fail(EINVAL, "%s is not a valid URL (%s); check it", name, cause);
	case CURLE_COULDNT_RESOLVE_PROXY:
	case CURLE_COULDNT_RESOLVE_HOST:
	case CURLE_COULDNT_CONNECT:
	case CURLE_UNSUPPORTED_PROTOCOL:
		if (is_stranger(exchange))
			tries = (unsigned int)ps_min(tries, TRIES_FOR_A_STRANGER);
		break;
	default:
		break;
	}
	return try_later(exchange, tries, cause);
}

static uint64_t time_of(const struct ps_exchange *exchange, CURLINFO event)
{
	curl_off_t microseconds = 0;

	ps_curl.easy_getinfo(exchange->handle, event, &microseconds);
	return (uint64_t)microseconds * PS_MICROSECOND;
}

/*
 * The request is sent as soon as the connection is ready. libcurl's "pretransfer" time comes after
 * the sending, so it would hide the latency from a thread that loses its CPU there.
 */
static void note_latency(struct ps_exchange *exchange)
{
	uint64_t asked = ps_max(time_of(exchange, CURLINFO_CONNECT_TIME_T),
				time_of(exchange, CURLINFO_APPCONNECT_TIME_T));
	uint64_t answered = time_of(exchange, CURLINFO_STARTTRANSFER_TIME_T);

	exchange->latency_ns = answered - ps_min(answered, asked);
}

int ps_exchange_end_try(struct ps_exchange *exchange, CURLcode result)
{
	int verdict = exchange->verdict;

	if (verdict < 0)
		return ps_error_raise(&exchange->error);
	if (exchange->reply.complete)
		note_answer(exchange);
	note_latency(exchange);
	if (verdict == PS_ENOUGH)
		return 0;
	if (exchange->accepted)
		verdict = exchange->ops->end(exchange, result == CURLE_OK);
	if (exchange->progressed)
		exchange->tries = exchange->recoveries = 0;
	if (verdict == PS_NEXT)
		return try_at_once(exchange);
	if (verdict == PS_DECLINE)
		return take_refusal(exchange);
	return exchange->accepted && verdict <= 0 ? verdict : take_breakdown(exchange, result);
}
