/* SPDX-License-Identifier: MIT */
/* What tests against servers on loopback cannot show. Nothing here opens a connection. */
#include "source/http/open.h"
#include "source/http/wire/exchange.h"
#include "source/http/wire/sha256.h"

#include <criterion/criterion.h>
#include <stdlib.h>

#define COMMIT "0123456789abcdef0123456789abcdef01234567"

static void expect_address(const char *url, const char *expected)
{
	struct ps_exchange exchange = { 0 };
	struct ps_resource *resource;
	struct ps_text address = { 0 };

	cr_assert_eq(ps_url_resource(url, &resource), 0, "%s", pinstage_last_error());
	exchange.resource = resource;
	cr_assert_eq(resource->service->address(&exchange, &address), 0, "%s",
		     pinstage_last_error());
	cr_expect_str_eq(address.data, expected);
	free(address.data);
	ps_resource_free(resource);
}

static void forget_settings(void)
{
	static const char *const names[] = { "AWS_ACCESS_KEY_ID",  "AWS_ENDPOINT_URL",
					     "AWS_REGION",	   "AWS_ENDPOINT_URL_S3",
					     "AWS_DEFAULT_REGION", "HF_ENDPOINT" };

	for (size_t i = 0; i < sizeof(names) / sizeof(*names); i++)
		unsetenv(names[i]);
	setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1", 1);
}

TestSuite(urls, .init = forget_settings);

Test(urls, a_bucket_is_a_host_of_amazons_unless_its_name_has_dots)
{
	expect_address("s3://data/a b+c", "https://data.s3.us-east-1.amazonaws.com/a%20b%2Bc");
	setenv("AWS_DEFAULT_REGION", "eu-west-1", 1);
	expect_address("s3://my.data/a//../b",
		       "https://s3.eu-west-1.amazonaws.com/my.data/a//../b");
	setenv("AWS_REGION", "cn-north-1", 1);
	expect_address("s3://data/a", "https://data.s3.cn-north-1.amazonaws.com.cn/a");
}

static int name_a_store(void *context, const char *bucket, struct pinstage_s3_credentials *answer)
{
	snprintf(answer->endpoint, sizeof(answer->endpoint), "https://%s.example/", bucket);
	answer->valid_ns = *bucket == 'a' ? 0 : 1;
	++*(int *)context;
	return 0;
}

Test(urls, a_callback_is_asked_again_only_when_its_answer_has_run_out)
{
	int calls = 0;

	pinstage_url_set_credentials(name_a_store, &calls);
	for (int i = 0; i < 2; i++)
		expect_address("s3://always/key", "https://always.example/always/key");
	cr_expect_eq(calls, 1);
	for (int i = 0; i < 2; i++)
		expect_address("s3://brief/key", "https://brief.example/brief/key");
	cr_expect_eq(calls, 3);
}

Test(urls, the_hub_has_its_default_host)
{
	expect_address("hf://me/model@" COMMIT "/a b",
		       "https://huggingface.co/me/model/resolve/" COMMIT "/a%20b");
	expect_address("hf://datasets/me/texts@" COMMIT "/a/b",
		       "https://huggingface.co/datasets/me/texts/resolve/" COMMIT "/a/b");
}

static void expect_digest(struct ps_sha256 digest, const char *expected)
{
	struct ps_sha256_text hex = ps_sha256_hex(digest);

	cr_expect_str_eq(hex.text, expected);
}

