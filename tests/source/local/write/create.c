/* SPDX-License-Identifier: MIT */
/* Files that are to replace whatever is at a path. */
#include "support/fault/inject.h"
#include "support/files/blob.h"
#include "support/files/pipe.h"
#include "support/files/save_target.h"
#include "support/harness/scope.h"

#include <endian.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/capability.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#define SIZE 5000
#define STRANGER 12345

static struct stat status_of(const char *path)
{
	struct stat status;

	CHECK(lstat(path, &status) == 0);
	return status;
}

static void replace_anew(const struct setup *setup, const char *path)
{
	struct job job = make_replacement(path, SIZE);

	replace(setup, path, &job);
}

static void stay_unseen(const struct setup *setup)
{
	const char *path = make_target(), *missing = make_scratch_path();
	int reader = own_descriptor(open(path, O_RDONLY | O_CLOEXEC));
	struct job job = make_replacement(path, SIZE), fresh = make_replacement(missing, SIZE);
	struct pinstage_transfer *transfer = start_save(setup, &fresh.extent, 1);
	char old_path[32];

	CHECK_EQ(file_info(job.extent.file).flags, PINSTAGE_FILE_WRITE);
	CHECK_EQ(file_info(job.extent.file).bytes, 0);
	finish(start_save(setup, &job.extent, 1));
	CHECK_EQ(file_info(job.extent.file).bytes, SIZE);
	CHECK_UNTOUCHED(path);

	drop(fresh.extent.file);
	finish(transfer);
	drop(transfer);
	CHECK(access(missing, F_OK) != 0);
	CHECK_EQ(count_beside(missing), 0);

	replace(setup, path, &job);
	CHECK_EQ(count_beside(path), 0);
	snprintf(old_path, sizeof(old_path), "/proc/self/fd/%d", reader);
	CHECK_OLD_FILE(old_path);

	OK(pinstage_file_commit(create_file(path), WAIT_LIMIT));
	CHECK_FILE(path, NULL, 0);
}

TEST(create, nobody_sees_a_file_before_its_commit_and_releasing_it_leaves_nothing)
{
	for_each_engine(SMALL_QUEUE, stay_unseen);
}

static void replace_through_link(const struct setup *setup, const char *link)
{
	struct job job = make_save(SIZE);

	job.extent.file = create_file_with(link, PINSTAGE_FILE_FOLLOW_SYMLINKS);
	replace(setup, link, &job);
}

static void follow_links(const struct setup *setup)
{
	const char *path = make_target(), *far = make_scratch_path();
	const char *near = path_beside(path, "near"), *dangling = path_beside(far, "dangling");

	note_case("links");
	CHECK_EQ(symlink(strrchr(path, '/') + 1, near), 0);
	CHECK_EQ(symlink(near, far), 0);
	replace_through_link(setup, far);
	CHECK(S_ISLNK(status_of(far).st_mode) && S_ISLNK(status_of(near).st_mode));
	CHECK_EQ(status_of(path).st_size, SIZE);
	CHECK_EQ(count_beside(path) + count_beside(far), 1);

	CHECK_EQ(symlink("not yet", dangling), 0);
	replace_through_link(setup, dangling);
	CHECK(S_ISLNK(status_of(dangling).st_mode));
	CHECK_EQ(status_of(path_beside(far, "not yet")).st_size, SIZE);
}

static void keep_permissions(const struct setup *setup)
{
	static const mode_t modes[] = { 0600, 0666, 0751 };
	const char *path = make_scratch_path();

	note_case("permissions");
	umask(027);
	replace_anew(setup, path);
	CHECK_EQ(status_of(path).st_mode, S_IFREG | 0640);
	for (size_t i = 0; i < COUNT(modes); i++) {
		CHECK_EQ(chmod(path, modes[i]), 0);
		replace_anew(setup, path);
		CHECK_EQ(status_of(path).st_mode, S_IFREG | modes[i]);
	}
	if (chown(path, STRANGER, STRANGER + 1) != 0)
		return;
	replace_anew(setup, path);
	CHECK_EQ(status_of(path).st_uid, STRANGER);
	CHECK_EQ(status_of(path).st_gid, STRANGER + 1);
}

