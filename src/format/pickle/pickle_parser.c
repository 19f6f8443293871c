/* SPDX-License-Identifier: MIT */
/* From a pickle's opcodes to the graph of its values, by the stack machine that pickle defines. */
#include "base/arena.h"
#include "format/pickle/pickle.h"
#include "format/pickle/pickle_opcodes.h"

#include <stdlib.h>
#include <string.h>

/* A tensor takes about 35 opcodes. */
#define MAX_OPCODES (UINT64_C(1) << 24)

/* The number of a memo entry may be this far ahead of the count of opcodes. Picklers count up. */
#define MEMO_SLACK 256

struct values {
	ps_value *all;
	uint64_t count;
	uint64_t most; /* that there have been, and whose memory has been counted */
};

struct parser {
	struct ps_pickle *pickle;
	bool in_file; /* the text is the reader's start, which grows as it is needed */
	uint64_t at, end;
	uint64_t opcodes;
	struct values stack, memo;

	/* What belongs to the current opcode. */
	uint64_t argument;
	uint64_t data_at, data_bytes; /* its data if it has some, or else its argument */
	uint64_t first_operand;	      /* on the stack, which has already been cut below it */
	uint64_t operands;
};

static int fail_damaged(const struct parser *parser, const char *why)
{
	return ps_reader_fail(parser->pickle->reader, EBADMSG,
			      "its pickle is damaged before byte %" PRIu64
			      ": %s; get an undamaged copy",
			      parser->at, why);
}

/* The reader reads ahead, at most to twice what it has. */
static int extend_text(struct parser *parser, uint64_t bytes)
{
	struct ps_reader *reader = parser->pickle->reader;
	int err = 0;

	if (ps_range_within(parser->at, bytes, reader->file_bytes))
		err = ps_pickle_count_memory(
			parser->pickle,
			ps_clamp(2 * parser->end, parser->at + bytes, reader->file_bytes) -
				parser->end);
	if (!err)
		err = ps_reader_need(reader, parser->at, bytes);
	parser->pickle->text = reader->start;
	parser->end = reader->start_bytes;
	return err;
}

static int take_data(struct parser *parser, uint64_t bytes)
{
	if (bytes > parser->end - parser->at) {
		int err = parser->in_file ? extend_text(parser, bytes)
					  : fail_damaged(parser, "it ends too soon");

		if (err)
			return err;
	}
	parser->data_at = parser->at;
	parser->data_bytes = bytes;
	parser->at += bytes;
	return 0;
}

static const char *get_data(const struct parser *parser)
{
	return parser->pickle->text + parser->data_at;
}

/* The data becomes the line, without its end. */
static int take_line(struct parser *parser)
{
	uint64_t start = parser->at;
	int err;

	do
		err = take_data(parser, 1);
	while (!err && *get_data(parser) != '\n');
	parser->data_at = start;
	parser->data_bytes = parser->at - start - 1;
	return err;
}

static int take_argument(struct parser *parser, const struct ps_pickle_opcode *opcode)
{
	int err = opcode->lines ? take_line(parser) : take_data(parser, opcode->argument_bytes);

	if (err)
		return err;
	parser->argument = ps_decode(get_data(parser), opcode->argument_bytes, false);
	return opcode->has_data ? take_data(parser, parser->argument) : 0;
}

static int take_operands(struct parser *parser, const struct ps_pickle_opcode *opcode)
{
	bool to_mark = opcode->operands == PS_PICKLE_TO_MARK;
	struct values *stack = &parser->stack;
	uint64_t first = stack->count;

	while (first && (to_mark || stack->count - first < opcode->operands) &&
	       stack->all[first - 1] != PS_VALUE_MARK)
		first--;
	parser->first_operand = first;
	parser->operands = stack->count - first;
	if (to_mark ? !first : parser->operands < opcode->operands)
		return fail_damaged(parser, "an opcode lacks its operands");
	stack->count = first - to_mark;
	return 0;
}

static int push_value(struct parser *parser, struct values *values, ps_value value)
{
	if (values->count == values->most) {
		int err = ps_pickle_count_memory(parser->pickle, sizeof(value));
		ps_value *all = err ? NULL : ps_grow(values->all, values->most, sizeof(value));

		if (!all)
			return err ? err : ps_fail_memory();
		values->all = all;
		values->most++;
	}
	values->all[values->count++] = value;
	return 0;
}

static int peek_value(const struct parser *parser, ps_value *value)
{
	*value = parser->stack.count ? parser->stack.all[parser->stack.count - 1] : PS_VALUE_MARK;
	return *value == PS_VALUE_MARK ? fail_damaged(parser, "an opcode lacks its operands") : 0;
}

