/* SPDX-License-Identifier: MIT */
/* The input is the pickle of a PyTorch archive whose one storage, "k", has 24 bytes. */
#include "fuzz/fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define STORAGE "abcdefghijklmnopqrstuvwx"

static void put_number(FILE *file, uint64_t value, unsigned int bytes)
{
	for (; bytes--; value >>= 8)
		fputc((int)(value & UINT8_MAX), file);
}

/* A CRC of 0 is not checked, so mutations reach the pickle's parser. */
static void put_record(FILE *file, const char *magic, unsigned int zeros, const char *name,
		       size_t size)
{
	fputs(magic, file);
	put_number(file, 0, zeros);
	put_number(file, size, 4);
	put_number(file, size, 4);
	put_number(file, strlen(name), 4);
}

static void put_member(FILE *file, const char *name, const void *data, size_t size)
{
	put_record(file, "PK\3\4", 14, name, size);
	fputs(name, file);
	fwrite(data, 1, size, file);
}

static void put_entry(FILE *file, const char *name, size_t size, long offset)
{
	put_record(file, "PK\1\2", 16, name, size);
	put_number(file, 0, 10);
	put_number(file, (uint64_t)offset, 4);
	fputs(name, file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	size_t bytes;
	char *archive;
	FILE *file = open_memstream(&archive, &bytes);
	long storage, directory, end;

	REQUIRE(file);
	put_member(file, "a/data.pkl", data, size);
	storage = ftell(file);
	put_member(file, "a/data/k", STORAGE, strlen(STORAGE));
	directory = ftell(file);
	put_entry(file, "a/data.pkl", size, 0);
	put_entry(file, "a/data/k", strlen(STORAGE), storage);
	end = ftell(file);
	fwrite("PK\5\6\0\0\0\0\2\0\2\0", 1, 12, file);
	put_number(file, (uint64_t)(end - directory), 4);
	put_number(file, (uint64_t)directory, 6);
	REQUIRE(fclose(file) == 0);
	examine_bytes(archive, bytes, "", 0);
	free(archive);
	return 0;
}
