#include "base/span.h"

static bool is_space(char c)
{
	return c == ' ' || (c >= '\t' && c <= '\r');
}

struct tm_span tm_span_line(struct tm_span *text)
{
	const char *newline = text->len ? memchr(text->ptr, '\n', text->len) : NULL;
	struct tm_span line = {text->ptr, newline ? (size_t)(newline - text->ptr) : text->len};

	if (text->len)
		*text = tm_span_after(*text, line.len + (newline != NULL));
	return line;
}

static struct tm_span trim_left(struct tm_span text)
{
	while (text.len && is_space(*text.ptr))
		text = tm_span_after(text, 1);
	return text;
}

struct tm_span tm_span_trim(struct tm_span text)
{
	while (text.len && is_space(text.ptr[text.len - 1]))
		text.len--;
	return trim_left(text);
}

bool tm_span_skip(struct tm_span *text, const char *prefix)
{
	size_t len = strlen(prefix);

	if (!text->len || text->len < len || memcmp(text->ptr, prefix, len) != 0)
		return false;
	*text = tm_span_after(*text, len);
	return true;
}

static unsigned digit_value(char c)
{
	if (c >= '0' && c <= '9')
		return (unsigned)(c - '0');
	return (c | 0x20) >= 'a' && (c | 0x20) <= 'f' ? (unsigned)((c | 0x20) - 'a' + 10) : 16;
}

bool tm_span_number(struct tm_span *text, unsigned base, uint64_t *ret)
{
	struct tm_span rest = trim_left(*text);
	uint64_t value = 0;
	size_t i = 0;

	for (; i < rest.len && digit_value(rest.ptr[i]) < base; i++)
		if (__builtin_mul_overflow(value, base, &value) ||
		    __builtin_add_overflow(value, digit_value(rest.ptr[i]), &value))
			return false;
	if (!i)
		return false;
	*text = tm_span_after(rest, i);
	*ret = value;
	return true;
}