static int make_signed(struct parser *parser, ps_value *value)
{
	uint64_t bytes = parser->data_bytes, sign;

	*value = PS_VALUE_OTHER;
	if (bytes > sizeof(uint64_t))
		return 0;
	sign = bytes ? UINT64_C(1) << (8 * bytes - 1) : 0;
	return ps_pickle_add_integer(
		parser->pickle,
		(int64_t)((ps_decode(get_data(parser), (unsigned int)bytes, false) ^ sign) - sign),
		value);
}

/* Protocol 1 writes booleans as "00" and "01", and large integers with an L after them. */
static int make_decimal(struct parser *parser, ps_value *value)
{
	char digits[sizeof("-123456789012345678L")] = "", *end;
	long long number;

	*value = PS_VALUE_OTHER;
	if (parser->data_bytes >= sizeof(digits))
		return 0;
	memcpy(digits, get_data(parser), parser->data_bytes);
	errno = 0;
	number = strtoll(digits, &end, 10);
	if (end == digits || (*end && *end != 'L'))
		return fail_damaged(parser, "a number has other characters in it");
	if (digits[0] == '0' && parser->data_bytes == 2 && !*end)
		*value = number ? PS_VALUE_TRUE : PS_VALUE_FALSE;
	else if (!errno)
		return ps_pickle_add_integer(parser->pickle, number, value);
	return 0;
}

static int make_string(struct parser *parser, ps_value *value)
{
	return ps_pickle_add_node(parser->pickle,
				  (struct ps_node){ PS_VALUE_STRING, 0, (uint32_t)parser->data_at,
						    (uint32_t)parser->data_bytes },
				  value);
}

static int link_string(struct parser *parser, ps_value global)
{
	ps_value string;
	int err = make_string(parser, &string);

	return err ? err : ps_pickle_add_link(parser->pickle, global, PS_LINK_ITEM, string);
}

static int make_global(struct parser *parser, ps_value *value)
{
	int err = ps_pickle_add_node(parser->pickle, (struct ps_node){ .kind = PS_VALUE_GLOBAL },
				     value);

	if (!err)
		err = link_string(parser, *value);
	if (!err)
		err = take_line(parser);
	return err ? err : link_string(parser, *value);
}

/* Keys alternate with their values, and a callable is followed by its arguments. */
static int link_operands(struct parser *parser, ps_value owner, enum ps_link_role first_role)
{
	int err = 0;

	if (first_role == PS_LINK_KEY && parser->operands % 2)
		return fail_damaged(parser, "a key has no value");
	for (uint64_t i = 0; !err && i < parser->operands; i++) {
		enum ps_link_role role = first_role;

		if (role == PS_LINK_KEY && i % 2)
			role = PS_LINK_VALUE;
		else if (role == PS_LINK_CALLABLE && i)
			role = PS_LINK_ARGUMENTS;
		err = ps_pickle_add_link(parser->pickle, owner, role,
					 parser->stack.all[parser->first_operand + i]);
	}
	return err;
}

/* Python 2 passes the items of an OrderedDict to its constructor, as a list of pairs. */
static int link_ordered_pairs(struct parser *parser, ps_value call)
{
	struct ps_pickle *pickle = parser->pickle;
	ps_value parts[2], list, pair[2];
	int err = 0;

	ps_pickle_unpack(pickle, call, parts, 2);
	if (!ps_pickle_is_global(pickle, parts[0], "collections", "OrderedDict") ||
	    ps_pickle_unpack(pickle, parts[1], &list, 1) != 1 ||
	    ps_pickle_kind(pickle, list) != PS_VALUE_LIST)
		return 0;
	for (uint32_t link = ps_pickle_first_link(pickle, list); !err && link;
	     link = pickle->links[link].next) {
		if (ps_pickle_unpack(pickle, pickle->links[link].value, pair, 2) != 2)
			return fail_damaged(parser, "an item of an OrderedDict is no pair");
		err = ps_pickle_add_link(pickle, call, PS_LINK_KEY, pair[0]);
		if (!err)
			err = ps_pickle_add_link(pickle, call, PS_LINK_VALUE, pair[1]);
	}
	return err;
}

static int collect_operands(struct parser *parser, enum ps_value_kind kind, ps_value *value)
{
	enum ps_link_role role = kind >= PS_VALUE_CALL	 ? PS_LINK_CALLABLE
				 : kind == PS_VALUE_DICT ? PS_LINK_KEY
							 : PS_LINK_ITEM;
	int err = ps_pickle_add_node(parser->pickle, (struct ps_node){ .kind = (uint8_t)kind },
				     value);

	if (!err)
		err = link_operands(parser, *value, role);
	return err || kind != PS_VALUE_CALL ? err : link_ordered_pairs(parser, *value);
}

