/* SPDX-License-Identifier: MIT */
#include "format/zarr/ome.h"

#include <string.h>

/* From version 0.5 of OME-Zarr on, its attributes are within one called "ome". */
static const json_t *get_attribute(const struct ps_zarr_node *group, const char *key)
{
	const json_t *value = json_object_get(json_object_get(group->attributes, "ome"), key);

	return value ? value : json_object_get(group->attributes, key);
}

const json_t *ps_ome_levels(const struct ps_zarr_node *group)
{
	const json_t *levels =
		json_object_get(json_array_get(get_attribute(group, "multiscales"), 0), "datasets");

	return json_array_size(levels) ? levels : NULL;
}

const char *ps_ome_path(const json_t *item)
{
	const char *path =
		ps_json_text(json_is_object(item) ? json_object_get(item, "path") : item);

	return path && strncmp(path, "./", 2) == 0 ? path + 2 : path;
}

bool ps_ome_has_numbered_images(const struct ps_zarr_node *group)
{
	return get_attribute(group, "bioformats2raw.layout") && !get_attribute(group, "plate");
}

static int add_path(json_t *paths, const char *path)
{
	if (!ps_zarr_is_node_path(path))
		return ps_zarr_fail(
			"its attributes name " PS_NAME ", which is no path within the group", path);
	return json_array_append_new(paths, json_string_nocheck(path)) ? ps_fail_memory() : 0;
}

static int add_paths(json_t *paths, const json_t *list)
{
	int err = 0;

	for (size_t i = 0; !err && i < json_array_size(list); i++) {
		const char *path = ps_ome_path(json_array_get(list, i));

		err = path ? add_path(paths, path) : 0;
	}
	return err;
}

int ps_ome_list_members(const struct ps_zarr_node *group, json_t *paths)
{
	const json_t *images = get_attribute(group, "multiscales");
	int err = add_paths(paths, json_object_get(get_attribute(group, "plate"), "wells"));

	if (!err)
		err = add_paths(paths, json_object_get(get_attribute(group, "well"), "images"));
	if (!err)
		err = add_paths(paths, get_attribute(group, "labels"));
	for (size_t i = 0; !err && i < json_array_size(images); i++)
		err = add_paths(paths, json_object_get(json_array_get(images, i), "datasets"));
	if (!err && json_array_size(images))
		err = add_path(paths, "labels");
	return err;
}