/* The temporary name cannot just be longer, and the directory must be held from the start. */
static void take_awkward_names(const struct setup *setup)
{
	const char *path = make_scratch_path();
	int before = own_descriptor(open(".", O_PATH | O_CLOEXEC));
	char longest[NAME_MAX + 1] = "";
	struct job job;

	note_case("names");
	replace_anew(setup, path_beside(path, memset(longest, 'n', NAME_MAX)));
	CHECK_EQ(chdir(path_beside(path, ".")), 0);
	job = make_replacement(strrchr(path, '/') + 1, SIZE);
	CHECK_EQ(fchdir(before), 0);
	replace(setup, path, &job);
	CHECK_EQ(count_beside(path), 1);
}

static int refuse_unnamed(enum file_step step)
{
	return step == STEP_OPEN_UNNAMED ? EOPNOTSUPP : 0;
}

TEST(create, links_can_be_followed_and_permissions_carry_over_with_or_without_o_tmpfile)
{
	struct setup setup = make_setup(ONE_LANE);

	for (int named = 0; named < 2; named++) {
		note_setup("auto", named ? "no O_TMPFILE" : "O_TMPFILE");
		intercept_steps(named ? refuse_unnamed : NULL);
		follow_links(&setup);
		keep_permissions(&setup);
		take_awkward_names(&setup);
	}
}

#define ACCESS_ACL "system.posix_acl_access"

struct acl {
	struct posix_acl_xattr_header header;
	struct posix_acl_xattr_entry entries[5];
};

/* The mode shows it as 0660, although the file's group may do nothing. */
static struct acl acl_for_one_user(void)
{
	const uint16_t both = htole16(ACL_READ | ACL_WRITE);

	return (struct acl){ { htole32(POSIX_ACL_XATTR_VERSION) },
			     { { htole16(ACL_USER_OBJ), both, UINT32_MAX },
			       { htole16(ACL_USER), both, htole32(getuid()) },
			       { htole16(ACL_GROUP_OBJ), 0, UINT32_MAX },
			       { htole16(ACL_MASK), both, UINT32_MAX },
			       { htole16(ACL_OTHER), 0, UINT32_MAX } } };
}

static void check_attribute(const char *path, const char *name, const void *expected, size_t size)
{
	char found[64];

	CHECK_EQ(getxattr(path, name, found, sizeof(found)), size);
	CHECK_BYTES(found, expected, size);
}

static void check_replaced_mode(const char *path, mode_t mode)
{
	OK(pinstage_file_commit(create_file(path), WAIT_LIMIT));
	CHECK_EQ(status_of(path).st_mode, S_IFREG | mode);
}

TEST(create, the_acl_and_attributes_carry_over_and_where_they_cannot_nobody_gains_access)
{
	const struct acl acl = acl_for_one_user();
	const char *path = make_target(), *plain = make_target();

	if (setxattr(path, "user.origin", "run 7", 5, 0) ||
	    setxattr(path, ACCESS_ACL, &acl, sizeof(acl), 0))
		skip("needs ACLs and extended attributes, which the filesystem of $TMPDIR lacks");
	check_replaced_mode(path, 0660);
	check_attribute(path, ACCESS_ACL, &acl, sizeof(acl));
	check_attribute(path, "user.origin", "run 7", 5);

	note_case("a link to it is replaced");
	CHECK_EQ(symlink(path, path_beside(path, "link")), 0);
	check_replaced_mode(path_beside(path, "link"), 0660);
	check_attribute(path_beside(path, "link"), ACCESS_ACL, &acl, sizeof(acl));
	CHECK_EQ(getxattr(path_beside(path, "link"), "user.origin", NULL, 0), -1);

	note_case("the directory has an ACL for new files, and the old file has none");
	CHECK_EQ(chmod(plain, 0640), 0);
	CHECK_EQ(
		setxattr(path_beside(plain, "."), "system.posix_acl_default", &acl, sizeof(acl), 0),
		0);
	check_replaced_mode(plain, 0640);
	CHECK_EQ(getxattr(plain, ACCESS_ACL, NULL, 0), -1);

	note_case("the ACL is refused");
	refuse_system_call(SYS_fsetxattr, ENOSPC);
	check_replaced_mode(path, 0600);

	note_case("the group is refused");
	refuse_system_call(SYS_fchown, EPERM);
	CHECK_EQ(chmod(path, 0665), 0);
	check_replaced_mode(path, 0644);
}

