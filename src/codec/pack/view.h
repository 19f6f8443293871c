/* SPDX-License-Identifier: MIT */
/*
 * A view is a file that has the original bytes of a packed one, so that every format, slice and
 * cast works on it unchanged. As a source it unpacks on the CPU. Where a kernel can do that, the
 * engine reads and writes the view's blocks in the stored file instead.
 */
#ifndef PS_CODEC_PACK_VIEW_H
#define PS_CODEC_PACK_VIEW_H

#include "codec/pack/blocks.h"
#include "source/source.h"

/* Makes a view that has no spans and no stored file yet. */
int ps_view_new(struct pinstage_file **out);

/* Holds the stored file, and takes on its name and flags. The last span has been added. */
void ps_view_attach(struct pinstage_file *view, struct pinstage_file *stored);

/* Returns NULL for a file that is no view. */
struct ps_blocks *ps_view_blocks(const struct pinstage_file *file);

#endif
