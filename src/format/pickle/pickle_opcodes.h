/* SPDX-License-Identifier: MIT */
/* The opcodes of pickle's binary protocols, 1 to 5. */
#ifndef PS_FORMAT_PICKLE_PICKLE_OPCODES_H
#define PS_FORMAT_PICKLE_PICKLE_OPCODES_H

#include <stdbool.h>
#include <stdint.h>

enum ps_pickle_action {
	PS_PICKLE_UNKNOWN,
	PS_PICKLE_IGNORE,
	PS_PICKLE_STOP,
	PS_PICKLE_CONSTANT, /* pushes the detail */
	PS_PICKLE_UNSIGNED,
	PS_PICKLE_SIGNED,
	PS_PICKLE_DECIMAL,
	PS_PICKLE_STRING,
	PS_PICKLE_GLOBAL,
	PS_PICKLE_COLLECT, /* makes a value of the detail's kind from its operands */
	PS_PICKLE_EXTEND,  /* links its operands to the value below them, in the detail's role */
	PS_PICKLE_POP,
	PS_PICKLE_DUPLICATE,
	PS_PICKLE_MEMOISE,
	PS_PICKLE_RECALL,
};

/* As a number of operands: all that are above the latest mark. */
#define PS_PICKLE_TO_MARK UINT8_MAX

struct ps_pickle_opcode {
	uint8_t action;
	uint8_t argument_bytes; /* that follow the opcode */
	bool has_data;		/* the argument is the number of bytes that follow it */
	uint8_t lines;		/* of text, which follow the opcode */
	uint8_t operands;	/* that it takes off the stack */
	uint8_t detail;
};

extern const struct ps_pickle_opcode ps_pickle_opcodes[UINT8_MAX + 1];

#endif
