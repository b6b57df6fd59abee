/*
 * Each record becomes one 64-bit key: its time from a base, its slice, and its place there. Keys
 * are unique and each lane's are a sorted run, so pairs of runs merge without a branch, in
 * log2(lanes) passes over a small array.
 */
#include "stream/merge.h"

/* How far a slice has been used. */
struct head {
	const struct tm_record *records;
	uint64_t offset;
	size_t next;
	int64_t floor;
};

struct round {
	const struct tm_matcher *matcher;
	unsigned index_bits, place_bits;
	int64_t base;
	uint64_t max_age; /* the most that fits in a key */
};

TM_SPECIALIZE uint64_t *add_keys_as(const struct round *round, const struct tm_slice *slice,
                                    struct head *head, uint64_t place, uint64_t *keys, bool plain)
{
	const struct tm_matcher *matcher = round->matcher;
	const struct tm_trace *trace = matcher->trace;
	struct tm_range times = trace->times[trace->set->lanes[slice->block->lane]->source->index];
	const struct tm_record *records = slice->records;
	const bool *formats = matcher->formats;
	uint64_t base = (uint64_t)round->base;
	unsigned place_bits = round->place_bits;
	int64_t floor = head->floor;
	size_t i = head->next;

	for (size_t count = slice->count; i < count; i++) {
		int64_t ts = plain ? records[i].ts : TM_MAX(floor, records[i].ts);
		uint64_t age = (uint64_t)ts - base;

		if (!plain && age > round->max_age)
			break;
		floor = ts;
		*keys = age << place_bits | (place + i);
		if (plain)
			keys += formats[records[i].format];
		else if (tm_match_basics(formats, times, &records[i]))
			keys += !matcher->asks_more || tm_match_more(matcher, &records[i]);
	}
	head->next = i;
	head->floor = floor;
	return keys;
}

static uint64_t *add_keys(const struct round *round, const struct tm_slice *slice,
                          struct head *head, uint64_t place, uint64_t *keys)
{
	const struct tm_trace *trace = round->matcher->trace;
	struct tm_range times = trace->times[trace->set->lanes[slice->block->lane]->source->index];
	int64_t first = slice->records[head->next].ts, last = slice->records[slice->count - 1].ts;

	/* Nearly always the times are in order, all selected, and close together. */
	if (slice->block->sorted && first >= head->floor && first >= times.first &&
	    last <= times.last && (uint64_t)last - (uint64_t)round->base <= round->max_age &&
	    !round->matcher->asks_more)
		return add_keys_as(round, slice, head, place, keys, true);
	return add_keys_as(round, slice, head, place, keys, false);
}

/* From both ends at once: the two chains of dependent loads then run side by side. */
static void merge_runs(const uint64_t *a, const uint64_t *b, const uint64_t *end, uint64_t *out)
{
	const uint64_t *a_end = b, *b_end = end;
	uint64_t *out_end = out + (end - a);

	while (a < a_end && b < b_end && a_end[-1] > *b && b_end[-1] > *a) {
		for (ptrdiff_t steps = TM_MIN(a_end - a, b_end - b); steps; steps--) {
			uint64_t x = *a, y = *b, u = a_end[-1], v = b_end[-1];
			bool low_a = x<y, high_a = u> v;

			*out++ = low_a ? x : y;
			a += low_a;
			b += !low_a;
			*--out_end = high_a ? u : v;
			a_end -= high_a;
			b_end -= !high_a;
		}
	}
	size_t a_bytes = (size_t)(a_end - a) * sizeof(*a), b_bytes = (size_t)(b_end - b) * sizeof(*b);

	if (a_bytes && b_bytes && *b < *a)
		memcpy(mempcpy(out, b, b_bytes), a, a_bytes);
	else
		memcpy(mempcpy(out, a, a_bytes), b, b_bytes);
}

/* Run i is from bounds[i] to bounds[i + 1]. Returns which of the two arrays holds the result. */
static uint64_t *merge_all(uint64_t *keys, uint64_t *spare, size_t *bounds, size_t runs)
{
	while (runs > 1) {
		uint64_t *from = keys;

		for (size_t i = 0; i < runs; i += 2) {
			size_t start = bounds[i], end = bounds[TM_MIN(i + 2, runs)];

			merge_runs(from + start, from + bounds[i + 1], from + end, spare + start);
			bounds[i / 2] = start;
		}
		bounds[(runs + 1) / 2] = bounds[runs];
		runs = (runs + 1) / 2;
		keys = spare;
		spare = from;
	}
	return keys;
}

