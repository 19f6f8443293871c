/* SPDX-License-Identifier: MIT */
/* Saves to a name that is a symbolic link. */
#include "support/fault/inject.h"
#include "support/files/blob.h"
#include "support/files/save_target.h"
#include "support/harness/scope.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sys/stat.h>
#include <unistd.h>

static mode_t mode_of(const char *path)
{
	struct stat status;

	CHECK(lstat(path, &status) == 0);
	return status.st_mode;
}

static const char *make_link(const char *beside, const char *target)
{
	static unsigned count;
	const char *link = path_beside(beside, formatted("link%u", count++));

	CHECK_EQ(symlink(target, link), 0);
	return link;
}

static void check_replaced(const char *link, mode_t mode)
{
	note_case("%s", link);
	OK(pinstage_buffer_save(make_buffer_holding("word", 4), link));
	CHECK_EQ(mode_of(link), S_IFREG | mode);
	CHECK_FILE(link, "word", 4);
}

TEST(links, a_link_is_replaced_and_gives_its_targets_permissions_and_the_right_to_write)
{
	static const mode_t modes[][2] = { { 0600, 0600 }, { 0444, 0644 }, { 0440, 0640 } };
	const char *blob = make_target(), *other = make_link(blob, blob);

	umask(022);
	drop_capability(CAP_DAC_OVERRIDE);
	for (size_t i = 0; i < COUNT(modes); i++) {
		CHECK_EQ(chmod(blob, modes[i][0]), 0);
		check_replaced(make_link(blob, other), modes[i][1]);
		CHECK_EQ(mode_of(blob), S_IFREG | modes[i][0]);
		CHECK_OLD_FILE(other);
	}
}

TEST(links, a_target_that_a_directory_keeps_private_gives_a_private_file)
{
	const char *path = make_scratch_path(), *directory = path_beside(path, "private");
	const char *blob = path_beside(path, "private/blob");

	CHECK_EQ(mkdir(directory, 0700), 0);
	write_old_file(blob);
	CHECK_EQ(chmod(blob, 0644), 0);
	check_replaced(make_link(path, blob), 0600);
	CHECK_EQ(chmod(directory, 0750), 0);
	check_replaced(make_link(path, blob), 0640);

	drop_capability(CAP_DAC_OVERRIDE);
	drop_capability(CAP_DAC_READ_SEARCH);
	CHECK_EQ(chmod(directory, 0), 0);
	check_replaced(make_link(path, blob), 0600);
	CHECK_EQ(chmod(directory, 0700), 0);
	CHECK_OLD_FILE(blob);
	CHECK_EQ(unlink(blob) | rmdir(directory), 0);
}

TEST(links, one_that_leads_nowhere_is_replaced_by_a_file_with_the_default_mode)
{
	const char *path = make_target(), *loop = path_beside(path, "loop");

	umask(027);
	CHECK_EQ(symlink("loop", loop), 0);
	check_replaced(make_link(path, "loop"), 0640);
	check_replaced(loop, 0640);
	check_replaced(make_link(path, "missing"), 0640);
	CHECK(access(path_beside(path, "missing"), F_OK) != 0);
	check_replaced(make_link(path, formatted("%s/below", path)), 0640);
}

TEST(links, one_to_a_directory_or_to_a_descriptor_is_never_replaced)
{
	const char *path = make_target();
	int fd = own_descriptor(open(path, O_WRONLY | O_TRUNC | O_CLOEXEC));
	const char *links[] = { make_link(path, make_link(path, formatted("/dev/fd/%d", fd))),
				make_link(path, "/proc/self/fd/999999"), make_link(path, ".") };
	struct pinstage_buffer *word = make_buffer_holding("word", 4);

	OK(pinstage_buffer_save(word, links[0]));
	OK(pinstage_buffer_save(word, links[0]));
	CHECK_FILE(path, "wordword", 8);
	FAILS(pinstage_buffer_save(word, links[1]), EBADF);
	FAILS(pinstage_buffer_save(word, links[2]), EISDIR);
	for (size_t i = 0; i < COUNT(links); i++)
		CHECK(S_ISLNK(mode_of(links[i])));
}
