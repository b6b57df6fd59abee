/* A hash table from integers to integers. Zeroed is empty. */
#ifndef TM_BASE_MAP_H
#define TM_BASE_MAP_H

#include "base/hash.h"

struct tm_map_slot {
	uint64_t key;
	uint32_t value;
	bool used;
};

struct tm_map {
	struct tm_map_slot *slots;
	size_t count, mask;
	unsigned shift;
	bool failed; /* sticky, like that of a struct tm_buf */
};

static inline struct tm_map_slot *tm_map_probe(const struct tm_map *map, uint64_t key)
{
	size_t i = (size_t)(tm_hash_int(key) >> map->shift);

	while (map->slots[i].used && map->slots[i].key != key)
		i = (i + 1) & map->mask;
	return &map->slots[i];
}

/* The value under @key, or @missing. */
static inline uint32_t tm_map_get(const struct tm_map *map, uint64_t key, uint32_t missing)
{
	if (!map->count)
		return missing;
	const struct tm_map_slot *slot = tm_map_probe(map, key);

	return slot->used ? slot->value : missing;
}

void tm_map_set(struct tm_map *map, uint64_t key, uint32_t value);
/* The value that was under @key, or @missing. */
uint32_t tm_map_remove(struct tm_map *map, uint64_t key, uint32_t missing);
void tm_map_free(struct tm_map *map);

#endif
