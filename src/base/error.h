/* Filling a struct tm_error. Each of these evaluates to the code, so `return tm_fail(...)`. */
#ifndef TM_BASE_ERROR_H
#define TM_BASE_ERROR_H

#include "base/common.h"
#include "tracemill/error.h"

/* Return from the enclosing function if @call fails. */
#define TM_TRY(call) \
	do { \
		int tm_try_rc = (call); \
		if (TM_UNLIKELY(tm_try_rc)) \
			return tm_try_rc; \
	} while (0)

/* The message is made safe for a terminal, so it may quote names from a trace. */
TM_PRINTF(3, 4) void tm_error_set(struct tm_error *err, int code, const char *fmt, ...);
/* Appends ": " and the text of the current errno. */
TM_PRINTF(2, 3) void tm_error_set_errno(struct tm_error *err, const char *fmt, ...);
TM_PRINTF(4, 5)
void tm_error_set_damage(struct tm_error *err, const char *file, uint64_t offset, const char *fmt,
                         ...);

/* Macros, so that compilers and analysers see that the result is never 0. */
#define tm_fail(err, code, ...) (tm_error_set(err, code, __VA_ARGS__), (int)(code))
#define tm_fail_errno(err, ...) (tm_error_set_errno(err, __VA_ARGS__), (int)TM_ERR_SYSTEM)
#define tm_fail_damage(err, file, offset, ...) \
	(tm_error_set_damage(err, file, offset, __VA_ARGS__), (int)TM_ERR_DAMAGED)
#define tm_fail_memory(err) tm_fail(err, TM_ERR_MEMORY, "out of memory")

/* Pass on a failure that was noted elsewhere, such as on another thread. */
static inline int tm_fail_with(struct tm_error *err, const struct tm_error *cause)
{
	if (err)
		*err = *cause;
	return cause->code;
}

#endif
