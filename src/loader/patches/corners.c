/* SPDX-License-Identifier: MIT */
/* Saved states depend on every bit of the corners and of the digest, so neither may ever change. */
#include "loader/patches/patches.h"

#include "base/sized.h"
#include "loader/order/shuffle.h"
#include "loader/state/digest.h"

#include <stdlib.h>
#include <string.h>

/* "PATCHES", in ASCII, keeps these draws apart from the shuffle's. */
#define TAG UINT64_C(0x50415443484553)

#define ALL_SAMPLES 1024
#define MOST_SAMPLES 16
#define SAMPLE_BYTES 4096

static uint64_t high_product(uint64_t a, uint64_t b)
{
	uint64_t a_low = a & UINT32_MAX, b_low = b & UINT32_MAX;
	uint64_t middle = (a >> 32) * b_low + (a_low * b_low >> 32);

	return (a >> 32) * (b >> 32) + (middle >> 32) +
	       ((a_low * (b >> 32) + (middle & UINT32_MAX)) >> 32);
}

uint64_t ps_patches_draw(const struct pinstage_patches *patches, uint64_t seed, uint64_t epoch,
			 uint64_t record)
{
	uint64_t key = ps_mix(ps_mix(ps_mix(seed + PS_GOLDEN) + epoch) + TAG);

	return high_product(ps_mix(key + (record + 1) * PS_GOLDEN), patches->corners);
}

struct ps_patch ps_patches_find(const struct pinstage_patches *patches, uint64_t number,
				uint64_t *corner)
{
	struct ps_patch patch = { .array = patches->arrays };

	for (uint64_t left = patches->array_count; left > 1; left -= left / 2)
		patch.array += patch.array[left / 2].first <= number ? left / 2 : 0;
	number -= patch.array->first;
	for (uint32_t i = patches->rank; i--;) {
		const struct ps_patch_axis *axis = &patch.array->axes[i];
		uint64_t place = number % axis->places;

		number /= axis->places;
		patch.shift += place * axis->stride;
		if (corner)
			corner[i] = place;
	}
	return patch;
}

int pinstage_patches_locate(const struct pinstage_patches *patches, uint64_t seed, uint64_t epoch,
			    uint64_t record, uint64_t *array, uint64_t *corner)
{
	struct ps_patch patch;
	int err;

	if (!patches || !array || !corner)
		return ps_fail_null("the patches and the out-pointers");
	err = ps_check_index(record, patches->count, "record");
	if (err)
		return err;
	patch = ps_patches_find(patches, ps_patches_draw(patches, seed, epoch, record), corner);
	*array = (uint64_t)(patch.array - patches->arrays);
	return 0;
}

/* Gives the places of the next axis on which the corner can move, or 0 after the last. */
static uint64_t next_choice(const struct ps_patch_array *array, uint32_t rank, uint32_t *axis)
{
	while (*axis < rank && array->axes[*axis].places == 1)
		++*axis;
	return *axis < rank ? array->axes[(*axis)++].places : 0;
}

/* An axis that a patch takes whole, such as that of the channels, has no part in the choice. */
static bool move_alike(const struct pinstage_patches *a, const struct pinstage_patches *b,
		       uint64_t index)
{
	uint32_t of_a = 0, of_b = 0;
	uint64_t places;

	do {
		places = next_choice(&a->arrays[index], a->rank, &of_a);
		if (places != next_choice(&b->arrays[index], b->rank, &of_b))
			return false;
	} while (places);
	return true;
}

int ps_patches_check_in_step(const struct pinstage_patches *patches,
			     const struct pinstage_patches *other)
{
	if (patches->array_count != other->array_count)
		return ps_fail(EINVAL,
			       "the patches of %s come from %" PRIu64
			       " arrays, but those of %s from %" PRIu64
			       "; give each field the same number",
			       patches->arrays->file->name, patches->array_count,
			       other->arrays->file->name, other->array_count);
	for (uint64_t i = 0; i < patches->array_count; i++)
		if (!move_alike(patches, other, i))
			return ps_fail(EINVAL,
				       "the patches of %s and %s, array %" PRIu64
				       " of their fields, cannot have the same corners; the arrays "
				       "must exceed their patches by the same sizes",
				       patches->arrays[i].file->name, other->arrays[i].file->name,
				       i);
	return 0;
}

/* The edges of a volume are often blank, so the sample is a row from the middle of the patch. */
static int add_sample(uint64_t *digest, const struct ps_patch_boxes *patch)
{
	const struct ps_box *box = &patch->all[patch->count / 2];
	uint64_t offset = ps_layout_at(&box->file, 0, box->rows / 2, box->planes / 2);
	uint64_t length = ps_min(box->length, SAMPLE_BYTES);
	char bytes[SAMPLE_BYTES];
	int err = ps_file_read(patch->file, bytes, offset + patch->shift, length);

	if (!err)
		ps_digest_add(digest, ps_fnv1a(bytes, length));
	return err;
}

static int add_array(uint64_t *digest, const struct pinstage_patches *patches, uint64_t index)
{
	const struct ps_patch_array *array = &patches->arrays[index];
	uint64_t samples = ps_clamp(ALL_SAMPLES / patches->array_count, 1, MOST_SAMPLES),
		 corners = 1;
	int err = 0;

	for (uint32_t axis = 0; axis < patches->rank; axis++) {
		ps_digest_add(digest, array->axes[axis].places);
		corners *= array->axes[axis].places;
	}
	for (uint64_t i = 0; !err && i < samples; i++) {
		uint64_t number = high_product(ps_mix((i + 1) * PS_GOLDEN), corners);
		struct ps_patch_boxes patch;

		err = ps_patches_list(patches, array->first + number, &patch);
		if (!err)
			err = add_sample(digest, &patch);
		free(patch.own);
	}
	return err;
}

int ps_patches_digest(uint64_t *digest, const struct pinstage_patches *patches)
{
	int err = 0;

	ps_digest_add(digest, TAG);
	ps_digest_add(digest, ps_fnv1a(patches->dtype->name, strlen(patches->dtype->name)));
	for (uint32_t axis = 0; axis < patches->rank; axis++)
		ps_digest_add(digest, patches->shape[axis]);
	for (uint64_t i = 0; !err && i < patches->array_count; i++)
		err = add_array(digest, patches, i);
	return err;
}
