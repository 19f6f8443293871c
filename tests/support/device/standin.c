/* SPDX-License-Identifier: MIT */
#include "support/device/standin.h"

#include "support/device/objects.h"
#include "support/harness/check.h"

#include <dlfcn.h>

const struct standin_hooks *standin(void)
{
	static void *library;

	if (!library && on_backend(PINSTAGE_BACKEND_CUDA))
		library = dlopen("libcuda.so.1", RTLD_NOW);
	return library ? dlsym(library, "standin_hooks") : NULL;
}

const struct standin_hooks *require_standin(void)
{
	const struct standin_hooks *hooks = standin();

	if (!hooks)
		skip("needs the stand-in for the CUDA driver");
	return hooks;
}
