/* SPDX-License-Identifier: MIT */
#include "source/http/s3/object.h"

#include "source/http/s3/access.h"
#include "source/http/s3/sign.h"

#include <string.h>

#define LOWER_CASE "abcdefghijklmnopqrstuvwxyz0123456789-"
#define BUCKET_CHARACTERS LOWER_CASE "ABCDEFGHIJKLMNOPQRSTUVWXYZ._:"

/* Amazon's certificates cover only those buckets whose name is one label of a host's. */
static void add_bucket(struct ps_text *url, const char *bucket,
		       const struct pinstage_s3_credentials *access)
{
	const char *suffix = strncmp(access->region, "cn-", 3) == 0 ? ".cn" : "";

	if (*access->endpoint)
		ps_text_print(url, "%s", access->endpoint);
	else if (bucket[strspn(bucket, LOWER_CASE)])
		ps_text_print(url, "https://s3.%s.amazonaws.com%s", access->region, suffix);
	else
		ps_text_print(url, "https://%s.s3.%s.amazonaws.com%s", bucket, access->region,
			      suffix);
	ps_text_add(url, "/", 1);
	if (*access->endpoint || bucket[strspn(bucket, LOWER_CASE)]) {
		ps_url_encode(url, bucket, strlen(bucket), "");
		ps_text_add(url, "/", 1);
	}
}

/* A redirect is followed without a signature, which would hand the key's name and token over. */
static int address_object(struct ps_exchange *exchange, struct ps_text *url)
{
	const struct ps_s3_object *object = ps_s3(exchange->resource);
	struct pinstage_s3_credentials access;
	int err;

	if (exchange->location) {
		ps_text_print(url, "%s", exchange->location);
		return 0;
	}
	err = ps_s3_access_get(object, &access);
	if (err)
		return err;
	add_bucket(url, object->bucket, &access);
	if (!object->asks_bucket)
		ps_url_encode(url, object->key, strlen(object->key), "/");
	exchange->authorized = *access.access_key_id;
	if (exchange->authorized && !url->lost)
		err = ps_s3_sign(exchange, url->data, &access, time(NULL));
	if (exchange->detail)
		ps_text_print(url, "?%s", exchange->detail);
	return err;
}

static bool has_code(const struct ps_exchange *exchange, const char *code)
{
	return strcmp(exchange->reply.code, code) == 0;
}

static bool has_expired(const struct ps_exchange *exchange)
{
	return has_code(exchange, "ExpiredToken") || has_code(exchange, "TokenRefreshRequired");
}

static bool recover_object(const struct ps_exchange *exchange)
{
	const struct ps_s3_object *object = ps_s3(exchange->resource);
	const struct ps_reply *reply = &exchange->reply;
	const char *region = exchange->text.data ? strstr(exchange->text.data, "<Region>") : NULL;

	if (has_expired(exchange))
		return ps_s3_access_expire(object);
	if (reply->status != 301 && reply->status != 307 && reply->status != 400)
		return false;
	return ps_s3_access_learn_region(object,
					 region ? region + strlen("<Region>") : reply->region);
}

static const char *remedy_object(const struct ps_exchange *exchange)
{
	unsigned int status = exchange->reply.status;

	if (has_expired(exchange))
		return "renew the credentials";
	if (has_code(exchange, "RequestTimeTooSkewed"))
		return "set this machine's clock";
	if (status == 404)
		return "check the bucket, the key and AWS_ENDPOINT_URL";
	if (status != 401 && status != 403)
		return "check AWS_ENDPOINT_URL and AWS_REGION";
	if (!exchange->authorized)
		return "the request had no credentials, so set AWS_ACCESS_KEY_ID and "
		       "AWS_SECRET_ACCESS_KEY, or in Python install botocore";
	return "check the credentials, and that their policy allows it";
}

static const struct ps_service s3_service = {
	.resource_bytes = sizeof(struct ps_s3_object),
	.address = address_object,
	.recover = recover_object,
	.remedy = remedy_object,
};

static int read_environment(struct ps_s3_object *object)
{
	struct ps_resource *resource = &object->base;
	const char *bundle = ps_resource_setting(resource, "AWS_CA_BUNDLE", NULL);
	const char *profile = ps_setting("AWS_PROFILE");

	object->access_key_id = ps_resource_setting(resource, "AWS_ACCESS_KEY_ID", NULL);
	object->secret_access_key = ps_resource_setting(resource, "AWS_SECRET_ACCESS_KEY", NULL);
	object->session_token = ps_resource_setting(resource, "AWS_SESSION_TOKEN", NULL);
	object->region = ps_resource_setting(resource, "AWS_REGION", "AWS_DEFAULT_REGION");
	object->endpoint = ps_resource_setting(resource, "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL");
	object->context =
		ps_resource_keep(resource, "%s/%s/%s", object->bucket,
				 object->endpoint ? object->endpoint : "", profile ? profile : "");
	resource->identity = ps_resource_keep(resource, "%s\n%s", object->context, object->key);
	if (bundle)
		resource->ca_file = bundle;
	if (object->access_key_id && !object->secret_access_key)
		return ps_fail(EINVAL,
			       "AWS_ACCESS_KEY_ID is set without AWS_SECRET_ACCESS_KEY; set "
			       "both or neither");
	return 0;
}

int ps_s3_resource(const char *url, struct ps_resource **out)
{
	const char *bucket = ps_url_authority(url);
	size_t length = strcspn(bucket, "/");
	struct ps_resource *resource;
	struct ps_s3_object *object;
	int err;

	/* The text is left out of the message, since a key and its secret may have been put there.
	 */
	if (!length || *bucket == '.' || strspn(bucket, BUCKET_CHARACTERS) != length)
		return ps_fail(EINVAL,
			       "an s3:// URL does not start with the name of a bucket; write "
			       "it as s3://BUCKET/KEY");
	err = ps_resource_new(&s3_service, url, &resource);
	if (err)
		return err;
	object = (struct ps_s3_object *)resource;
	object->bucket = ps_resource_keep(resource, "%.*s", (int)length, bucket);
	object->key = ps_resource_keep(resource, "%s", bucket + length + (bucket[length] == '/'));
	return ps_resource_finish(resource, read_environment(object), out);
}
