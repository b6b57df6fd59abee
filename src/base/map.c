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

void tm_map_free(struct tm_map *map)
{
	free(map->slots);
	*map = (struct tm_map){0};
}
