/* SPDX-License-Identifier: MIT */
#include "source/http/plain.h"

#include "os/path.h"
#include "source/http/wire/exchange.h"

#include <string.h>

/* These have a meaning in a URL, so the caller's own use of them stands. */
#define RESERVED ":/?[]@!$&'()*+,;=%"

struct plain_resource {
	struct ps_resource base;
	const char *url;
};

/* libcurl takes a password only from the URL of the try, so a redirect elsewhere goes without. */
static int address_plain(struct ps_exchange *exchange, struct ps_text *url)
{
	const struct plain_resource *plain = (const struct plain_resource *)exchange->resource;

	exchange->authorized = strcmp(plain->base.path, plain->base.name) != 0;
	ps_text_print(url, "%s", exchange->location ? exchange->location : plain->url);
	return 0;
}

static const char *remedy_plain(const struct ps_exchange *exchange)
{
	const char *location = exchange->location;

	/* Servers redirect a folder's name to the same with a slash, and then refuse to list it. */
	if (exchange->reply.status != 401 && location && ps_path_ends(location, "/"))
		return "if it is a folder, end its URL with a slash";
	switch (exchange->reply.status) {
	case 401:
		return "check the user and the password, which go in the URL";
	case 403:
		return "check that the file may be read, and that a signed URL has not expired";
	default:
		return "check the URL";
	}
}

static const struct ps_service plain_service = {
	.resource_bytes = sizeof(struct plain_resource),
	.address = address_plain,
	.remedy = remedy_plain,
};

/* These are the parameters of the presigned URLs of S3, CloudFront and Google's storage. */
static bool is_signature(const char *parameter)
{
	static const char *const starts[] = { "X-Amz-",	  "X-Goog-",	     "Signature=",
					      "Expires=", "AWSAccessKeyId=", "Key-Pair-Id=",
					      "Policy=" };

	for (size_t i = 0; i < sizeof(starts) / sizeof(*starts); i++)
		if (strncasecmp(parameter, starts[i], strlen(starts[i])) == 0)
			return true;
	return false;
}

/* Any other part of a query, and the user, may choose what is sent. */
static const char *make_identity(struct ps_resource *resource, const char *url)
{
	const char *at = url + strcspn(url, "?");
	struct ps_text identity = { 0 };

	ps_text_add(&identity, url, (uint64_t)(at - url));
	while (*at) {
		size_t length = 1 + strcspn(at + 1, "&");

		if (!is_signature(at + 1))
			ps_text_print(&identity, "?%.*s", (int)length - 1, at + 1);
		at += length;
	}
	return ps_resource_adopt(resource, &identity);
}

int ps_plain_resource(const char *url, struct ps_resource **out)
{
	size_t origin = ps_url_origin_length(url);
	struct ps_resource *resource;
	struct ps_text text = { 0 };
	int err;

	if (url + origin == ps_url_authority(url))
		return ps_fail(EINVAL, "%s has no host; write it as https://HOST/PATH", url);
	err = ps_resource_new(&plain_service, url, &resource);
	if (err)
		return err;
	ps_text_add(&text, url, origin);
	ps_url_encode(&text, url + origin, strcspn(url + origin, "#"), RESERVED);
	url = ((struct plain_resource *)resource)->url = ps_resource_adopt(resource, &text);
	resource->identity = make_identity(resource, url);
	return ps_resource_finish(resource, 0, out);
}
