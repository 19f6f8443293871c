/* SPDX-License-Identifier: MIT */
/* What torch.save() writes: a pickle, whose tensors are views of storages that lie beside it. */
#ifndef PS_FORMAT_PYTORCH_PYTORCH_H
#define PS_FORMAT_PYTORCH_PYTORCH_H

#include "format/format.h"
#include "format/pickle/pickle.h"

/* What the pickle says of a storage. */
struct ps_torch_storage {
	struct ps_string key;
	const char *type; /* PyTorch's name for its elements */
	uint64_t element_bytes;
	uint64_t bytes;
};

/* Either of the two containers, once its pickle has been read. */
struct ps_torch_file {
	struct ps_contents *contents;
	struct ps_pickle pickle;
	ps_value root;
	bool big_endian;
	/* Gives the offset and the size that a storage has in the file. -ENOENT is not worded. */
	int (*locate)(void *container, struct ps_string key, uint64_t *offset, uint64_t *bytes);
	void *container;
};

/* The marks of the pickle's nodes. */
enum ps_torch_mark {
	PS_TORCH_LISTED = 1 << 0,     /* a storage or a call that has become a tensor */
	PS_TORCH_OPEN = 1 << 1,	      /* it is on the path from the root to the current value */
	PS_TORCH_NO_TENSORS = 1 << 2, /* it has been searched in vain */
};

/* Reads the format from before PyTorch 1.6. */
bool ps_torch_is_legacy(const struct ps_reader *reader);
int ps_torch_read_legacy(struct ps_torch_file *file);

/* Adds every tensor to the contents, under the keys that lead to it from the root. */
int ps_torch_add_tensors(struct ps_torch_file *file);

/* Whether a value is a persistent ID that stands for a storage. */
bool ps_torch_is_storage(const struct ps_pickle *pickle, ps_value value);

/* Reads such an ID. An error names no file. */
int ps_torch_read_storage(const struct ps_pickle *pickle, ps_value value,
			  struct ps_torch_storage *storage);

/* Whether a value is a call that would give a tensor, of whatever kind. */
bool ps_torch_is_tensor(const struct ps_pickle *pickle, ps_value value);

/*
 * Adds such a tensor to the contents, or fails with what keeps it from being listed. The state has
 * the attributes of a parameter or a subclass, and is PS_VALUE_MISSING if there are none.
 */
int ps_torch_add_tensor(struct ps_torch_file *file, ps_value value, struct ps_string name,
			ps_value *state);

#endif
