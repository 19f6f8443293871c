/* SPDX-License-Identifier: MIT */
/* Modules, of which only the texture references and the library's kernels are kept. */
#include "libcuda/standin.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_REFERENCES 16

struct CUfunc_st {
	char name[64]; /* of the module's first entry point */
	const struct kernel *kernel;
	uint64_t last_launch; /* a ticket */
};

struct CUtexref_st {
	char name[64];
	CUarray array; /* bound to this, or to the address, or to neither */
	CUdeviceptr address;
	CUarray_format format;
	unsigned channels;
	CUDA_TEXTURE_DESC sampling;
};

struct CUmod_st {
	LIST_ENTRY(CUmod_st) link;
	CUcontext context;
	struct CUfunc_st kernel;
	int count;
	struct CUtexref_st references[MAX_REFERENCES];
};

static LIST_HEAD(, CUmod_st) modules;

static CUmodule find_module(CUmodule module)
{
	for (CUmodule m = LIST_FIRST(&modules); m; m = LIST_NEXT(m, link)) {
		if (m != module)
			continue;
		context_require(module->context, "module");
		return module;
	}
	die("%p is not a loaded module", (void *)module);
}

static CUtexref find(CUtexref reference)
{
	for (CUmodule m = LIST_FIRST(&modules); m; m = LIST_NEXT(m, link))
		for (int i = 0; i < m->count; i++)
			if (reference == &m->references[i])
				return &find_module(m)->references[i];
	die("%p is not a reference of a loaded module", (void *)reference);
}

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
	ENTER(ModuleLoadData, CALL_IN_CONTEXT);
	CUmodule loaded = allocate(sizeof(*loaded));
	const char *entry = strstr(image, ".entry ");

	for (const char *at = strstr(image, ".texref"); at; at = strstr(at + 1, ".texref"))
		if (loaded->count == MAX_REFERENCES ||
		    sscanf(at, ".texref %63[^; ]", loaded->references[loaded->count++].name) != 1)
			die("too many texture references, or one with no name");
	if (entry && sscanf(entry, ".entry %63[^( ]", loaded->kernel.name) != 1)
		die("an entry point has no name");
	loaded->context = context_current();
	LIST_INSERT_HEAD(&modules, loaded, link);
	ledger_add(loaded->context, MODULES, 1);
	*module = loaded;
	return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule hmod)
{
	ENTER(ModuleUnload, CALL_CLEAN_UP);
	CUmodule module = find_module(hmod);

	if (!settings.broken && ticket_pending(module->kernel.last_launch))
		die("the module is unloaded with its kernel in flight");
	LIST_REMOVE(module, link);
	ledger_add(module->context, MODULES, -1);
	free(module);
	return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *hfunc, CUmodule hmod, const char *name)
{
	ENTER(ModuleGetFunction, CALL_IN_CONTEXT);
	CUmodule module = find_module(hmod);

	if (strcmp(name, module->kernel.name) != 0)
		return CUDA_ERROR_NOT_FOUND;
	module->kernel.kernel = kernel_named(name);
	*hfunc = &module->kernel;
	return CUDA_SUCCESS;
}

const struct kernel *function_kernel(CUfunction function)
{
	CUmodule module = LIST_FIRST(&modules);

	while (module && function != &module->kernel)
		module = LIST_NEXT(module, link);
	if (!module)
		die("%p is not a function of a loaded module", (void *)function);
	context_require(module->context, "function");
	return function->kernel;
}

void function_launched(CUfunction function, uint64_t ticket)
{
	function->last_launch = ticket;
}

CUresult cuModuleGetTexRef(CUtexref *pTexRef, CUmodule hmod, const char *name)
{
	ENTER(ModuleGetTexRef, CALL_IN_CONTEXT);
	CUmodule module = find_module(hmod);

	for (int i = 0; i < module->count; i++) {
		if (strcmp(module->references[i].name, name) != 0)
			continue;
		*pTexRef = &module->references[i];
		return CUDA_SUCCESS;
	}
	return CUDA_ERROR_NOT_FOUND;
}

CUresult cuTexRefSetArray(CUtexref hTexRef, CUarray hArray, unsigned Flags)
{
	ENTER(TexRefSetArray, CALL_IN_CONTEXT);
	CUtexref reference = find(hTexRef);

	if (Flags != CU_TRSA_OVERRIDE_FORMAT)
		die("the flags must be CU_TRSA_OVERRIDE_FORMAT");
	reference->array = array_require(hArray);
	reference->address = 0;
	reference->format = hArray->descriptor.Format;
	reference->channels = hArray->descriptor.NumChannels;
	return CUDA_SUCCESS;
}

