/* SPDX-License-Identifier: MIT */
/*
 * A codec turns the bytes that a file stores into those that a buffer is given. It works on units,
 * which no piece ever cuts: each has a stored length and a delivered length. Every codec can run on
 * a lane's CPU, and one that names a kernel can run on the device, after the link.
 */
#ifndef PS_CODEC_CODEC_H
#define PS_CODEC_CODEC_H

#include "base/arith.h"
#include "device/kernel.h"

#include <pinstage/transfer.h>

/* A kernel's parameters take at most this much of a slot. */
#define PS_MAX_PARAMETER_BYTES 8192

struct ps_codec {
	uint32_t stored_unit;
	uint32_t delivered_unit;
	enum ps_kernel_id kernel; /* This may be PS_KERNEL_NONE. */
	bool cheap_on_lane; /* A lane decodes faster than it reads, and the bytes do not grow. */
	uint32_t parameter_bytes;
	const void *parameters; /* The kernel gets a copy with each piece. */

	/*
	 * Decodes units at any alignment. The result may start where they do or, if they grow,
	 * anywhere after that. The position is where it goes in its buffer. Gives 0, or a status
	 * for bad input, as the kernel does.
	 */
	uint32_t (*decode)(const struct ps_codec *codec, char *to, const char *from, uint64_t units,
			   uint64_t position);
	/* Words a status. This is NULL if no input is bad. */
	int (*explain)(const struct ps_codec *codec, uint32_t status);
	/*
	 * Undoes the decoding in place, for a save. This is NULL unless both units have the same
	 * length.
	 */
	void (*encode)(const struct ps_codec *codec, char *data, uint64_t units);

	/*
	 * A codec of packed blocks has their index here, and neither of those two functions. Its
	 * units are single bytes, since the planner knows where the blocks begin.
	 */
	const struct ps_blocks *blocks;
};

/* A set holds the codecs that were made for one job or loader. It starts as zeros. */
struct ps_codec_set {
	struct ps_codec **all;
	uint64_t count;

	/*
	 * The latest extent asked for this, and got this codec. The next extent is most often
	 * alike.
	 */
	const struct pinstage_cast *last_cast;
	uint32_t last_conversion;
	const struct ps_codec *last_codec;
};

/* Takes over a codec that is one allocation, also on failure. */
int ps_codec_set_add(struct ps_codec_set *set, struct ps_codec *codec);

/*
 * Gives the codec that an extent asks for, which lives as long as the set; or NULL for none. What
 * the extents point to must not change between the calls for one set.
 */
int ps_codec_of_extent(struct ps_codec_set *set, const struct pinstage_extent *extent,
		       const struct ps_codec **codec);

void ps_codec_set_free(struct ps_codec_set *set);

/* The functions below take NULL for no codec. */

/* Whether the codec has a kernel that is worth running on a device. */
static inline bool ps_codec_wants_kernel(const struct ps_codec *codec,
					 const struct pinstage_device *device)
{
	return codec && codec->kernel &&
	       !(codec->cheap_on_lane && ps_device_kernels_stall_link(device));
}

static inline uint32_t ps_codec_unit(const struct ps_codec *codec)
{
	return codec ? codec->stored_unit : 1;
}

/* Returns whether every byte keeps its place, so that the buffer needs no alignment. */
static inline bool ps_codec_keeps_layout(const struct ps_codec *codec)
{
	return !codec || codec->encode || codec->blocks;
}

/* Returns the delivered length of so many stored bytes, which are whole units. */
static inline uint64_t ps_codec_delivered(const struct ps_codec *codec, uint64_t stored)
{
	if (ps_codec_keeps_layout(codec))
		return stored;
	return stored / codec->stored_unit * codec->delivered_unit;
}

/* Returns how many times its stored length a unit needs in order to be decoded in place. */
static inline uint32_t ps_codec_growth(const struct ps_codec *codec)
{
	return codec ? (uint32_t)ps_divide_up(codec->delivered_unit, codec->stored_unit) : 1;
}

#endif
