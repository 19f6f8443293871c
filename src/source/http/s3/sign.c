/* SPDX-License-Identifier: MIT */
#include "source/http/s3/sign.h"

#include "source/http/wire/sha256.h"

#include <stdlib.h>
#include <string.h>

#define ALGORITHM "AWS4-HMAC-SHA256"
#define SIGNED_HEADERS "host;x-amz-content-sha256;x-amz-date"
#define TOKEN_HEADER "x-amz-security-token"

/* Hashing a longer body would take longer than sending it. */
#define LONGEST_HASHED_BODY (1 << 20)

struct signing {
	const struct pinstage_s3_credentials *access;
	char time[sizeof("20130524T000000Z")], day[sizeof("20130524")];
	const char *host, *path;
	int host_length;
	struct ps_sha256_text payload;
	const char *signed_headers;
};

static struct ps_sha256 derive_key(const struct signing *signing)
{
	const char *const scope[] = { signing->access->region, "s3", "aws4_request" };
	char secret[sizeof("AWS4") + sizeof(signing->access->secret_access_key)];
	struct ps_sha256 key;

	snprintf(secret, sizeof(secret), "AWS4%s", signing->access->secret_access_key);
	key = ps_sha256_hmac(secret, strlen(secret), signing->day);
	for (size_t i = 0; i < sizeof(scope) / sizeof(*scope); i++)
		key = ps_sha256_hmac(key.bytes, sizeof(key.bytes), scope[i]);
	return key;
}

static int digest_request(const struct signing *signing, const struct ps_exchange *exchange,
			  struct ps_sha256 *digest)
{
	struct ps_text request = { 0 };

	ps_text_print(&request, "%s\n%s\n%s\nhost:%.*s\nx-amz-content-sha256:%s\nx-amz-date:%s\n",
		      exchange->method ? exchange->method : "GET", signing->path,
		      exchange->detail ? exchange->detail : "", signing->host_length, signing->host,
		      signing->payload.text, signing->time);
	if (*signing->access->session_token)
		ps_text_print(&request, TOKEN_HEADER ":%s\n", signing->access->session_token);
	ps_text_print(&request, "\n%s\n%s", signing->signed_headers, signing->payload.text);
	*digest = ps_sha256(request.data, request.bytes);
	free(request.data);
	return request.lost ? ps_fail_memory() : 0;
}

static void add_headers(const struct signing *signing, struct ps_exchange *exchange,
			struct ps_sha256 request)
{
	const struct pinstage_s3_credentials *access = signing->access;
	struct ps_sha256 key = derive_key(signing);
	char scope[128], text[256];

	snprintf(scope, sizeof(scope), "%s/%s/s3/aws4_request", signing->day, access->region);
	snprintf(text, sizeof(text), ALGORITHM "\n%s\n%s\n%s", signing->time, scope,
		 ps_sha256_hex(request).text);
	/* libcurl would leave a default port out of the header that has been signed with it. */
	ps_exchange_add_header(exchange, "Host: %.*s", signing->host_length, signing->host);
	ps_exchange_add_header(exchange, "x-amz-content-sha256: %s", signing->payload.text);
	ps_exchange_add_header(exchange, "x-amz-date: %s", signing->time);
	if (*access->session_token)
		ps_exchange_add_header(exchange, TOKEN_HEADER ": %s", access->session_token);
	ps_exchange_add_header(
		exchange,
		"Authorization: " ALGORITHM " Credential=%s/%s, SignedHeaders=%s, Signature=%s",
		access->access_key_id, scope, signing->signed_headers,
		ps_sha256_hex(ps_sha256_hmac(key.bytes, sizeof(key.bytes), text)).text);
}

int ps_s3_sign(struct ps_exchange *exchange, const char *url,
	       const struct pinstage_s3_credentials *access, time_t now)
{
	struct signing signing = {
		.access = access,
		.host = ps_url_authority(url),
		.path = url + ps_url_origin_length(url),
		.payload = { "UNSIGNED-PAYLOAD" },
		.signed_headers =
			*access->session_token ? SIGNED_HEADERS ";" TOKEN_HEADER : SIGNED_HEADERS,
	};
	struct ps_sha256 request;
	struct tm utc;
	int err;

	signing.host_length = (int)(signing.path - signing.host);
	if (exchange->body_bytes <= LONGEST_HASHED_BODY)
		signing.payload = ps_sha256_hex(ps_sha256(exchange->body, exchange->body_bytes));
	gmtime_r(&now, &utc);
	strftime(signing.time, sizeof(signing.time), "%Y%m%dT%H%M%SZ", &utc);
	strftime(signing.day, sizeof(signing.day), "%Y%m%d", &utc);
	err = digest_request(&signing, exchange, &request);
	if (!err)
		add_headers(&signing, exchange, request);
	return err;
}
