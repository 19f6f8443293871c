/* SPDX-License-Identifier: MIT */
#include "source/http/wire/libcurl.h"

#include "base/arith.h"
#include "base/error.h"

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

/* Version 7.61 brought the timers that count microseconds. */
#define OLDEST_VERSION 0x073d00

struct ps_curl ps_curl;

static struct ps_error failure;

static int find_functions(void *library)
{
#define FIND(name)                                               \
	*(void **)&ps_curl.name = dlsym(library, "curl_" #name); \
	if (!ps_curl.name)                                       \
		return ps_fail(ELIBACC, "libcurl lacks curl_" #name "(); install a newer one");
	PS_CURL_FUNCTIONS(FIND)
#undef FIND
	return 0;
}

static int open_library(void)
{
	static const char *const names[] = { "libcurl.so.4", "libcurl-gnutls.so.4" };
	const curl_version_info_data *version;
	void *library = NULL;
	int err;

	for (size_t i = 0; !library && i < PS_COUNT(names); i++)
		library = dlopen(names[i], RTLD_NOW | RTLD_LOCAL);
	if (!library)
		return ps_fail(ELIBACC,
			       "URLs need libcurl.so.4, which cannot be loaded (%s); install the "
			       "package libcurl4 or libcurl",
			       dlerror());
	err = find_functions(library);
	if (err)
		return err;
	if (ps_curl.global_init(CURL_GLOBAL_DEFAULT))
		return ps_fail(ELIBACC, "libcurl cannot start; check that the curl command works");
	version = ps_curl.version_info(CURLVERSION_NOW);
	if (version->version_num < OLDEST_VERSION)
		return ps_fail(ELIBACC, "libcurl %s is too old for URLs; install 7.61 or later",
			       version->version);
	ps_curl.has_ca_file = version->age >= CURLVERSION_SEVENTH && version->cainfo &&
			      access(version->cainfo, R_OK) == 0;
	return 0;
}

static void load_once(void)
{
	ps_error_save(&failure, open_library());
}

int ps_curl_load(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, load_once);
	return ps_error_raise(&failure);
}
