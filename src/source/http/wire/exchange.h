/* SPDX-License-Identifier: MIT */
/*
 * An exchange is one question to a server, with all the tries and redirects that its answer takes.
 * A client runs it.
 */
#ifndef PS_SOURCE_HTTP_WIRE_EXCHANGE_H
#define PS_SOURCE_HTTP_WIRE_EXCHANGE_H

#include "base/error.h"
#include "source/http/wire/libcurl.h"
#include "source/http/wire/reply.h"
#include "source/http/wire/resource.h"

#include <sys/queue.h>

/* An operation gives one of these, or 0 to go on, or a negative errno, which ends the exchange. */
enum {
	PS_DECLINE = 1, /* The status is not the one that was hoped for. */
	PS_ENOUGH,	/* The exchange has succeeded, and the rest of the reply is not wanted. */
	PS_AGAIN,	/* The reply has fallen short, so another try is due. */
	PS_NEXT, /* The server has chosen to send only a part, so the rest is asked for at once. */
};

struct ps_exchange_ops {
	/* Adds a try's own headers. This is optional. */
	void (*ask)(struct ps_exchange *exchange);
	/* Checks a reply's headers. */
	int (*begin)(struct ps_exchange *exchange);
	/* Takes the next bytes of the body. */
	int (*take)(struct ps_exchange *exchange, const char *data, size_t bytes);
	/* The body has ended, whole or cut. Returns 0 if the exchange has succeeded. */
	int (*end)(struct ps_exchange *exchange, bool whole);
};

/* These keep the whole body of a successful reply in the exchange's text. */
extern const struct ps_exchange_ops ps_collect_text;

struct ps_exchange {
	/* The caller sets these in a zeroed exchange. */
	const struct ps_resource *resource;
	const struct ps_exchange_ops *ops;
	const char *method; /* NULL means GET. */
	const char *detail; /* The service says what this adds to the URL. It may be NULL. */
	const char *body;
	uint64_t body_bytes;
	uint64_t expected_bytes; /* The receive buffer is sized for a reply this long. */
	/* The server has answered before, so one that cannot be reached is worth waiting for. */
	bool known_server;

	/* The exchange owns this URL of a redirect. The caller may start it off with an old one. */
	char *location;
	bool old_location;

	/* These are the results. */
	struct ps_reply reply;
	struct ps_text text;
	uint64_t latency_ns;
	char *url;	    /* The last try went here. */
	bool authorized;    /* The service has added credentials to a try. */
	unsigned int tries; /* So many in a row have brought nothing. */
	bool progressed;    /* An operation sets this when the try brings a byte that is new. */
	struct ps_error error;

	/* The rest belongs to the exchange and its client. */
	CURL *handle; /* This is NULL between tries. */
	struct curl_slist *headers;
	bool headers_lost;
	int verdict; /* This is what the operations have said of this try. */
	bool accepted;
	unsigned int redirects, recoveries;
	uint64_t sent;
	uint64_t due; /* The next try starts, or this one has stalled, at this time. */
	char curl_error[CURL_ERROR_SIZE];
	struct ps_exchange_list *list;
	TAILQ_ENTRY(ps_exchange) link;
};

TAILQ_HEAD(ps_exchange_list, ps_exchange);

void ps_exchange_add_header(struct ps_exchange *exchange, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* Words the refusal in the exchange's reply, with its status and the service's remedy. */
int ps_exchange_fail_status(const struct ps_exchange *exchange);

/* Frees what an exchange holds. No client may have it. */
void ps_exchange_clear(struct ps_exchange *exchange);

/* The rest is for clients. */

/* Makes the handle for the next try. */
int ps_exchange_begin_try(struct ps_exchange *exchange);

/* Takes the outcome of a try. Returns 0, a negative errno, or PS_AGAIN with the time due. */
int ps_exchange_end_try(struct ps_exchange *exchange, CURLcode result);

/* Frees the handle. */
void ps_exchange_drop_try(struct ps_exchange *exchange);

#endif
