/* SPDX-License-Identifier: MIT */
/* A URL is verified against a copy that is fetched apart from the load, in plain steps. */
#ifndef COMMON_VERIFY_URL_COPY_H
#define COMMON_VERIFY_URL_COPY_H

/* The library's names for files lack the passwords and signatures that these arguments may have. */
void url_note_arguments(char *const *arguments);

/* Opens a file, or a temporary copy of a URL, for reading. Returns -1 and errno on failure. */
int open_to_verify(const char *path);

#endif
