#include "base/cursor.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/bytes.h"

#define READ_AHEAD TM_KIB(32)

struct tm_cursor tm_cursor_on_input(const struct tm_input *input, struct tm_error *err)
{
	return (struct tm_cursor){
	    .file = input->name, .what = "the header", .err = err, .end = input->size, .input = input};
}

struct tm_cursor tm_cursor_on_memory(const char *file, uint64_t origin, const void *data,
                                     size_t len, struct tm_error *err)
{
	return (struct tm_cursor){.file = file,
	                          .what = "the data",
	                          .err = err,
	                          .origin = origin,
	                          .end = len,
	                          .window = data,
	                          .window_len = len};
}

struct tm_cursor tm_cursor_take(struct tm_cursor *parent, uint64_t len)
{
	uint64_t origin = tm_cursor_offset(parent);
	const char *data = tm_cursor_bytes(parent, len);
	struct tm_cursor part =
	    tm_cursor_on_memory(parent->file, origin, data, data ? (size_t)len : 0, parent->err);

	part.what = parent->what;
	part.rc = parent->rc;
	part.big_endian = parent->big_endian;
	part.unpacked = parent->unpacked;
	return part;
}

void tm_cursor_free(struct tm_cursor *cursor)
{
	tm_buf_free(&cursor->storage);
}

int tm_cursor_damage(struct tm_cursor *cursor, const char *fmt, ...)
{
	char cause[512];
	va_list args;

	if (cursor->rc)
		return cursor->rc;
	va_start(args, fmt);
	vsnprintf(cause, sizeof(cause), fmt, args);
	va_end(args);
	return cursor->rc =
	           tm_fail_damage(cursor->err, cursor->file, tm_cursor_offset(cursor), "%s", cause);
}

int tm_cursor_limit(struct tm_cursor *cursor, uint64_t value, uint64_t max, const char *things)
{
	if (!cursor->rc && value > max)
		cursor->rc = tm_fail(cursor->err, TM_ERR_LIMIT,
		                     "%s: damaged or too large at offset %" PRIu64 ": %" PRIu64
		                     " %s, and the limit is %" PRIu64,
		                     cursor->file, tm_cursor_offset(cursor), value, things, max);
	return cursor->rc;
}

static bool has(struct tm_cursor *cursor, uint64_t len)
{
	if (len > tm_cursor_left(cursor))
		tm_cursor_damage(cursor, "%s in %s: %" PRIu64 " bytes are needed and %" PRIu64 " are left",
		                 cursor->input ? "the file is cut short" : "a size is wrong", cursor->what,
		                 len, tm_cursor_left(cursor));
	return !cursor->rc;
}

static const char *peek(struct tm_cursor *cursor, uint64_t len)
{
	if (!has(cursor, len))
		return NULL;
	if (!len)
		return "";
	if (cursor->pos < cursor->window_pos ||
	    cursor->pos + len > cursor->window_pos + cursor->window_len) {
		size_t size = (size_t)TM_MIN(TM_MAX(len, READ_AHEAD), tm_cursor_left(cursor));
		char *data = size >= len ? tm_buf_reserve(&cursor->storage, size) : NULL;

		cursor->window_len = 0;
		cursor->rc = data ? tm_input_read(cursor->input, cursor->pos, data, size, cursor->err)
		                  : tm_fail_memory(cursor->err);
		if (cursor->rc)
			return NULL;
		cursor->window = data;
		cursor->window_pos = cursor->pos;
		cursor->window_len = size;
	}
	return cursor->window + (cursor->pos - cursor->window_pos);
}

const char *tm_cursor_bytes(struct tm_cursor *cursor, uint64_t len)
{
	const char *p = peek(cursor, len);

	if (p)
		cursor->pos += len;
	return p;
}

const char *tm_cursor_string(struct tm_cursor *cursor, size_t max)
{
	size_t room = (size_t)TM_MIN(max, tm_cursor_left(cursor));
	const char *p = peek(cursor, room), *nul = p ? memchr(p, '\0', room) : NULL;

	if (nul) {
		cursor->pos += (size_t)(nul - p) + 1;
		return p;
	}
	if (room == max || has(cursor, room + 1))
		tm_cursor_damage(cursor, "a name in %s has no end", cursor->what);
	return "";
}

uint64_t tm_cursor_uint(struct tm_cursor *cursor, unsigned width)
{
	const char *p = tm_cursor_bytes(cursor, width);

	return p ? tm_load(p, width, false, cursor->big_endian) : 0;
}

void tm_cursor_skip(struct tm_cursor *cursor, uint64_t len)
{
	if (has(cursor, len))
		cursor->pos += len;
}

void tm_cursor_seek(struct tm_cursor *cursor, uint64_t pos)
{
	if (pos > cursor->end)
		tm_cursor_damage(
		    cursor, "%s should be at offset %" PRIu64 ", but the file is cut short at %" PRIu64,
		    cursor->what, pos, cursor->end);
	if (!cursor->rc)
		cursor->pos = pos;
}
