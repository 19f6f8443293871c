/* SPDX-License-Identifier: MIT */
/* The subcommands, their exit statuses, and how they report errors. */
#ifndef COMMON_COMMAND_H
#define COMMON_COMMAND_H

/* The command's functions return a status, and have printed the error unless the status is OK. */
enum status {
	STATUS_OK = 0,
	STATUS_FAILED = 1,
	STATUS_USAGE = 2,
	STATUS_HELPED = -1, /* --help was given and answered */
};

int command_load(int argc, char **argv);
int command_inspect(int argc, char **argv);
int command_pack(int argc, char **argv);
int command_unpack(int argc, char **argv);
int command_batches(int argc, char **argv);
int command_bench(int argc, char **argv);
int command_doctor(int argc, char **argv);

/* Prints one line on standard error. */
void print_error(const char *format, ...) __attribute__((format(printf, 1, 2)));

#define fail(...) (print_error(__VA_ARGS__), STATUS_FAILED)
#define fail_usage(...) (print_error(__VA_ARGS__), STATUS_USAGE)
#define fail_memory() fail("out of memory; free some or raise the process's limit")

/* Turns the result of a library call into a status, and prints the library's error. */
int check(int err);

#endif
