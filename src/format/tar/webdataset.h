/* SPDX-License-Identifier: MIT */
/*
 * A WebDataset shard is a tar archive whose members are grouped into samples. A member's name is a
 * key, a dot and an extension, and the members of one key are a sample wherever they lie.
 */
#ifndef PS_FORMAT_TAR_WEBDATASET_H
#define PS_FORMAT_TAR_WEBDATASET_H

#include "base/text.h"
#include "format/reader.h"

/* These lengths stand for members whose contents are not in their place. */
#define PS_MEMBER_LINK UINT64_MAX
#define PS_MEMBER_SPARSE (UINT64_MAX - 1)

struct ps_sample_member {
	uint64_t offset;
	uint64_t length;
	uint32_t sample; /* Samples are numbered in the order in which their keys first come. */
	uint32_t extension;
};

/* These sums of the keys' hashes tell whether two data sets have the same keys, and in one order.
 */
struct ps_key_sums {
	uint64_t plain;
	uint64_t weighted; /* Each hash is multiplied by the number of its sample. */
};

struct ps_webdataset {
	struct ps_text members;	   /* This is an array of struct ps_sample_member. */
	struct ps_text extensions; /* Each is in lower case, and ends with a NUL. */
	struct ps_text keys;	   /* Each ends with a NUL. */
	uint64_t extension_count;
	uint64_t sample_count;
	struct ps_key_sums sums;
};

/* The shard starts as zeros, and must be freed also after a failure. */
int ps_webdataset_scan(const struct ps_reader *reader, struct ps_webdataset *shard);
void ps_webdataset_free(struct ps_webdataset *shard);

static inline const struct ps_sample_member *
ps_webdataset_members(const struct ps_webdataset *shard, uint64_t *count)
{
	*count = shard->members.bytes / sizeof(struct ps_sample_member);
	return (const void *)shard->members.data;
}

#endif
