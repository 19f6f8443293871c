/* SPDX-License-Identifier: MIT */
/* The commands, and how they end. */
#ifndef COMMON_COMMAND_H
#define COMMON_COMMAND_H

/* Functions of the command return one of these, and have said why unless it is OK. */
enum status {
	STATUS_OK = 0,
	STATUS_FAILED = 1,
	STATUS_USAGE = 2,
	STATUS_HELPED = -1, /* --help was given and answered */
};

int command_load(int argc, char **argv);
int command_inspect(int argc, char **argv);
int command_batches(int argc, char **argv);
int command_bench(int argc, char **argv);
int command_doctor(int argc, char **argv);

/* One line on standard error. */
void print_error(const char *format, ...) __attribute__((format(printf, 1, 2)));

#define fail(...) (print_error(__VA_ARGS__), STATUS_FAILED)
#define fail_usage(...) (print_error(__VA_ARGS__), STATUS_USAGE)
#define fail_memory() fail("out of memory; free some or raise the process's limit")

/* For the result of a library call. */
int check(int err);

#endif
