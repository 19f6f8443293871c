/* SPDX-License-Identifier: MIT */
/*
 * Linked into the command, this gives the doctor's JSON what few machines have all of, so that
 * every key shows and none is null. The values mean nothing.
 */
#include "doctor/print.h"

#include <errno.h>
#include <string.h>

json_t *__real_doctor_json(const struct facts *facts, const struct findings *findings);
json_t *__wrap_doctor_json(const struct facts *real, const struct findings *found);

json_t *__wrap_doctor_json(const struct facts *real, const struct findings *found)
{
	static struct facts facts;
	static struct findings findings;
	struct device_facts *device = &facts.inventory.devices[0];

	(void)found;
	facts = *real;
	facts.system.cgroup_high_bytes = 1;
	facts.system.cgroup_memory_bytes = facts.system.cgroup_cpus = 1;
	facts.kernel =
		(struct kernel_facts){ .release = "6", .thp_mode = "never", .pool_count = 1 };
	facts.probes = (struct probe_facts){ .uring = EPERM, .mlock = EPERM, .mbind = EPERM };
	facts.path.direct = DIRECT_REFUSED;
	strcpy(facts.path.reason, "why");
	strcpy(facts.path.filesystem, "ext4");

	facts.inventory.complete = true;
	facts.inventory.cuda = facts.inventory.opencl = (struct backend_facts){ .reason = "why" };
	facts.inventory.count = 2;
	facts.inventory.devices[1] = (struct device_facts){ .error = "why" };
	device->info = (struct pinstage_device_info){ .model = "GPU", .pci_address = "0" };
	device->link = (struct link_facts){ 8, 8, 8, 16, 16, 16 };

	add_finding(&findings, FINDING_NO_GPU, "subject", "summary")->container_remedy = "how";
	return __real_doctor_json(&facts, &findings);
}
