/* SPDX-License-Identifier: MIT */
/*
 * SHA-256 (FIPS 180-4) and its HMAC (RFC 2104), for signatures and names. Which library of ciphers
 * comes with the system's libcurl is not known, and libcurl does not export its own.
 */
#ifndef PS_SOURCE_HTTP_WIRE_SHA256_H
#define PS_SOURCE_HTTP_WIRE_SHA256_H

#include <stddef.h>
#include <stdint.h>

struct ps_sha256 {
	uint8_t bytes[32];
};

struct ps_sha256_text {
	char text[65];
};

struct ps_sha256 ps_sha256(const void *data, size_t bytes);
struct ps_sha256 ps_sha256_hmac(const void *key, size_t key_bytes, const char *text);
struct ps_sha256_text ps_sha256_hex(struct ps_sha256 digest);

#endif
