/* SPDX-License-Identifier: MIT */
#include "device/cast/f16c.h"

#ifdef PS_WITH_F16C

#include <cpuid.h>
#include <immintrin.h>
#include <pthread.h>

#define LANES 8

static pthread_once_t detection = PTHREAD_ONCE_INIT;
static bool has_f16c;

static void detect_f16c(void)
{
	unsigned int eax, ebx, ecx, edx;

	__builtin_cpu_init();
	has_f16c = __builtin_cpu_supports("avx2") && __get_cpuid(1, &eax, &ebx, &ecx, &edx) &&
		   ecx & bit_F16C;
}

bool ps_has_f16c(void)
{
	pthread_once(&detection, detect_f16c);
	return has_f16c;
}

PS_WITH_F16C static inline __m128i narrow(__m256 values)
{
	return _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT);
}

PS_WITH_F16C size_t ps_f16c_decode(float *values, const char *packed, size_t count)
{
	size_t i = 0;

	for (; i + LANES <= count; i += LANES)
		_mm256_storeu_ps(values + i,
				 _mm256_cvtph_ps(_mm_loadu_si128((const void *)(packed + 2 * i))));
	return i;
}

PS_WITH_F16C size_t ps_f16c_scale(float *values, const float *scales, const float *biases,
				  size_t count)
{
	size_t i = 0;

	for (; i + LANES <= count; i += LANES) {
		__m256 cast = _mm256_cvtph_ps(narrow(_mm256_loadu_ps(values + i)));
		__m256 product = _mm256_cvtph_ps(narrow(cast * _mm256_loadu_ps(scales + i)));

		_mm256_storeu_ps(values + i, product + _mm256_loadu_ps(biases + i));
	}
	return i;
}

PS_WITH_F16C size_t ps_f16c_encode(char *packed, const float *values, size_t count)
{
	size_t i = 0;

	for (; i + LANES <= count; i += LANES)
		_mm_storeu_si128((void *)(packed + 2 * i), narrow(_mm256_loadu_ps(values + i)));
	return i;
}

#endif
