/*
 * Each record becomes one 64-bit key: its time from a base, its slice, and its place there. Keys
 * are unique and each lane's are a sorted run, so pairs of runs merge without a branch, in
 * log2(lanes) passes over a small array.
 */
#include "stream/merge.h"

/* Follows every run, and is above every key: no place in a slice is all ones. */
#define END_OF_RUN UINT64_MAX
/* Each step of a merge waits for the one before, so several parts of it are done side by side. */
#define PARTS 4

/* How far a slice has been used. */
struct head {
	const struct tm_record *records;
	uint64_t offset;
	size_t next;
	int64_t floor;
};

struct round {
	const struct tm_matcher *matcher;
	bool unordered, by_place;
	unsigned index_bits, place_bits;
	int64_t base;
	uint64_t max_age; /* the most that fits in a key */
};

static struct tm_range times_of(const struct tm_matcher *matcher, const struct tm_slice *slice)
{
	const struct tm_trace *trace = matcher->trace;

	return trace->times[trace->set->lanes[slice->block->lane]->source->index];
}

/* Nearly always the times are in order and all selected, so that only the format matters. */
static bool is_plain(const struct tm_matcher *matcher, const struct tm_slice *slice)
{
	struct tm_range times = times_of(matcher, slice);

	return slice->block->sorted && slice->records->ts >= times.first &&
	       slice->records[slice->count - 1].ts <= times.last && !matcher->asks_more;
}

