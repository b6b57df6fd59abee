/*
 * A growing run of bytes, which also serves as an array of any type. Zeroed is empty.
 *
 * A failed allocation is sticky: the buffer keeps what it had and sets `failed`, so a writer can
 * append freely and call tm_buf_check() once at the end.
 */
#ifndef TM_BASE_BUF_H
#define TM_BASE_BUF_H

#include <string.h>

#include "base/error.h"

struct tm_buf {
	void *data;
	size_t len, cap;
	bool failed;
	bool borrowed; /* `data` is someone else's memory, which it leaves when it grows */
};

/*
 * From this size on a buffer is a mapping of its own. It then grows without a copy, and takes
 * huge pages: faulting in small ones costs more than decoding what goes into them.
 */
#define TM_BUF_MAPPED TM_MIB(2)

/* The number of @type that a buffer holds. */
#define TM_BUF_COUNT(buf, type) ((buf)->len / sizeof(type))

void *tm_buf_grow(struct tm_buf *buf, size_t more);
/* Move the content to @room, which holds @size bytes, more than that, and must outlive its use. */
void tm_buf_borrow(struct tm_buf *buf, void *room, size_t size);
void tm_buf_free(struct tm_buf *buf);
TM_PRINTF(2, 3) void tm_buf_printf(struct tm_buf *buf, const char *fmt, ...);
/* The content with a NUL after it, which `len` does not count; NULL if anything failed. */
char *tm_buf_string(struct tm_buf *buf);

/* Room for @more bytes at the end, or NULL. Write there, then call tm_buf_commit(). */
static inline void *tm_buf_reserve(struct tm_buf *buf, size_t more)
{
	if (TM_LIKELY(more < buf->cap - buf->len))
		return (char *)buf->data + buf->len;
	return tm_buf_grow(buf, more);
}

/* The content now runs up to @end, which lies in the room that was reserved. */
static inline void tm_buf_commit(struct tm_buf *buf, const void *end)
{
	buf->len = (size_t)((const char *)end - (const char *)buf->data);
}

/* Lengthen by @more bytes, and return them, unset; or NULL. */
static inline void *tm_buf_extend(struct tm_buf *buf, size_t more)
{
	void *p = tm_buf_reserve(buf, more);

	if (p)
		buf->len += more;
	return p;
}

static inline void tm_buf_add(struct tm_buf *buf, const void *bytes, size_t len)
{
	void *p = tm_buf_extend(buf, len);

	if (p && len)
		memcpy(p, bytes, len);
}

/* Lengthen by @len copies of @byte, and return them; or NULL. */
static inline void *tm_buf_fill(struct tm_buf *buf, int byte, size_t len)
{
	void *p = tm_buf_extend(buf, len);

	return p ? memset(p, byte, len) : NULL;
}

static inline void tm_buf_add_char(struct tm_buf *buf, char c)
{
	tm_buf_add(buf, &c, 1);
}

static inline void tm_buf_add_str(struct tm_buf *buf, const char *text)
{
	tm_buf_add(buf, text, strlen(text));
}

static inline int tm_buf_check(const struct tm_buf *buf, struct tm_error *err)
{
	return buf->failed ? tm_fail_memory(err) : 0;
}

#endif
