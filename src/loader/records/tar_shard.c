/* SPDX-License-Identifier: MIT */
#include "loader/records/tar_shard.h"

#include "loader/records/index_cache.h"
#include "loader/records/records.h"

#include <stdlib.h>
#include <string.h>

#define LONGEST_LISTING 200

typedef void extension_visitor(const struct pinstage_extension_info *info, void *context);

static int scan_file(struct pinstage_file *file, struct ps_webdataset *samples)
{
	struct ps_reader reader;
	int err = ps_reader_open(&reader, file);

	if (!err)
		err = ps_webdataset_scan(&reader, samples);
	ps_reader_close(&reader);
	return err ? err : ps_records_check_unchanged(file);
}

int ps_tar_shard_open(struct ps_tar_shard *shard, const char *path)
{
	int err = ps_records_open(path, &shard->file);

	if (err || ps_index_cache_load(shard->file, &shard->samples))
		return err;
	err = scan_file(shard->file, &shard->samples);
	if (!err)
		ps_index_cache_store(shard->file, &shard->samples);
	free(shard->samples.keys.data);
	shard->samples.keys = (struct ps_text){ 0 };
	return err;
}

void ps_tar_shard_close(struct ps_tar_shard *shard)
{
	ps_webdataset_free(&shard->samples);
	pinstage_file_release(shard->file);
	shard->file = NULL;
}

static const char *next_name(const char *name)
{
	return name + strlen(name) + 1;
}

/* A selection is one field's choice among a shard's members. */
struct selection {
	const struct ps_tar_shard *shard;
	const char *wanted;
	uint64_t first;
	uint32_t *ranks; /* For each extension, this is its place among the wanted, from 1, or 0. */
	uint32_t *chosen; /* For each sample, this is the rank of the member that it has so far. */
};

/* Keys would take more memory than all the rest, so the shard is scanned again for this one. */
static int fail_sample(const struct selection *selection, uint64_t sample, int errnum,
		       const char *problem, const char *remedy)
{
	struct pinstage_file *file = selection->shard->file;
	struct ps_webdataset again = { 0 };
	int err = scan_file(file, &again);
	const char *key = sample < again.sample_count ? again.keys.data : NULL;

	for (uint64_t i = 0; !err && key && i < sample; i++)
		key = next_name(key);
	if (!err)
		err = ps_fail(errnum,
			      "%s: record %" PRIu64 ", with the key " PS_NAME ", %s " PS_NAME
			      "; %s",
			      file->name, selection->first + sample, key ? key : "", problem,
			      selection->wanted, remedy);
	ps_webdataset_free(&again);
	return err;
}

static int fail_lacking(const struct selection *selection, uint64_t sample)
{
	const struct ps_webdataset *samples = &selection->shard->samples;
	const char *name = samples->extensions.data;
	struct ps_text remedy = { 0 };
	int err;

	ps_text_print(&remedy, "add one, or choose among the shard's extensions:");
	for (uint64_t i = 0; i < samples->extension_count && remedy.bytes < LONGEST_LISTING; i++) {
		ps_text_print(&remedy, "%s %s", i ? "," : "", name);
		name = next_name(name);
	}
	err = remedy.lost ? ps_fail_memory()
			  : fail_sample(selection, sample, EINVAL, "has no member", remedy.data);
	free(remedy.data);
	return err;
}

static uint32_t rank_extension(const char *extension, const char *wanted)
{
	for (uint32_t rank = 1;; rank++) {
		size_t length;

		wanted += *wanted == '.';
		length = strcspn(wanted, ";");
		if (strncasecmp(extension, wanted, length) == 0 && !extension[length])
			return rank;
		if (!wanted[length])
			return 0;
		wanted += length + 1;
	}
}

static int choose_members(const struct selection *selection, struct pinstage_record *table)
{
	uint64_t count;
	const struct ps_sample_member *members =
		ps_webdataset_members(&selection->shard->samples, &count);

	for (uint64_t i = 0; i < count; i++) {
		uint32_t sample = members[i].sample, rank = selection->ranks[members[i].extension];
		uint32_t *chosen = &selection->chosen[sample];

		if (!rank || (*chosen && *chosen < rank))
			continue;
		if (*chosen == rank)
			return fail_sample(selection, sample, EINVAL, "has more than one member",
					   "give each sample of a shard a key of its own");
		*chosen = rank;
		table[sample].offset = members[i].offset;
		table[sample].length = members[i].length;
	}
	return 0;
}

static int check_choice(const struct selection *selection, uint64_t sample, uint64_t length)
{
	if (!selection->chosen[sample])
		return fail_lacking(selection, sample);
	if (length == PS_MEMBER_LINK)
		return fail_sample(selection, sample, ENOTSUP, "has a link for its member",
				   "pack the shard with tar --dereference --hard-dereference");
	if (length == PS_MEMBER_SPARSE)
		return fail_sample(selection, sample, ENOTSUP, "has a sparse file for its member",
				   "pack the shard without --sparse");
	return 0;
}

int ps_tar_shard_select(const struct ps_tar_shard *shard, const char *wanted, uint64_t first,
			struct pinstage_record *table)
{
	const struct ps_webdataset *samples = &shard->samples;
	struct selection selection = { .shard = shard, .wanted = wanted, .first = first };
	const char *extension = samples->extensions.data;
	int err;

	selection.ranks =
		calloc(samples->extension_count + samples->sample_count + 1, sizeof(uint32_t));
	if (!selection.ranks)
		return ps_fail_memory();
	selection.chosen = selection.ranks + samples->extension_count;
	for (uint64_t i = 0; i < samples->extension_count; i++, extension = next_name(extension))
		selection.ranks[i] = rank_extension(extension, wanted);
	err = choose_members(&selection, table);
	for (uint64_t i = 0; !err && i < samples->sample_count; i++)
		err = check_choice(&selection, i, table[i].length);
	free(selection.ranks);
	return err;
}

static int visit_extensions(const struct ps_webdataset *samples, extension_visitor *visit,
			    void *context)
{
	struct pinstage_extension_info *all = calloc(samples->extension_count + 1, sizeof(*all));
	const char *name = samples->extensions.data;
	uint64_t count;
	const struct ps_sample_member *members = ps_webdataset_members(samples, &count);

	if (!all)
		return ps_fail_memory();
	for (uint64_t i = 0; i < count; i++) {
		all[members[i].extension].members++;
		if (members[i].length < PS_MEMBER_SPARSE)
			all[members[i].extension].bytes += members[i].length;
	}
	for (uint64_t i = 0; i < samples->extension_count; i++, name = next_name(name)) {
		all[i].struct_size = sizeof(*all);
		all[i].name = name;
		all[i].samples = samples->sample_count;
		visit(&all[i], context);
	}
	free(all);
	return 0;
}

int pinstage_records_list_extensions(const char *path, extension_visitor *visit, void *context)
{
	struct ps_tar_shard shard = { 0 };
	int err = visit ? ps_tar_shard_open(&shard, path) : ps_fail_null("the visitor");

	if (!err)
		err = visit_extensions(&shard.samples, visit, context);
	ps_tar_shard_close(&shard);
	return err;
}
