/* A set of numbers as users write it, "2-5,9": sorted ranges in a struct tm_buf. */
#ifndef TM_BASE_RANGES_H
#define TM_BASE_RANGES_H

#include "base/buf.h"

struct tm_range {
	int64_t first, last;
};

/* Fill an empty buffer. @what names the numbers in an error. An empty text is the empty set. */
int tm_ranges_parse(struct tm_buf *set, const char *text, const char *what, struct tm_error *err);
/* Append what is in both @a and @b to @out. */
void tm_ranges_intersect(const struct tm_buf *a, const struct tm_buf *b, struct tm_buf *out);

static inline bool tm_ranges_have(const struct tm_buf *set, int64_t number)
{
	const struct tm_range *ranges = set->data;

	for (size_t low = 0, high = TM_BUF_COUNT(set, struct tm_range); low < high;) {
		size_t middle = low + (high - low) / 2;

		if (number < ranges[middle].first)
			high = middle;
		else if (number > ranges[middle].last)
			low = middle + 1;
		else
			return true;
	}
	return false;
}

#endif
