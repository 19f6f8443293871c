/* SPDX-License-Identifier: MIT */
/* The search of a pickle's values for tensors, each of which is named by the keys that lead to it.
 */
#include "base/text.h"
#include "format/pytorch/pytorch.h"
#include "os/path.h"

#include <stdlib.h>
#include <string.h>

#define MAX_DEPTH 256

/*
 * A value that is referred to twice is searched twice, so a few bytes can stand for any number of
 * names. The search may take so many steps: a few for each byte of the graph, within two bounds.
 */
#define FEWEST_STEPS (UINT64_C(1) << 20)
#define MOST_STEPS (UINT64_C(1) << 24)
#define STEPS_PER_BYTE 4

/* The steps that a tensor counts as, and each part of its name, in proportion to their time. */
#define STEPS_PER_TENSOR 32
#define STEPS_PER_PART 4

/* What a catalogue takes for a tensor, beside its name and its axes. */
#define BYTES_PER_TENSOR 128

/* A value on the path from the root. */
struct frame {
	ps_value value;
	bool is_state;	/* it has the attributes of an object */
	uint32_t link;	/* the next to follow */
	int64_t items;	/* that have been passed */
	uint64_t found; /* how many tensors had been added before it */
	/* It adds a string, a number or nothing to the name. */
	struct ps_string key;
	bool has_number;
	int64_t number;
};

struct search {
	struct ps_torch_file *file;
	struct ps_pickle *pickle;
	struct frame frames[MAX_DEPTH];
	uint32_t depth;
	uint64_t steps_left;
	struct ps_text name;
};

static int take_steps(struct search *search, uint64_t steps)
{
	if (steps > search->steps_left)
		return ps_reader_fail(search->pickle->reader, EFBIG,
				      "its pickle repeats its values so often that it expands "
				      "beyond the limit; save a flat dictionary of tensors");
	search->steps_left -= steps;
	return 0;
}

/* A tensor that is saved alone is named after its file, less the extension. */
static void write_file_name(struct search *search)
{
	char name[PATH_MAX];
	const char *dot =
		strrchr(ps_path_decode_last(name, search->pickle->reader->file->name), '.');

	ps_text_add(&search->name, name, dot && dot > name ? (uint64_t)(dot - name) : strlen(name));
}

static void write_name(struct search *search)
{
	struct ps_text *name = &search->name;
	uint32_t parts = 0;

	name->bytes = 0;
	for (const struct frame *frame = search->frames; frame < search->frames + search->depth;
	     frame++) {
		if ((frame->has_number || frame->key.data) && parts++)
			ps_text_add(name, ".", 1);
		if (frame->has_number)
			ps_text_print(name, "%" PRId64, frame->number);
		else if (frame->key.data)
			ps_text_add(name, frame->key.data, frame->key.bytes);
	}
	if (!parts)
		write_file_name(search);
}

/* The text in which a name is written doubles when it grows, so that is counted too. */
static int count_name(struct search *search)
{
	uint64_t bytes = 0;
	int err;

	for (uint32_t i = 0; i < search->depth; i++)
		bytes += 1 + (search->frames[i].has_number ? sizeof("-9223372036854775808")
							   : search->frames[i].key.bytes);
	err = take_steps(search,
			 STEPS_PER_TENSOR + STEPS_PER_PART * (uint64_t)search->depth + bytes / 16);
	return err ? err
		   : ps_pickle_count_memory(search->pickle,
					    BYTES_PER_TENSOR + bytes +
						    (bytes > search->name.room ? 2 * bytes : 0));
}

static int add_tensor(struct search *search, ps_value value, ps_value *state)
{
	const struct ps_contents *contents = search->file->contents;
	int err = count_name(search);

	if (err)
		return err;
	write_name(search);
	if (search->name.lost)
		return ps_fail_memory();
	err = ps_torch_add_tensor(search->file, value,
				  (struct ps_string){ search->name.data, search->name.bytes },
				  state);
	return err ? err
		   : ps_pickle_count_memory(search->pickle,
					    2 * sizeof(uint64_t) *
						    contents->tensors[contents->count - 1].rank);
}

/* A value that leads back to itself, as a child does to its parent, is not searched again. */
static bool may_hold_tensors(const struct search *search, ps_value value)
{
	return ps_pickle_kind(search->pickle, value) >= PS_VALUE_TUPLE &&
	       !(search->pickle->nodes[value].marks & (PS_TORCH_OPEN | PS_TORCH_NO_TENSORS));
}

static int open_frame(struct search *search, struct frame frame)
{
	if (search->depth == MAX_DEPTH)
		return ps_reader_fail(search->pickle->reader, EFBIG,
				      "its pickle is nested too deeply, beyond the limit of %d "
				      "levels; save a flat dictionary of tensors",
				      MAX_DEPTH);
	frame.link = ps_pickle_first_link(search->pickle, frame.value);
	frame.found = search->file->contents->count;
	search->pickle->nodes[frame.value].marks |= PS_TORCH_OPEN;
	search->frames[search->depth++] = frame;
	return 0;
}

