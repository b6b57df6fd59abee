#include "base/ranges.h"

#include <stdlib.h>

#include "base/span.h"

static int by_first(const void *left, const void *right)
{
	const struct tm_range *a = left, *b = right;

	return (a->first > b->first) - (a->first < b->first);
}

static void normalize(struct tm_buf *set)
{
	struct tm_range *ranges = set->data;
	size_t count = TM_BUF_COUNT(set, struct tm_range), kept = 0;

	if (!count)
		return;
	qsort(ranges, count, sizeof(*ranges), by_first);
	for (size_t i = 1; i < count; i++) {
		if (ranges[i].first > ranges[kept].last)
			ranges[++kept] = ranges[i];
		else
			ranges[kept].last = TM_MAX(ranges[kept].last, ranges[i].last);
	}
	tm_buf_commit(set, ranges + kept + 1);
}

static bool take_range(struct tm_span *text, struct tm_range *ret)
{
	uint64_t first, last;

	if (!tm_span_number(text, 10, &first))
		return false;
	last = first;
	if (tm_span_skip(text, "-") && !tm_span_number(text, 10, &last))
		return false;
	*ret = (struct tm_range){(int64_t)first, (int64_t)last};
	return first <= last && last <= INT32_MAX &&
	       (!text->len || (tm_span_skip(text, ",") && text->len));
}

int tm_ranges_parse(struct tm_buf *set, const char *text, const char *what, struct tm_error *err)
{
	for (struct tm_span rest = tm_span_trim(tm_span_of(text)); rest.len;) {
		struct tm_range range;

		if (!take_range(&rest, &range))
			return tm_fail(err, TM_ERR_USAGE, "'%.200s' is not a list of %s such as 2-5,9", text,
			               what);
		tm_buf_add(set, &range, sizeof(range));
	}
	normalize(set);
	return tm_buf_check(set, err);
}

void tm_ranges_intersect(const struct tm_buf *a, const struct tm_buf *b, struct tm_buf *out)
{
	const struct tm_range *x = a->data, *y = b->data;

	for (size_t i = 0, j = 0;
	     i < TM_BUF_COUNT(a, struct tm_range) && j < TM_BUF_COUNT(b, struct tm_range);) {
		struct tm_range both = {TM_MAX(x[i].first, y[j].first), TM_MIN(x[i].last, y[j].last)};

		if (both.first <= both.last)
			tm_buf_add(out, &both, sizeof(both));
		++*(x[i].last < y[j].last ? &i : &j);
	}
}
