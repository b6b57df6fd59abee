/* Taking the stream through the passes, and giving out what they yield. */
#include "analysis/frame/run.h"

#include "analysis/steps.h"

static void forget(struct tm_file_pass *file, const struct tm_record *gap)
{
	const struct tm_analyzer *analyzer = &file->pass.analysis->analyzer;

	file->pass.blind = file->gaps.blind;
	file->pass.era++;
	if (analyzer->forget)
		analyzer->forget(&file->pass, gap);
}

/* Nothing of its lane comes during a hole, so the record that would end a gap may come at once.
 * Returns the start of the next. */
static int64_t pass_holes(struct tm_file_pass *file, int64_t ts)
{
	const struct tm_gap *holes = file->holes.data;
	size_t count = TM_BUF_COUNT(&file->holes, *holes);

	for (; count && holes[count - 1].since < ts; count--)
		forget(file,
		       &(struct tm_record){.ts = holes[count - 1].until,
		                           .lost = -1,
		                           .lane = (uint16_t)holes[count - 1].lane,
		                           .format = file->pass.source->first_format + TM_FORMAT_GAP});
	file->holes.len = count * sizeof(*holes);
	return count ? holes[count - 1].since : INT64_MAX;
}

/* Bring what the pass knows of losses up to @ts. */
static void pass_time(struct tm_file_pass *file, int64_t ts)
{
	if (tm_gaps_step(&file->gaps, ts))
		forget(file, NULL);
	file->pass.calm_until = pass_holes(file, ts);
	if (file->gaps.is_busy)
		file->pass.calm_until = TM_MIN(file->pass.calm_until, file->gaps.calm_until);
}

/* Up to three events announce one birth, always in the same order. */
static void note_birth(struct tm_pass *pass, const struct tm_sched_rule *rule,
                       const struct tm_record *record)
{
	if (record->size < rule->min_size)
		return;
	uint32_t pid = (uint32_t)tm_record_pid_in(record, rule->other_pid);
	uint32_t before = tm_map_get(&pass->births, pid, TM_BIRTH_STEPS - 1);
	uint32_t step = rule->kind - TM_SCHED_NEWTASK;
	uint32_t task = before / TM_BIRTH_STEPS + (step <= before % TM_BIRTH_STEPS);

	tm_map_set(&pass->births, pid, task * TM_BIRTH_STEPS + step);
}

static int check_file(const struct tm_file_pass *file, struct tm_error *err)
{
	const struct tm_analysis *analysis = file->pass.analysis;

	if (file->pass.failed || file->pass.births.failed || file->notes.failed ||
	    analysis->arena.failed || analysis->texts.arena.failed)
		return tm_fail_memory(err);
	return tm_buf_check(analysis->emitted, err);
}

/* Finish those before file number @end, and free their state. */
static int finish_files(struct tm_analysis *analysis, size_t end, struct tm_error *err)
{
	const struct tm_analyzer *analyzer = &analysis->analyzer;

	for (; analysis->finished_files < end; analysis->finished_files++) {
		struct tm_file_pass *file = &analysis->files[analysis->finished_files];

		pass_time(file, file->pass.end_ts);
		if (analyzer->finish)
			TM_TRY(analyzer->finish(&file->pass, err));
		file->pass.failed |= !tm_totals_finish(&file->totals);
		TM_TRY(check_file(file, err));
		tm_buf_free(&file->pass.comms);
		file->started = analyzer->summarize;
		if (analyzer->free && !file->started)
			analyzer->free(&file->pass);
	}
	return 0;
}

/* Those among the gaps ahead, which are in order. */
static int list_holes(struct tm_file_pass *file, struct tm_error *err)
{
	const struct tm_gap *ahead = file->gaps.ahead.data;

	file->holes.len = 0;
	for (size_t i = 0; i < TM_BUF_COUNT(&file->gaps.ahead, *ahead); i++)
		if (ahead[i].is_hole)
			tm_buf_add(&file->holes, &ahead[i], sizeof(*ahead));
	file->pass.calm_until = INT64_MIN;
	return tm_buf_check(&file->holes, err);
}