/* The digests are those of FIPS 180-4's examples, and of RFC 4231's second case. */
Test(urls, digests_match_the_standards)
{
	static const char two_blocks[] = "abcdbcdecdefdefgefghfghighijhijkijkljklmklmnlmnomnopnopq";

	expect_digest(ps_sha256("abc", 3),
		      "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
	expect_digest(ps_sha256(two_blocks, sizeof(two_blocks) - 1),
		      "248d6a61d20638b8e5c026930c3e6039a33ce45964ff2167f6ecedd419db06c1");
	expect_digest(ps_sha256_hmac("Jefe", 4, "what do ya want for nothing?"),
		      "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843");
}

Test(urls, a_sentence_loses_its_secrets_and_nothing_else)
{
	static const char *const cases[][2] = {
		{ "cannot read https://me:p@ss@host/a@b?sig=1: gone",
		  "cannot read https://host/a@b: gone" },
		{ "'http://host/a b?sig=1' or HTTP://me@host?x",
		  "'http://host/a b' or HTTP://host" },
		{ "is http://host/a there? s3://b/what?", "is http://host/a there? s3://b/what?" },
		{ "no /tmp/https:/me:secret@host/a?sig=1 here", "no /tmp/https:/host/a here" },
		{ "a?b=c and me@host", "a?b=c and me@host" },
		{ "a name with \037 in it", "a name with \037 in it" },
	};

	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
		char text[128];

		snprintf(text, sizeof(text), "%s", cases[i][0]);
		pinstage_url_redact(text);
		cr_expect_str_eq(text, cases[i][1]);
	}
}

Test(urls, a_message_loses_the_secrets_of_any_url_and_keeps_what_follows)
{
	static const char *const urls[] = {
		"http://host/a b?sig=c d.",	  "http://host/a b?c",
		"http://host/a b?c d&sig=e",	  "http://host/a b?from=see s3://b/k&sig=c",
		"http://host/a b?c=\037&sig=d",	  "http://host/a b?c=1\n&sig=d",
		"http://my name:secret@host/a b", "http://me:12 secret@host/a b",
	};

	for (size_t i = 0; i < sizeof(urls) / sizeof(*urls); i++) {
		ps_error_word("5%% of %s is %d of '%.*s'; wait", urls[i], 7, 99, urls[i]);
		cr_expect_str_eq(pinstage_last_error(),
				 "5% of http://host/a b is 7 of 'http://host/a b'; wait");
	}
	ps_error_word("%s; mend it", "bad proxy 'http://me:secret@host'");
	cr_expect_str_eq(pinstage_last_error(), "bad proxy 'http://host'; mend it");
}

Test(urls, a_message_loses_the_secrets_of_what_is_nearly_a_url)
{
	static const char *const cases[][2] = {
		{ " http://me:secret@host/a?sig=b c", " http://host/a: gone" },
		{ "cache::https://host/a?sig=b c", "cache::https://host/a: gone" },
		{ "https:/me:secret@host/a?sig=b c", "https:/host/a: gone" },
		{ "/work/http:/me:secret@host/a?b", "/work/http:/host/a: gone" },
		{ "http://me:the-start-of-a-secret", "http://me: gone" },
	};

	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
		ps_error_word("%s: gone", cases[i][0]);
		cr_expect_str_eq(pinstage_last_error(), cases[i][1]);
	}
}

Test(urls, a_key_that_holds_a_url_keeps_its_name)
{
	char url[] = "s3://bucket/http://me@host/a?b";

	ps_url_strip_secrets(url);
	cr_expect_str_eq(url, "s3://bucket/http://me@host/a?b");
}

Test(urls, a_message_keeps_what_only_looks_like_a_secret)
{
	ps_error_word("%s wants %s", "http://host:80", "me@home");
	cr_expect_str_eq(pinstage_last_error(), "http://host:80 wants me@home");
	ps_error_word("%s: '%.200s' is %s", "http://host/a", "a?b=c", "bad");
	ps_error_prefix("buffer", "http://host/b?sig=c");
	cr_expect_str_eq(pinstage_last_error(),
			 "buffer 'http://host/b': http://host/a: 'a?b=c' is bad");
}

Test(urls, a_message_that_is_cut_within_a_query_shows_none_of_it)
{
	char url[8 * PS_ERROR_MAX];

	snprintf(url, sizeof(url), "http://host/a?%*s", (int)sizeof(url) - 20, "secret");
	ps_error_word("%s is not %s", url, url);
	cr_expect_str_eq(pinstage_last_error(), "http://host/a");
}
