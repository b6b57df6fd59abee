/* Picking apart text that need not end in a NUL. */
#ifndef TM_BASE_SPAN_H
#define TM_BASE_SPAN_H

#include <string.h>

#include "base/common.h"

/* Cut the first line off *@text, and return it without its newline. */
struct tm_span tm_span_line(struct tm_span *text);
/* Without the white space at either end. */
struct tm_span tm_span_trim(struct tm_span text);
/* If *@text starts with @prefix, step over it. */
bool tm_span_skip(struct tm_span *text, const char *prefix);
/* Step over white space and a number in base 10 or 16. False if there is none or it overflows. */
bool tm_span_number(struct tm_span *text, unsigned base, uint64_t *ret);

static inline struct tm_span tm_span_of(const char *text)
{
	return (struct tm_span){text, strlen(text)};
}

static inline bool tm_span_is(struct tm_span text, const char *other)
{
	return text.len == strlen(other) && (!text.len || !memcmp(text.ptr, other, text.len));
}

/* What follows the first @count bytes. */
static inline struct tm_span tm_span_after(struct tm_span text, size_t count)
{
	return (struct tm_span){text.ptr + count, text.len - count};
}

#endif
