/* SPDX-License-Identifier: MIT */
/* This service is plain HTTP and HTTPS, which includes presigned URLs. */
#ifndef PS_SOURCE_HTTP_PLAIN_H
#define PS_SOURCE_HTTP_PLAIN_H

#include "source/http/wire/resource.h"

int ps_plain_resource(const char *url, struct ps_resource **out);

#endif
