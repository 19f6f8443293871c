/* SPDX-License-Identifier: MIT */
/* Reading one file into a catalogue. Each parser adds what a header holds to one that has its file.
 */
#ifndef PS_TENSOR_TENSOR_FILE_H
#define PS_TENSOR_TENSOR_FILE_H

#include "tensor/catalogue.h"

#define PS_SAFETENSORS_LENGTH_BYTES 8 /* before the header, which they measure */
#define PS_SAFETENSORS_METADATA "__metadata__"

/* Takes its path, and that of the file that leads to it. */
#define PS_MISSING_SHARD \
	"the shard %s is missing, which %s calls for; fetch it, or name the files that there are"

int ps_safetensors_read(struct pinstage_tensors *tensors, struct ps_reader *reader);
int ps_npy_read(struct pinstage_tensors *tensors, struct ps_reader *reader);
int ps_gguf_read(struct pinstage_tensors *tensors, struct ps_reader *reader);

/* Adds the file, and calls one of those. -EINVAL unless earlier files were of the same format. */
int ps_tensor_file_add(struct pinstage_tensors *tensors, struct ps_reader *reader, int format);

/* Opens a file and gives what ps_format_identify() does. Close it also after a failure. */
int ps_tensor_file_open(const char *path, uint64_t file_flags, struct ps_reader *reader);
void ps_tensor_file_close(struct ps_reader *reader);

/* All three, for a file that another has led to. */
int ps_tensor_file_add_shard(struct pinstage_tensors *tensors, const char *path,
			     const char *needed_by);

#endif
