/* SPDX-License-Identifier: MIT */
#include "base/arena.h"
#include "format/pickle/pickle.h"

#include <stdlib.h>
#include <string.h>

#define SMALL_INTEGER (UINT32_C(1) << 31)

/* The number of the first value that has a node of its own. */
#define FIRST_NODE PS_VALUE_INTEGER

int ps_pickle_count_memory(struct ps_pickle *pickle, uint64_t bytes)
{
	if (bytes > PS_PICKLE_MAX_MEMORY - pickle->memory_bytes)
		return ps_reader_fail(pickle->reader, EFBIG,
				      "its pickle expands to more than the limit of %" PRIu64
				      " MiB; save fewer objects in one file",
				      PS_PICKLE_MAX_MEMORY / PS_MIB);
	pickle->memory_bytes += bytes;
	return 0;
}

int ps_pickle_add_node(struct ps_pickle *pickle, struct ps_node node, ps_value *value)
{
	struct ps_node *nodes;
	int err = ps_pickle_count_memory(pickle, sizeof(node));

	if (err)
		return err;
	nodes = ps_grow(pickle->nodes, pickle->node_count, sizeof(node));
	if (!nodes)
		return ps_fail_memory();
	pickle->nodes = nodes;
	for (; pickle->node_count < FIRST_NODE; pickle->node_count++)
		nodes[pickle->node_count] = (struct ps_node){ .kind = (uint8_t)pickle->node_count };
	*value = pickle->node_count++;
	nodes[*value] = node;
	return 0;
}

int ps_pickle_add_integer(struct ps_pickle *pickle, int64_t number, ps_value *value)
{
	uint64_t bits = (uint64_t)number;

	*value = SMALL_INTEGER | (uint32_t)bits;
	if (bits < SMALL_INTEGER)
		return 0;
	return ps_pickle_add_node(
		pickle,
		(struct ps_node){ PS_VALUE_INTEGER, 0, (uint32_t)bits, (uint32_t)(bits >> 32) },
		value);
}

/* Link 0 is never used, so that it can end a chain. */
int ps_pickle_add_link(struct ps_pickle *pickle, ps_value from, enum ps_link_role role, ps_value to)
{
	struct ps_node *node = &pickle->nodes[from];
	struct ps_link *links;
	int err = ps_pickle_count_memory(pickle, sizeof(*links));

	if (err)
		return err;
	links = ps_grow(pickle->links, pickle->link_count + 1, sizeof(*links));
	if (!links)
		return ps_fail_memory();
	pickle->links = links;
	links[++pickle->link_count] = (struct ps_link){ .value = to, .role = role };
	if (node->last)
		links[node->last].next = pickle->link_count;
	else
		node->first = pickle->link_count;
	node->last = pickle->link_count;
	return 0;
}

void ps_pickle_free(struct ps_pickle *pickle)
{
	free(pickle->nodes);
	free(pickle->links);
}

enum ps_value_kind ps_pickle_kind(const struct ps_pickle *pickle, ps_value value)
{
	if (value & SMALL_INTEGER)
		return PS_VALUE_INTEGER;
	return value < FIRST_NODE ? value : pickle->nodes[value].kind;
}

bool ps_pickle_integer(const struct ps_pickle *pickle, ps_value value, int64_t *number)
{
	if (ps_pickle_kind(pickle, value) != PS_VALUE_INTEGER)
		return false;
	if (value & SMALL_INTEGER)
		*number = value & ~SMALL_INTEGER;
	else
		*number = (int64_t)((uint64_t)pickle->nodes[value].last << 32 |
				    pickle->nodes[value].first);
	return true;
}

bool ps_pickle_count(const struct ps_pickle *pickle, ps_value value, uint64_t *count)
{
	int64_t number;

	if (!ps_pickle_integer(pickle, value, &number) || number < 0)
		return false;
	*count = (uint64_t)number;
	return true;
}

struct ps_string ps_pickle_string(const struct ps_pickle *pickle, ps_value value)
{
	if (ps_pickle_kind(pickle, value) != PS_VALUE_STRING)
		return (struct ps_string){ 0 };
	return (struct ps_string){ pickle->text + pickle->nodes[value].first,
				   pickle->nodes[value].last };
}

bool ps_pickle_is_string(const struct ps_pickle *pickle, ps_value value, const char *text)
{
	struct ps_string string = ps_pickle_string(pickle, value);

	return string.data && string.bytes == strlen(text) &&
	       memcmp(string.data, text, string.bytes) == 0;
}

bool ps_pickle_is_global(const struct ps_pickle *pickle, ps_value value, const char *module,
			 const char *name)
{
	ps_value names[2];

	return ps_pickle_kind(pickle, value) == PS_VALUE_GLOBAL &&
	       ps_pickle_unpack(pickle, value, names, 2) == 2 &&
	       ps_pickle_is_string(pickle, names[1], name) &&
	       ps_pickle_is_string(pickle, names[0], module);
}

uint32_t ps_pickle_first_link(const struct ps_pickle *pickle, ps_value value)
{
	return ps_pickle_kind(pickle, value) >= PS_VALUE_GLOBAL ? pickle->nodes[value].first : 0;
}

uint32_t ps_pickle_unpack(const struct ps_pickle *pickle, ps_value value, ps_value *values,
			  uint32_t room)
{
	uint32_t count = 0, link = ps_pickle_first_link(pickle, value);

	for (; link && count < room; link = pickle->links[link].next)
		values[count++] = pickle->links[link].value;
	for (uint32_t i = count; i < room; i++)
		values[i] = PS_VALUE_MISSING;
	return count + (link != 0);
}
