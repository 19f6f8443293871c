/* SPDX-License-Identifier: MIT */
#ifndef PS_DEVICE_KERNELS_EMBED_H
#define PS_DEVICE_KERNELS_EMBED_H

/* Defines a string that holds a file of the source tree. kernels.mk names the dependency. */
#define PS_EMBED(name, path)                                        \
	__asm__(".pushsection .rodata\n"                            \
		".globl " #name "\n.hidden " #name "\n" #name ":\n" \
		".incbin \"" path "\"\n.byte 0\n.popsection");      \
	extern const char name[] /* NOLINT(bugprone-macro-parentheses): a declarator */

#endif
