/* SPDX-License-Identifier: MIT */
/* A struct that has grown, as a program from before that passes it. */
#include "base/sized.h"

#include <criterion/criterion.h>
#include <errno.h>

struct grown {
	uint64_t struct_size;
	uint64_t first;
	uint64_t added;
};

#define FIRST_SIZE offsetof(struct grown, added)
#define GUARD UINT64_C(0xdeadbeef)

static const struct ps_sized type = { "grown", sizeof(struct grown), FIRST_SIZE };

Test(sized, members_that_an_older_struct_lacks_are_read_as_zero)
{
	const uint64_t older[] = { FIRST_SIZE, 7, FIRST_SIZE, 8, GUARD };
	struct grown ours = { .added = GUARD };

	cr_assert_eq(ps_sized_import(&ours, older, &type), 0);
	cr_assert(ours.first == 7 && ours.added == 0);
	cr_assert_eq(ps_sized_import_nth(&ours, older, 1, &type, "thing"), 0);
	cr_assert(ours.first == 8 && ours.added == 0);
}

Test(sized, nothing_is_written_past_an_older_struct)
{
	uint64_t older[] = { FIRST_SIZE, 0, GUARD, GUARD, GUARD };
	const struct grown ours = { sizeof(ours), 7, 9 };

	cr_assert_eq(ps_sized_export(older, &ours, &type), 0);
	cr_assert(older[0] == FIRST_SIZE && older[1] == 7 && older[2] == GUARD);
	cr_assert_eq(ps_sized_export_nth(older, 1, &ours, &type), 0);
	cr_assert(older[2] == FIRST_SIZE && older[3] == 7 && older[4] == GUARD);
}

Test(sized, a_struct_below_its_first_size_is_refused)
{
	uint64_t slip[] = { sizeof(void *), GUARD };
	struct grown ours = { 0 };

	cr_assert_eq(ps_sized_import(&ours, slip, &type), -EINVAL);
	cr_assert_eq(ps_sized_export(slip, &ours, &type), -EINVAL);
	cr_assert_eq(slip[1], GUARD);
}