static void save_as_it_is(const struct setup *setup, const struct job *job)
{
	finish(start_save(setup, &job->extent, 1));
	OK(pinstage_file_commit(job->extent.file, WAIT_LIMIT));
}

TEST(create, pipes_devices_and_the_links_of_descriptors_are_written_as_they_are)
{
	struct setup setup = make_setup(ONE_LANE);
	struct pipe *pipe = make_pipe_to_save();
	struct sample *sample = make_sparse_sample(0);
	const char *fifo = make_scratch_path(), *path = make_target();
	struct job job = make_replacement(pipe->path, SIZE);
	ino_t inode = status_of(path).st_ino;
	uint8_t came[SIZE + 1];
	char link[32];
	int reader;

	intercept_steps(NULL);
	save_as_it_is(&setup, &job);
	CHECK_BYTES(pipe_read(pipe, SIZE), job.bytes, SIZE);

	CHECK_EQ(mkfifo(fifo, 0600), 0);
	reader = own_descriptor(open(fifo, O_RDONLY | O_NONBLOCK | O_CLOEXEC));
	job = make_replacement(fifo, SIZE);
	save_as_it_is(&setup, &job);
	CHECK_EQ(read(reader, came, sizeof(came)), SIZE);
	CHECK_BYTES(came, job.bytes, SIZE);
	CHECK(S_ISFIFO(status_of(fifo).st_mode));

	job = make_replacement(sample->path, SIZE);
	save_as_it_is(&setup, &job);
	CHECK_SAMPLE(sample, 0, job.bytes, SIZE);

	snprintf(link, sizeof(link), "/dev/fd/%d",
		 own_descriptor(open(path, O_WRONLY | O_CLOEXEC)));
	job = make_replacement(link, SIZE);
	replace(&setup, path, &job);
	CHECK_EQ(status_of(path).st_ino, inode);

	/* Last, and only if nothing above was renamed: root could replace the machine's own. */
	job = make_replacement("/dev/null", SIZE);
	CHECK(!strpbrk(steps_seen(), (char[]){ STEP_OPEN_UNNAMED, STEP_RENAME, 0 }));
	save_as_it_is(&setup, &job);
	CHECK(S_ISCHR(status_of("/dev/null").st_mode));
}

static void check_refused(const char *path, int errnum)
{
	struct pinstage_file *file = NULL;

	note_case("%s", path);
	FAILS(pinstage_file_create(path, NULL, &file), errnum);
	MENTIONS(path);
	CHECK(!file);
}

TEST(create, a_path_that_cannot_be_replaced_is_refused_at_once_and_named)
{
	const char *path = make_target(), *directory = path_beside(path, ".");
	const char *loop = make_scratch_path();
	struct pinstage_file *file;

	FAILS(pinstage_file_create(NULL, NULL, &file), EINVAL);
	FAILS(pinstage_file_create(path, NULL, NULL), EINVAL);
	FAILS(pinstage_file_create(
		      path, &SIZED(pinstage_file_options, .flags = PINSTAGE_FILE_IMMUTABLE), &file),
	      EINVAL);
	FAILS(pinstage_file_commit(NULL, 0), EINVAL);
	FAILS(pinstage_file_commit(open_file(path, 0), 0), EBADF);
	check_refused("", ENOENT);
	check_refused(directory, EISDIR);
	check_refused(path_beside(path, ""), EISDIR);
	check_refused(path_beside(path, "missing/file"), ENOENT);
	check_refused(path_beside(path, "scratch/file"), ENOTDIR);
	CHECK_EQ(symlink(loop, loop), 0);
	FAILS(pinstage_file_create(
		      loop, &SIZED(pinstage_file_options, .flags = PINSTAGE_FILE_FOLLOW_SYMLINKS),
		      &file),
	      ELOOP);
	check_refused(formatted("%s/file", loop), ELOOP);

	drop_capability(CAP_DAC_OVERRIDE);
	CHECK_EQ(chmod(path, 0444), 0);
	check_refused(path, EACCES);
	CHECK_EQ(chmod(path, 0644), 0);
	CHECK_EQ(chmod(directory, 0500), 0);
	check_refused(path, EACCES);
	CHECK_EQ(chmod(directory, 0700), 0);
	CHECK_UNTOUCHED(path);
}
