/* SPDX-License-Identifier: MIT */
#include "device/pixel_format.h"

#include "base/arith.h"
#include "device/access.h"

#define ORDER(name, channels) [PINSTAGE_ORDER_##name - PINSTAGE_ORDER_R] = { #name, channels }
#define TYPE(name, bytes, packs) \
	[PINSTAGE_CHANNEL_##name - PINSTAGE_CHANNEL_SNORM8] = { #name, bytes, packs }

static const struct order {
	const char *name;
	unsigned int channels;
} orders[] = {
	ORDER(R, 1),	 ORDER(A, 1),	  ORDER(RG, 2),	   ORDER(RA, 2),	ORDER(RGB, 3),
	ORDER(RGBA, 4),	 ORDER(BGRA, 4),  ORDER(ARGB, 4),  ORDER(INTENSITY, 1), ORDER(LUMINANCE, 1),
	ORDER(RX, 2),	 ORDER(RGX, 3),	  ORDER(RGBX, 4),  ORDER(DEPTH, 1),	ORDER(SRGB, 3),
	ORDER(SRGBX, 4), ORDER(SRGBA, 4), ORDER(SBGRA, 4), ORDER(ABGR, 4),
};

static const struct type {
	const char *name;
	unsigned int bytes;
	bool packs; /* all the channels into those bytes */
} types[] = {
	TYPE(SNORM8, 1, false),	       TYPE(SNORM16, 2, false),	 TYPE(UNORM8, 1, false),
	TYPE(UNORM16, 2, false),       TYPE(UNORM_565, 2, true), TYPE(UNORM_555, 2, true),
	TYPE(UNORM_101010, 4, true),   TYPE(INT8, 1, false),	 TYPE(INT16, 2, false),
	TYPE(INT32, 4, false),	       TYPE(UINT8, 1, false),	 TYPE(UINT16, 2, false),
	TYPE(UINT32, 4, false),	       TYPE(HALF, 2, false),	 TYPE(FLOAT, 4, false),
	TYPE(UNORM_101010_2, 4, true),
};

unsigned int ps_format_bytes(struct pinstage_format format)
{
	uint32_t order = format.order - PINSTAGE_ORDER_R;
	uint32_t type = format.type - PINSTAGE_CHANNEL_SNORM8;

	if (order >= PS_COUNT(orders) || type >= PS_COUNT(types) || !orders[order].channels)
		return 0;
	return types[type].bytes * (types[type].packs ? 1 : orders[order].channels);
}

const char *ps_image_type_name(enum pinstage_image_type type)
{
	static const char *const names[] = {
		"1D", "1D buffer", "1D array", "2D", "2D array", "3D"
	};

	return names[type - PINSTAGE_IMAGE_1D];
}

int ps_image_type_check(uint32_t type)
{
	if (type < PINSTAGE_IMAGE_1D || type > PINSTAGE_IMAGE_3D)
		return ps_fail(EINVAL, "unknown image type %u; use one of enum pinstage_image_type",
			       type);
	return 0;
}

static int ask(struct pinstage_device *device, enum pinstage_image_type type, uint64_t flags,
	       struct ps_formats *list)
{
	const struct ps_image_ops *images = device->backend->images;

	list->count = 0;
	return images ? images->formats(device, type, flags & PS_DEVICE_ACCESS, list) : 0;
}

int ps_format_check(struct pinstage_device *device, enum pinstage_image_type type, uint64_t flags,
		    struct pinstage_format format)
{
	struct ps_formats list;
	int err;

	if (!ps_format_bytes(format))
		return ps_fail(EINVAL,
			       "unknown format, of order 0x%x and type 0x%x; use one each of enum "
			       "pinstage_channel_order and enum pinstage_channel_type",
			       format.order, format.type);
	err = ask(device, type, flags, &list);
	if (err)
		return err;
	if (!list.count)
		return ps_fail(ENOTSUP, "%s has no %s images; use a buffer, or another device",
			       device->info.name, ps_image_type_name(type));
	for (unsigned int i = 0; i < list.count; i++)
		if (ps_format_equal(list.formats[i], format))
			return 0;
	return ps_fail(
		ENOTSUP,
		"%s has no %s images of %s %s; pinstage_image_list_formats gives those it has",
		device->info.name, ps_image_type_name(type),
		orders[format.order - PINSTAGE_ORDER_R].name,
		types[format.type - PINSTAGE_CHANNEL_SNORM8].name);
}

int pinstage_image_list_formats(struct pinstage_device *device, uint32_t type, uint64_t flags,
				struct pinstage_format *formats, uint64_t *count)
{
	struct ps_formats list;
	uint64_t found = 0;
	int err = count && (formats || !*count) ? ps_check(device)
						: ps_fail_null("the count, and formats with room,");

	if (!err)
		err = ps_image_type_check(type);
	if (!err)
		err = ps_access_check_flags(flags, PS_NEW_MEMORY);
	if (!err)
		err = ask(device, type, flags, &list);
	if (err)
		return err;
	for (unsigned int i = 0; i < list.count; i++)
		if (ps_format_bytes(list.formats[i]))
			list.formats[found++] = list.formats[i];
	if (formats && found > *count)
		return ps_fail(ERANGE, "there are %" PRIu64 " formats, but room for %" PRIu64,
			       found, *count);
	for (uint64_t i = 0; formats && i < found; i++)
		formats[i] = list.formats[i];
	*count = found;
	return 0;
}
