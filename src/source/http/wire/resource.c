/* SPDX-License-Identifier: MIT */
#include "source/http/wire/resource.h"

#include "base/error.h"
#include "base/thread.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_TIMEOUT_MS 20000
#define DEFAULT_TRIES 12

struct ps_kept_text {
	struct ps_kept_text *older;
	char *text;
};

char *ps_resource_keep(struct ps_resource *resource, const char *format, ...)
{
	static _Thread_local char empty[1];
	struct ps_kept_text *kept = malloc(sizeof(*kept));
	va_list arguments;
	int length;

	va_start(arguments, format);
	length = kept ? vasprintf(&kept->text, format, arguments) : -1;
	va_end(arguments);
	if (length < 0) {
		free(kept);
		resource->lost = true;
		return empty;
	}
	kept->older = resource->texts;
	resource->texts = kept;
	return kept->text;
}

char *ps_resource_adopt(struct ps_resource *resource, struct ps_text *text)
{
	char *kept = ps_resource_keep(resource, "%s", text->data ? text->data : "");

	resource->lost |= text->lost;
	free(text->data);
	return kept;
}

const char *ps_setting(const char *name)
{
	const char *value = secure_getenv(name);

	return value && *value ? value : NULL;
}

const char *ps_resource_setting(struct ps_resource *resource, const char *name, const char *other)
{
	const char *value = ps_setting(name);

	if (!value && other)
		value = ps_setting(other);
	return value ? ps_resource_keep(resource, "%s", value) : NULL;
}

/* The number keeps its value if the variable has none. */
static int read_number(const char *name, uint64_t most, uint64_t *number)
{
	const char *value = ps_setting(name);
	char *end;

	if (!value)
		return 0;
	*number = strtoull(value, &end, 10);
	if (*end || !*number || *number > most)
		return ps_fail(EINVAL, "%s is '%.40s'; set it to a whole number from 1 to %" PRIu64,
			       name, value, most);
	return 0;
}

int ps_resource_new(const struct ps_service *service, const char *path, struct ps_resource **out)
{
	uint64_t timeout_ms = DEFAULT_TIMEOUT_MS, tries = DEFAULT_TRIES;
	int err = read_number("PINSTAGE_URL_TIMEOUT_MS", 86400000, &timeout_ms);
	struct ps_resource *resource;
	char *name;

	if (!err)
		err = read_number("PINSTAGE_URL_TRIES", 1000000, &tries);
	if (err)
		return err;
	resource = calloc(1, service->resource_bytes);
	if (!resource)
		return ps_fail_memory();
	resource->service = service;
	resource->timeout_ns = timeout_ms * (PS_SECOND / 1000);
	resource->tries = (unsigned int)tries;
	resource->path = ps_resource_keep(resource, "%s", path);
	resource->name = name = ps_resource_keep(resource, "%s", path);
	ps_url_strip_secrets(name);
	resource->ca_file = ps_resource_setting(resource, "CURL_CA_BUNDLE", "SSL_CERT_FILE");
	resource->ca_directory = ps_resource_setting(resource, "SSL_CERT_DIR", NULL);
	return ps_resource_finish(resource, 0, out);
}

int ps_resource_finish(struct ps_resource *resource, int err, struct ps_resource **out)
{
	if (resource->lost)
		err = ps_fail_memory();
	if (err)
		ps_resource_free(resource);
	else
		*out = resource;
	return err;
}

void ps_resource_free(struct ps_resource *resource)
{
	if (resource && resource->revision_users)
		--*resource->revision_users;
	while (resource && resource->texts) {
		struct ps_kept_text *kept = resource->texts;

		resource->texts = kept->older;
		free(kept->text);
		free(kept);
	}
	free(resource);
}
