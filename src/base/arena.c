#include "base/arena.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct tm_arena_chunk {
	struct tm_arena_chunk *older;
	uint64_t bytes[];
};

static void *refuse(struct tm_arena *arena)
{
	arena->failed = true;
	return NULL;
}

static void *take(struct tm_arena *arena, size_t size)
{
	if (size > SIZE_MAX / 4)
		return refuse(arena);
	size = (size + 7) & ~(size_t)7;
	if (size >= arena->left) {
		size_t room = size + TM_MIN(arena->total + 512, TM_KIB(96));
		struct tm_arena_chunk *chunk = malloc(sizeof(*chunk) + room);

		if (!chunk)
			return refuse(arena);
		chunk->older = arena->chunks;
		arena->chunks = chunk;
		arena->next = (char *)chunk->bytes;
		arena->left = room;
		arena->total += room;
	}
	void *p = arena->next;

	arena->next += size;
	arena->left -= size;
	return p;
}

void *tm_arena_alloc(struct tm_arena *arena, size_t count, size_t size)
{
	size_t bytes;

	if (__builtin_mul_overflow(count, size, &bytes))
		return refuse(arena);
	void *p = take(arena, bytes);

	return p ? memset(p, 0, bytes) : NULL;
}

char *tm_arena_copy(struct tm_arena *arena, const void *bytes, size_t len)
{
	char *p = take(arena, len + 1);

	if (!p)
		return NULL;
	if (len)
		memcpy(p, bytes, len);
	p[len] = '\0';
	return p;
}

char *tm_arena_printf(struct tm_arena *arena, const char *fmt, ...)
{
	char *text;
	va_list args;

	va_start(args, fmt);
	int len = vasprintf(&text, fmt, args);
	va_end(args);
	if (len < 0)
		return refuse(arena);
	char *copy = tm_arena_copy(arena, text, (size_t)len);

	free(text);
	return copy;
}

void tm_arena_free(struct tm_arena *arena)
{
	while (arena->chunks) {
		struct tm_arena_chunk *older = arena->chunks->older;

		free(arena->chunks);
		arena->chunks = older;
	}
	*arena = (struct tm_arena){0};
}
