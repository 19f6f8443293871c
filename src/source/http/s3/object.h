/* SPDX-License-Identifier: MIT */
/* This service is S3, and the stores that speak its protocol. */
#ifndef PS_SOURCE_HTTP_S3_OBJECT_H
#define PS_SOURCE_HTTP_S3_OBJECT_H

#include "source/http/wire/exchange.h"

#include <pinstage/url.h>

/* An exchange's detail is its query, which must be encoded and sorted as a signature needs it. */
struct ps_s3_object {
	struct ps_resource base;
	const char *bucket;
	const char *key;
	bool asks_bucket; /* Requests go to the bucket, and the key is only a prefix. */

	/* These come from the environment, and each may be NULL. */
	const char *access_key_id, *secret_access_key, *session_token;
	const char *region, *endpoint;

	const char *context; /* What has been learnt of a bucket is remembered under this name. */
};

static inline const struct ps_s3_object *ps_s3(const struct ps_resource *resource)
{
	return (const struct ps_s3_object *)resource;
}

int ps_s3_resource(const char *url, struct ps_resource **out);

/* Lists what is directly under the resource's key. With only_one, a single entry is asked for. */
int ps_s3_list(struct ps_resource *resource, bool only_one, ps_url_entry_fn *take, void *context);

#endif
