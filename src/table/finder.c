/* One record by its offset. The last block of each lane is kept, with its tasks' names. */
#include <inttypes.h>
#include <stdlib.h>

#include "table/decode.h"

#define KEPT_BLOCKS 256

struct kept {
	struct tm_block block;
	struct tm_intern names;
	bool loaded;
};

struct tm_finder {
	struct tm_trace *trace; /* narrowed to one block at a time */
	struct tm_decoder *decoder;
	struct tm_pieces pieces;
	struct tm_loader loader;
	struct kept *kept[KEPT_BLOCKS];
};

int tm_finder_open(const struct tm_trace *trace, struct tm_finder **ret, struct tm_error *err)
{
	struct tm_plan_opts opts = {.reserved = "event"};
	struct tm_finder *finder = calloc(1, sizeof(*finder));
	int rc = finder ? tm_trace_create(trace->set, &finder->trace, err) : tm_fail_memory(err);

	if (!rc)
		rc = tm_decoder_create(finder->trace, &opts, 1, &finder->decoder, err);
	if (rc)
		tm_finder_close(finder);
	else
		*ret = finder;
	return rc;
}

void tm_finder_close(struct tm_finder *finder)
{
	if (!finder)
		return;
	for (size_t i = 0; i < KEPT_BLOCKS; i++) {
		if (finder->kept[i]) {
			tm_block_free(&finder->kept[i]->block);
			tm_intern_free(&finder->kept[i]->names);
			free(finder->kept[i]);
		}
	}
	tm_loader_free(&finder->loader);
	tm_pieces_free(&finder->pieces);
	tm_decoder_destroy(finder->decoder);
	tm_trace_close(finder->trace);
	free(finder);
}

static void select_block(struct tm_trace *trace, const struct tm_block *block)
{
	const struct tm_fileset *set = trace->set;
	const struct tm_lane *lane = set->lanes[block->lane];
	const struct tm_record *records = block->records.data;
	struct tm_range *times = &trace->times[lane->source->index];

	for (size_t i = 0; i < set->lane_count; i++)
		trace->lanes[i] = set->lanes[i]->source == lane->source && set->lanes[i]->cpu == lane->cpu;
	*times = (struct tm_range){block->max_ts, block->max_ts};
	for (size_t i = 0; i < tm_block_size(block); i++)
		times->first = TM_MIN(times->first, records[i].ts);
}

static void copy_names(struct kept *kept, const struct tm_batch *batch)
{
	struct tm_record *records = kept->block.records.data;
	uint32_t theirs = TM_INTERN_NONE, ours = 0;

	for (size_t i = 0; i < batch->count; i++) {
		uint64_t index = batch->offsets[i] - tm_block_offset(&kept->block, 0);

		if (index >= tm_block_size(&kept->block))
			continue;
		if (batch->records[i]->name != theirs) {
			struct tm_span name = tm_intern_get(batch->names, theirs = batch->records[i]->name);

			ours = tm_intern_add(&kept->names, name.ptr, name.len);
		}
		records[index].name = ours;
	}
}

/* Names depend on what came before, which only a stream knows how to find. */
static int name_block(struct tm_finder *finder, struct kept *kept, struct tm_error *err)
{
	struct tm_stream_opts opts = {.wants = TM_WANT_NAMES | TM_WANT_OFFSETS | TM_WANT_ANY_ORDER |
	                                       TM_WANT_QUIET};
	const struct tm_batch *batch;
	struct tm_stream *stream;
	int rc;

	tm_intern_free(&kept->names);
	tm_intern_add(&kept->names, TM_UNKNOWN_TASK, strlen(TM_UNKNOWN_TASK));
	select_block(finder->trace, &kept->block);
	TM_TRY(tm_stream_open(finder->trace, &opts, &stream, err));
	while (!(rc = tm_stream_next(stream, &batch, err)) && batch)
		copy_names(kept, batch);
	tm_stream_close(stream);
	return !rc && kept->names.arena.failed ? tm_fail_memory(err) : rc;
}

static int keep(struct tm_finder *finder, uint32_t lane, uint64_t number, struct kept **ret,
                struct tm_error *err)
{
	struct kept **slot = &finder->kept[lane % KEPT_BLOCKS];

	if (!*slot && !(*slot = calloc(1, sizeof(**slot))))
		return tm_fail_memory(err);
	struct kept *kept = *ret = *slot;

	if (kept->loaded && kept->block.lane == lane && kept->block.number == number)
		return 0;
	kept->loaded = false;
	TM_TRY(tm_fileset_load(finder->trace->set, lane, number, &kept->block, &finder->loader, err));
	TM_TRY(name_block(finder, kept, err));
	kept->loaded = true;
	return 0;
}

static int make_table(struct tm_finder *finder, const struct tm_batch *batch, struct tm_table **ret,
                      struct tm_error *err)
{
	struct tm_table *table;

	TM_TRY(tm_decode(finder->decoder, batch, 0, &finder->pieces, err));
	const struct tm_piece *piece = finder->pieces.list.data;

	TM_TRY(tm_plan_table(piece->plan, &table, err));
	int rc = tm_table_append(table, piece->columns, 0, 1, err);

	if (rc)
		tm_table_free(table);
	else
		*ret = table;
	return rc;
}

int tm_finder_event(struct tm_finder *finder, int64_t offset, struct tm_table **ret,
                    struct tm_error *err)
{
	const struct tm_fileset *set = finder->trace->set;
	uint64_t index = (uint64_t)offset & ((1U << TM_BLOCK_RECORD_BITS) - 1);
	uint64_t number = (uint64_t)offset >> TM_BLOCK_RECORD_BITS & ((1U << TM_BLOCK_NUMBER_BITS) - 1);
	uint64_t lane = (uint64_t)offset >> (TM_BLOCK_RECORD_BITS + TM_BLOCK_NUMBER_BITS);
	struct kept *kept = NULL;

	if (lane < set->lane_count && number < set->lanes[lane]->block_count)
		TM_TRY(keep(finder, (uint32_t)lane, number, &kept, err));
	const struct tm_record *record =
	    kept && index < tm_block_size(&kept->block)
	        ? (const struct tm_record *)kept->block.records.data + index
	        : NULL;

	if (!record || tm_record_is_gap(set, record))
		return tm_fail(err, TM_ERR_NOT_FOUND,
		               "%" PRId64 " is not an offset from this trace's timeline", offset);
	return make_table(finder,
	                  &(struct tm_batch){.records = &record, .count = 1, .names = &kept->names},
	                  ret, err);
}
