/* SPDX-License-Identifier: MIT */
#include "common/array/cast.h"

#include "common/command.h"

#include <stddef.h>

int cast_prepare(const struct cast *cast, struct pinstage_device *device)
{
	struct pinstage_cast types = { .struct_size = sizeof(types) };

	if (!cast->to)
		return 0;
	types.from = cast->from->name;
	types.to = cast->to->name;
	return pinstage_cast_prepare(&types, device);
}

int cast_parse_target(const char *name, const struct dtype **to)
{
	*to = dtype_named(name);
	if (!*to)
		return fail_usage("--cast cannot be '%s'; use a type such as BF16, F32 or I64",
				  name);
	return STATUS_OK;
}

int cast_choose(struct cast *cast, const struct dtype *from, const struct dtype *to,
		const char *tensor)
{
	*cast = from == to ? (struct cast){ 0 } : (struct cast){ from, to };
	if (cast_prepare(cast, NULL) == 0)
		return STATUS_OK;
	if (tensor)
		return fail_usage("there is no cast from %s to %s, for tensor '%.200s'; --cast "
				  "converts among floats of 8 bits or more, so change it or leave "
				  "the tensor out with --tensor",
				  from->name, to->name, tensor);
	return fail_usage("there is no cast from %s to %s; --cast takes real numbers to a float of "
			  "8 bits or more, or to an integer that holds every value",
			  from->name, to->name);
}

uint64_t cast_stored_bytes(const struct cast *cast, uint64_t delivered)
{
	return cast->to ? delivered / (cast->to->bits / 8) * (cast->from->bits / 8) : delivered;
}

uint64_t cast_delivered_bytes(const struct cast *cast, uint64_t stored)
{
	return cast->to ? stored / (cast->from->bits / 8) * (cast->to->bits / 8) : stored;
}
