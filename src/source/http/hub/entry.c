/* SPDX-License-Identifier: MIT */
#include "source/http/hub/entry.h"

#include "base/arith.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define DEFAULT_ENDPOINT "https://huggingface.co"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."
#define SPACE " \t\r\n"

static int address_entry(struct ps_exchange *exchange, struct ps_text *url)
{
	const struct ps_hub_entry *entry = ps_hub(exchange->resource);
	const char *first = exchange->detail ? exchange->detail : entry->url;
	const char *next = exchange->location ? exchange->location : first;

	ps_text_print(url, "%s", next);
	if (entry->token && ps_url_same_origin(next, entry->endpoint)) {
		ps_exchange_add_header(exchange, "Authorization: Bearer %s", entry->token);
		exchange->authorized = true;
	}
	return 0;
}

/* The hub does not tell a stranger whether a repository is private or absent. */
static const char *remedy_entry(const struct ps_exchange *exchange)
{
	unsigned int status = exchange->reply.status;

	if (status != 401 && status != 403)
		return "check the repository, the revision and the path";
	if (!ps_hub(exchange->resource)->token)
		return "check the repository's name, and if it is private or gated, set HF_TOKEN";
	return "check the repository's name, and that the token is valid and has been granted "
	       "access";
}

static const struct ps_service hub_service = {
	.resource_bytes = sizeof(struct ps_hub_entry),
	.address = address_entry,
	.remedy = remedy_entry,
};

int ps_hub_fail_offline(const struct ps_hub_entry *entry)
{
	return ps_fail(
		ENOENT,
		"%s is not in the hub's cache at %s, and HF_HUB_OFFLINE is set; download it, "
		"or unset that",
		entry->base.name, entry->folder);
}

void ps_hub_read_word(const char *path, char *word, size_t room)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	ssize_t bytes = fd < 0 ? 0 : read(fd, word, room - 1);
	const char *start;

	if (fd >= 0)
		close(fd);
	word[bytes < 0 ? 0 : bytes] = '\0';
	start = word + strspn(word, SPACE);
	memmove(word, start, strlen(start) + 1);
	word[strcspn(word, SPACE)] = '\0';
}

static bool is_switched_on(const char *name)
{
	static const char *const words[] = { "1", "on", "yes", "true" };
	const char *value = ps_setting(name);

	for (size_t i = 0; value && i < PS_COUNT(words); i++)
		if (strcasecmp(value, words[i]) == 0)
			return true;
	return false;
}

/* The hub's client expands a tilde in each of its paths. */
static const char *keep_path(struct ps_resource *resource, const char *path, const char *rest)
{
	const char *home = ps_setting("HOME");
	bool at_home = path[0] == '~' && (!path[1] || path[1] == '/');

	return ps_resource_keep(resource, "%s%s%s", at_home && home ? home : "", path + at_home,
				rest);
}

static const char *find_place(struct ps_resource *resource, const char *variable, const char *name)
{
	const char *base = ps_setting("XDG_CACHE_HOME");

	if (ps_setting(variable))
		return keep_path(resource, ps_setting(variable), "");
	if (ps_setting("HF_HOME"))
		return keep_path(resource, ps_setting("HF_HOME"), name);
	return keep_path(resource, keep_path(resource, base ? base : "~/.cache", "/huggingface"),
			 name);
}

static const char *find_token(struct ps_resource *resource)
{
	const char *token = ps_resource_setting(resource, "HF_TOKEN", "HUGGING_FACE_HUB_TOKEN");
	char stored[4096];

	if (is_switched_on("HF_HUB_DISABLE_IMPLICIT_TOKEN"))
		return NULL;
	if (token)
		return token;
	ps_hub_read_word(find_place(resource, "HF_TOKEN_PATH", "/token"), stored, sizeof(stored));
	return *stored ? ps_resource_keep(resource, "%s", stored) : NULL;
}

