/* Hashes for in-memory tables. Nothing that is written out depends on their values. */
#ifndef TM_BASE_HASH_H
#define TM_BASE_HASH_H

#include "base/bytes.h"

/* The high bits are the well-mixed ones: shift down to make an index. */
static inline uint64_t tm_hash_int(uint64_t value)
{
	return (value ^ (value >> 29)) * 0x9e3779b97f4a7c15;
}

/* Two words that tell apart any two strings of the same length, up to 16 bytes. */
static inline void tm_short_key(const char *p, size_t len, uint64_t key[2])
{
	if (len >= 8) {
		key[0] = tm_load64(p, false);
		key[1] = tm_load64(p + len - 8, false);
	} else if (len >= 4) {
		key[0] = tm_load32(p, false);
		key[1] = tm_load32(p + len - 4, false);
	} else {
		key[0] = len ? (uint64_t)(uint8_t)p[0] << 8 | (uint8_t)p[len / 2] : 0;
		key[1] = len ? (uint8_t)p[len - 1] : 0;
	}
}

static inline uint64_t tm_hash_bytes(const char *p, size_t len)
{
	uint64_t hash = len, key[2];

	for (; len > 16; p += 8, len -= 8)
		hash = tm_hash_int(hash + tm_load64(p, false));
	tm_short_key(p, len, key);
	return tm_hash_int(tm_hash_int(hash + key[0]) + key[1]);
}

#endif
