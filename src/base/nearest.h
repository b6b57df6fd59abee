/* "Did you mean": the few known names that are closest to a wrong one. */
#ifndef TM_BASE_NEAREST_H
#define TM_BASE_NEAREST_H

#include "base/common.h"

#define TM_NEAREST_COUNT 3

/* Set `wanted`, zero the rest, and offer every known name. */
struct tm_nearest {
	const char *wanted;
	const char *names[TM_NEAREST_COUNT];
	unsigned distances[TM_NEAREST_COUNT];
	char text[256];
};

/* @name must stay valid until the hint is taken. */
void tm_nearest_offer(struct tm_nearest *nearest, const char *name);
/* "; nearest: a, b, c", to end a message with; empty if nothing was offered. */
const char *tm_nearest_hint(struct tm_nearest *nearest);

#endif
