/* SPDX-License-Identifier: MIT */
#include "format/zarr/keys.h"

#include <stdio.h>
#include <string.h>

static bool needs_escape(unsigned char byte)
{
	return byte <= ' ' || byte > '~' || strchr("\"#%<>?\\^`{|}", byte);
}

/* The query of a URL, which may hold a signature, stays at its end. */
int ps_zarr_join(char path[PATH_MAX], const char *folder, const char *key)
{
	bool http = ps_url_scheme(folder) == PS_SCHEME_HTTP;
	size_t length = http ? strcspn(folder, "?#") : strlen(folder);
	const char *slash = *key && length && folder[length - 1] != '/' ? "/" : "";
	int used = snprintf(path, PATH_MAX, "%.*s%s", (int)ps_min(length, PATH_MAX), folder, slash);

	for (const char *next = key; *next && used < PATH_MAX; next++) {
		unsigned char byte = (unsigned char)*next;

		if (http && needs_escape(byte))
			used += snprintf(path + used, (size_t)(PATH_MAX - used), "%%%02X", byte);
		else
			path[used++] = *next;
	}
	if (used < PATH_MAX)
		used += snprintf(path + used, (size_t)(PATH_MAX - used), "%s", folder + length);
	return used < PATH_MAX ? 0 : ps_fail_errno(ENAMETOOLONG, "cannot open " PS_NAME, key);
}

bool ps_zarr_is_node_path(const char *path)
{
	do {
		size_t length = strcspn(path, "/");

		if (length <= 2 && strspn(path, ".") == length)
			return false;
		path += length;
	} while (*path++);
	return true;
}

/* Without a prefix, the one chunk of an array that has no axes is "0". */
void ps_zarr_chunk_key(char key[PS_KEY_BYTES], struct ps_zarr_keys keys,
		       const uint64_t *coordinates, uint32_t rank)
{
	size_t used = keys.prefixed;

	memcpy(key, keys.prefixed ? "c" : "0", sizeof("c"));
	for (uint32_t axis = 0; axis < rank; axis++) {
		if (used)
			key[used++] = keys.separator;
		used += (size_t)snprintf(key + used, PS_KEY_BYTES - used, "%" PRIu64,
					 coordinates[axis]);
	}
}
