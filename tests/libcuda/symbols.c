/* SPDX-License-Identifier: MIT */
/* Functions and errors by name. */
#include "libcuda/standin.h"

#include <string.h>

/* The compound literal makes the compiler hold each function against its version's typedef. */
#define X(name, version) { "cu" #name, version, (void *)(PFN_cu##name##_v##version){ cu##name } },

CUresult cuGetProcAddress(const char *symbol, void **pfn, int cudaVersion, cuuint64_t flags,
			  CUdriverProcAddressQueryResult *symbolStatus)
{
	const struct {
		const char *name;
		int version;
		void *function;
	} table[] = { { "cuCtxCreate", STANDIN_CTX_CREATE_VERSION, (void *)cuCtxCreate_v2 },
		      STANDIN_FUNCTIONS(X) STANDIN_GREEN_FUNCTIONS(X) };

	call_count();
	if (flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM)
		die("%s was asked for with per-thread default streams", symbol);
	/* A driver refuses a version that is newer than itself. */
	if (cudaVersion > (settings.play_cuda_12_0 || CUDA_VERSION < 12050 ? 12000 : CUDA_VERSION))
		return CUDA_ERROR_INVALID_VALUE;
	for (size_t i = 0; i < sizeof(table) / sizeof(table[0]); i++) {
		if (strcmp(symbol, table[i].name) != 0)
			continue;
		if (cudaVersion != table[i].version)
			die("%s was asked for at version %d, not %d", symbol, cudaVersion,
			    table[i].version);
		*pfn = settings.hide_references && strstr(symbol, "TexRef") ? NULL
									    : table[i].function;
		if (symbolStatus)
			*symbolStatus = *pfn ? CU_GET_PROC_ADDRESS_SUCCESS
					     : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
		return CUDA_SUCCESS;
	}
	die("%s is not implemented", symbol);
}

#define NAME(code)             \
	case code:             \
		*pStr = #code; \
		return CUDA_SUCCESS

CUresult cuGetErrorName(CUresult error, const char **pStr)
{
	call_count();
	switch (error) {
		NAME(CUDA_SUCCESS);
		NAME(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
		NAME(CUDA_ERROR_ILLEGAL_ADDRESS);
		NAME(CUDA_ERROR_INVALID_DEVICE);
		NAME(CUDA_ERROR_INVALID_HANDLE);
		NAME(CUDA_ERROR_INVALID_VALUE);
		NAME(CUDA_ERROR_NOT_FOUND);
		NAME(CUDA_ERROR_NOT_INITIALIZED);
		NAME(CUDA_ERROR_NOT_READY);
		NAME(CUDA_ERROR_NOT_SUPPORTED);
		NAME(CUDA_ERROR_OUT_OF_MEMORY);
		NAME(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
		NAME(CUDA_ERROR_UNKNOWN);
	default:
		*pStr = NULL;
		return CUDA_ERROR_INVALID_VALUE;
	}
}
