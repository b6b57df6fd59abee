#include "base/buf.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

/*
 * From this size on a buffer is a mapping of its own. It then grows without a copy, and takes
 * huge pages: faulting in small ones costs more than decoding what goes into them.
 */
#define MAPPED_SIZE TM_MIB(2)

static void *remap(const struct tm_buf *buf, size_t cap)
{
	void *data;

	if (buf->cap >= MAPPED_SIZE) {
		data = mremap(buf->data, buf->cap, cap, MREMAP_MAYMOVE);
		return data == MAP_FAILED ? NULL : data;
	}
	data = mmap(NULL, cap, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (data == MAP_FAILED)
		return NULL;
	madvise(data, cap, MADV_HUGEPAGE);
	if (buf->len)
		memcpy(data, buf->data, buf->len);
	free(buf->data);
	return data;
}

void *tm_buf_grow(struct tm_buf *buf, size_t more)
{
	void *data = NULL;
	size_t cap = 0;

	if (more < SIZE_MAX / 4 - buf->len) {
		/* One byte to spare keeps tm_buf_reserve() from ever returning NULL for 0 bytes. */
		cap = TM_MAX(buf->len + more + 1, buf->cap + buf->cap / 2 + 64);
		if (cap >= MAPPED_SIZE)
			cap = (cap + MAPPED_SIZE - 1) & ~(MAPPED_SIZE - 1);
		data = cap >= MAPPED_SIZE ? remap(buf, cap) : realloc(buf->data, cap);
	}
	if (!data) {
		buf->failed = true;
		return NULL;
	}
	buf->data = data;
	buf->cap = cap;
	return (char *)data + buf->len;
}

void tm_buf_free(struct tm_buf *buf)
{
	if (buf->cap >= MAPPED_SIZE)
		munmap(buf->data, buf->cap);
	else
		free(buf->data);
	*buf = (struct tm_buf){0};
}

void tm_buf_printf(struct tm_buf *buf, const char *fmt, ...)
{
	for (size_t room = 128;;) {
		char *p = tm_buf_reserve(buf, room);
		va_list args;

		if (!p)
			return;
		va_start(args, fmt);
		int len = vsnprintf(p, room, fmt, args);
		va_end(args);
		if (len < 0) {
			buf->failed = true;
			return;
		}
		if ((size_t)len < room) {
			buf->len += (size_t)len;
			return;
		}
		room = (size_t)len + 1;
	}
}

char *tm_buf_string(struct tm_buf *buf)
{
	char *end = tm_buf_reserve(buf, 1);

	if (!end || buf->failed)
		return NULL;
	*end = '\0';
	return buf->data;
}
