#include "source/ring/page.h"

#include <stdio.h>

/* An absolute time has 59 bits, and takes the others from the time before it. */
#define ABSOLUTE_SPAN (1ULL << 59)

/* The common fields: a 16-bit id, two bytes of flags, and the pid. */
#define PID_OFFSET 4
#define MIN_PAYLOAD 8

int tm_ring_parse(struct tm_ring *ring, struct tm_span header_page)
{
	struct tm_arena arena = {0};
	struct tm_layout layout;
	int rc = 0;

	ring->data_offset = 8 + ring->abi.long_size;
	if (!header_page.len)
		return 0;
	tm_layout_parse(&layout, "", "", header_page, ring->abi, &arena);
	const struct tm_field *commit = tm_layout_field(&layout, "commit");
	const struct tm_field *data = tm_layout_field(&layout, "data");

	if (commit && data && commit->offset == 8 && (commit->size == 4 || commit->size == 8) &&
	    data->offset >= tm_field_end(commit) && data->offset <= TM_MAX_PAGE_HEADER) {
		ring->abi.long_size = (uint8_t)commit->size;
		ring->data_offset = data->offset;
		ring->page_size = data->offset + data->size;
	} else {
		rc = arena.failed ? TM_ERR_MEMORY : TM_ERR_DAMAGED;
	}
	tm_arena_free(&arena);
	return rc;
}

int64_t tm_page_time(const struct tm_ring *ring, const uint8_t *page)
{
	if (!(tm_ring_commit(ring, page) & TM_RING_LENGTH_MASK))
		return INT64_MAX;
	return (int64_t)tm_load64(page, ring->abi.big_endian);
}

static uint64_t absolute_time(uint64_t stamp, uint64_t previous)
{
	uint64_t top = previous & ~(ABSOLUTE_SPAN - 1), time = stamp | top;

	return top && time < previous ? time + ABSOLUTE_SPAN : time;
}

struct walk {
	const uint8_t *at, *end;
	uint64_t time;
	struct tm_record *out;
};

/* Returns NULL, or what is wrong with the record at `at`. */
TM_SPECIALIZE const char *walk_records(struct walk *walk, const uint16_t *index_of_id,
                                       const struct tm_block *block, bool big_endian)
{
	const uint8_t *p = walk->at, *end = walk->end;
	struct tm_record *out = walk->out;
	uint64_t time = walk->time;
	uint64_t common_bits = tm_record_bits(0, block->lane, block->first_format);
	const char *problem = NULL;

	while (end - p >= 4) {
		uint32_t header = tm_load32(p, big_endian);
		uint32_t type = big_endian ? header >> TM_RING_DELTA_BITS : header & 31;
		uint64_t delta = big_endian ? header & ((1U << TM_RING_DELTA_BITS) - 1) : header >> 5;
		const uint8_t *payload = p + 4;
		uint64_t size = 4 * (uint64_t)type, stride = size, bits = common_bits;

		if (TM_UNLIKELY(type - 1 >= TM_RING_SHORT_MAX)) {
			if (type == TM_RING_PADDING && !delta) {
				p = end;
				break;
			}
			if (end - p < 8)
				break;
			uint64_t word = tm_load32(payload, big_endian);

			if (type >= TM_RING_TIME_EXTEND) {
				delta += word << TM_RING_DELTA_BITS;
				time = type == TM_RING_TIME_EXTEND ? time + delta : absolute_time(delta, time);
				p += 8;
				continue;
			}
			/* A discarded event still moves the clock. */
			if (type == TM_RING_PADDING) {
				time += delta;
				if (word > (size_t)(end - payload))
					break;
				p = payload + word;
				continue;
			}
			payload += 4;
			bits += (struct tm_record){.has_length_word = 1}.bits;
			size = word < 4 ? 0 : word - 4;
			stride = (size + 3) & ~(uint64_t)3;
		}
		if (TM_UNLIKELY(stride > (size_t)(end - payload) || size < MIN_PAYLOAD)) {
			problem = size < MIN_PAYLOAD ? "a record is too short to be an event" : NULL;
			break;
		}
		/* Another core may have read the records that were here before. */
		__builtin_prefetch((const char *)out + TM_KIB(4), 1);
		time += delta;
		out->ts = (int64_t)time;
		out->data = payload;
		out->pid = (int32_t)tm_load32(payload + PID_OFFSET, big_endian);
		out->name = 0;
		out->bits = bits + tm_record_bits(size, 0, index_of_id[tm_load16(payload, big_endian)]);
		out++;
		p = payload + stride;
	}
	walk->at = p;
	walk->out = out;
	return problem || p == end ? problem : "a record runs past the end of its page";
}

