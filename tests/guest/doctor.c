/* SPDX-License-Identifier: MIT */
/* What "pinstage doctor" says of a machine whose settings are known. */
#include "guest/machine.h"
#include "support/harness/scope.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

static void release_json(void *json)
{
	json_decref(json);
}

static json_t *consult_doctor(void)
{
	FILE *output = popen("exec pinstage doctor --json", "re");
	json_t *report;

	CHECK(output);
	report = json_loadf(output, 0, NULL);
	CHECK_EQ(pclose(output), 0);
	CHECK(report);
	return own(report, release_json);
}

/* The object has each key of the JSON text, with the same value. */
static void check_holds(json_t *object, const char *text)
{
	json_t *expected = own(json_loads(text, 0, NULL), release_json), *value;
	const char *key;

	CHECK(object && expected);
	json_object_foreach(expected, key, value) {
		if (!json_equal(json_object_get(object, key), value))
			fail(HERE(text), "it is %s", (char *)own(json_dumps(object, 0), free));
	}
}

GUEST_TEST(doctor, it_reports_nodes_huge_pages_and_the_cgroups_limits)
{
	json_t *report;

	open_device_on(1);
	set_transparent_pages("never");
	set_hugetlb_pages(0, 3);
	set_hugetlb_pages(1, 4);
	set_parent_cgroup("memory.max", "200M");
	set_cgroup("cpu.max", "250000 100000");
	report = consult_doctor();

	check_holds(json_array_get(json_object_get(report, "devices"), 0),
		    "{\"name\": \"cuda:0\", \"numa_node\": 1}");
	check_holds(json_object_get(report, "memory"),
		    "{\"numa_nodes\": 2, \"cgroup_limit_bytes\": 209715200}");
	check_holds(json_object_get(report, "cpus"),
		    "{\"online\": 5, \"usable\": 3, \"cgroup_limit\": 3}");
	check_holds(json_object_get(report, "huge_pages"),
		    "{\"transparent\": \"never\", \"hugetlb\": ["
		    "{\"page_bytes\": 2097152, \"total_pages\": 7, \"free_pages\": 7},"
		    "{\"page_bytes\": 1073741824, \"total_pages\": 1, \"free_pages\": 1}]}");
}