/* Make the keys of all records that fit above the base. Returns the number of runs. */
static size_t make_runs(const struct round *round, const struct tm_window *window,
                        struct head *heads, uint64_t *keys, size_t *bounds)
{
	const struct tm_slice *slices = window->slices.data;
	uint64_t *end = keys;
	size_t runs = 0;

	bounds[0] = 0;
	for (size_t i = 0, count = tm_window_size(window); i < count; i++) {
		if (heads[i].next < slices[i].count)
			end = add_keys(round, &slices[i], &heads[i], (uint64_t)i << round->index_bits, end);
		bool lane_ends = i + 1 == count || slices[i + 1].block->lane != slices[i].block->lane;

		if (lane_ends && (size_t)(end - keys) > bounds[runs])
			bounds[++runs] = (size_t)(end - keys);
	}
	return runs;
}

/* The earliest time that is left, if any is. */
static bool find_base(const struct tm_window *window, const struct head *heads, int64_t *ret)
{
	const struct tm_slice *slices = window->slices.data;
	bool any = false;

	for (size_t i = 0; i < tm_window_size(window); i++) {
		if (heads[i].next == slices[i].count)
			continue;
		int64_t ts = TM_MAX(heads[i].floor, slices[i].records[heads[i].next].ts);

		*ret = any ? TM_MIN(*ret, ts) : ts;
		any = true;
	}
	return any;
}

static void resolve(const struct round *round, const struct head *heads, const uint64_t *keys,
                    size_t count, struct tm_buf *records, struct tm_buf *offsets)
{
	const struct tm_record **pointers = tm_buf_extend(records, count * sizeof(struct tm_record *));
	uint64_t *numbers = offsets ? tm_buf_extend(offsets, count * sizeof(*numbers)) : NULL;
	uint64_t place_mask = (1ULL << round->place_bits) - 1;
	uint64_t index_mask = (1ULL << round->index_bits) - 1;
	unsigned index_bits = round->index_bits;

	for (size_t i = 0; pointers && i < count; i++) {
		const struct head *head = &heads[(keys[i] & place_mask) >> index_bits];

		pointers[i] = head->records + (keys[i] & index_mask);
		if (numbers)
			numbers[i] = head->offset + (keys[i] & index_mask);
	}
}

int tm_merge(struct tm_merger *merger, const struct tm_window *window,
             const struct tm_merge_opts *opts, struct tm_buf *records, struct tm_buf *offsets,
             struct tm_error *err)
{
	const struct tm_slice *slices = window->slices.data;
	size_t slice_count = tm_window_size(window), total = 0, longest = 0;
	struct head *heads = tm_buf_reserve(&merger->heads, slice_count * sizeof(*heads));
	size_t *bounds = tm_buf_reserve(&merger->runs, (slice_count + 1) * sizeof(*bounds));

	for (size_t i = 0; heads && i < slice_count; i++) {
		const struct tm_slice *slice = &slices[i];

		heads[i] = (struct head){
		    slice->records, tm_block_offset(slice->block, tm_slice_start(slice)), 0, slice->floor};
		total += slice->count;
		longest = TM_MAX(longest, slice->count);
	}
	uint64_t *keys = tm_buf_reserve(&merger->keys, 2 * total * sizeof(*keys));
	struct round round = {.matcher = opts->matcher, .index_bits = tm_bit_width(longest)};

	if (!heads || !bounds || !keys)
		return tm_fail_memory(err);
	round.place_bits = round.index_bits + tm_bit_width(slice_count);
	round.max_age = UINT64_MAX >> round.place_bits;
	records->len = 0;
	if (offsets)
		offsets->len = 0;
	/* One round is enough unless the window spans hours. */
	while (find_base(window, heads, &round.base)) {
		size_t runs = make_runs(&round, window, heads, keys, bounds), count = bounds[runs];

		resolve(&round, heads, opts->unordered ? keys : merge_all(keys, keys + total, bounds, runs),
		        count, records, offsets);
	}
	return records->failed || (offsets && offsets->failed) ? tm_fail_memory(err) : 0;
}

void tm_merger_free(struct tm_merger *merger)
{
	tm_buf_free(&merger->keys);
	tm_buf_free(&merger->runs);
	tm_buf_free(&merger->heads);
}
