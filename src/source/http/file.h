/* SPDX-License-Identifier: MIT */
/* A file of the source for URLs. */
#ifndef PS_SOURCE_HTTP_FILE_H
#define PS_SOURCE_HTTP_FILE_H

#include "source/http/cache/blocks.h"
#include "source/http/wire/exchange.h"
#include "source/source.h"

struct ps_http_file {
	struct pinstage_file base;
	struct ps_resource *resource;
	const char *condition; /* This header, if any, has the server refuse other versions. */
	char *head;	       /* The open has brought so much of the start. */
	uint64_t head_bytes;
	struct ps_url_cache cache;
	struct ps_http_spool *spool;	/* Only a file that is streamed has this. */
	struct ps_upload *upload;	/* Only a file that is written has this. */
	_Atomic(struct ps_scan *) scan; /* A reader takes this out while it uses it. */

	/* The process's lock guards these. */
	char *location;		  /* The last redirect led here. */
	struct ps_error *failure; /* This is the latest error of a request. */
};

/* A spool or an upload gives one of these for a request that is not over. */
enum {
	PS_STREAM_WAITS = 1,
	PS_STREAM_MOVES,
};

extern const struct ps_source ps_http_source;

static inline struct ps_http_file *ps_http(const struct pinstage_file *file)
{
	return (struct ps_http_file *)file;
}

/* Takes over the resource, also on failure. */
int ps_http_file_new(struct ps_resource *resource, const struct pinstage_file_options *options,
		     struct ps_http_file **out);

/* Ties a file to one version, which is what ps_http_version() gives. */
int ps_http_file_pin(struct ps_http_file *file, uint64_t bytes, uint64_t version);

/* Returns the digest of the version that a reply shows, given the size of the whole. */
uint64_t ps_http_version(const struct ps_http_file *file, const struct ps_reply *reply,
			 uint64_t bytes);

/* These pass the target of a redirect from one exchange to the next, to save a round trip. */
void ps_http_keep_location(struct ps_http_file *file, const struct ps_exchange *exchange);
void ps_http_reuse_location(struct ps_http_file *file, struct ps_exchange *exchange);

/* Gives a request the error that this thread has just worded, unless it has one. */
void ps_http_fail_request(struct ps_request *request, int err);

int ps_http_fail_changed(const struct ps_http_file *file);

/* Carries out requests side by side on this thread, until all are over or one has failed. */
int ps_http_complete(struct ps_request *requests, unsigned int count);

#endif
