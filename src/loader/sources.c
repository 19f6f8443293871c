/* SPDX-License-Identifier: MIT */
/* The sources of a mix, whose records lie side by side in a batch's columns. */
#include "loader/loader.h"

#include <string.h>

static uint64_t delivered(const struct ps_field *field, uint64_t stored)
{
	return ps_codec_delivered(field->conversion.codec, stored);
}

/* Gives NULL for raw bytes, whose type only the caller knows. */
static const char *delivered_type(const struct ps_field *field)
{
	if (field->conversion.delivered)
		return field->conversion.delivered;
	return field->array ? field->array->dtype : NULL;
}

static int check_alike(const struct ps_field *field, const struct ps_field *other)
{
	const char *type = delivered_type(field), *other_type = delivered_type(other);
	uint64_t bytes = delivered(field, field->part_bytes);
	uint64_t other_bytes = delivered(other, other->part_bytes);

	if (!field->table != !other->table)
		return ps_fail(
			EINVAL,
			"%s has records of %s, unlike %s; mix records of one kind in a field",
			ps_field_name(field), field->table ? "varying size" : "one size",
			ps_field_name(other));
	if (field->host_copy != other->host_copy)
		return ps_fail(EINVAL, "only one of %s and %s has a host copy; give both the flag",
			       ps_field_name(field), ps_field_name(other));
	if (type && other_type && strcmp(type, other_type) != 0)
		return ps_fail(EINVAL, "%s delivers %s, but %s delivers %s; cast them to one type",
			       ps_field_name(field), type, ps_field_name(other), other_type);
	if (bytes != other_bytes)
		return ps_fail(EINVAL,
			       "%s delivers records of %" PRIu64
			       " bytes, but %s delivers records of %" PRIu64
			       "; give them one size and type",
			       ps_field_name(field), bytes, ps_field_name(other), other_bytes);
	return 0;
}

/* A cast finds an element's channel by its place in the batch, which other sources move. */
static int check_period(const struct ps_field *field, const struct ps_field *caster)
{
	uint64_t period = delivered(caster, caster->conversion.period_bytes);

	if (delivered(field, field->conversion.period_bytes) % period == 0)
		return 0;
	for (uint64_t i = 0; field->table && i < field->records; i++)
		if (delivered(field, field->table[i].length) % period)
			return ps_fail(EINVAL,
				       "record %" PRIu64 " of %s is no multiple of the %" PRIu64
				       " bytes in which the type and channels of %s repeat; give "
				       "them one type",
				       i, ps_field_name(field), period, ps_field_name(caster));
	return 0;
}

static bool is_same_cast(const struct ps_codec *a, const struct ps_codec *b)
{
	return a && b && a->kernel == PS_KERNEL_CAST && b->kernel == PS_KERNEL_CAST &&
	       a->parameter_bytes == b->parameter_bytes &&
	       memcmp(a->parameters, b->parameters, a->parameter_bytes) == 0;
}

/* The engine gives a kernel the records of one codec at a time, so equal casts share a codec. */
static int join_fields(struct ps_field *field, const struct ps_field *earlier)
{
	int err = check_alike(field, earlier);

	if (!err)
		err = check_period(field, earlier);
	if (is_same_cast(field->conversion.codec, earlier->conversion.codec))
		field->conversion.codec = earlier->conversion.codec;
	return err ? err : check_period(earlier, field);
}

int ps_sources_join(struct ps_dataset *set, struct ps_mixture *mixture)
{
	int err = 0;

	for (uint32_t i = 0; i < mixture->source_count; i++) {
		const struct ps_field *field = &set->fields[i * set->column_count];

		mixture->sources[i].records = field->records;
		if (!field->records && mixture->sources[i].share)
			return ps_fail(EINVAL,
				       "source %u of the mix (%s) has no records; leave it out", i,
				       ps_field_name(field));
	}
	for (uint64_t i = set->column_count; !err && i < set->field_count; i++)
		for (uint64_t j = i % set->column_count; !err && j < i; j += set->column_count)
			err = join_fields(&set->fields[i], &set->fields[j]);
	return err;
}
