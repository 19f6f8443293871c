/* SPDX-License-Identifier: MIT */
#include "bench/rows.h"

#include <assert.h>
#include <string.h>

const struct row rows[] = {
	{ "link", measure_link, FORM_MOVE, "link", FILE_UNUSED, PINSTAGE_ROUTE_AUTO },
	{ "disk", measure_disk, FORM_MOVE, "disk", FILE_COLD, PINSTAGE_ROUTE_AUTO },
	{ "disk-random", measure_disk_random, FORM_SMALL, "disk-random", FILE_COLD,
	  PINSTAGE_ROUTE_AUTO },
	{ "naive-cold", measure_naive, FORM_MOVE, "disk", FILE_COLD, PINSTAGE_ROUTE_AUTO },
	{ "mapped-cold", measure_new_queue, FORM_MOVE, "disk", FILE_COLD, PINSTAGE_ROUTE_MAPPED },
	{ "direct-cold", measure_new_queue, FORM_MOVE, "disk", FILE_COLD, PINSTAGE_ROUTE_DIRECT },
	{ "buffered-cold", measure_new_queue, FORM_MOVE, "disk", FILE_COLD,
	  PINSTAGE_ROUTE_BUFFERED },
	{ "naive-cached", measure_naive, FORM_MOVE, "link", FILE_CACHED, PINSTAGE_ROUTE_AUTO },
	{ "mapped-cached", measure_new_queue, FORM_MOVE, "link", FILE_CACHED,
	  PINSTAGE_ROUTE_MAPPED },
	{ "direct-cached", measure_new_queue, FORM_MOVE, "disk", FILE_CACHED,
	  PINSTAGE_ROUTE_DIRECT },
	{ "buffered-cached", measure_new_queue, FORM_MOVE, "link", FILE_CACHED,
	  PINSTAGE_ROUTE_BUFFERED },
	{ "buffered-again", measure_old_queue, FORM_MOVE, "link", FILE_CACHED,
	  PINSTAGE_ROUTE_BUFFERED },
	{ "volume-linear", measure_volume_linear, FORM_VOLUME, "volume-linear", FILE_CACHED,
	  PINSTAGE_ROUTE_BUFFERED },
	{ "volume-pitched", measure_volume_pitched, FORM_VOLUME, "volume-linear", FILE_CACHED,
	  PINSTAGE_ROUTE_BUFFERED },
	{ "volume-image", measure_volume_image, FORM_VOLUME, "volume-linear", FILE_CACHED,
	  PINSTAGE_ROUTE_BUFFERED },
	{ "scatter-64", measure_scatter_64, FORM_SMALL, "scatter-64", FILE_CACHED,
	  PINSTAGE_ROUTE_BUFFERED },
	{ "scatter-4k", measure_scatter_4k, FORM_SMALL, "scatter-4k", FILE_CACHED,
	  PINSTAGE_ROUTE_BUFFERED },
	{ "take", measure_take, FORM_TAKE, "take", FILE_CACHED, PINSTAGE_ROUTE_BUFFERED },
	{ "take-put", measure_take_put, FORM_TAKE, "take-put", FILE_CACHED,
	  PINSTAGE_ROUTE_BUFFERED },
	{ "link-back", measure_link_back, FORM_MOVE, "link-back", FILE_UNUSED,
	  PINSTAGE_ROUTE_AUTO },
	{ "link-driver", measure_link_driver, FORM_MOVE, "link", FILE_UNUSED, PINSTAGE_ROUTE_AUTO },
	{ "pin-copy", measure_pin_copy, FORM_MOVE, "link", FILE_UNUSED, PINSTAGE_ROUTE_AUTO },
	{ "kernel", measure_kernel, FORM_MOVE, "link", FILE_UNUSED, PINSTAGE_ROUTE_AUTO },
	{ "copy-host", measure_copy_host, FORM_POINTER, "copy-host", FILE_UNUSED,
	  PINSTAGE_ROUTE_AUTO },
	{ "use-host", measure_use_host, FORM_POINTER, "copy-host", FILE_UNUSED,
	  PINSTAGE_ROUTE_AUTO },
	{ "pin-driver", measure_pin_driver, FORM_PIN, "pin-driver", FILE_UNUSED,
	  PINSTAGE_ROUTE_AUTO },
	{ "pin", measure_pin, FORM_PIN, "pin-driver", FILE_UNUSED, PINSTAGE_ROUTE_AUTO },
	{ "malloc", measure_malloc, FORM_PAIR, "malloc", FILE_UNUSED, PINSTAGE_ROUTE_AUTO },
	{ "pool", measure_pool, FORM_PAIR, "malloc", FILE_UNUSED, PINSTAGE_ROUTE_AUTO },
	{ "pool-trace", measure_pool_trace, FORM_TRACE, "pool-trace", FILE_UNUSED,
	  PINSTAGE_ROUTE_AUTO },
	{ "save-reusable", measure_save_reusable, FORM_MOVE, "link-back", FILE_WRITTEN,
	  PINSTAGE_ROUTE_AUTO },
	{ "disk-write", measure_disk_write, FORM_MOVE, "disk-write", FILE_WRITTEN,
	  PINSTAGE_ROUTE_AUTO },
	{ "save-durable", measure_save_durable, FORM_MOVE, "disk-write", FILE_WRITTEN,
	  PINSTAGE_ROUTE_AUTO },
	{ "gather-64", measure_gather_64, FORM_SMALL, "gather-64", FILE_WRITTEN,
	  PINSTAGE_ROUTE_BUFFERED },
	{ "gather-4k", measure_gather_4k, FORM_SMALL, "gather-4k", FILE_WRITTEN,
	  PINSTAGE_ROUTE_BUFFERED },
};

static_assert(sizeof(rows) / sizeof(rows[0]) == ROW_COUNT, "ROW_COUNT must match the table");

size_t row_named(const char *name, size_t length)
{
	size_t row = 0;

	while (row < ROW_COUNT &&
	       (strlen(rows[row].name) != length || strncmp(rows[row].name, name, length) != 0))
		row++;
	return row;
}

size_t row_limit(size_t row)
{
	return row_named(rows[row].limit, strlen(rows[row].limit));
}
