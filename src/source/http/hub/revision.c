/* SPDX-License-Identifier: MIT */
/*
 * A branch or a tag is looked up once, and stays at that commit for as long as anything that was
 * opened through it is open. Files that are used together therefore come from one commit.
 */
#include "base/object.h"
#include "source/http/hub/entry.h"
#include "source/http/wire/client.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

/* Files count themselves out without a lock, so a pin is never freed. One that is idle is reused.
 */
struct pin {
	struct pin *older;
	atomic_ulong users;
	char *question; /* This is the URL that looks the revision up. */
	char commit[PS_COMMIT_LENGTH + 1];
};

/* The process's lock guards this, and a child of fork() keeps it. */
static struct {
	unsigned int generation;
	struct pin *newest;
} pins;

static bool take_commit(struct ps_hub_entry *entry, const char *text)
{
	if (!text || strlen(text) != PS_COMMIT_LENGTH ||
	    strspn(text, "0123456789abcdef") != PS_COMMIT_LENGTH)
		return false;
	memcpy(entry->commit, text, sizeof(entry->commit));
	return true;
}

static int read_reference(struct ps_hub_entry *entry)
{
	char word[2 * PS_COMMIT_LENGTH];

	ps_hub_read_word(
		ps_resource_keep(&entry->base, "%s/refs/%s", entry->folder, entry->revision), word,
		sizeof(word));
	return take_commit(entry, word) ? 0 : ps_hub_fail_offline(entry);
}

static int ask_hub(struct ps_hub_entry *entry, const char *question)
{
	struct ps_exchange exchange = { .resource = &entry->base,
					.ops = &ps_collect_text,
					.detail = question };
	int err = ps_exchange_complete(&exchange);
	json_t *answer = err ? NULL : json_loadb(exchange.text.data, exchange.text.bytes, 0, NULL);

	if (!err && !take_commit(entry, json_string_value(json_object_get(answer, "sha"))))
		err = ps_fail(EPROTO,
			      "the hub's answer about %s names no commit; check HF_ENDPOINT",
			      entry->base.name);
	json_decref(answer);
	ps_exchange_clear(&exchange);
	return err;
}

static void hold_pin(struct ps_hub_entry *entry, struct pin *pin)
{
	pin->users++;
	entry->base.revision_users = &pin->users;
	memcpy(entry->commit, pin->commit, sizeof(entry->commit));
}

static bool join_pin_locked(struct ps_hub_entry *entry, const char *question)
{
	for (struct pin *pin = pins.newest; pin; pin = pin->older) {
		if (pin->users && strcmp(pin->question, question) == 0) {
			hold_pin(entry, pin);
			return true;
		}
	}
	return false;
}

static int add_pin_locked(struct ps_hub_entry *entry, const char *question)
{
	struct pin *pin = pins.newest;
	char *copy = strdup(question);

	while (pin && pin->users)
		pin = pin->older;
	if (copy && !pin && (pin = calloc(1, sizeof(*pin)))) {
		pin->older = pins.newest;
		pins.newest = pin;
	}
	if (!copy || !pin) {
		free(copy);
		return ps_fail_memory();
	}
	free(pin->question);
	pin->question = copy;
	memcpy(pin->commit, entry->commit, sizeof(pin->commit));
	hold_pin(entry, pin);
	return 0;
}

int ps_hub_pin_revision(struct ps_hub_entry *entry)
{
	struct ps_text text = { 0 };
	const char *question;
	bool joined;
	int err;

	if (take_commit(entry, entry->revision))
		return 0;
	ps_text_print(&text, "%s/api/%s/%s/revision/", entry->endpoint, entry->kind,
		      entry->repository);
	ps_url_encode(&text, entry->revision, strlen(entry->revision), "");
	question = ps_resource_adopt(&entry->base, &text);
	if (entry->base.lost)
		return ps_fail_memory();

	ps_process_lock(&pins.generation);
	joined = join_pin_locked(entry, question);
	ps_process_unlock();
	if (joined)
		return 0;
	err = entry->offline ? read_reference(entry) : ask_hub(entry, question);
	ps_process_lock(&pins.generation);
	if (!err && !join_pin_locked(entry, question))
		err = add_pin_locked(entry, question);
	ps_process_unlock();
	return err;
}
