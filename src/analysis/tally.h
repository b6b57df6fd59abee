/*
 * Nearly all intervals of a summary only add to the numbers of a row that is there. An analyzer
 * that can number its rows from 0 need not spell those out.
 */
#ifndef TM_ANALYSIS_TALLY_H
#define TM_ANALYSIS_TALLY_H

#include "analysis/frame/totals.h"

/* Like tm_pass_emit(). All intervals of one @row have the same keys among the analyzer's own. */
void tm_pass_emit_row(struct tm_pass *pass, struct tm_interval *interval, size_t row);

/*
 * Count an interval of @row, with the @count values of its TM_SUMMED columns. False if that takes
 * all of it, as it may be selected, listed or the longest: then call tm_pass_emit_row().
 */
TM_SPECIALIZE bool tm_pass_tally(struct tm_pass *pass, size_t row, int64_t start, int64_t duration,
                                 bool is_inner, const int64_t *sums, size_t count)
{
	struct tm_totals *totals = pass->totals;
	int64_t end;

	if (TM_UNLIKELY(row >= TM_BUF_COUNT(&totals->rows, struct tm_group *)))
		return false;
	struct tm_group *group = ((struct tm_group **)totals->rows.data)[row];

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

#endif
