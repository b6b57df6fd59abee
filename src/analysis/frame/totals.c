#include "analysis/frame/totals.h"

#include <stdlib.h>

#define NO_GROUP UINT32_MAX

static inline struct tm_group *group_at(const struct tm_totals *totals, size_t index)
{
	return (struct tm_group *)((char *)totals->groups.data + index * totals->group_size);
}

static struct tm_group *add_group(struct tm_totals *totals, const struct tm_interval *interval,
                                  uint64_t hash, uint32_t task)
{
	const struct tm_shape *shape = totals->shape;
	uint32_t index = (uint32_t)(totals->groups.len / totals->group_size);
	size_t room = totals->groups.cap;
	struct tm_group *group = tm_buf_fill(&totals->groups, 0, totals->group_size);

	if (!group)
		return NULL;
	/* The groups may have moved. */
	if (totals->groups.cap != room)
		totals->rows.len = 0;
	group->next = tm_map_get(&totals->firsts, hash, NO_GROUP);
	group->task = task;
	for (size_t i = 0; i < shape->keys.count; i++)
		group->values[i] = tm_value_in(&shape->keys, i, interval);
	for (size_t i = 0; i < shape->sums.count; i++)
		group->values[shape->keys.count + shape->pivots + i] = TM_NULL;
	tm_map_set(&totals->firsts, hash, index);
	return totals->firsts.failed ? NULL : group;
}

/* Where a function takes the number of @keys or of @sums, it is compiled anew for the usual ones.
 */
TM_SPECIALIZE bool is_group_of(const struct tm_shape *shape, size_t keys,
                               const struct tm_group *group, const struct tm_interval *interval,
                               uint32_t task)
{
	for (size_t i = 0; i < keys; i++)
		if (group->values[i] != tm_value_in(&shape->keys, i, interval))
			return false;
	return group->task == task;
}

static __attribute__((noinline)) struct tm_group *
look_up(struct tm_totals *totals, const struct tm_interval *interval, uint64_t hash, uint32_t task)
{
	const struct tm_shape *shape = totals->shape;

	for (uint32_t index = tm_map_get(&totals->firsts, hash, NO_GROUP); index != NO_GROUP;
	     index = group_at(totals, index)->next)
		if (is_group_of(shape, shape->keys.count, group_at(totals, index), interval, task))
			return group_at(totals, totals->recent[hash % TM_COUNT(totals->recent)] = index);
	return add_group(totals, interval, hash, task);
}

TM_SPECIALIZE struct tm_group *find_group(struct tm_totals *totals, size_t keys,
                                          const struct tm_interval *interval)
{
	const struct tm_shape *shape = totals->shape;
	uint32_t task = shape->traits & TM_BY_TASK ? interval->task : 0;
	uint64_t hash = task;

	for (size_t i = 0; i < keys; i++)
		hash = hash * 0xff51afd7ed558ccd + (uint64_t)tm_value_in(&shape->keys, i, interval);
	uint32_t guess = totals->recent[hash % TM_COUNT(totals->recent)];

	if (TM_LIKELY(totals->groups.len &&
	              is_group_of(shape, keys, group_at(totals, guess), interval, task)))
		return group_at(totals, guess);
	return look_up(totals, interval, hash, task);
}

TM_SPECIALIZE bool add_to_group(struct tm_totals *totals, size_t keys, size_t sum_count,
                                const struct tm_interval *interval, size_t label)
{
	const struct tm_shape *shape = totals->shape;
	struct tm_group *group = find_group(totals, keys, interval);

	if (!group)
		return false;
	int64_t *pivots = group->values + keys, *sums = pivots + shape->pivots;

	group->comm = interval->comm;
	totals->latest = group;
	for (size_t i = 0; i < sum_count; i++)
		tm_add_to_sum(&sums[i], tm_value_in(&shape->sums, i, interval));
	if (shape->pivots) {
		pivots[label] = tm_add_clamped(pivots[label], interval->duration);
		return true;
	}
	if (TM_UNLIKELY(interval->duration > group->spread.max || !group->spread.count)) {
		group->longest_start = interval->start;
		for (size_t i = 0; i < shape->of_longest.count; i++)
			sums[sum_count + i] = tm_value_in(&shape->of_longest, i, interval);
	}
	return tm_group_count(totals, group, interval->duration, interval->is_inner);
}

static int by_falling_length(const void *left, const void *right)
{
	const struct tm_worst_case *a = left, *b = right;

	if (a->interval.duration != b->interval.duration)
		return a->interval.duration > b->interval.duration ? -1 : 1;
	return (a->number > b->number) - (a->number < b->number);
}

