/* SPDX-License-Identifier: MIT */
/* The input is a tar archive, whose checksums are put right so that mutations get past them. */
#include "format/tar/webdataset.h"
#include "fuzz/records.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PATH "shard.tar"
#define BLOCK 512
#define CHECKSUM_AT 148
#define CHECKSUM_BYTES 8

static void mend_checksum(unsigned char *block)
{
	unsigned int sum = 0;

	memset(block + CHECKSUM_AT, ' ', CHECKSUM_BYTES);
	for (size_t i = 0; i < BLOCK; i++)
		sum += block[i];
	snprintf((char *)block + CHECKSUM_AT, CHECKSUM_BYTES, "%06o", sum);
}

static void check_members(const struct ps_webdataset *shard, size_t size)
{
	uint64_t count, end = 0;
	const struct ps_sample_member *members = ps_webdataset_members(shard, &count);

	for (uint64_t i = 0; i < count; i++) {
		uint64_t length = members[i].length < PS_MEMBER_SPARSE ? members[i].length : 0;

		REQUIRE(members[i].offset % BLOCK == 0 && members[i].offset >= end + BLOCK);
		REQUIRE(ps_range_within(members[i].offset, length, size));
		REQUIRE(members[i].sample < shard->sample_count);
		REQUIRE(members[i].extension < shard->extension_count);
		end = members[i].offset + length;
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	unsigned char *archive = malloc(size + 1);
	struct ps_webdataset shard = { 0 };
	struct pinstage_file *file;
	struct ps_reader reader;
	int err;

	REQUIRE(archive);
	memcpy(archive, data, size);
	for (size_t at = 0; at + BLOCK <= size; at += BLOCK)
		if (archive[at + CHECKSUM_AT] == '0')
			mend_checksum(archive + at);
	file = open_input(PATH, archive, size);
	REQUIRE(ps_reader_open(&reader, file) == 0);
	err = ps_webdataset_scan(&reader, &shard);
	if (err)
		require_refusal(err, PATH);
	check_members(&shard, size);
	ps_webdataset_free(&shard);
	ps_reader_close(&reader);
	pinstage_file_release(file);
	free(archive);
	return 0;
}
