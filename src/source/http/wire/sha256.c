/* SPDX-License-Identifier: MIT */
#include "source/http/wire/sha256.h"

#include <stdio.h>
#include <string.h>

#define BLOCK_BYTES 64

struct state {
	uint32_t words[8];
	uint8_t block[BLOCK_BYTES];
	uint64_t bytes;
};

/* These are the fractions of the cube roots of the first primes, and then of the square roots. */
static const uint32_t round_constants[64] = {
	0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4,
	0xab1c5ed5, 0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe,
	0x9bdc06a7, 0xc19bf174, 0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f,
	0x4a7484aa, 0x5cb0a9dc, 0x76f988da, 0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7,
	0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967, 0x27b70a85, 0x2e1b2138, 0x4d2c6dfc,
	0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85, 0xa2bfe8a1, 0xa81a664b,
	0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070, 0x19a4c116,
	0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
	0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7,
	0xc67178f2,
};
static const struct state initial = { .words = { 0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a,
						 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19 } };

static uint32_t rotate(uint32_t word, unsigned int bits)
{
	return word >> bits | word << (32 - bits);
}

static void expand_block(const uint8_t *block, uint32_t w[64])
{
	for (size_t i = 0; i < 16; i++, block += 4)
		w[i] = (uint32_t)block[0] << 24 | block[1] << 16 | block[2] << 8 | block[3];
	for (size_t i = 16; i < 64; i++)
		w[i] = w[i - 16] + (rotate(w[i - 15], 7) ^ rotate(w[i - 15], 18) ^ w[i - 15] >> 3) +
		       w[i - 7] + (rotate(w[i - 2], 17) ^ rotate(w[i - 2], 19) ^ w[i - 2] >> 10);
}

static void compress_block(struct state *state)
{
	uint32_t w[64], v[8];

	expand_block(state->block, w);
	memcpy(v, state->words, sizeof(v));
	for (size_t i = 0; i < 64; i++) {
		uint32_t first = v[7] + (rotate(v[4], 6) ^ rotate(v[4], 11) ^ rotate(v[4], 25)) +
				 ((v[4] & v[5]) ^ (~v[4] & v[6])) + round_constants[i] + w[i];
		uint32_t second = (rotate(v[0], 2) ^ rotate(v[0], 13) ^ rotate(v[0], 22)) +
				  ((v[0] & v[1]) ^ (v[0] & v[2]) ^ (v[1] & v[2]));

		memmove(v + 1, v, 7 * sizeof(*v));
		v[4] += first;
		v[0] = first + second;
	}
	for (size_t i = 0; i < 8; i++)
		state->words[i] += v[i];
}

static void add_bytes(struct state *state, const void *data, size_t bytes)
{
	for (size_t i = 0; i < bytes; i++) {
		state->block[state->bytes++ % BLOCK_BYTES] = ((const uint8_t *)data)[i];
		if (state->bytes % BLOCK_BYTES == 0)
			compress_block(state);
	}
}

static struct ps_sha256 finish_digest(struct state *state)
{
	uint64_t bits = 8 * state->bytes;
	struct ps_sha256 digest;

	add_bytes(state, "\x80", 1);
	while (state->bytes % BLOCK_BYTES != BLOCK_BYTES - sizeof(bits))
		add_bytes(state, "", 1);
	for (int shift = 56; shift >= 0; shift -= 8)
		add_bytes(state, &(uint8_t){ (uint8_t)(bits >> shift) }, 1);
	for (size_t i = 0; i < sizeof(digest.bytes); i++)
		digest.bytes[i] = (uint8_t)(state->words[i / 4] >> (24 - 8 * (i % 4)));
	return digest;
}

struct ps_sha256 ps_sha256(const void *data, size_t bytes)
{
	struct state state = initial;

	add_bytes(&state, data, bytes);
	return finish_digest(&state);
}

static struct ps_sha256 digest_after_key(const uint8_t key[BLOCK_BYTES], uint8_t pad,
					 const void *data, size_t bytes)
{
	struct state state = initial;

	for (size_t i = 0; i < BLOCK_BYTES; i++)
		add_bytes(&state, &(uint8_t){ key[i] ^ pad }, 1);
	add_bytes(&state, data, bytes);
	return finish_digest(&state);
}

struct ps_sha256 ps_sha256_hmac(const void *key, size_t key_bytes, const char *text)
{
	uint8_t block[BLOCK_BYTES] = { 0 };
	struct ps_sha256 inner;

	if (key_bytes > BLOCK_BYTES) {
		inner = ps_sha256(key, key_bytes);
		memcpy(block, inner.bytes, sizeof(inner.bytes));
	} else {
		memcpy(block, key, key_bytes);
	}
	inner = digest_after_key(block, 0x36, text, strlen(text));
	return digest_after_key(block, 0x5c, inner.bytes, sizeof(inner.bytes));
}

struct ps_sha256_text ps_sha256_hex(struct ps_sha256 digest)
{
	struct ps_sha256_text hex;

	for (size_t i = 0; i < sizeof(digest.bytes); i++)
		snprintf(hex.text + 2 * i, 3, "%02x", digest.bytes[i]);
	return hex;
}
