/* SPDX-License-Identifier: MIT */
/* AWS Signature Version 4. The signer in libcurl gets some keys and queries wrong. */
#ifndef PS_SOURCE_HTTP_S3_SIGN_H
#define PS_SOURCE_HTTP_S3_SIGN_H

#include "source/http/s3/object.h"

#include <time.h>

/* Adds the headers that sign an exchange's try. The URL is encoded, and lacks its query. */
int ps_s3_sign(struct ps_exchange *exchange, const char *url,
	       const struct pinstage_s3_credentials *access, time_t now);

#endif