CUresult cuTexRefSetAddress2D(CUtexref hTexRef, const CUDA_ARRAY_DESCRIPTOR *desc, CUdeviceptr dptr,
			      size_t Pitch)
{
	ENTER(TexRefSetAddress2D, CALL_IN_CONTEXT);
	CUtexref reference = find(hTexRef);

	texture_require_resource(
		&(CUDA_RESOURCE_DESC){ .resType = CU_RESOURCE_TYPE_PITCH2D,
				       .res.pitch2D = { dptr, desc->Format, desc->NumChannels,
							desc->Width, desc->Height, Pitch } });
	reference->array = NULL;
	reference->address = dptr;
	reference->format = desc->Format;
	reference->channels = desc->NumChannels;
	return CUDA_SUCCESS;
}

/* This may not follow cuTexRefSetAddress2D, so it undoes that binding. */
CUresult cuTexRefSetFormat(CUtexref hTexRef, CUarray_format fmt, int NumPackedComponents)
{
	ENTER(TexRefSetFormat, CALL_IN_CONTEXT);
	CUtexref reference = find(hTexRef);

	if (!format_bytes(fmt, (unsigned)NumPackedComponents))
		die("there is no format %#x with %d channels", fmt, NumPackedComponents);
	reference->address = 0;
	reference->format = fmt;
	reference->channels = (unsigned)NumPackedComponents;
	return CUDA_SUCCESS;
}

static CUaddress_mode *address_mode(CUtexref reference, int axis)
{
	if (axis < 0 || axis > 2)
		die("there is no axis %d", axis);
	return &find(reference)->sampling.addressMode[axis];
}

CUresult cuTexRefSetAddressMode(CUtexref hTexRef, int dim, CUaddress_mode am)
{
	ENTER(TexRefSetAddressMode, CALL_IN_CONTEXT);
	*address_mode(hTexRef, dim) = am;
	return CUDA_SUCCESS;
}

CUresult cuTexRefSetFilterMode(CUtexref hTexRef, CUfilter_mode fm)
{
	ENTER(TexRefSetFilterMode, CALL_IN_CONTEXT);
	find(hTexRef)->sampling.filterMode = fm;
	return CUDA_SUCCESS;
}

CUresult cuTexRefSetFlags(CUtexref hTexRef, unsigned Flags)
{
	ENTER(TexRefSetFlags, CALL_IN_CONTEXT);
	find(hTexRef)->sampling.flags = Flags;
	return CUDA_SUCCESS;
}

CUresult cuTexRefGetArray(CUarray *phArray, CUtexref hTexRef)
{
	ENTER(TexRefGetArray, CALL_IN_CONTEXT);
	*phArray = find(hTexRef)->array;
	return *phArray ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuTexRefGetAddress(CUdeviceptr *pdptr, CUtexref hTexRef)
{
	ENTER(TexRefGetAddress, CALL_IN_CONTEXT);
	*pdptr = find(hTexRef)->address;
	return *pdptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuTexRefGetFormat(CUarray_format *pFormat, int *pNumChannels, CUtexref hTexRef)
{
	ENTER(TexRefGetFormat, CALL_IN_CONTEXT);
	*pFormat = find(hTexRef)->format;
	*pNumChannels = (int)hTexRef->channels;
	return CUDA_SUCCESS;
}

CUresult cuTexRefGetAddressMode(CUaddress_mode *pam, CUtexref hTexRef, int dim)
{
	ENTER(TexRefGetAddressMode, CALL_IN_CONTEXT);
	*pam = *address_mode(hTexRef, dim);
	return CUDA_SUCCESS;
}

CUresult cuTexRefGetFilterMode(CUfilter_mode *pfm, CUtexref hTexRef)
{
	ENTER(TexRefGetFilterMode, CALL_IN_CONTEXT);
	*pfm = find(hTexRef)->sampling.filterMode;
	return CUDA_SUCCESS;
}

CUresult cuTexRefGetFlags(unsigned *pFlags, CUtexref hTexRef)
{
	ENTER(TexRefGetFlags, CALL_IN_CONTEXT);
	*pFlags = find(hTexRef)->sampling.flags;
	return CUDA_SUCCESS;
}
