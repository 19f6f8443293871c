/* SPDX-License-Identifier: MIT */
/*
 * PoCL leaks when it generates a kernel's code, on a thread of its own and under no name. So leaks
 * are not looked for in a process that has made it do that. With the code in its cache, they are.
 */
#include <link.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

static time_t started;

__attribute__((constructor)) static void note_the_time(void)
{
	started = time(NULL);
}

/* It keeps each kernel as NAME/WORK-GROUP-SIZE/NAME.so, and leaves that loaded. */
static int is_fresh_kernel(struct dl_phdr_info *object, size_t size, void *unused)
{
	const char *name = object->dlpi_name;
	struct stat status;

	(void)size;
	(void)unused;
	return (strstr(name, "-goffs0") || strstr(name, "/0-0-0")) &&
	       (stat(name, &status) != 0 || status.st_mtime >= started);
}

int __lsan_is_turned_off(void);
int __lsan_is_turned_off(void)
{
	return dl_iterate_phdr(is_fresh_kernel, NULL);
}