static int expect_gaps(struct tm_analysis *analysis, const struct tm_batch *batch,
                       struct tm_error *err)
{
	for (size_t first = 0, end = 0; first < batch->gap_count; first = end) {
		struct tm_file_pass *file = analysis->lane_files[batch->gaps[first].lane];

		while (end < batch->gap_count && analysis->lane_files[batch->gaps[end].lane] == file)
			end++;
		struct tm_batch part = {.gaps = batch->gaps + first, .gap_count = end - first};

		TM_TRY(tm_gaps_expect(&file->gaps, &part, err));
		TM_TRY(list_holes(file, err));
	}
	return 0;
}

const struct tm_bound *tm_pass_prepare(struct tm_pass *pass, const struct tm_record *record)
{
	const struct tm_analysis *analysis = pass->analysis;
	const struct tm_fileset *set = analysis->trace->set;
	const struct tm_bound *bound = analysis->bound[record->format];
	const struct tm_sched_rule *birth = analysis->births[record->format];
	struct tm_file_pass *file = (struct tm_file_pass *)pass;

	pass_time(file, record->ts);
	if (birth)
		note_birth(pass, birth, record);
	if (tm_record_is_gap(set, record))
		forget(file, record);
	if (!bound)
		return NULL;
	if (!pass->seen)
		pass->first_ts = record->ts;
	pass->seen |= 1U << bound->role;
	/* The formats of structured lines may be those of several files. */
	if (!birth && (set->source_count == 1 || !set->base))
		pass->familiar[record->format] = bound;
	return bound;
}

static void take_records(struct tm_analysis *analysis, const struct tm_batch *batch)
{
	const struct tm_fileset *set = analysis->trace->set;
	const struct tm_record *const *records = batch->records;
	bool may_mix = set->source_count > 1 && !set->opts.each;

	for (size_t first = 0, end; first < batch->count; first = end) {
		struct tm_file_pass *file = analysis->lane_files[records[first]->lane];

		end = may_mix ? first + 1 : batch->count;
		while (end < batch->count && analysis->lane_files[records[end]->lane] == file)
			end++;
		analysis->analyzer.steps(&file->pass, records + first, end - first);
	}
}

static void note_ends(struct tm_analysis *analysis, const struct tm_window *window)
{
	const struct tm_slice *slices = window->slices.data;

	for (size_t i = 0; i < tm_window_size(window); i++) {
		const struct tm_record *last = &slices[i].records[slices[i].count - 1];
		struct tm_pass *pass = &analysis->lane_files[last->lane]->pass;

		pass->end_ts = TM_MAX(pass->end_ts, last->ts);
	}
}

static int take_batch(void *context, const struct tm_batch *batch, struct tm_error *err)
{
	struct tm_analysis *analysis = context;
	const struct tm_fileset *set = analysis->trace->set;

	analysis->emitted = batch->slot;
	analysis->emitted->len = 0;
	analysis->names = batch->names;
	note_ends(analysis, batch->window);
	TM_TRY(expect_gaps(analysis, batch, err));
	if (!batch->count)
		return 0;
	const struct tm_file_pass *file = analysis->lane_files[batch->records[0]->lane];

	if (set->opts.each)
		TM_TRY(finish_files(analysis, file->pass.source->index, err));
	take_records(analysis, batch);
	return check_file(file, err);
}

static void free_slot(void *slot)
{
	tm_buf_free(slot);
}

int tm_analysis_open_stream(struct tm_analysis *analysis, const struct tm_trace *evidence,
                            struct tm_error *err)
{
	struct tm_stream_opts opts = {.wants = analysis->analyzer.wants | TM_WANT_GAPS | TM_WANT_HOLES,
	                              .context = analysis,
	                              .order = analysis->opts.intervals ? take_batch : NULL,
	                              .slot_size = sizeof(struct tm_buf),
	                              .free_slot = free_slot};

