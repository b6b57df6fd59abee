#include "base/error.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

#define MESSAGE_SIZE sizeof(((struct tm_error *)0)->message)

static void store(struct tm_error *err, int code, const char *text)
{
	char safe[MESSAGE_SIZE * TM_ESCAPE_GROWTH];
	size_t len = (size_t)(tm_put_terminal(safe, text, strlen(text)) - safe);

	if (len >= MESSAGE_SIZE) {
		len = MESSAGE_SIZE - 1;
		while ((safe[len] & 0xc0) == 0x80)
			len--;
	}
	err->code = code;
	err->sys_errno = 0;
	memcpy(err->message, safe, len);
	err->message[len] = '\0';
}

void tm_error_set(struct tm_error *err, int code, const char *fmt, ...)
{
	char text[MESSAGE_SIZE];
	va_list args;

	if (!err)
		return;
	va_start(args, fmt);
	vsnprintf(text, sizeof(text), fmt, args);
	va_end(args);
	store(err, code, text);
}

void tm_error_set_errno(struct tm_error *err, const char *fmt, ...)
{
	int number = errno;
	char text[MESSAGE_SIZE];
	va_list args;

	if (!err)
		return;
	va_start(args, fmt);
	vsnprintf(text, sizeof(text), fmt, args);
	va_end(args);
	errno = number;
	tm_error_set(err, TM_ERR_SYSTEM, "%.900s: %m", text);
	err->sys_errno = number;
}

void tm_error_set_damage(struct tm_error *err, const char *file, uint64_t offset, const char *fmt,
                         ...)
{
	char cause[MESSAGE_SIZE];
	va_list args;

	va_start(args, fmt);
	vsnprintf(cause, sizeof(cause), fmt, args);
	va_end(args);
	tm_error_set(err, TM_ERR_DAMAGED, "%.600s: damaged at offset %" PRIu64 ": %s", file, offset,
	             cause);
}
