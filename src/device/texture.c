/* SPDX-License-Identifier: MIT */
#include "base/arith.h"
#include "base/sized.h"
#include "device/buffer.h"
#include "device/image.h"
#include "device/pixel_format.h"

#include <stdlib.h>
#include <sys/queue.h>

/* A module's texture reference, which follows the texture. */
struct binding {
	const void *module;
	void *reference;
	SLIST_ENTRY(binding) link;
};

struct pinstage_texture {
	struct ps_object object;
	struct pinstage_device *device;
	struct pinstage_texture_options options; /* with the format filled in */
	enum pinstage_image_type type;		 /* as kernels sample it */

	pthread_mutex_t lock; /* guards the rest. Taken alone */
	struct pinstage_buffer *source;
	uint64_t native;
	SLIST_HEAD(, binding) bindings;
};

static const struct ps_texture_ops *ops_of(const struct pinstage_texture *texture)
{
	return texture->device->backend->textures;
}

static enum pinstage_image_type sampled_as(const struct ps_memory *memory)
{
	return memory->image ? memory->image : PINSTAGE_IMAGE_2D;
}

/* The driver would clamp instead, without a word. */
static int check_addressing(const struct pinstage_texture_options *options)
{
	for (size_t i = 0; i < PS_COUNT(options->address); i++) {
		if (options->address[i] > PINSTAGE_ADDRESS_MIRROR)
			return ps_fail(EINVAL,
				       "unknown address mode %u; use one of enum pinstage_address",
				       options->address[i]);
		if (options->address[i] >= PINSTAGE_ADDRESS_WRAP &&
		    !(options->flags & PINSTAGE_TEXTURE_NORMALIZED))
			return ps_fail(EINVAL, "a texture can wrap or mirror only with "
					       "PINSTAGE_TEXTURE_NORMALIZED; set that");
	}
	return 0;
}

static int check_reading(struct pinstage_texture_options *options)
{
	uint32_t type = options->format.type;
	bool as_integer;

	if (type == PINSTAGE_CHANNEL_HALF || type == PINSTAGE_CHANNEL_FLOAT)
		options->flags &= ~(uint64_t)PINSTAGE_TEXTURE_READ_INTEGER;
	as_integer = options->flags & PINSTAGE_TEXTURE_READ_INTEGER;
	if (options->filter > PINSTAGE_FILTER_LINEAR)
		return ps_fail(EINVAL, "unknown filter %u; use one of enum pinstage_filter",
			       options->filter);
	if (!as_integer && (type == PINSTAGE_CHANNEL_INT32 || type == PINSTAGE_CHANNEL_UINT32))
		return ps_fail(EINVAL, "integers of 32 bits cannot be read as floats; set "
				       "PINSTAGE_TEXTURE_READ_INTEGER");
	if (as_integer && options->filter == PINSTAGE_FILTER_LINEAR)
		return ps_fail(EINVAL, "a linear filter needs floats; leave out "
				       "PINSTAGE_TEXTURE_READ_INTEGER, or use a point filter");
	return 0;
}

static int import_options(struct pinstage_texture *texture,
			  const struct pinstage_texture_options *theirs,
			  const struct ps_memory *source)
{
	struct pinstage_texture_options *ours = &texture->options;
	int err = ps_sized_import(ours, theirs, PS_SIZED(texture_options));

	if (!err)
		err = ps_check_flags(ours->flags,
				     PINSTAGE_TEXTURE_NORMALIZED | PINSTAGE_TEXTURE_READ_INTEGER,
				     "texture");
	if (err)
		return err;
	if (!ours->format.order && !ours->format.type) {
		if (!source->image)
			return ps_fail(EINVAL, "a texture over a buffer needs a format; set one");
		ours->format = source->format;
	}
	err = ps_format_check(texture->device, texture->type, PINSTAGE_MEMORY_DEVICE_READ_ONLY,
			      ours->format);
	if (!err)
		err = check_addressing(ours);
	return err ? err : check_reading(ours);
}

static int check_source(const struct pinstage_texture *texture, const struct ps_memory *source)
{
	unsigned int pixel = ps_format_bytes(texture->options.format);

	if (source->flags & PINSTAGE_MEMORY_DEVICE_WRITE_ONLY)
		return ps_fail(EACCES,
			       "a texture cannot read memory that is "
			       "PINSTAGE_MEMORY_DEVICE_WRITE_ONLY; make it without that flag");
	if (sampled_as(source) != texture->type)
		return ps_fail(EINVAL, "the texture is %s, and the source %s; make another texture",
			       ps_image_type_name(texture->type),
			       ps_image_type_name(sampled_as(source)));
	if (source->image && !ps_format_equal(source->format, texture->options.format))
		return ps_fail(EINVAL, "the image's format is not the texture's; use one that is");
	if (source->image)
		return 0;
	if (!source->bytes || source->shape.depth > 1)
		return ps_fail(EINVAL, "a texture needs a buffer of one plane that is not empty; "
				       "use a view of a plane, or a 3D image");
	if (source->shape.element_bytes != pixel)
		return ps_fail(EINVAL,
			       "the buffer's elements have %" PRIu64 " bytes, and the format's %u; "
			       "use a view with elements of that size",
			       source->shape.element_bytes, pixel);
	return 0;
}