static void close_frame(struct search *search)
{
	const struct frame *frame = &search->frames[--search->depth];
	uint8_t *marks = &search->pickle->nodes[frame->value].marks;

	*marks &= (uint8_t)~PS_TORCH_OPEN;
	if (frame->found == search->file->contents->count)
		*marks |= PS_TORCH_NO_TENSORS;
}

static int enter_value(struct search *search, struct frame frame)
{
	ps_value state;
	int err;

	if (!may_hold_tensors(search, frame.value))
		return 0;
	err = open_frame(search, frame);
	if (err || !ps_torch_is_tensor(search->pickle, frame.value))
		return err;
	search->frames[search->depth - 1].link = 0;
	err = add_tensor(search, frame.value, &state);
	if (err || !may_hold_tensors(search, state))
		return err;
	return open_frame(search, (struct frame){ .value = state, .is_state = true });
}

/* Leaving these out gives the tensors of a whole module the names that its state_dict() has. */
static bool is_module_table(const struct ps_pickle *pickle, ps_value key)
{
	return ps_pickle_is_string(pickle, key, "_modules") ||
	       ps_pickle_is_string(pickle, key, "_parameters") ||
	       ps_pickle_is_string(pickle, key, "_buffers");
}

/* False if the key can be no part of a name. */
static bool take_key(const struct ps_pickle *pickle, const struct frame *parent, ps_value key,
		     struct frame *child)
{
	if (parent->is_state && is_module_table(pickle, key))
		return true;
	child->key = ps_pickle_string(pickle, key);
	child->has_number = ps_pickle_integer(pickle, key, &child->number);
	return child->key.data || child->has_number;
}

/* Pickle gives the state of an object with slots as a pair: its attributes or None, and its slots.
 */
static bool is_pair_of_states(const struct ps_pickle *pickle, const struct frame *frame)
{
	ps_value pair[2];

	return frame->is_state && ps_pickle_kind(pickle, frame->value) == PS_VALUE_TUPLE &&
	       ps_pickle_unpack(pickle, frame->value, pair, 2) == 2 &&
	       (pair[0] == PS_VALUE_NONE || ps_pickle_kind(pickle, pair[0]) == PS_VALUE_DICT) &&
	       ps_pickle_kind(pickle, pair[1]) == PS_VALUE_DICT;
}

static struct ps_link take_link(const struct ps_pickle *pickle, struct frame *frame)
{
	struct ps_link link = pickle->links[frame->link];

	frame->link = link.next;
	return link;
}

/* What an unknown function would make of its arguments is not known, so they are not searched. */
static int follow_link(struct search *search, struct frame *parent)
{
	const struct ps_pickle *pickle = search->pickle;
	struct ps_link link = take_link(pickle, parent);
	struct frame child = { .value = link.value };

	if (link.role == PS_LINK_KEY) {
		child.value = take_link(pickle, parent).value;
		if (!take_key(pickle, parent, link.value, &child))
			return 0;
	} else if (link.role == PS_LINK_STATE || is_pair_of_states(pickle, parent)) {
		child.is_state = true;
	} else if (link.role == PS_LINK_ITEM) {
		child.has_number = true;
		child.number = parent->items++;
	} else if (link.role != PS_LINK_ARGUMENTS ||
		   ps_pickle_kind(pickle, parent->value) != PS_VALUE_INSTANCE) {
		return 0;
	}
	return enter_value(search, child);
}

static int search_values(struct search *search)
{
	int err = enter_value(search, (struct frame){ .value = search->file->root });

	while (!err && search->depth) {
		struct frame *frame = &search->frames[search->depth - 1];

		if (!frame->link) {
			close_frame(search);
			continue;
		}
		err = take_steps(search, 1);
		if (!err)
			err = follow_link(search, frame);
	}
	return err;
}

static int check_all_listed(const struct ps_pickle *pickle)
{
	for (ps_value value = 0; value < pickle->node_count; value++)
		if (!(pickle->nodes[value].marks & PS_TORCH_LISTED) &&
		    (ps_torch_is_storage(pickle, value) || ps_torch_is_tensor(pickle, value)))
			return ps_reader_fail(
				pickle->reader, ENOTSUP,
				"it holds a tensor that cannot be listed: a bare storage, an "
				"argument of an unknown function, or one under a key that is no "
				"string or integer; save a dictionary of tensors");
	return 0;
}

int ps_torch_add_tensors(struct ps_torch_file *file)
{
	struct search *search = calloc(1, sizeof(*search));
	int err;

	if (!search)
		return ps_fail_memory();
	search->file = file;
	search->pickle = &file->pickle;
	search->steps_left =
		ps_clamp(STEPS_PER_BYTE * file->pickle.memory_bytes, FEWEST_STEPS, MOST_STEPS);
	err = search_values(search);
	free(search->name.data);
	free(search);
	return err ? err : check_all_listed(&file->pickle);
}
