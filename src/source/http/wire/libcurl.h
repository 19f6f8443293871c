/* SPDX-License-Identifier: MIT */
/* The system's libcurl is opened at run time, so that a program without URLs never loads it. */
#ifndef PS_SOURCE_HTTP_WIRE_LIBCURL_H
#define PS_SOURCE_HTTP_WIRE_LIBCURL_H

#include <curl/curl.h>
#include <stdbool.h>

#define PS_CURL_FUNCTIONS(X)   \
	X(global_init)         \
	X(version_info)        \
	X(easy_init)           \
	X(easy_cleanup)        \
	X(easy_setopt)         \
	X(easy_getinfo)        \
	X(easy_strerror)       \
	X(multi_init)          \
	X(multi_cleanup)       \
	X(multi_setopt)        \
	X(multi_add_handle)    \
	X(multi_remove_handle) \
	X(multi_socket_action) \
	X(multi_info_read)     \
	X(slist_append)        \
	X(slist_free_all)

struct ps_curl {
#define PS_CURL_MEMBER(name) __typeof__(curl_##name) *(name);
	PS_CURL_FUNCTIONS(PS_CURL_MEMBER)
#undef PS_CURL_MEMBER
	bool has_ca_file; /* The bundle of certificates that libcurl was built to use exists. */
};

/* This is valid once ps_curl_load() has succeeded. */
extern struct ps_curl ps_curl;

int ps_curl_load(void);

#endif