static int make_native(const struct pinstage_texture *texture, const struct pinstage_buffer *source,
		       uint64_t *native)
{
	int err = check_source(texture, &source->memory);

	if (!err)
		err = ops_of(texture)->create(texture->device, &source->memory, &texture->options,
					      native);
	return ps_buffer_label(source, err);
}

int pinstage_texture_create(struct pinstage_buffer *source,
			    const struct pinstage_texture_options *options,
			    struct pinstage_texture **texture)
{
	struct pinstage_texture *made;
	int err = texture ? ps_check(source) : ps_fail_null("the out-pointer");

	if (err)
		return err;
	if (!source->device->backend->textures)
		return ps_fail(ENOTSUP, "%s has no textures, which are CUDA's; use a cuda device",
			       source->device->info.name);
	made = calloc(1, sizeof(*made));
	if (!made)
		return ps_fail_memory();
	made->device = source->device;
	made->type = sampled_as(&source->memory);
	err = import_options(made, options, &source->memory);
	if (!err)
		err = make_native(made, source, &made->native);
	if (err) {
		free(made);
		return err;
	}
	ps_object_init(&made->object);
	ps_object_hold(&made->device->object);
	ps_object_hold(&source->object);
	pthread_mutex_init(&made->lock, NULL);
	made->source = source;
	*texture = made;
	return 0;
}

static int bind_all(const struct pinstage_texture *texture, const struct pinstage_buffer *source)
{
	const struct binding *binding;
	int err = 0;

	SLIST_FOREACH(binding, &texture->bindings, link)
		if (!err)
			err = ops_of(texture)->bind(texture->device, binding->reference,
						    &source->memory, &texture->options);
	return err;
}

/* On success the two arguments become what the texture had before. */
static int exchange(struct pinstage_texture *texture, struct pinstage_buffer **source,
		    uint64_t *native)
{
	struct pinstage_buffer *old_source;
	struct ps_error failure;
	uint64_t old_native;

	pthread_mutex_lock(&texture->lock);
	old_source = texture->source;
	old_native = texture->native;
	ps_error_save(&failure, bind_all(texture, *source));
	if (failure.code) {
		bind_all(texture, old_source);
	} else {
		texture->source = *source;
		texture->native = *native;
		*source = old_source;
		*native = old_native;
	}
	pthread_mutex_unlock(&texture->lock);
	return ps_error_raise(&failure);
}

int pinstage_texture_rebind(struct pinstage_texture *texture, struct pinstage_buffer *source)
{
	uint64_t native;
	int err = ps_check(texture);

	if (!err)
		err = ps_check(source);
	if (!err)
		err = ps_device_check_shared(texture->device, source->device, "the source");
	if (!err)
		err = make_native(texture, source, &native);
	if (err)
		return err;
	ps_object_hold(&source->object);
	err = ops_of(texture)->wait_for_kernels(texture->device);
	if (!err)
		err = exchange(texture, &source, &native);
	ops_of(texture)->destroy(texture->device, native);
	pinstage_buffer_release(source);
	return err;
}

int ps_texture_get_native(const struct pinstage_texture *texture, uint64_t *native)
{
	int err = ps_check(texture);

	if (err)
		return err;
	pthread_mutex_lock(ps_mutable(&texture->lock));
	*native = texture->native;
	pthread_mutex_unlock(ps_mutable(&texture->lock));
	return 0;
}

static int bind_locked(struct pinstage_texture *texture, const void *module, void *reference)
{
	struct binding *known, *fresh = NULL;
	int err;

	SLIST_FOREACH(known, &texture->bindings, link)
		if (known->reference == reference)
			break;
	if (!known) {
		fresh = malloc(sizeof(*fresh));
		if (!fresh)
			return ps_fail_memory();
		fresh->module = module;
		fresh->reference = reference;
	}
	err = ops_of(texture)->bind(texture->device, reference, &texture->source->memory,
				    &texture->options);
	if (!err && fresh)
		SLIST_INSERT_HEAD(&texture->bindings, fresh, link);
	else
		free(fresh);
	return err;
}

/* Those of one module, or with NULL all. */
static void forget_bindings(struct pinstage_texture *texture, const void *module)
{
	struct binding **next = &SLIST_FIRST(&texture->bindings);

	while (*next) {
		struct binding *binding = *next;

		if (module && binding->module != module) {
			next = &SLIST_NEXT(binding, link);
			continue;
		}
		*next = SLIST_NEXT(binding, link);
		free(binding);
	}
}

int ps_texture_bind(struct pinstage_texture *texture, void *module, const char *name)
{
	void *reference = NULL;
	int err = module ? ps_check(texture) : ps_fail_null("the module");

	if (!err && name)
		err = ops_of(texture)->find(texture->device, module, name, &reference);
	if (err)
		return err;
	pthread_mutex_lock(&texture->lock);
	if (name)
		err = bind_locked(texture, module, reference);
	else
		forget_bindings(texture, module);
	pthread_mutex_unlock(&texture->lock);
	return err;
}

void pinstage_texture_release(struct pinstage_texture *texture)
{
	if (!texture || !ps_object_drop(&texture->object))
		return;
	ops_of(texture)->destroy(texture->device, texture->native);
	forget_bindings(texture, NULL);
	pinstage_buffer_release(texture->source);
	pinstage_device_release(texture->device);
	pthread_mutex_destroy(&texture->lock);
	free(texture);
}
