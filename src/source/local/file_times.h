/* SPDX-License-Identifier: MIT */
/* A file's times show a write only under some conditions, which these functions bring about. */
#ifndef PS_SOURCE_LOCAL_FILE_TIMES_H
#define PS_SOURCE_LOCAL_FILE_TIMES_H

#include "source/local/file.h"
#include "source/stamp.h"

/* Returns whether the times count whole seconds, and a write now might leave them as they are. */
bool ps_times_too_coarse(const struct ps_file_status *status);

/* Waits until a write would change this stamp, taken before the time "since" of ps_now(). */
void ps_outwait_stamp(const struct ps_file_stamp *stamp, uint64_t since);

/* Waits for the writes that are under way, and for the clock to pass this ctime. */
void ps_outwait_writes(const struct ps_local_file *file, int fd, uint64_t changed_ns);

/* Does that, and has the next store through any shared mapping of the file move its times too. */
void ps_expose_writes(const struct ps_local_file *file, int fd, uint64_t changed_ns);

#endif
