/* SPDX-License-Identifier: MIT */
/* What a back end's public functions need of images and their textures. */
#ifndef PS_DEVICE_IMAGE_H
#define PS_DEVICE_IMAGE_H

#include "device/backend.h"

#include <pinstage/image.h>

/* Wraps a caller's native image. Useful names the flags that the options may have. */
int ps_image_wrap(const struct ps_backend *backend, struct pinstage_device *device,
		  uintptr_t native, const struct pinstage_memory_options *options, uint64_t useful,
		  struct pinstage_image **image);

/* For a back end that can share OpenGL's renderbuffers. */
int ps_image_wrap_renderbuffer(const struct ps_backend *backend, struct pinstage_device *device,
			       uint32_t renderbuffer, const struct pinstage_memory_options *options,
			       struct pinstage_image **image);

/* Gives the native handle of an image of this back end. Out is the caller's, and is only checked.
 */
int ps_image_get_native(const struct pinstage_image *image, const struct ps_backend *backend,
			const void *out, uintptr_t *native);

int ps_texture_get_native(const struct pinstage_texture *texture, uint64_t *native);

/* Binds a module's named reference to the texture. Without a name, forgets the module's bindings.
 */
int ps_texture_bind(struct pinstage_texture *texture, void *module, const char *name);

#endif
