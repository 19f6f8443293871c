/* SPDX-License-Identifier: MIT */
/*
 * Linked into the command, this flips a bit in device memory between a load of tensors and its
 * --verify. SPOILED_BYTE says in which byte of the last tensor's box.
 */
#include "common/command.h"
#include "load/tensor_verify.h"

#include <stdlib.h>

int __real_verify_tensors(const struct selection *selection, bool quiet);
int __wrap_verify_tensors(const struct selection *selection, bool quiet);

int __wrap_verify_tensors(const struct selection *selection, bool quiet)
{
	const struct pinstage_tensor_target *last = &selection->targets[selection->count - 1];
	const char *spoiled = getenv("SPOILED_BYTE");
	uint64_t offset = last->offset + (spoiled ? strtoull(spoiled, NULL, 10) : 0);
	unsigned char byte = 0;
	int err = pinstage_buffer_read(last->buffer, offset, &byte, 1, NULL);

	byte ^= 1;
	if (!err)
		err = pinstage_buffer_write(last->buffer, offset, &byte, 1, NULL);
	return err ? check(err) : __real_verify_tensors(selection, quiet);
}
