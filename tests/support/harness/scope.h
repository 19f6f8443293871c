/* SPDX-License-Identifier: MIT */
/* What a thread owns is released, newest first, when its scope or the test ends. */
#ifndef TESTS_SUPPORT_HARNESS_SCOPE_H
#define TESTS_SUPPORT_HARNESS_SCOPE_H

#include <pinstage.h>
#include <stddef.h>

size_t scope_open(void);
void scope_close(size_t scope);

/* Gives the object back. */
void *own(void *object, void (*release)(void *));

/* Releases an owned object now. */
void drop(void *object);

/* Zeroed, and owned. */
void *own_memory(size_t bytes);

/* Gives the descriptor back, and fails the test if it is negative. */
int own_descriptor(int fd);

struct pinstage_buffer *own_buffer(struct pinstage_buffer *buffer);
struct pinstage_device *own_device(struct pinstage_device *device);
struct pinstage_file *own_file(struct pinstage_file *file);
struct pinstage_image *own_image(struct pinstage_image *image);
struct pinstage_queue *own_queue(struct pinstage_queue *queue);
struct pinstage_region *own_region(struct pinstage_region *region);
struct pinstage_stream *own_stream(struct pinstage_stream *stream);
struct pinstage_texture *own_texture(struct pinstage_texture *texture);
struct pinstage_transfer *own_transfer(struct pinstage_transfer *transfer);

#endif
