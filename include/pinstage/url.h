/* SPDX-License-Identifier: MIT */
/* URLs, which go wherever a path goes. See pinstage-urls(7). */
#ifndef PINSTAGE_URL_H
#define PINSTAGE_URL_H

#include <pinstage/common.h>

PINSTAGE_BEGIN_DECLS

enum pinstage_url_flag {
	/* The URL names a prefix or a folder. No other flag is set. */
	PINSTAGE_URL_DIRECTORY = 1 << 0,
	/* The server sends no ranges, or does not tell versions apart. The file is fetched in one
	 * stream. */
	PINSTAGE_URL_STREAMED = 1 << 1,
	/* The server is so slow to answer that loads read ahead, on more connections. */
	PINSTAGE_URL_DISTANT = 1 << 2,
	/* Requests carry a signature or a token. */
	PINSTAGE_URL_AUTHORIZED = 1 << 3,
	/* What is fetched is kept in the cache on disk. */
	PINSTAGE_URL_CACHED = 1 << 4,
	/* The file is read from the hub's local cache. */
	PINSTAGE_URL_LOCAL = 1 << 5,
};

struct pinstage_url_info {
	uint64_t struct_size;
	uint64_t flags; /* enum pinstage_url_flag */
	uint64_t bytes;
	uint64_t version;    /* a digest that changes when the file does; 0 for a directory */
	uint64_t latency_ns; /* from sending a request to the first byte of its reply */
	char server[256];    /* the scheme, host and port that send the bytes, after redirects */
};

struct pinstage_url_entry {
	uint64_t struct_size;
	uint64_t flags;	  /* PINSTAGE_URL_DIRECTORY, or 0 */
	uint64_t bytes;	  /* 0 for a directory */
	int64_t modified; /* in seconds since 1970, or 0 if the listing does not say */
	const char *url;  /* It ends in the entry's name, without a slash. */
};

/* The callback gets this zeroed, and fills in what it knows. Each text ends with a NUL. */
struct pinstage_s3_credentials {
	uint64_t struct_size;
	uint64_t valid_ns;	 /* The callback is asked again after this long; 0 means never. */
	char access_key_id[256]; /* If this stays empty, requests are not signed. */
	char secret_access_key[256];
	char session_token[8192];
	char region[64];    /* AWS_REGION and AWS_DEFAULT_REGION come first. */
	char endpoint[512]; /* AWS_ENDPOINT_URL_S3 and AWS_ENDPOINT_URL come first. */
	char error[512];    /* Why the callback has failed, if it has. */
};

/* Returns 1 if the path starts with http://, https://, s3:// or hf://, and otherwise 0. */
PINSTAGE_API int pinstage_is_url(const char *path);

/* Asks the server what a URL names. Errors are those of pinstage_file_open(). */
PINSTAGE_API int pinstage_url_query(const char *url, struct pinstage_url_info *info);

/*
 * Calls a function for each entry directly under a prefix of S3 or a folder of the hub, in no
 * order. The entry is borrowed for the call, and a result other than 0 ends the listing and is
 * returned. -ENOTSUP: plain HTTP has no listings.
 */
PINSTAGE_API int pinstage_url_list(const char *url,
				   int (*take)(void *context,
					       const struct pinstage_url_entry *entry),
				   void *context);

/* Removes passwords and queries from the URLs in a text, in place. */
PINSTAGE_API void pinstage_url_redact(char *text);

/*
 * Sets the process's source of credentials for S3, which is asked unless AWS_ACCESS_KEY_ID is set.
 * It runs on any thread, also on several at once, and must not wait for a transfer. NULL removes
 * it.
 */
PINSTAGE_API void pinstage_url_set_credentials(int (*get)(void *context, const char *bucket,
							  struct pinstage_s3_credentials *out),
					       void *context);

PINSTAGE_END_DECLS

#endif