static int extend_value(struct parser *parser, enum ps_link_role role)
{
	enum ps_value_kind kind;
	ps_value owner;
	int err = peek_value(parser, &owner);

	if (err)
		return err;
	kind = ps_pickle_kind(parser->pickle, owner);
	if (kind < PS_VALUE_CALL && !(kind == PS_VALUE_LIST && role == PS_LINK_ITEM) &&
	    !(kind == PS_VALUE_DICT && role == PS_LINK_KEY))
		return fail_damaged(parser, "an opcode adds to a value that cannot take it");
	return link_operands(parser, owner, role);
}

static int memoise_value(struct parser *parser, uint64_t index)
{
	ps_value value;
	int err = peek_value(parser, &value);

	if (!err && index > parser->opcodes + MEMO_SLACK)
		return fail_damaged(parser, "the number of a memo entry is too large");
	while (!err && parser->memo.count <= index)
		err = push_value(parser, &parser->memo, PS_VALUE_MISSING);
	if (!err)
		parser->memo.all[index] = value;
	return err;
}

static int recall_value(const struct parser *parser, ps_value *value)
{
	*value = parser->argument < parser->memo.count ? parser->memo.all[parser->argument]
						       : PS_VALUE_MISSING;
	return *value ? 0 : fail_damaged(parser, "it refers to a value that it has not stored");
}

/* Gives the value that is to be pushed, if there is one. */
static int apply_opcode(struct parser *parser, const struct ps_pickle_opcode *opcode,
			ps_value *value)
{
	switch (opcode->action) {
	case PS_PICKLE_CONSTANT:
		*value = opcode->detail;
		return 0;
	case PS_PICKLE_UNSIGNED:
		return ps_pickle_add_integer(parser->pickle, (int64_t)parser->argument, value);
	case PS_PICKLE_SIGNED:
		return make_signed(parser, value);
	case PS_PICKLE_DECIMAL:
		return make_decimal(parser, value);
	case PS_PICKLE_STRING:
		return make_string(parser, value);
	case PS_PICKLE_GLOBAL:
		return make_global(parser, value);
	case PS_PICKLE_COLLECT:
		return collect_operands(parser, opcode->detail, value);
	case PS_PICKLE_EXTEND:
		return extend_value(parser, opcode->detail);
	case PS_PICKLE_DUPLICATE:
		return peek_value(parser, value);
	case PS_PICKLE_MEMOISE:
		return memoise_value(parser, opcode->argument_bytes ? parser->argument
								    : parser->memo.count);
	case PS_PICKLE_RECALL:
		return recall_value(parser, value);
	case PS_PICKLE_UNKNOWN:
		return fail_damaged(parser, "an opcode is none of protocols 1 to 5");
	default:
		return 0;
	}
}

static int take_opcode(struct parser *parser, const struct ps_pickle_opcode **opcode)
{
	ps_value value = PS_VALUE_MISSING;
	int err = take_data(parser, 1);

	if (err)
		return err;
	if (++parser->opcodes > MAX_OPCODES)
		return ps_reader_fail(parser->pickle->reader, EFBIG,
				      "its pickle has more than the limit of %" PRIu64
				      " opcodes; save fewer objects in one file",
				      MAX_OPCODES);
	*opcode = &ps_pickle_opcodes[(unsigned char)*get_data(parser)];
	err = take_argument(parser, *opcode);
	if (!err)
		err = take_operands(parser, *opcode);
	if (!err)
		err = apply_opcode(parser, *opcode, &value);
	return err || !value ? err : push_value(parser, &parser->stack, value);
}

static int take_pickle(struct parser *parser, ps_value *root)
{
	const struct ps_pickle_opcode *opcode;
	int err;

	do
		err = take_opcode(parser, &opcode);
	while (!err && opcode->action != PS_PICKLE_STOP);
	if (!err)
		err = peek_value(parser, root);
	free(parser->stack.all);
	free(parser->memo.all);
	return err;
}

int ps_pickle_read_memory(struct ps_pickle *pickle, const char *text, uint64_t bytes,
			  ps_value *root)
{
	struct parser parser = { .pickle = pickle, .end = bytes };

	pickle->text = text;
	return take_pickle(&parser, root);
}

int ps_pickle_read_file(struct ps_pickle *pickle, uint64_t *offset, ps_value *root)
{
	struct parser parser = {
		.pickle = pickle, .in_file = true, .at = *offset, .end = pickle->reader->start_bytes
	};
	int err;

	pickle->text = pickle->reader->start;
	err = take_pickle(&parser, root);
	*offset = parser.at;
	return err;
}
