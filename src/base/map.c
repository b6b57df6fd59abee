#include "base/map.h"

#include <stdlib.h>

static bool grow(struct tm_map *map)
{
	size_t old_size = map->slots ? map->mask + 1 : 0, size = TM_MAX(2 * old_size, 32);
	struct tm_map_slot *old = map->slots, *slots = calloc(size, sizeof(*slots));

	if (!slots)
		return false;
	map->slots = slots;
	map->mask = size - 1;
	map->shift = 64 - tm_bit_width(map->mask);
	for (size_t i = 0; i < old_size; i++)
		if (old[i].used)
			*tm_map_probe(map, old[i].key) = old[i];
	free(old);
	return true;
}

void tm_map_set(struct tm_map *map, uint64_t key, uint32_t value)
{
	if (2 * map->count >= map->mask && !grow(map)) {
		map->failed = true;
		return;
	}
	struct tm_map_slot *slot = tm_map_probe(map, key);

	map->count += !slot->used;
	*slot = (struct tm_map_slot){key, value, true};
}

uint32_t tm_map_remove(struct tm_map *map, uint64_t key, uint32_t missing)
{
	struct tm_map_slot *slots = map->slots, *slot = map->count ? tm_map_probe(map, key) : NULL;

	if (!slot || !slot->used)
		return missing;
	uint32_t value = slot->value;
	size_t hole = (size_t)(slot - slots);

	/* Each later key whose search would end at the hole moves into it. */
	for (size_t i = (hole + 1) & map->mask; slots[i].used; i = (i + 1) & map->mask) {
		size_t home = (size_t)(tm_hash_int(slots[i].key) >> map->shift);

		if (((i - home) & map->mask) >= ((i - hole) & map->mask)) {
			slots[hole] = slots[i];
			hole = i;
		}
	}
	slots[hole].used = false;
	map->count--;
	return value;
}

void tm_map_free(struct tm_map *map)
{
	free(map->slots);
	*map = (struct tm_map){0};
}