static __attribute__((noinline)) bool add_worst(struct tm_totals *totals,
                                                const struct tm_interval *interval)
{
	struct tm_worst_case added = {.number = totals->count};
	size_t count = TM_BUF_COUNT(&totals->worst, struct tm_worst_case), at = 0;

	if (count < totals->top && !tm_buf_extend(&totals->worst, sizeof(added)))
		return false;
	struct tm_worst_case *heap = totals->worst.data;

	memcpy(&added.interval, interval, totals->shape->size);
	if (count < totals->top) {
		for (at = count; at && by_falling_length(&added, &heap[(at - 1) / 2]) > 0;
		     at = (at - 1) / 2)
			heap[at] = heap[(at - 1) / 2];
	} else {
		for (size_t child; (child = 2 * at + 1) < count; at = child) {
			child += child + 1 < count && by_falling_length(&heap[child + 1], &heap[child]) > 0;
			if (by_falling_length(&heap[child], &added) < 0)
				break;
			heap[at] = heap[child];
		}
	}
	heap[at] = added;
	if (count + 1 >= totals->top)
		totals->worst_above = heap->interval.duration;
	return true;
}

TM_SPECIALIZE bool add(struct tm_totals *totals, size_t keys, size_t sums,
                       const struct tm_interval *interval)
{
	const struct tm_shape *shape = totals->shape;
	size_t label = shape->split.count ? (size_t)tm_value_in(&shape->split, 0, interval) : 0;

	if (!add_to_group(totals, keys, sums, interval, label))
		return false;
	if (interval->unlisted)
		return true;
	totals->count++;
	if (TM_UNLIKELY(interval->duration > totals->worst_above) && !(shape->harmless >> label & 1) &&
	    !add_worst(totals, interval))
		return false;
	/* Otherwise the groups have spreads, which are joined at the end. */
	return !shape->pivots || tm_spread_add(&totals->spreads[label], interval->duration, NULL);
}

#define ADDER(name, keys, sums) \
	static bool name(struct tm_totals *totals, const struct tm_interval *interval) \
	{ \
		return add(totals, keys, sums, interval); \
	}

ADDER(add_by_one, 1, 0)
ADDER(add_by_two, 2, 0)
ADDER(sum_by_one, 1, 1)
ADDER(sum_by_two, 2, 1)
ADDER(sum_four_by_three, 3, 4)
ADDER(add_any, totals->shape->keys.count, totals->shape->sums.count)

void tm_totals_init(struct tm_totals *totals, const struct tm_shape *shape, size_t top)
{
	size_t keys = shape->keys.count, sums = shape->sums.count;

	totals->shape = shape;
	totals->top = top;
	totals->worst_above = -1;
	totals->group_size = sizeof(struct tm_group) +
	                     (keys + shape->pivots + sums + shape->of_longest.count) * sizeof(int64_t);
	totals->add = add_any;
	if (keys == 1 && sums <= 1)
		totals->add = sums ? sum_by_one : add_by_one;
	if (keys == 2 && sums <= 1)
		totals->add = sums ? sum_by_two : add_by_two;
	if (keys == 3 && sums == 4)
		totals->add = sum_four_by_three;
}

bool tm_totals_number_latest(struct tm_totals *totals, size_t row)
{
	size_t end = (row + 1) * sizeof(struct tm_group *);

	if (end > totals->rows.len && !tm_buf_fill(&totals->rows, 0, end - totals->rows.len))
		return false;
	((struct tm_group **)totals->rows.data)[row] = totals->latest;
	return true;
}

int64_t tm_group_weight(const struct tm_shape *shape, const struct tm_group *group)
{
	return shape->pivots ? group->values[shape->keys.count] : group->outer_total;
}

static int by_falling_weight(const void *left, const void *right, void *shape)
{
	const struct tm_group *a = *(struct tm_group *const *)left;
	const struct tm_group *b = *(struct tm_group *const *)right;
	int64_t x = tm_group_weight(shape, a), y = tm_group_weight(shape, b);

	return x != y ? (x > y ? -1 : 1) : (a > b) - (a < b);
}

bool tm_totals_finish(struct tm_totals *totals)
{
	const struct tm_shape *shape = totals->shape;
	size_t count = totals->groups.len / totals->group_size;
	struct tm_group **ranking = tm_buf_extend(&totals->ranking, count * sizeof(struct tm_group *));

	tm_pending_settle(&totals->pending);
	if (!ranking)
		return false;
	for (size_t i = 0; i < count; i++) {
		struct tm_group *group = ranking[i] = group_at(totals, i);

		if (group->spread.count &&
		    !tm_spread_join(
		        &totals->spreads[shape->split.count ? group->values[shape->split_key] : 0],
		        &group->spread))
			return false;
	}
	qsort_r(ranking, count, sizeof(struct tm_group *), by_falling_weight, (void *)shape);
	if (totals->worst.len)
		qsort(totals->worst.data, TM_BUF_COUNT(&totals->worst, struct tm_worst_case),
		      sizeof(struct tm_worst_case), by_falling_length);
	return true;
}

void tm_totals_free(struct tm_totals *totals)
{
	for (size_t i = 0; totals->group_size && i < totals->groups.len / totals->group_size; i++)
		tm_spread_free(&group_at(totals, i)->spread);
	for (size_t i = 0; i < TM_MAX_LABELS; i++)
		tm_spread_free(&totals->spreads[i]);
	tm_buf_free(&totals->groups);
	tm_buf_free(&totals->worst);
	tm_buf_free(&totals->rows);
	tm_buf_free(&totals->ranking);
	tm_map_free(&totals->firsts);
}
