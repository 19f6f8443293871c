/* SPDX-License-Identifier: MIT */
#include "common/report.h"

#include "common/command.h"
#include "common/printable.h"

#include <pinstage.h>
#include <stdlib.h>
#include <string.h>

static const struct fallback {
	uint64_t bit;
	const char *name;
	const char *note;
} all_fallbacks[] = {
	{ PINSTAGE_FALLBACK_LOCK, "lock", "mlock was refused; raise ulimit -l to lock the slots" },
	{ PINSTAGE_FALLBACK_PLACEMENT, "placement",
	  "the slots could not be put on the device's NUMA node; allow mbind (CAP_SYS_NICE)" },
	{ PINSTAGE_FALLBACK_URING, "uring",
	  "io_uring was refused, so threads did the reading; allow it in the seccomp profile" },
	{ PINSTAGE_FALLBACK_FIXED, "fixed",
	  "io_uring could not register the slots, which costs some CPU; raise ulimit -l" },
	{ PINSTAGE_FALLBACK_LANES, "lanes",
	  "not every lane could start; raise the limits on threads, descriptors or memory" },
	{ PINSTAGE_FALLBACK_DIRECT, "direct",
	  "some bytes were buffered, as their file allows no direct reads" },
	{ PINSTAGE_FALLBACK_MAPPED, "mapped",
	  "some bytes were buffered, as the device cannot read their file's pages; "
	  "pinstage(7) says when it can" },
	{ PINSTAGE_FALLBACK_PAGES, "pages",
	  "the huge pages asked for could not be had; 'pinstage doctor' shows what there is" },
	{ PINSTAGE_FALLBACK_REGISTER, "register",
	  "CUDA would not register host memory as asked; check dmesg and the driver's version" },
	{ PINSTAGE_FALLBACK_KERNEL, "kernel",
	  "no kernel could be loaded, so each small range was a copy of its own; "
	  "check the driver's compiler" },
	{ 0 },
};

json_t *fallbacks_json(uint64_t fallbacks)
{
	json_t *names = json_array();

	for (const struct fallback *fallback = all_fallbacks; fallback->bit; fallback++)
		if (fallbacks & fallback->bit)
			json_array_append_new(names, json_string(fallback->name));
	return names;
}

void print_fallbacks(uint64_t fallbacks)
{
	for (const struct fallback *fallback = all_fallbacks; fallback->bit; fallback++)
		if (fallbacks & fallback->bit)
			print_error("note: %s", fallback->note);
}

json_t *text_json(const char *text)
{
	char *shown = text ? strdup(text) : NULL;
	json_t *string;

	pinstage_url_redact(shown);
	string = json_string(shown);
	if (!string && shown) {
		for (char *c = shown; *c; c++)
			if ((unsigned char)*c >= 0x80)
				*c = '?';
		string = json_string(shown);
	}
	free(shown);
	return string;
}

json_t *shape_json(const uint64_t *sizes, uint64_t rank)
{
	json_t *list = json_array();

	for (uint64_t i = 0; i < rank; i++)
		json_array_append_new(list, json_integer((json_int_t)sizes[i]));
	return list;
}

int print_json(json_t *object, FILE *stream)
{
	char *source = object ? json_dumps(object, JSON_REAL_PRECISION(6)) : NULL;

	json_decref(object);
	if (!source)
		return fail_memory();
	print_json_source(source, strlen(source), stream);
	fputc('\n', stream);
	free(source);
	return STATUS_OK;
}