	return tm_stream_open(evidence, &opts, &analysis->stream, err);
}

/* Make the intervals of the next batch those that wait. */
static int read_on(struct tm_analysis *analysis, bool *pauses, struct tm_error *err)
{
	const struct tm_batch *batch;

	TM_TRY(tm_stream_next(analysis->stream, &batch, err));
	/* With no table to make, the state stays on the caller's core, and the others load. */
	if (batch && !analysis->opts.intervals)
		TM_TRY(take_batch(analysis, batch, err));
	analysis->taken = 0;
	analysis->waiting = batch ? batch->slot : &analysis->last_emitted;
	*pauses = batch && batch->pauses;
	if (batch)
		return 0;
	analysis->emitted = &analysis->last_emitted;
	TM_TRY(finish_files(analysis, analysis->trace->set->source_count, err));
	analysis->finished = true;
	return tm_analysis_check_events(analysis, true, err);
}

/* Read until the lister's table has @limit rows, or to the end. */
static int list_up_to(struct tm_analysis *analysis, size_t limit, struct tm_error *err)
{
	for (bool pauses = false;;) {
		size_t listed = analysis->lister.table ? analysis->lister.table->rows : 0;
		size_t size = analysis->shape.size;
		size_t left = analysis->waiting ? (analysis->waiting->len - analysis->taken) / size : 0;

		if (listed >= limit || (!left && (analysis->finished || (pauses && listed))))
			return 0;
		if (!left) {
			TM_TRY(read_on(analysis, &pauses, err));
			pauses &= limit != SIZE_MAX;
			continue;
		}
		left = TM_MIN(left, limit - listed);
		TM_TRY(
		    tm_lister_add(analysis, (char *)analysis->waiting->data + analysis->taken, left, err));
		analysis->taken += left * size;
	}
}

static int list_or_fail_for_good(struct tm_analysis *analysis, size_t limit, struct tm_error *err)
{
	if (!analysis->failure.code)
		analysis->failure.code = list_up_to(analysis, limit, &analysis->failure);
	return analysis->failure.code ? tm_fail_with(err, &analysis->failure) : 0;
}

int tm_analysis_finish(struct tm_analysis *analysis, struct tm_error *err)
{
	return list_or_fail_for_good(analysis, SIZE_MAX, err);
}

static int check_kept(const struct tm_analysis *analysis, struct tm_error *err)
{
	return analysis->opts.intervals
	           ? 0
	           : tm_fail(err, TM_ERR_USAGE, "the analysis was opened without `intervals`");
}

int tm_analysis_next(struct tm_analysis *analysis, struct tm_table **ret, struct tm_error *err)
{
	TM_TRY(check_kept(analysis, err));
	TM_TRY(list_or_fail_for_good(analysis, analysis->opts.batch_rows, err));
	*ret = tm_lister_take(&analysis->lister);
	return 0;
}

int tm_analysis_table(struct tm_analysis *analysis, enum tm_analysis_part part,
                      struct tm_table **ret, struct tm_error *err)
{
	size_t rows = analysis->opts.top && part == TM_SUMMARY ? analysis->opts.top : SIZE_MAX;
	struct tm_table *table;

	if (part == TM_INTERVALS)
		TM_TRY(check_kept(analysis, err));
	TM_TRY(tm_analysis_finish(analysis, err));
	if (part == TM_INTERVALS && analysis->lister.table) {
		*ret = tm_lister_take(&analysis->lister);
		return 0;
	}
	TM_TRY(tm_part_create(&analysis->analyzer, analysis->trace, part, &table, err));
	int rc = 0;

	for (size_t i = 0; !rc && part != TM_INTERVALS && i < analysis->finished_files; i++)
		rc = tm_part_fill(analysis, &analysis->files[i], part, rows, table, err);
	if (rc)
		tm_table_free(table);
	else
		*ret = table;
	return rc;
}
