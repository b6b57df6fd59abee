/* What the intervals of one file add up to. Memory follows the groups. */
#ifndef TM_ANALYSIS_FRAME_TOTALS_H
#define TM_ANALYSIS_FRAME_TOTALS_H

#include "analysis/frame/shape.h"
#include "analysis/frame/spread.h"

/* A row of the summary. */
struct tm_group {
	uint32_t next; /* with the same hash */
	uint32_t task;
	int64_t comm, longest_start;
	int64_t outer_total;     /* without the inner intervals */
	struct tm_spread spread; /* empty if there are pivots */
	int64_t values[];        /* the shape's keys, pivots, sums and `of_longest` */
};

struct tm_worst_case {
	int64_t number; /* of equally long ones, the first is worse */
	struct tm_interval interval;
};

struct tm_totals {
	/* False if memory ran out. */
	bool (*add)(struct tm_totals *totals, const struct tm_interval *interval);
	const struct tm_shape *shape;
	size_t top, group_size;
	struct tm_spread spreads[TM_MAX_LABELS];
	struct tm_buf groups, worst; /* `worst` is a heap, the least on top */
	struct tm_map firsts;        /* by hash */
	uint32_t recent[4096];       /* a guess at the group, by the low bits of the hash */
	int64_t count, worst_above;
	struct tm_pending_counts pending; /* of the groups */
	struct tm_group *latest;          /* that was added to */
	struct tm_buf rows;               /* struct tm_group * or NULL, by the numbers of tally.h */
	struct tm_buf ranking;            /* struct tm_group *, once it is finished */
};

/* @totals is zeroed. It keeps the @top worst cases. */
void tm_totals_init(struct tm_totals *totals, const struct tm_shape *shape, size_t top);
/* Make `latest` the group of @row. False if memory ran out. */
bool tm_totals_number_latest(struct tm_totals *totals, size_t row);
/* Fill `ranking` and sort `worst`, the largest first. Nothing can be added then. False if memory
 * ran out. */
bool tm_totals_finish(struct tm_totals *totals);
/* What a group is ranked by. */
int64_t tm_group_weight(const struct tm_shape *shape, const struct tm_group *group);
void tm_totals_free(struct tm_totals *totals);

static inline void tm_add_to_sum(int64_t *sum, int64_t value)
{
	int64_t plain = (int64_t)((uint64_t)*sum + (uint64_t)value);

	if (TM_LIKELY((*sum | value | plain) >= 0))
		*sum = plain;
	else if (value != TM_NULL)
		*sum = *sum != TM_NULL ? tm_add_clamped(*sum, value) : value;
}

/* False if memory ran out. */
TM_SPECIALIZE bool tm_group_count(struct tm_totals *totals, struct tm_group *group,
                                  int64_t duration, bool is_inner)
{
	group->outer_total = tm_add_clamped(group->outer_total, is_inner ? 0 : duration);
	return tm_spread_add(&group->spread, duration, &totals->pending);
}

#endif
