/* SPDX-License-Identifier: MIT */
#include "format/pickle/pickle_opcodes.h"

#include "format/pickle/pickle.h"

/* clang-format off */
#define CONSTANT(bytes, data, value) \
	{ .action = PS_PICKLE_CONSTANT, .argument_bytes = (bytes), .has_data = (data), .detail = (value) }
#define WITH_DATA(what, bytes) { .action = (what), .argument_bytes = (bytes), .has_data = true }
#define COLLECT(count, kind) { .action = PS_PICKLE_COLLECT, .operands = (count), .detail = (kind) }
#define EXTEND(count, role) { .action = PS_PICKLE_EXTEND, .operands = (count), .detail = (role) }
/* clang-format on */

/* The comments give the names that Python's pickletools prints. */
const struct ps_pickle_opcode ps_pickle_opcodes[UINT8_MAX + 1] = {
	[0x80] = { .action = PS_PICKLE_IGNORE, .argument_bytes = 1 },	    /* PROTO */
	[0x95] = { .action = PS_PICKLE_IGNORE, .argument_bytes = 8 },	    /* FRAME */
	[0x98] = { .action = PS_PICKLE_IGNORE },			    /* READONLY_BUFFER */
	['.'] = { .action = PS_PICKLE_STOP },				    /* STOP */
	['('] = CONSTANT(0, false, PS_VALUE_MARK),			    /* MARK */
	['N'] = CONSTANT(0, false, PS_VALUE_NONE),			    /* NONE */
	[0x88] = CONSTANT(0, false, PS_VALUE_TRUE),			    /* NEWTRUE */
	[0x89] = CONSTANT(0, false, PS_VALUE_FALSE),			    /* NEWFALSE */
	['G'] = CONSTANT(8, false, PS_VALUE_OTHER),			    /* BINFLOAT */
	['C'] = CONSTANT(1, true, PS_VALUE_OTHER),			    /* SHORT_BINBYTES */
	['B'] = CONSTANT(4, true, PS_VALUE_OTHER),			    /* BINBYTES */
	[0x8e] = CONSTANT(8, true, PS_VALUE_OTHER),			    /* BINBYTES8 */
	[0x96] = CONSTANT(8, true, PS_VALUE_OTHER),			    /* BYTEARRAY8 */
	[0x8b] = CONSTANT(4, true, PS_VALUE_OTHER),			    /* LONG4 */
	[0x82] = CONSTANT(1, false, PS_VALUE_OTHER),			    /* EXT1 */
	[0x83] = CONSTANT(2, false, PS_VALUE_OTHER),			    /* EXT2 */
	[0x84] = CONSTANT(4, false, PS_VALUE_OTHER),			    /* EXT4 */
	[0x97] = CONSTANT(0, false, PS_VALUE_OTHER),			    /* NEXT_BUFFER */
	['K'] = { .action = PS_PICKLE_UNSIGNED, .argument_bytes = 1 },	    /* BININT1 */
	['M'] = { .action = PS_PICKLE_UNSIGNED, .argument_bytes = 2 },	    /* BININT2 */
	['J'] = { .action = PS_PICKLE_SIGNED, .argument_bytes = 4 },	    /* BININT */
	[0x8a] = WITH_DATA(PS_PICKLE_SIGNED, 1),			    /* LONG1 */
	['I'] = { .action = PS_PICKLE_DECIMAL, .lines = 1 },		    /* INT */
	['L'] = { .action = PS_PICKLE_DECIMAL, .lines = 1 },		    /* LONG */
	['U'] = WITH_DATA(PS_PICKLE_STRING, 1),				    /* SHORT_BINSTRING */
	['T'] = WITH_DATA(PS_PICKLE_STRING, 4),				    /* BINSTRING */
	[0x8c] = WITH_DATA(PS_PICKLE_STRING, 1),			    /* SHORT_BINUNICODE */
	['X'] = WITH_DATA(PS_PICKLE_STRING, 4),				    /* BINUNICODE */
	[0x8d] = WITH_DATA(PS_PICKLE_STRING, 8),			    /* BINUNICODE8 */
	['c'] = { .action = PS_PICKLE_GLOBAL, .lines = 2 },		    /* GLOBAL */
	[0x93] = COLLECT(2, PS_VALUE_GLOBAL),				    /* STACK_GLOBAL */
	['Q'] = COLLECT(1, PS_VALUE_PERSISTENT),			    /* BINPERSID */
	[')'] = COLLECT(0, PS_VALUE_TUPLE),				    /* EMPTY_TUPLE */
	[0x85] = COLLECT(1, PS_VALUE_TUPLE),				    /* TUPLE1 */
	[0x86] = COLLECT(2, PS_VALUE_TUPLE),				    /* TUPLE2 */
	[0x87] = COLLECT(3, PS_VALUE_TUPLE),				    /* TUPLE3 */
	['t'] = COLLECT(PS_PICKLE_TO_MARK, PS_VALUE_TUPLE),		    /* TUPLE */
	[']'] = COLLECT(0, PS_VALUE_LIST),				    /* EMPTY_LIST */
	['l'] = COLLECT(PS_PICKLE_TO_MARK, PS_VALUE_LIST),		    /* LIST */
	[0x8f] = COLLECT(0, PS_VALUE_LIST),				    /* EMPTY_SET */
	[0x91] = COLLECT(PS_PICKLE_TO_MARK, PS_VALUE_LIST),		    /* FROZENSET */
	['}'] = COLLECT(0, PS_VALUE_DICT),				    /* EMPTY_DICT */
	['d'] = COLLECT(PS_PICKLE_TO_MARK, PS_VALUE_DICT),		    /* DICT */
	['R'] = COLLECT(2, PS_VALUE_CALL),				    /* REDUCE */
	[0x81] = COLLECT(2, PS_VALUE_INSTANCE),				    /* NEWOBJ */
	[0x92] = COLLECT(3, PS_VALUE_INSTANCE),				    /* NEWOBJ_EX */
	['a'] = EXTEND(1, PS_LINK_ITEM),				    /* APPEND */
	['e'] = EXTEND(PS_PICKLE_TO_MARK, PS_LINK_ITEM),		    /* APPENDS */
	[0x90] = EXTEND(PS_PICKLE_TO_MARK, PS_LINK_ITEM),		    /* ADDITEMS */
	['s'] = EXTEND(2, PS_LINK_KEY),					    /* SETITEM */
	['u'] = EXTEND(PS_PICKLE_TO_MARK, PS_LINK_KEY),			    /* SETITEMS */
	['b'] = EXTEND(1, PS_LINK_STATE),				    /* BUILD */
	['0'] = { .action = PS_PICKLE_POP, .operands = 1 },		    /* POP */
	['1'] = { .action = PS_PICKLE_POP, .operands = PS_PICKLE_TO_MARK }, /* POP_MARK */
	['2'] = { .action = PS_PICKLE_DUPLICATE },			    /* DUP */
	[0x94] = { .action = PS_PICKLE_MEMOISE },			    /* MEMOIZE */
	['q'] = { .action = PS_PICKLE_MEMOISE, .argument_bytes = 1 },	    /* BINPUT */
	['r'] = { .action = PS_PICKLE_MEMOISE, .argument_bytes = 4 },	    /* LONG_BINPUT */
	['h'] = { .action = PS_PICKLE_RECALL, .argument_bytes = 1 },	    /* BINGET */
	['j'] = { .action = PS_PICKLE_RECALL, .argument_bytes = 4 },	    /* LONG_BINGET */
};
