/* SPDX-License-Identifier: MIT */
#include "source/http/s3/access.h"

#include "base/arith.h"
#include "base/object.h"
#include "base/thread.h"

#include <stdlib.h>
#include <string.h>

#define MOST_BUCKETS 64
#define DEFAULT_REGION "us-east-1"

/* A region becomes part of a host's name, so it must not be able to name another domain. */
#define REGION_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"

#define COPY(place, text) ((size_t)snprintf(place, sizeof(place), "%s", text) < sizeof(place))
#define TERMINATE(place) ((place)[sizeof(place) - 1] = '\0')

typedef int ps_s3_credentials_fn(void *context, const char *bucket,
				 struct pinstage_s3_credentials *credentials);

struct bucket {
	char region[64];      /* The server has named this one, unless it is empty. */
	uint64_t valid_until; /* The callback's answer holds until this time. */
	struct pinstage_s3_credentials answer;
	char context[];
};

/* The process's lock guards this, and a child of fork() keeps it. */
static struct {
	unsigned int generation;
	ps_s3_credentials_fn *get;
	void *context;
	unsigned int oldest;
	struct bucket *buckets[MOST_BUCKETS];
} known;

void pinstage_url_set_credentials(ps_s3_credentials_fn *get, void *context)
{
	ps_process_lock(&known.generation);
	known.get = get;
	known.context = context;
	for (unsigned int i = 0; i < MOST_BUCKETS; i++)
		if (known.buckets[i])
			known.buckets[i]->valid_until = 0;
	ps_process_unlock();
}

/* Takes the lock, also if it returns NULL for lack of memory. */
static struct bucket *lock_bucket(const struct ps_s3_object *object)
{
	size_t bytes = strlen(object->context) + 1;
	struct bucket *bucket;

	ps_process_lock(&known.generation);
	for (unsigned int i = 0; i < MOST_BUCKETS && known.buckets[i]; i++)
		if (strcmp(known.buckets[i]->context, object->context) == 0)
			return known.buckets[i];
	bucket = calloc(1, sizeof(*bucket) + bytes);
	if (!bucket)
		return NULL;
	memcpy(bucket->context, object->context, bytes);
	free(known.buckets[known.oldest]);
	known.buckets[known.oldest] = bucket;
	known.oldest = (known.oldest + 1) % MOST_BUCKETS;
	return bucket;
}

static int ask_callback(const struct ps_s3_object *object, ps_s3_credentials_fn *get, void *context,
			struct pinstage_s3_credentials *access)
{
	int err = get(context, object->bucket, access);
	struct bucket *bucket;

	TERMINATE(access->access_key_id);
	TERMINATE(access->secret_access_key);
	TERMINATE(access->session_token);
	TERMINATE(access->region);
	TERMINATE(access->endpoint);
	TERMINATE(access->error);
	/* Those who open files take -ENOENT to say that the object is absent. */
	if (err)
		return ps_fail(err > 0 || err == -ENOENT ? EACCES : -err,
			       "cannot get credentials for %s: %s", object->base.name,
			       *access->error ? access->error : "the callback has failed");
	bucket = lock_bucket(object);
	if (bucket) {
		bucket->answer = *access;
		if (!access->valid_ns || !ps_add(ps_now(), access->valid_ns, &bucket->valid_until))
			bucket->valid_until = PS_NEVER;
	}
	ps_process_unlock();
	return 0;
}

static int apply_environment(const struct ps_s3_object *object, const char *learnt_region,
			     struct pinstage_s3_credentials *access)
{
	const char *region = *learnt_region ? learnt_region : object->region;
	bool fits =
		!object->access_key_id ||
		(COPY(access->access_key_id, object->access_key_id) &&
		 COPY(access->secret_access_key, object->secret_access_key) &&
		 COPY(access->session_token, object->session_token ? object->session_token : ""));

	if (!region && !*access->region)
		region = DEFAULT_REGION;
	if (!fits || (region && !COPY(access->region, region)) ||
	    (object->endpoint && !COPY(access->endpoint, object->endpoint)))
		return ps_fail(EINVAL,
			       "one of the AWS_ variables is too long to be right; check them");
	return 0;
}

static int check_access(struct pinstage_s3_credentials *access)
{
	size_t length = strlen(access->endpoint);

	while (length && access->endpoint[length - 1] == '/')
		access->endpoint[--length] = '\0';
	if (length && (ps_url_scheme(access->endpoint) != PS_SCHEME_HTTP ||
		       strpbrk(access->endpoint, "@?# ")))
		return ps_fail(EINVAL, "the endpoint for S3 is not valid; set AWS_ENDPOINT_URL to "
				       "https://HOST or http://HOST:PORT");
	if (access->region[strspn(access->region, REGION_CHARACTERS)])
		return ps_fail(EINVAL, "'%s' is not the name of a region; check AWS_REGION",
			       access->region);
	return 0;
}

int ps_s3_access_get(const struct ps_s3_object *object, struct pinstage_s3_credentials *access)
{
	const struct bucket *bucket = lock_bucket(object);
	ps_s3_credentials_fn *get = object->access_key_id ? NULL : known.get;
	void *context = known.context;
	char region[sizeof(bucket->region)] = "";
	int err = 0;

	*access = (struct pinstage_s3_credentials){ .struct_size = sizeof(*access) };
	if (bucket)
		memcpy(region, bucket->region, sizeof(region));
	if (get && bucket && ps_now() < bucket->valid_until) {
		*access = bucket->answer;
		get = NULL;
	}
	ps_process_unlock();
	if (get)
		err = ask_callback(object, get, context, access);
	if (!err)
		err = apply_environment(object, region, access);
	return err ? err : check_access(access);
}

bool ps_s3_access_expire(const struct ps_s3_object *object)
{
	struct bucket *bucket = lock_bucket(object);
	bool renewable = known.get && !object->access_key_id;

	if (bucket)
		bucket->valid_until = 0;
	ps_process_unlock();
	return renewable;
}

bool ps_s3_access_learn_region(const struct ps_s3_object *object, const char *text)
{
	size_t length = strspn(text, REGION_CHARACTERS);
	struct bucket *bucket;

	if (!length || length >= sizeof(bucket->region))
		return false;
	bucket = lock_bucket(object);
	if (bucket)
		snprintf(bucket->region, sizeof(bucket->region), "%.*s", (int)length, text);
	ps_process_unlock();
	return bucket;
}
