/* SPDX-License-Identifier: MIT */
#include "common/catalogue.h"
#include "common/command.h"
#include "common/interrupt.h"
#include "common/printable.h"
#include "common/progress.h"
#include "common/verify/url_copy.h"

#include <errno.h>
#include <fcntl.h>
#include <pinstage.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The library is linked into the command, so both have the same back ends. */
#ifdef PS_HAVE_CUDA
#define BACK_ENDS "cuda opencl host"
#else
#define BACK_ENDS "opencl host"
#endif

static const char help[] =
	"Usage: pinstage COMMAND [OPTION]...\n"
	"Move bytes from files into GPU memory at the speed of the link.\n"
	"\n"
	"  load PATH...     load files, or the tensors in them, into device memory\n"
	"  inspect PATH...  list the tensors of a model or a Zarr folder, or sum up records\n"
	"  pack MODEL OUT   pack a model without loss, so that it loads faster\n"
	"  unpack IN OUT    restore a packed model, byte for byte\n"
	"  batches FILE...  deliver records to device memory in batches, shuffled or in order\n"
	"  bench [FILE]     measure this machine's limits, and each route against them\n"
	"  doctor [PATH]    find what holds this machine back, and how to mend it\n"
	"  --version        print the version, and the back ends that are built in\n"
	"\n"
	"Examples:\n"
	"  pinstage load model.bin --verify\n"
	"  pinstage load ct.raw --shape 400,512,512 --dtype I16 --into image\n"
	"  pinstage inspect model.gguf\n"
	"  pinstage load s3://models/llama/\n"
	"  pinstage load llama/ --tensor '*proj.weight' --slice :,1/4\n"
	"  pinstage batches train.bin --record 4k --batch 1024 --seed 1\n"
	"  pinstage bench --size 4GiB\n"
	"  pinstage doctor /data\n"
	"\n"
	"'pinstage COMMAND --help' lists a command's options. See also pinstage(1).\n";

void print_error(const char *format, ...)
{
	char line[8192];
	va_list args;

	/* An error after Ctrl-C is only a result of the cancellation. */
	if (interrupted())
		return;
	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	pinstage_url_redact(line);
	progress_clear();
	fprintf(stderr, "pinstage: %s\n", make_printable(line));
}

/* The library's remedies name its own options, for which the command has other names. */
static const struct remedy {
	const char *library, *command;
} remedies[] = {
	{ "ask for drop_last (PINSTAGE_LOADER_DROP_REMAINDER) or padding "
	  "(PINSTAGE_LOADER_PAD_REMAINDER)",
	  "give --drop-last or --pad" },
	{ "or give header_bytes", "or give --offset" },
	{ "or declare it as growing", "or give --growing" },
	{ "ask for a variant", "give --variant" },
	{ "or ask for no variant", "or drop --variant" },
	{ 0 },
};

int check(int err)
{
	const char *message = pinstage_last_error();

	if (!err)
		return STATUS_OK;
	for (const struct remedy *remedy = remedies; remedy->library; remedy++) {
		const char *found = strstr(message, remedy->library);

		if (found)
			return fail("%.*s%s%s", (int)(found - message), message, remedy->command,
				    found + strlen(remedy->library));
	}
	return fail("%s", message);
}

/*
 * A closed standard descriptor is filled, so that no file that is opened later becomes standard
 * output. Using the descriptor still fails.
 */
static void fill_standard_descriptors(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", fd ? O_RDONLY : O_WRONLY) < 0)
			return;
}

static int run_command(int argc, char **argv)
{
	const char *word = argc > 1 ? argv[1] : NULL;

	if (!word)
		return fail_usage("no command; try 'pinstage load FILE' or 'pinstage --help'");
	if (strcmp(word, "load") == 0)
		return command_load(argc - 1, argv + 1);
	if (strcmp(word, "inspect") == 0)
		return command_inspect(argc - 1, argv + 1);
	if (strcmp(word, "pack") == 0)
		return command_pack(argc - 1, argv + 1);
	if (strcmp(word, "unpack") == 0)
		return command_unpack(argc - 1, argv + 1);
	if (strcmp(word, "batches") == 0)
		return command_batches(argc - 1, argv + 1);
	if (strcmp(word, "bench") == 0)
		return command_bench(argc - 1, argv + 1);
	if (strcmp(word, "doctor") == 0)
		return command_doctor(argc - 1, argv + 1);
	if (strcmp(word, "--version") == 0)
		printf("pinstage %s\nback ends: %s\n", pinstage_version(), BACK_ENDS);
	else if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0)
		fputs(help, stdout);
	else
		return fail_usage("'%s' is not a command; see 'pinstage --help'", word);
	return STATUS_OK;
}

/* In a sentence a URL would seem to end at a space, and the rest of its secrets would be shown. */
static char *encode_spaces(char *argument)
{
	const char *url = argument;
	char *encoded, *end;

	while (*argument == '-' && *url && !is_http_url(url))
		url++;
	if (!is_http_url(url) || !strpbrk(url, "?@") || !strpbrk(url, " \n"))
		return argument;
	encoded = end = malloc(3 * strlen(argument) + 1);
	if (!encoded)
		return NULL;
	for (const char *at = argument; *at; at++)
		end += sprintf(end, at > url && strchr(" \n", *at) ? "%%%02X" : "%c", *at);
	return encoded;
}

int main(int argc, char **argv)
{
	int status;

	fill_standard_descriptors();
	interrupt_watch();
	for (int i = 1; i < argc; i++) {
		argv[i] = encode_spaces(argv[i]);
		if (!argv[i])
			return fail_memory();
	}
	url_note_arguments(argv);
	status = run_command(argc, argv);
	if (status == STATUS_HELPED)
		status = STATUS_OK;
	if ((fflush(stdout) || ferror(stdout)) && !status)
		status = fail("cannot write standard output: %s", strerror(errno));
	interrupt_deliver();
	return status;
}
