/* SPDX-License-Identifier: MIT */
#include "codec/filter/libraries.h"

#include "base/arith.h"
#include "base/object.h"

#include <dlfcn.h>
#include <string.h>

/*
 * The wheel carries the libraries under names of its own. It has an empty library of this name
 * beside its extension, which depends on them all, and through which dlsym(3) finds them.
 */
#define BUNDLE "libpinstage-codecs.so"

#define MOST_FUNCTIONS 32

struct library {
	const char *soname;
	const char *package;
	const char *const *names;
	size_t count;
	void *table; /* This has a pointer for each name. */
	atomic_bool loaded;
};

static int fail_missing(const struct library *library)
{
	return ps_fail(ELIBACC, "its codec needs a library: %s; install or update %s", dlerror(),
		       library->package);
}

static int resolve_functions(const struct library *library, void *handle, void **functions)
{
	for (size_t i = 0; i < library->count; i++) {
		functions[i] = dlsym(handle, library->names[i]);
		if (!functions[i])
			return fail_missing(library);
	}
	return 0;
}

/* A failure is not remembered, since it may be a lack of descriptors or memory that passes. */
static int load_library(struct library *library)
{
	void *functions[MOST_FUNCTIONS], *handle;
	unsigned int generation = 0;
	int err;

	if (library->loaded)
		return 0;
	handle = dlopen(BUNDLE, RTLD_NOW | RTLD_LOCAL);
	if (!handle)
		handle = dlopen(library->soname, RTLD_NOW | RTLD_LOCAL);
	err = handle ? resolve_functions(library, handle, functions) : fail_missing(library);
	if (err)
		return err;
	ps_process_lock(&generation);
	if (!library->loaded)
		memcpy(library->table, functions, library->count * sizeof(functions[0]));
	library->loaded = true;
	ps_process_unlock();
	return 0;
}

#define NAME_OF(function) #function,
#define LIBRARY(name, FUNCTIONS, soname, package)                                          \
	struct ps_##name ps_##name;                                                        \
	int ps_load_##name(void)                                                           \
	{                                                                                  \
		static const char *const names[] = { FUNCTIONS(NAME_OF) };                 \
		static struct library library = { soname,	   package,    names,      \
						  PS_COUNT(names), &ps_##name, false };    \
		_Static_assert(PS_COUNT(names) <= MOST_FUNCTIONS, "raise MOST_FUNCTIONS"); \
		return load_library(&library);                                             \
	}

LIBRARY(blosc, PS_BLOSC_FUNCTIONS, "libblosc.so.1", "c-blosc (libblosc1)")
LIBRARY(deflate, PS_DEFLATE_FUNCTIONS, "libdeflate.so.0", "libdeflate (libdeflate0)")
LIBRARY(isal, PS_ISAL_FUNCTIONS, "libisal.so.2", "ISA-L (libisal2)")
LIBRARY(lz4, PS_LZ4_FUNCTIONS, "liblz4.so.1", "LZ4 (liblz4-1)")
LIBRARY(lzf, PS_LZF_FUNCTIONS, "liblzf.so.1", "LibLZF (liblzf1)")
LIBRARY(zstd, PS_ZSTD_FUNCTIONS, "libzstd.so.1", "Zstandard (libzstd1)")