static int read_environment(struct ps_hub_entry *entry)
{
	struct ps_resource *resource = &entry->base;
	const char *endpoint = ps_setting("HF_ENDPOINT");
	int owner = (int)strcspn(entry->repository, "/");
	size_t length;

	if (!endpoint)
		endpoint = DEFAULT_ENDPOINT;
	if (ps_url_scheme(endpoint) != PS_SCHEME_HTTP)
		return ps_fail(EINVAL, "HF_ENDPOINT is not valid; set it to https://HOST");
	for (length = strlen(endpoint);
	     length > ps_url_origin_length(endpoint) && endpoint[length - 1] == '/';)
		length--;
	entry->endpoint = ps_resource_keep(resource, "%.*s", (int)length, endpoint);
	entry->token = find_token(resource);
	entry->offline = is_switched_on("HF_HUB_OFFLINE") || is_switched_on("TRANSFORMERS_OFFLINE");
	entry->folder = ps_resource_keep(resource, "%s/%s--%.*s--%s",
					 find_place(resource, "HF_HUB_CACHE", "/hub"), entry->kind,
					 owner, entry->repository, entry->repository + owner + 1);
	return resource->lost ? ps_fail_memory() : 0;
}

/* A part such as ".." would lead to another repository, or out of the local cache. */
static bool has_dots(const char *path)
{
	for (; *path; path += strspn(path, "/")) {
		size_t length = strcspn(path, "/");

		if (length && length <= 2 && strspn(path, ".") == length)
			return true;
		path += length;
	}
	return false;
}

/* Pull requests and conversions are the only revisions whose slashes need no encoding. */
static size_t revision_length(const char *text)
{
	static const char *const starts[] = { "refs/pr/", "refs/convert/" };
	size_t length = 0;

	for (size_t i = 0; i < PS_COUNT(starts); i++)
		if (strncmp(text, starts[i], strlen(starts[i])) == 0)
			length = strlen(starts[i]);
	return length + strcspn(text + length, "/");
}

static const char *take_kind(const char **text)
{
	static const char *const kinds[] = { "models", "datasets", "spaces" };

	for (size_t i = 0; i < PS_COUNT(kinds); i++) {
		size_t length = strlen(kinds[i]);

		if (strncmp(*text, kinds[i], length) == 0 && (*text)[length] == '/') {
			*text += length + 1;
			return kinds[i];
		}
	}
	return kinds[0];
}

static int parse_url(struct ps_hub_entry *entry, const char *url)
{
	struct ps_resource *resource = &entry->base;
	const char *text = ps_url_authority(url);
	size_t owner, name, length = 0;
	char *revision;

	entry->kind = take_kind(&text);
	owner = strspn(text, NAME_CHARACTERS);
	name = owner && text[owner] == '/' ? strspn(text + owner + 1, NAME_CHARACTERS) : 0;
	entry->repository = ps_resource_keep(resource, "%.*s", (int)(owner + 1 + name), text);
	text += strlen(entry->repository);
	if (*text == '@')
		length = revision_length(text + 1);
	entry->revision = revision =
		length ? ps_resource_keep(resource, "%.*s", (int)length, text + 1)
		       : ps_resource_keep(resource, "main");
	text += length + (length > 0);
	entry->path = ps_resource_keep(resource, "%s", text + strspn(text, "/"));
	if (!name || (*text && *text != '/') || !ps_url_decode(revision) ||
	    has_dots(entry->repository) || has_dots(revision) || has_dots(entry->path))
		return ps_fail(EINVAL, "%s is not valid; write it as hf://OWNER/NAME@REVISION/PATH",
			       url);
	return resource->lost ? ps_fail_memory() : 0;
}

static void name_by_commit(struct ps_hub_entry *entry)
{
	struct ps_resource *resource = &entry->base;
	bool is_model = strcmp(entry->kind, "models") == 0;
	const char *place = ps_resource_keep(resource, "%s%s%s", is_model ? "" : entry->kind,
					     is_model ? "" : "/", entry->repository);
	struct ps_text url = { 0 };

	ps_text_print(&url, "%s/%s/resolve/%s/", entry->endpoint, place, entry->commit);
	ps_url_encode(&url, entry->path, strlen(entry->path), "/");
	resource->identity = entry->url = ps_resource_adopt(resource, &url);
	resource->name =
		ps_resource_keep(resource, "hf://%s@%s/%s", place, entry->commit, entry->path);
	entry->local = ps_resource_keep(resource, "%s/snapshots/%s/%s", entry->folder,
					entry->commit, entry->path);
}

int ps_hub_resource(const char *url, struct ps_resource **out)
{
	struct ps_resource *resource;
	int err = ps_resource_new(&hub_service, url, &resource);

	if (err)
		return err;
	err = parse_url(ps_hub(resource), url);
	if (!err)
		err = read_environment(ps_hub(resource));
	if (!err)
		err = ps_hub_pin_revision(ps_hub(resource));
	if (!err)
		name_by_commit(ps_hub(resource));
	return ps_resource_finish(resource, err, out);
}
