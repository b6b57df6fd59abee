/* Compiler attributes and one-line helpers that every file uses. */
#ifndef TM_BASE_COMMON_H
#define TM_BASE_COMMON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TM_LIKELY(x) __builtin_expect(!!(x), 1)
#define TM_UNLIKELY(x) __builtin_expect(!!(x), 0)
/* For a loop that is compiled once per constant argument. */
#define TM_SPECIALIZE static inline __attribute__((always_inline))
#define TM_PRINTF(fmt, first) __attribute__((format(printf, fmt, first)))

#define TM_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define TM_MIN(a, b) ((a) < (b) ? (a) : (b))
#define TM_MAX(a, b) ((a) > (b) ? (a) : (b))
#define TM_KIB(n) ((size_t)(n) << 10)
#define TM_MIB(n) ((size_t)(n) << 20)

/* Bytes that belong to someone else, with no NUL after them. */
struct tm_span {
	const char *ptr;
	size_t len;
};

/* The bits that it takes to hold @value: 0 for 0. */
static inline unsigned tm_bit_width(uint64_t value)
{
	return value ? 64 - (unsigned)__builtin_clzll(value) : 0;
}

#endif