TM_SPECIALIZE uint64_t *add_keys_as(const struct round *round, const struct tm_slice *slice,
                                    struct head *head, uint64_t place, uint64_t *keys, bool plain)
{
	const struct tm_matcher *matcher = round->matcher;
	struct tm_range times = times_of(matcher, slice);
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

static __attribute__((noinline)) uint64_t *add_keys(const struct round *round,
                                                    const struct tm_slice *slice, struct head *head,
                                                    uint64_t place, uint64_t *keys)
{
	int64_t first = slice->records[head->next].ts, last = slice->records[slice->count - 1].ts;

	if (is_plain(round->matcher, slice) && first >= head->floor &&
	    (uint64_t)last - (uint64_t)round->base <= round->max_age)
		return add_keys_as(round, slice, head, place, keys, true);
	return add_keys_as(round, slice, head, place, keys, false);
}

/* How many of the first @rank merged keys come from @a. */
static size_t split(const uint64_t *a, size_t a_count, const uint64_t *b, size_t b_count,
                    size_t rank)
{
	size_t low = rank - TM_MIN(rank, b_count), high = TM_MIN(rank, a_count);

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (a[middle] < b[rank - middle - 1])
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static inline uint64_t take_least(const uint64_t *keys, size_t *a, size_t *b)
{
	uint64_t x = keys[*a], y = keys[*b];

	*a += x < y;
	*b += x >= y;
	return TM_MIN(x, y);
}

/* The second run starts just after the end mark of the first. */
static void merge_runs(const uint64_t *keys, size_t a_count, size_t b_count, uint64_t *out)
{
	const uint64_t *second = keys + a_count + 1;
	size_t total = a_count + b_count, share = total / PARTS, a[PARTS], b[PARTS];

	if (!b_count || keys[a_count - 1] < second[0]) {
		memcpy(mempcpy(out, keys, a_count * sizeof(*out)), second, b_count * sizeof(*out));
		return;
	}
	for (size_t part = 0; part < PARTS; part++) {
		a[part] = split(keys, a_count, second, b_count, part * share);
		b[part] = a_count + 1 + part * share - a[part];
	}
	for (size_t i = 0; i < share; i++) {
#pragma GCC unroll 4
		for (size_t part = 0; part < PARTS; part++)
			out[part * share + i] = take_least(keys, &a[part], &b[part]);
	}
	for (size_t i = PARTS * share; i < total; i++)
		out[i] = take_least(keys, &a[PARTS - 1], &b[PARTS - 1]);
}

/* @lengths are those of the runs. Returns which of the two arrays holds the result. */
static uint64_t *merge_all(uint64_t *keys, uint64_t *spare, size_t *lengths, size_t runs)
{
	for (; runs > 1; runs = (runs + 1) / 2) {
		uint64_t *from = keys, *to = spare;

		lengths[runs] = 0;
		for (size_t i = 0; i < runs; i += 2) {
			size_t total = lengths[i] + lengths[i + 1];

			merge_runs(from, lengths[i], lengths[i + 1], to);
			to[total] = END_OF_RUN;
			from += total + 2;
			to += total + 1;
			lengths[i / 2] = total;
		}
		to = spare;
		spare = keys;
		keys = to;
	}
	return keys;
}

/* Make the keys of all records that fit above the base. Returns the number of runs. */
static size_t make_runs(const struct round *round, const struct tm_window *window,
                        struct head *heads, uint64_t *keys, size_t *lengths)
{
	const struct tm_slice *slices = window->slices.data;
	uint64_t *start = keys;
	size_t runs = 0;

	for (size_t i = 0, count = tm_window_size(window); i < count; i++) {
		if (heads[i].next < slices[i].count)
			keys = add_keys(round, &slices[i], &heads[i], (uint64_t)i << round->index_bits, keys);
		bool run_ends = i + 1 == count ||
		                (!round->unordered && slices[i + 1].block->lane != slices[i].block->lane);

		if (run_ends && keys > start) {
			lengths[runs++] = (size_t)(keys - start);
			*keys++ = END_OF_RUN;
			start = keys;
		}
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

static __attribute__((noinline)) void resolve(const struct round *round, const struct head *heads,
                                              const uint64_t *keys, size_t count,
                                              struct tm_buf *records, struct tm_buf *offsets)
{
	const struct tm_record **pointers = tm_buf_extend(records, count * sizeof(struct tm_record *));
	uint64_t *numbers = offsets ? tm_buf_extend(offsets, count * sizeof(*numbers)) : NULL;
	uint64_t place_mask = (1ULL << round->place_bits) - 1;
	uint64_t index_mask = (1ULL << round->index_bits) - 1;
	unsigned index_bits = round->index_bits;

	if (numbers && round->by_place) {
		for (size_t i = 0; pointers && i < count; i++) {
			const struct head *head = &heads[(keys[i] & place_mask) >> index_bits];

			pointers[i] = head->records + (keys[i] & index_mask);
			numbers[i] = head->offset + (uintptr_t)pointers[i]->data;
		}
		return;
	}
	for (size_t i = 0; pointers && i < count; i++) {
		const struct head *head = &heads[(keys[i] & place_mask) >> index_bits];

		pointers[i] = head->records + (keys[i] & index_mask);
		if (numbers)
			numbers[i] = head->offset + (keys[i] & index_mask);
	}
}

/* Whether the slices are in order as they are, and all plain. */
static bool needs_no_keys(const struct tm_window *window, const struct tm_merge_opts *opts)
{
	const struct tm_slice *slices = window->slices.data;

	for (size_t i = 0; i < tm_window_size(window); i++)
		if (!is_plain(opts->matcher, &slices[i]) ||
		    (!opts->unordered && slices[i].block->lane != slices->block->lane))
			return false;
	return true;
}

static int list_as_they_are(const struct tm_window *window, const bool *formats,
                            struct tm_buf *records, struct tm_error *err)
{
	const struct tm_slice *slice = window->slices.data;

	for (size_t i = 0; i < tm_window_size(window); i++, slice++) {
		const struct tm_record **out =
		    tm_buf_reserve(records, slice->count * sizeof(struct tm_record *));

		if (!out)
			return tm_fail_memory(err);
		for (const struct tm_record *at = slice->records, *end = at + slice->count; at < end;
		     at++) {
			*out = at;
			out += formats[at->format];
		}
		tm_buf_commit(records, out);
	}
	return 0;
}

static int merge_by_keys(struct tm_merger *merger, const struct tm_window *window,
                         const struct tm_merge_opts *opts, struct tm_buf *records,
                         struct tm_buf *offsets, struct tm_error *err)
{
	const struct tm_slice *slices = window->slices.data;
	size_t slice_count = tm_window_size(window), total = 0, longest = 0;
	struct head *heads = tm_buf_reserve(&merger->heads, slice_count * sizeof(*heads));
	size_t *lengths = tm_buf_reserve(&merger->runs, (slice_count + 1) * sizeof(*lengths));

	for (size_t i = 0; heads && i < slice_count; i++) {
		const struct tm_slice *slice = &slices[i];

		heads[i] = (struct head){
		    slice->records, tm_block_offset(slice->block, tm_slice_start(slice)), 0, slice->floor};
		if (opts->places)
			heads[i].offset = opts->places[slice->block->lane][slice->block->number] -
			                  (uintptr_t)slice->block->data.data;
		total += slice->count;
		longest = TM_MAX(longest, slice->count);
	}
	uint64_t *keys = tm_buf_reserve(&merger->keys, 2 * (total + slice_count + 1) * sizeof(*keys));
	struct round round = {.matcher = opts->matcher,
	                      .unordered = opts->unordered,
	                      .by_place = opts->places,
	                      .index_bits = tm_bit_width(longest)};

	if (!heads || !lengths || !keys)
		return tm_fail_memory(err);
	round.place_bits = round.index_bits + tm_bit_width(slice_count);
	round.max_age = UINT64_MAX >> round.place_bits;
	/* One round is enough unless the window spans hours. */
	while (find_base(window, heads, &round.base)) {
		size_t runs = make_runs(&round, window, heads, keys, lengths);
		const uint64_t *merged = merge_all(keys, keys + total + slice_count + 1, lengths, runs);

		resolve(&round, heads, merged, runs ? lengths[0] : 0, records, offsets);
	}
	return records->failed || (offsets && offsets->failed) ? tm_fail_memory(err) : 0;
}

int tm_merge(struct tm_merger *merger, const struct tm_window *window,
             const struct tm_merge_opts *opts, struct tm_buf *records, struct tm_buf *offsets,
             struct tm_error *err)
{
	records->len = 0;
	if (offsets)
		offsets->len = 0;
	else if (needs_no_keys(window, opts))
		return list_as_they_are(window, opts->matcher->formats, records, err);
	return merge_by_keys(merger, window, opts, records, offsets, err);
}

void tm_merger_free(struct tm_merger *merger)
{
	tm_buf_free(&merger->keys);
	tm_buf_free(&merger->runs);
	tm_buf_free(&merger->heads);
}
