/*
 * The checked way through untrusted bytes, in memory or in an input.
 *
 * The first failure is sticky: it is stored in `err`, `rc` holds its code, and every later read
 * gives zeros or NULL. So read a few values, then test `rc` before using any as a count.
 */
#ifndef TM_BASE_CURSOR_H
#define TM_BASE_CURSOR_H

#include "base/buf.h"
#include "base/input.h"

struct tm_cursor {
	const char *file; /* the name to blame */
	const char *what; /* the part that is being read, for messages; change it as you go */
	struct tm_error *err;
	int rc;
	bool big_endian;
	bool unpacked;   /* the bytes are not in the file as they are: always blame `origin` */
	uint64_t origin; /* the file offset of position 0 */
	uint64_t pos, end;

	const struct tm_input *input; /* NULL when `window` is all there is */
	const char *window;
	uint64_t window_pos;
	size_t window_len;
	struct tm_buf storage;
};

/* Positions are file offsets. Needs tm_cursor_free(). */
struct tm_cursor tm_cursor_on_input(const struct tm_input *input, struct tm_error *err);
/* Over bytes that stand at @origin in @file. */
struct tm_cursor tm_cursor_on_memory(const char *file, uint64_t origin, const void *data,
                                     size_t len, struct tm_error *err);
/* Over the next @len bytes of @parent, which steps over them. Valid until it reads again. */
struct tm_cursor tm_cursor_take(struct tm_cursor *parent, uint64_t len);
void tm_cursor_free(struct tm_cursor *cursor);

/* The pointer is valid until the next read, or for as long as the memory that is read. */
const char *tm_cursor_bytes(struct tm_cursor *cursor, uint64_t len);
/* Up to a NUL, which must come within @max bytes. Valid as above; empty after a failure. */
const char *tm_cursor_string(struct tm_cursor *cursor, size_t max);
/* An unsigned integer of 1, 2, 4 or 8 bytes. */
uint64_t tm_cursor_uint(struct tm_cursor *cursor, unsigned width);
void tm_cursor_skip(struct tm_cursor *cursor, uint64_t len);
void tm_cursor_seek(struct tm_cursor *cursor, uint64_t pos);
/* Fail with TM_ERR_DAMAGED at the current position, unless something failed before. */
TM_PRINTF(2, 3) int tm_cursor_damage(struct tm_cursor *cursor, const char *fmt, ...);
/* Fail with TM_ERR_LIMIT if @value, a count of @things, is above @max. Returns `rc`. */
int tm_cursor_limit(struct tm_cursor *cursor, uint64_t value, uint64_t max, const char *things);

static inline uint32_t tm_cursor_u32(struct tm_cursor *cursor)
{
	return (uint32_t)tm_cursor_uint(cursor, 4);
}

static inline uint64_t tm_cursor_u64(struct tm_cursor *cursor)
{
	return tm_cursor_uint(cursor, 8);
}

static inline uint64_t tm_cursor_left(const struct tm_cursor *cursor)
{
	return cursor->rc ? 0 : cursor->end - cursor->pos;
}

/* The file offset to blame for the current position. */
static inline uint64_t tm_cursor_offset(const struct tm_cursor *cursor)
{
	return cursor->origin + (cursor->unpacked ? 0 : cursor->pos);
}

#endif
