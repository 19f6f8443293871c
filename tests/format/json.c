/* SPDX-License-Identifier: MIT */
/* The library's reading of JSON, against Jansson's. */
#include "support/tensor/catalogue.h"

#include <jansson.h>
#include <string.h>
#include <unistd.h>

static const char *const scalars[] = {
	"true",
	"false",
	"null",
	"0",
	"-0",
	"7",
	"-12",
	"1.5",
	"-0.25e-3",
	"1E+2",
	"1e308",
	"1e-999",
	"9223372036854775807",
	"-9223372036854775808",
	"``",
	"`a`",
	"`\\`\\\\\\/\\b\\f\\n\\r\\t`",
	"`\\u0000\\u007F\\u0080\\u07ff\\u0800\\uFFFF`",
	"`\\ud800\\udc00\\uDBFF\\uDFFF`",
	"`\\ud7ff\\ue000`",
	"`\x7f\xc3\xa9\xe2\x82\xac\xf0\x9f\x99\x82`",
};

/* NOLINTNEXTLINE(misc-no-recursion): three levels */
static void put_value(struct blob *json, uint64_t *random, unsigned depth)
{
	const bool named = below(random, 2);

	if (!depth || below(random, 3) == 0) {
		put_text(json, "%s", scalars[below(random, COUNT(scalars))]);
		return;
	}
	put_text(json, named ? "{" : "[");
	for (uint64_t left = below(random, 4); left; left--) {
		if (named)
			put_text(json, "`%c`: ", (char)('a' + below(random, 20)));
		put_value(json, random, depth - 1);
		put_text(json, left > 1 ? "," : "\n");
	}
	put_text(json, named ? "}" : "]");
}

/* Three in four have a character replaced, or left out. */
static const char *random_json(uint64_t random)
{
	static const char strays[] = "{}[],:`\\ \t\x01-+.eE0189udDcx\x80\xc0\xed\xff";
	struct blob *json = make_blob("[");
	char *victim;

	put_value(json, &random, 3);
	victim = json->bytes + 1 + below(&random, json->size - 1);
	if (below(&random, 2))
		*victim = strays[below(&random, strlen(strays))];
	else if (below(&random, 2))
		memmove(victim, victim + 1, strlen(victim));
	return json_text(formatted("%s]", json->bytes));
}

TEST(json, what_is_accepted_and_what_it_means_are_as_with_janssons_parser)
{
	const char *path = make_scratch_path();
	unsigned accepted = 0, tries = 1500;

	on_the_host_only();
	for (unsigned i = 0; i < tries; i++) {
		size_t scope = scope_open();
		const char *text = random_json(next_seed());
		const char *header = formatted("{\"__metadata__\":{\"note\":%s}}", text);
		json_t *whole = json_loads(header, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, NULL);
		json_t *note = json_object_get(json_object_get(whole, "__metadata__"), "note");

		note_more(", %s", text);
		unlink(path);
		write_blob(path, frame_safetensors(header, 0));
		if (whole)
			CHECK_TEXT(metadata_info(open_tensors(path), 0).value,
				   own(json_dumps(note, JSON_COMPACT), free));
		else
			FAILS(try_open(&path, 1), EBADMSG);
		accepted += whole != NULL;
		json_decref(whole);
		scope_close(scope);
	}
	CHECK(accepted > tries / 5 && accepted < tries * 4 / 5);
}
