/* Unaligned integers in either byte order. The caller has checked the bounds. */
#ifndef TM_BASE_BYTES_H
#define TM_BASE_BYTES_H

#include <string.h>

#include "base/common.h"

#define TM_HOST_BIG_ENDIAN (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)

static inline uint16_t tm_load16(const void *p, bool big_endian)
{
	uint16_t v;

	memcpy(&v, p, sizeof(v));
	return big_endian == TM_HOST_BIG_ENDIAN ? v : __builtin_bswap16(v);
}

static inline uint32_t tm_load32(const void *p, bool big_endian)
{
	uint32_t v;

	memcpy(&v, p, sizeof(v));
	return big_endian == TM_HOST_BIG_ENDIAN ? v : __builtin_bswap32(v);
}

static inline uint64_t tm_load64(const void *p, bool big_endian)
{
	uint64_t v;

	memcpy(&v, p, sizeof(v));
	return big_endian == TM_HOST_BIG_ENDIAN ? v : __builtin_bswap64(v);
}

/* An integer of 1, 2, 4 or 8 bytes, extended to 64 bits by its sign or by zeros. */
TM_SPECIALIZE uint64_t tm_load(const void *p, unsigned width, bool is_signed, bool big_endian)
{
	switch (width) {
	case 1:
		return is_signed ? (uint64_t)(*(const int8_t *)p) : *(const uint8_t *)p;
	case 2:
		return is_signed ? (uint64_t)(int16_t)tm_load16(p, big_endian) : tm_load16(p, big_endian);
	case 4:
		return is_signed ? (uint64_t)(int32_t)tm_load32(p, big_endian) : tm_load32(p, big_endian);
	default:
		return tm_load64(p, big_endian);
	}
}

/* The low 1, 2, 4 or 8 bytes of @value. */
TM_SPECIALIZE void tm_store(void *p, uint64_t value, unsigned width, bool big_endian)
{
	if (big_endian)
		value <<= 64 - 8 * width;
	value = tm_load64(&value, big_endian);
	switch (width) {
	case 1:
		memcpy(p, &value, 1);
		break;
	case 2:
		memcpy(p, &value, 2);
		break;
	case 4:
		memcpy(p, &value, 4);
		break;
	default:
		memcpy(p, &value, 8);
	}
}

#endif
