/* SPDX-License-Identifier: MIT */
/* Two passes of an offload, whichever call fails. */
#include "fault/sweep.h"
#include "support/tensor/catalogue.h"

#define GROUPS 2
#define BYTES 300

static struct tensor weights[GROUPS];

/* Group 1 comes last in both passes, and stays held, so that its bytes can be checked. */
static int run_passes(struct pinstage_offload *offload, struct pinstage_stream *stream,
		      uint64_t *offset)
{
	int err = 0;

	for (uint64_t step = 0; !err && step < 2 * GROUPS; step++) {
		if (step)
			err = pinstage_offload_put(offload, (step - 1) % GROUPS, stream);
		if (!err)
			err = pinstage_offload_take(offload, step % GROUPS, WAIT_LIMIT, offset);
	}
	return err;
}

static void stream_two_groups(const struct variant *variant)
{
	struct pinstage_offload_group groups[GROUPS] = {
		SIZED(pinstage_offload_group, .targets = &TARGET(.index = 0), .count = 1),
		SIZED(pinstage_offload_group, .targets = &TARGET(.index = 1), .count = 1),
	};
	struct pinstage_tensors *tensors = open_tensors(weights->path);
	struct pinstage_buffer *buffer = make_guarded_buffer(BYTES);
	struct pinstage_queue *queue = make_setup(SMALLEST_QUEUE).queue;
	struct pinstage_offload *offload = NULL;
	uint64_t offset = 0;
	int err;

	begin_faults();
	err = pinstage_offload_create(queue, tensors, groups, GROUPS, buffer,
				      &SIZED(pinstage_offload_options, .host_bytes = MIB),
				      &offload);
	if (!err)
		err = run_passes(offload, variant->options.after, &offset);
	pinstage_offload_release(offload);
	if (!end_faults(err))
		CHECK_BUFFER(buffer, offset, weights[1].bytes, BYTES);
}

TEST(fault, an_offloaded_group_is_right_or_an_error)
{
	weights[0] = TENSOR("first", "BF16", BYTES / 2);
	weights[1] = TENSOR("second", "BF16", BYTES / 2);
	write_safetensors(make_scratch_path(), weights, GROUPS, NULL);
	sweep(stream_two_groups, BUT_LIMITS);
}
