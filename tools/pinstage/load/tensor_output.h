/* SPDX-License-Identifier: MIT */
/* Writes loaded tensors to files, for --out and --save. */
#ifndef LOAD_TENSOR_OUTPUT_H
#define LOAD_TENSOR_OUTPUT_H

#include "common/npy_output.h"
#include "load/tensor_selection.h"

/* Describes the one chosen tensor for this .npy path, or refuses what that format cannot hold. */
int describe_npy_tensor(const struct selection *selection, const char *path,
			struct npy_array *array);

/* Writes the tensors' bytes as they are on the device, tightly packed. */
int write_tensors(const struct selection *selection, struct pinstage_queue *queue,
		  const struct output *output, bool quiet);

/* Refuses the types and names that safetensors lacks. It needs nothing to be loaded. */
int check_savable(const struct selection *selection);

/* Writes the tensors as a safetensors file, with the metadata that the format can hold. */
int save_tensors(const struct selection *selection, struct pinstage_queue *queue,
		 struct pinstage_file *file, bool pack, bool quiet);

#endif