/* How many events were lost before a page whose data ends at @end, or -1. */
static int64_t lost_count(const struct tm_ring *ring, uint32_t commit, const uint8_t *end,
                          size_t room)
{
	if (!(commit & TM_RING_EVENTS_LOST) || !(commit & TM_RING_COUNT_STORED) ||
	    room < ring->abi.long_size)
		return -1;
	int64_t count = (int64_t)tm_load(end, ring->abi.long_size, false, ring->abi.big_endian);

	return count > 0 ? count : -1;
}

int tm_page_walk(const struct tm_ring *ring, const struct tm_catalog *catalog, const uint8_t *page,
                 size_t size, bool after_gap, struct tm_block *block, struct tm_page_fault *fault)
{
	size_t room = size < ring->data_offset ? 0 : size - ring->data_offset;
	uint32_t commit = size < ring->data_offset ? 1 : tm_ring_commit(ring, page);
	size_t length = commit & TM_RING_LENGTH_MASK;

	if (length > room) {
		fault->at = 0;
		snprintf(fault->cause, sizeof(fault->cause), "a page claims %zu bytes and has room for %zu",
		         length, room);
		return TM_ERR_DAMAGED;
	}
	struct tm_record *first =
	    tm_buf_reserve(&block->records, (length / (4 + MIN_PAYLOAD) + 1) * sizeof(*first));
	bool gap = after_gap || commit & TM_RING_EVENTS_LOST;

	if (!first)
		return TM_ERR_MEMORY;
	const uint8_t *data = page + ring->data_offset;
	uint64_t time = tm_load64(page, ring->abi.big_endian);
	struct walk walk = {data, data + length, time, first + gap};
	const char *problem = ring->abi.big_endian
	                          ? walk_records(&walk, catalog->index_of_id, block, true)
	                          : walk_records(&walk, catalog->index_of_id, block, false);

	if (problem) {
		fault->at = (size_t)(walk.at - page);
		snprintf(fault->cause, sizeof(fault->cause), "%s", problem);
		return TM_ERR_DAMAGED;
	}
	if (gap)
		*first = tm_block_gap(block, walk.out > first + 1 ? first[1].ts : (int64_t)time,
		                      after_gap ? -1 : lost_count(ring, commit, walk.end, room - length));
	tm_buf_commit(&block->records, walk.out);
	return 0;
}

int tm_page_run_leave_out(struct tm_page_run *run, const struct tm_error *problem,
                          struct tm_block *block, struct tm_error *err)
{
	if (!run->lane->source->salvage || problem->code != TM_ERR_DAMAGED)
		return tm_fail_with(err, problem);
	if (!block->left_out++)
		block->damage = *problem;
	run->after_gap = true;
	return 0;
}

/* A crash or a bad copy leaves runs of zeros, which would pass for empty pages. */
static bool is_hole(const struct tm_page_run *run, size_t at, const uint8_t *page, size_t size)
{
	return run->holes_from && run->offset + at >= run->holes_from && !page[0] &&
	       !memcmp(page, page + 1, size - 1);
}

int tm_page_run_walk(struct tm_page_run *run, const uint8_t *pages, size_t len,
                     struct tm_block *block, struct tm_error *err)
{
	const struct tm_lane *lane = run->lane;

	for (size_t at = 0; at < len; at += lane->buffer->page_size) {
		size_t size = TM_MIN(lane->buffer->page_size, len - at);
		struct tm_page_fault fault = {0, "a page is all zeros"};
		struct tm_error problem;
		int rc = is_hole(run, at, pages + at, size)
		             ? TM_ERR_DAMAGED
		             : tm_page_walk(run->ring, lane->source->catalog, pages + at, size,
		                            run->after_gap, block, &fault);

		run->after_gap = false;
		if (!rc)
			continue;
		if (rc != TM_ERR_DAMAGED)
			return tm_fail_memory(err);
		tm_error_set_damage(&problem, run->file,
		                    run->offset + (run->is_unpacked ? 0 : at + fault.at), "%s (CPU %d%s)",
		                    fault.cause, lane->cpu, run->is_unpacked ? ", in the chunk here" : "");
		TM_TRY(tm_page_run_leave_out(run, &problem, block, err));
	}
	return 0;
}

int tm_page_run_end(const struct tm_page_run *run, struct tm_block *block, struct tm_error *err)
{
	if (run->after_gap) {
		struct tm_record gap = tm_block_gap(block, 0, -1);

		tm_buf_add(&block->records, &gap, sizeof(gap));
	}
	return tm_buf_check(&block->records, err);
}

int tm_page_walk_block(struct tm_page_run *run, struct tm_block *block, struct tm_error *err)
{
	TM_TRY(tm_page_run_walk(run, block->data.data, block->data.len, block, err));
	return tm_page_run_end(run, block, err);
}
