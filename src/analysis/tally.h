/*
 * Nearly all intervals of a summary only add to the numbers of a row that is there. An analyzer
 * that can number its rows from 0 need not spell those out.
 */
#ifndef TM_ANALYSIS_TALLY_H
#define TM_ANALYSIS_TALLY_H

#include "analysis/frame/totals.h"

/*
 * Like tm_pass_emit(). All intervals of one @row have the same keys among the analyzer's own; if it
 * has pivots, they have the same task or CPU too.
 */
void tm_pass_emit_row(struct tm_pass *pass, struct tm_interval *interval, size_t row);

/* NULL if it is not known. */
static inline struct tm_group *tm_row_group(const struct tm_totals *totals, size_t row)
{
	return TM_LIKELY(row < TM_BUF_COUNT(&totals->rows, struct tm_group *))
	           ? ((struct tm_group **)totals->rows.data)[row]
	           : NULL;
}

/*
 * Count an interval of @row, with the @count values of its TM_SUMMED columns. False if that takes
 * all of it, as it may be selected, listed or the longest: then call tm_pass_emit_row().
 */
TM_SPECIALIZE bool tm_pass_tally(struct tm_pass *pass, size_t row, int64_t start, int64_t duration,
                                 bool is_inner, const int64_t *sums, size_t count)
{
	struct tm_totals *totals = pass->totals;
	struct tm_group *group = tm_row_group(totals, row);
	int64_t end;

	if (TM_UNLIKELY(!group || (uint64_t)duration > (uint64_t)group->spread.max ||
	                duration > totals->worst_above ||
	                __builtin_add_overflow(start, duration, &end)))
		return false;
	int64_t *into = group->values + totals->shape->keys.count;

#pragma GCC unroll 4
	for (size_t i = 0; i < count; i++)
		tm_add_to_sum(&into[i], sums[i]);
	if (TM_UNLIKELY(!tm_group_count(totals, group, duration, is_inner)))
		pass->failed = true;
	return true;
}

/* Likewise for an analyzer with pivots and no sums. @label is that of its TM_PIVOTS column. */
TM_SPECIALIZE bool tm_pass_tally_pivot(struct tm_pass *pass, size_t row, int64_t start,
                                       int64_t duration, size_t label, int64_t comm)
{
	struct tm_totals *totals = pass->totals;
	const struct tm_shape *shape = totals->shape;
	struct tm_group *group = tm_row_group(totals, row);
	int64_t most = shape->harmless >> label & 1 ? INT64_MAX : totals->worst_above, end;

	if (TM_UNLIKELY(!group || duration < 0 || duration > most ||
	                __builtin_add_overflow(start, duration, &end)))
		return false;
	int64_t *pivot = group->values + shape->keys.count + label;

	group->comm = comm;
	*pivot = tm_add_clamped(*pivot, duration);
	totals->count++;
	if (TM_UNLIKELY(!tm_spread_add(&totals->spreads[label], duration, NULL)))
		pass->failed = true;
	return true;
}

#endif
