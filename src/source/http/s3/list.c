/* SPDX-License-Identifier: MIT */
/* This file lists a prefix with ListObjectsV2, a page at a time. */
#include "source/http/listing.h"
#include "source/http/s3/object.h"
#include "source/http/s3/xml.h"
#include "source/http/wire/client.h"

#include <stdlib.h>
#include <string.h>

/* A key has at most 1,024 bytes, each of which may come as three. */
#define KEY_ROOM 4096
#define TOKEN_ROOM 4096

static bool has_text(struct ps_xml within, const char *name, const char *expected)
{
	char text[16];

	return ps_xml_text(within, name, text, sizeof(text)) && strcmp(text, expected) == 0;
}

static int64_t read_time(struct ps_xml element)
{
	struct tm utc = { 0 };
	char text[64];

	ps_xml_text(element, "LastModified", text, sizeof(text));
	return strptime(text, "%Y-%m-%dT%H:%M:%S", &utc) ? timegm(&utc) : 0;
}

static int add_entry(const struct ps_url_listing *listing, struct ps_xml element, bool is_prefix,
		     bool encoded)
{
	struct pinstage_url_entry entry = { .flags = is_prefix ? PINSTAGE_URL_DIRECTORY : 0,
					    .modified = read_time(element) };
	char key[KEY_ROOM], size[24];
	bool valid = ps_xml_text(element, is_prefix ? "Prefix" : "Key", key, sizeof(key));

	for (char *plus = key; encoded && (plus = strchr(plus, '+'));)
		*plus = ' ';
	if (!valid || (encoded && !ps_url_decode(key)))
		return ps_url_listing_fail(listing, "has an entry without a valid key");
	ps_xml_text(element, "Size", size, sizeof(size));
	entry.bytes = strtoull(size, NULL, 10);
	return ps_url_listing_add(listing, key, entry);
}

/* Not every store encodes keys when it is asked to. Gives the token of the next page, if any. */
static int read_page(const struct ps_url_listing *listing, const struct ps_text *text,
		     char token[TOKEN_ROOM])
{
	struct ps_xml page = ps_xml_of(text), rest, element;
	bool encoded = has_text(page, "EncodingType", "url");
	char next[TOKEN_ROOM] = "";
	int err = 0;

	if (!strstr(text->data, "</ListBucketResult>"))
		return ps_url_listing_fail(listing, "is no listing of S3");
	for (rest = page; !err && ps_xml_next(&rest, "Contents", &element);)
		err = add_entry(listing, element, false, encoded);
	for (rest = page; !err && ps_xml_next(&rest, "CommonPrefixes", &element);)
		err = add_entry(listing, element, true, encoded);
	if (!err && has_text(page, "IsTruncated", "true") &&
	    (!ps_xml_text(page, "NextContinuationToken", next, sizeof(next)) || !*next ||
	     strcmp(next, token) == 0))
		return ps_url_listing_fail(listing, "is incomplete, and leads to no next page");
	memcpy(token, next, sizeof(next));
	return err;
}

static int list_page(const struct ps_url_listing *listing, bool only_one, char token[TOKEN_ROOM])
{
	struct ps_exchange exchange = { .resource = listing->directory,
					.ops = &ps_collect_text,
					.known_server = *token };
	struct ps_text query = { 0 };
	int err;

	if (*token) {
		ps_text_print(&query, "continuation-token=");
		ps_url_encode(&query, token, strlen(token), "");
		ps_text_print(&query, "&");
	}
	/* The first of two entries may be the empty object with which consoles mark a folder. */
	ps_text_print(&query, "delimiter=%%2F&encoding-type=url&list-type=2&%sprefix=",
		      only_one ? "max-keys=2&" : "");
	ps_url_encode(&query, listing->prefix, strlen(listing->prefix), "");
	exchange.detail = query.data;
	err = query.lost ? ps_fail_memory() : ps_exchange_complete(&exchange);
	if (!err)
		err = read_page(listing, &exchange.text, token);
	ps_exchange_clear(&exchange);
	free(query.data);
	return err;
}

int ps_s3_list(struct ps_resource *resource, bool only_one, ps_url_entry_fn *take, void *context)
{
	struct ps_url_listing listing = { .take = take, .context = context };
	char token[TOKEN_ROOM] = "";
	int err = ps_url_listing_begin(&listing, resource, ps_s3(resource)->key);

	((struct ps_s3_object *)resource)->asks_bucket = true;
	while (!err) {
		err = list_page(&listing, only_one, token);
		if (!*token)
			break;
	}
	return err;
}
