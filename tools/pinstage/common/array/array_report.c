/* SPDX-License-Identifier: MIT */
#include "common/array/array_report.h"

#include "common/report.h"
#include "common/units.h"

#include <inttypes.h>

struct format_text {
	char text[16];
};

static struct format_text format_text(struct pinstage_format format)
{
	static const char *const from_int8[] = { "INT8",   "INT16",  "INT32", "UINT8",
						 "UINT16", "UINT32", "HALF",  "FLOAT" };
	const char *order = format.order == PINSTAGE_ORDER_R	? "R"
			    : format.order == PINSTAGE_ORDER_RG ? "RG"
								: "RGBA";
	struct format_text name;

	snprintf(name.text, sizeof(name.text), "%s %s", order,
		 from_int8[format.type - PINSTAGE_CHANNEL_INT8]);
	return name;
}

static json_t *dimensions_json(struct dimensions dimensions)
{
	return shape_json(dimensions.sizes + MAX_RANK - dimensions.rank, dimensions.rank);
}

json_t *array_json(const struct array *array, enum into into, const struct layout *layout)
{
	/* clang-format off */
	json_t *object = json_pack("{so so ss sb ss}",
		"shape", dimensions_json(array_box_dimensions(array)),
		"file_shape", dimensions_json(array_dimensions(array)),
		"dtype", array->dtype->name,
		"swapped", array->swap,
		"into", into_names[into]);
	/* clang-format on */

	if (into == INTO_PITCHED)
		json_object_set_new(object, "row_pitch",
				    json_integer((json_int_t)layout->grid.row_pitch));
	if (into == INTO_IMAGE)
		json_object_set_new(object, "format",
				    layout->format.type
					    ? json_string(format_text(layout->format).text)
					    : json_null());
	return object;
}

static void print_dimensions(struct dimensions dimensions, FILE *stream)
{
	unsigned int rank = dimensions.rank ? dimensions.rank : 1;

	fputs(shape_text(dimensions.sizes + MAX_RANK - rank, rank).text, stream);
}

void print_array(const struct array *array, enum into into, const struct layout *layout,
		 FILE *stream)
{
	struct dimensions box = array_box_dimensions(array);

	print_dimensions(box, stream);
	fprintf(stream, " %s", array->dtype->name);
	if (array_box_bytes(array) != array_bytes(array)) {
		fputs(" out of ", stream);
		print_dimensions(array_dimensions(array), stream);
	}
	fputs(array->swap ? ", bytes swapped, " : ", ", stream);
	if (array->cast.to)
		fprintf(stream, "cast to %s, ", array->cast.to->name);
	if (!array_box_bytes(array))
		fputs("which is empty", stream);
	else if (into == INTO_LINEAR)
		fputs("in linear memory", stream);
	else if (into == INTO_PITCHED)
		fprintf(stream,
			"in pitched memory: rows of %" PRIu64 " B at a pitch of %" PRIu64 " B",
			layout->grid.width * layout->grid.element_bytes, layout->grid.row_pitch);
	else
		fprintf(stream, "in a %uD image of %s", box.rank ? box.rank : 1,
			format_text(layout->format).text);
}
