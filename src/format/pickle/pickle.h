/* SPDX-License-Identifier: MIT */
/*
 * A Python pickle, read as data. The result is a graph of values in which a call is only a record
 * of what the pickle asked for: nothing is imported, looked up or run.
 */
#ifndef PS_FORMAT_PICKLE_PICKLE_H
#define PS_FORMAT_PICKLE_PICKLE_H

#include "format/reader.h"

/* What the pickles of one file, their values and all that a caller makes of them may take. */
#define PS_PICKLE_MAX_MEMORY (192 * PS_MIB)

/* The number of a node, or with the top bit set an integer from 0 to 2^31 - 1. */
typedef uint32_t ps_value;

/* The values that need no node of their own. Each is also the kind of that value. */
enum ps_value_kind {
	PS_VALUE_MISSING, /* what a lookup gives if it finds nothing */
	PS_VALUE_MARK,	  /* only ever on the stack */
	PS_VALUE_NONE,
	PS_VALUE_FALSE,
	PS_VALUE_TRUE,
	PS_VALUE_OTHER, /* floats, bytes and integers beyond 64 bits, whose content is dropped */
	/* The further kinds have a node for each value. */
	PS_VALUE_INTEGER,
	PS_VALUE_STRING,
	/* These have links to other values. */
	PS_VALUE_GLOBAL,     /* two items: the names of a module, and of something in it */
	PS_VALUE_PERSISTENT, /* one item: an ID, which the pickle's reader is to resolve */
	PS_VALUE_TUPLE,
	PS_VALUE_LIST, /* or a set */
	PS_VALUE_DICT,
	PS_VALUE_CALL,	   /* a callable and its arguments, and then any items, keys and state */
	PS_VALUE_INSTANCE, /* the same, for a class whose __new__() gets the arguments */
};

enum ps_link_role {
	PS_LINK_ITEM,
	PS_LINK_KEY, /* the next link has its value */
	PS_LINK_VALUE,
	PS_LINK_CALLABLE,
	PS_LINK_ARGUMENTS,
	PS_LINK_STATE,
};

struct ps_link {
	ps_value value;
	uint32_t next : 29; /* 0 after the last */
	uint32_t role : 3;
};

struct ps_node {
	uint8_t kind;
	uint8_t marks; /* the caller's */
	/* The first and last link, a string's offset and length, or the halves of an integer. */
	uint32_t first, last;
};

/* The caller sets the reader, and the rest starts as zeros. */
struct ps_pickle {
	struct ps_reader *reader;
	const char *text; /* in which the strings lie */
	struct ps_node *nodes;
	struct ps_link *links;
	uint32_t node_count, link_count;
	uint64_t memory_bytes;
};

struct ps_string {
	const char *data; /* NULL if the value is no string */
	uint64_t bytes;
};

/* Reads a pickle from memory that outlives the graph, and that has been counted. */
int ps_pickle_read_memory(struct ps_pickle *pickle, const char *text, uint64_t bytes,
			  ps_value *root);

/* Reads the pickle at an offset in the start of the file, and moves the offset past it. */
int ps_pickle_read_file(struct ps_pickle *pickle, uint64_t *offset, ps_value *root);

void ps_pickle_free(struct ps_pickle *pickle);

/* Counts memory that is about to be taken. -EFBIG: it would pass the limit. */
int ps_pickle_count_memory(struct ps_pickle *pickle, uint64_t bytes);

/* These three build the graph. */
int ps_pickle_add_node(struct ps_pickle *pickle, struct ps_node node, ps_value *value);
int ps_pickle_add_integer(struct ps_pickle *pickle, int64_t number, ps_value *value);
int ps_pickle_add_link(struct ps_pickle *pickle, ps_value from, enum ps_link_role role,
		       ps_value to);

/* The rest take a value of any kind. */

enum ps_value_kind ps_pickle_kind(const struct ps_pickle *pickle, ps_value value);

/* False if the value is no integer. */
bool ps_pickle_integer(const struct ps_pickle *pickle, ps_value value, int64_t *number);

/* False if the value is no integer, or is negative. */
bool ps_pickle_count(const struct ps_pickle *pickle, ps_value value, uint64_t *count);

struct ps_string ps_pickle_string(const struct ps_pickle *pickle, ps_value value);
bool ps_pickle_is_string(const struct ps_pickle *pickle, ps_value value, const char *text);
bool ps_pickle_is_global(const struct ps_pickle *pickle, ps_value value, const char *module,
			 const char *name);

/* Gives the number of the first link, or 0 if the value has none. */
uint32_t ps_pickle_first_link(const struct ps_pickle *pickle, ps_value value);

/* Gives what a value links to, and how many that are. Any more than the room count as one. */
uint32_t ps_pickle_unpack(const struct ps_pickle *pickle, ps_value value, ps_value *values,
			  uint32_t room);

#endif
