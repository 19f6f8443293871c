/* SPDX-License-Identifier: MIT */
/* The input is an index. It is written to "model" in the current directory, beside the shards that
 * tests/fuzz/seed has put there. */
#include "fuzz/fuzz.h"

#include <fcntl.h>
#include <unistd.h>

#define PATH "model/model.safetensors.index.json"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const int fd = open(PATH, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

	REQUIRE(fd >= 0);
	REQUIRE(write(fd, data, size) == (ssize_t)size && ftruncate(fd, (off_t)size) == 0);
	close(fd);
	if (!asks_for_large_window(data, size))
		examine(PATH);
	return 0;
}
