/*
 * Remembers the number that recent short keys were given, in front of something slower. It may
 * forget at any time. Zeroed is empty.
 */
#ifndef TM_BASE_MEMO_H
#define TM_BASE_MEMO_H

#include "base/hash.h"

#define TM_MEMO_BITS 10
#define TM_MEMO_KEY_SIZE 16

struct tm_memo_entry {
	uint64_t key[2];
	uint64_t tag;
	uint32_t value;
};

struct tm_memo {
	struct tm_memo_entry entries[1 << TM_MEMO_BITS];
	uint64_t epoch;
};

static inline void tm_memo_clear(struct tm_memo *memo)
{
	memo->epoch += 1ULL << 32;
}

/*
 * Point *@value at the number for @len bytes, at most TM_MEMO_KEY_SIZE. Returns whether they were
 * known; if not, the caller stores their number there. Each @user, below 2^24, has its own numbers.
 */
TM_SPECIALIZE bool tm_memo_find(struct tm_memo *memo, uint32_t user, const void *bytes, size_t len,
                                uint32_t **value)
{
	uint64_t key[2], tag = memo->epoch + ((uint64_t)user << 8) + len + 1;

	tm_short_key(bytes, len, key);
	uint64_t hash = key[0] * 0x9e3779b97f4a7c15 + (key[1] + user) * 0xff51afd7ed558ccd;
	struct tm_memo_entry *entry = &memo->entries[hash >> (64 - TM_MEMO_BITS)];

	*value = &entry->value;
	if (TM_LIKELY(entry->key[0] == key[0] && entry->key[1] == key[1] && entry->tag == tag))
		return true;
	*entry = (struct tm_memo_entry){{key[0], key[1]}, tag, 0};
	return false;
}

#endif
