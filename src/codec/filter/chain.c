/* SPDX-License-Identifier: MIT */
#include "codec/filter/chain.h"

#include "codec/filter/libraries.h"

#include <stdlib.h>
#include <string.h>

int ps_chain_add(struct ps_chain *chain, const char *name, struct ps_filter settings)
{
	int err = ps_filter_find(name, &settings.type);

	if (err)
		return err;
	if (chain->count == PINSTAGE_MAX_CODECS)
		return ps_fail(ENOTSUP, "it has more than %d codecs; write it with fewer",
			       PINSTAGE_MAX_CODECS);
	chain->filters[chain->count++] = settings;
	return 0;
}

static uint64_t bound_of_first(const struct ps_chain *chain, uint32_t count, uint64_t bytes)
{
	for (const struct ps_filter *filter = chain->filters; filter < chain->filters + count;
	     filter++)
		bytes = filter->type->bound ? filter->type->bound(bytes) : bytes;
	return bytes;
}

uint64_t ps_chain_bound(const struct ps_chain *chain, uint64_t bytes)
{
	return bound_of_first(chain, chain->count, bytes);
}

/* Every filter but the first decodes into the scratch memory that its predecessor then reads. */
void ps_chain_measure_scratch(const struct ps_chain *chain, uint64_t bytes, uint64_t scratch[2])
{
	unsigned int uses = 0;
	uint64_t room = 0;

	for (uint32_t i = 1; i < chain->count; i++) {
		if (chain->filters[i].type->decode) {
			room = bound_of_first(chain, i, bytes);
			uses++;
		}
	}
	scratch[0] = room;
	scratch[1] = uses > 1 ? room : 0;
}

static int lend_scratch(struct ps_bytes *scratch, uint64_t room, struct ps_bytes *lent)
{
	if (scratch->length < room || !scratch->data) {
		free(scratch->data);
		scratch->data = malloc(ps_max(room, 1));
		scratch->length = scratch->data ? room : 0;
	}
	*lent = (struct ps_bytes){ scratch->data, room };
	return lent->data ? 0 : ps_fail_memory();
}

static int deliver(struct ps_bytes result, struct ps_bytes *to)
{
	if (result.length > to->length)
		return ps_fail(EBADMSG, "it holds more than %" PRIu64 " bytes", to->length);
	if (result.data != to->data)
		memcpy(to->data, result.data, result.length);
	to->length = result.length;
	return 0;
}

int ps_chain_decode(const struct ps_chain *chain, uint64_t skipped, struct ps_workspace *workspace,
		    struct ps_bytes from, struct ps_bytes *to)
{
	unsigned int turn = 0;
	int err = 0;

	for (uint32_t i = chain->count; !err && i--;) {
		const struct ps_filter *filter = &chain->filters[i];
		bool is_final = !(~skipped & ((UINT64_C(1) << i) - 1));
		struct ps_bytes result = *to;

		if (skipped >> i & 1)
			continue;
		if (filter->type->verify) {
			err = filter->type->verify(filter, &from);
			continue;
		}
		if (!is_final)
			err = lend_scratch(&workspace->scratch[turn++ % 2],
					   bound_of_first(chain, i, to->length), &result);
		if (!err)
			err = filter->type->decode(filter, workspace, from, &result);
		from = result;
	}
	return err ? err : deliver(from, to);
}

int ps_chain_encode(const struct ps_chain *chain, struct ps_workspace *workspace,
		    struct ps_bytes from, struct ps_bytes *to)
{
	uint64_t room = ps_chain_bound(chain, from.length);
	int err = 0;

	for (uint32_t i = 0; !err && i < chain->count; i++) {
		const struct ps_filter *filter = &chain->filters[i];
		struct ps_bytes result = *to;

		if (!filter->type->encode)
			return ps_fail(ENOTSUP, "the codec %s can only be read; choose another",
				       filter->type->name);
		if (i + 1 < chain->count)
			err = lend_scratch(&workspace->scratch[i % 2], room, &result);
		if (!err)
			err = filter->type->encode(filter, workspace, from, &result);
		from = result;
	}
	return err ? err : deliver(from, to);
}

void ps_workspace_free(struct ps_workspace *workspace)
{
	if (workspace->zstd_decoder)
		ps_zstd.ZSTD_freeDCtx(workspace->zstd_decoder);
	if (workspace->zstd_encoder)
		ps_zstd.ZSTD_freeCCtx(workspace->zstd_encoder);
	if (workspace->deflate_decoder)
		ps_deflate.libdeflate_free_decompressor(workspace->deflate_decoder);
	if (workspace->deflate_encoder)
		ps_deflate.libdeflate_free_compressor(workspace->deflate_encoder);
	free(workspace->scratch[0].data);
	free(workspace->scratch[1].data);
	*workspace = (struct ps_workspace){ 0 };
}
