/* SPDX-License-Identifier: MIT */
/*
 * Access to a bucket takes credentials, a region and an endpoint. They come from the environment or
 * the caller's callback, and the process remembers what it has been told of each bucket.
 */
#ifndef PS_SOURCE_HTTP_S3_ACCESS_H
#define PS_SOURCE_HTTP_S3_ACCESS_H

#include "source/http/s3/object.h"

/* The region is never empty, and the endpoint does not end in a slash. */
int ps_s3_access_get(const struct ps_s3_object *object, struct pinstage_s3_credentials *access);

/* Has the callback asked again. Returns false if the credentials do not come from one. */
bool ps_s3_access_expire(const struct ps_s3_object *object);

/* Takes the name of a region from the start of a server's text. Returns false if there is none. */
bool ps_s3_access_learn_region(const struct ps_s3_object *object, const char *text);

#endif
