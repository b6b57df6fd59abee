#include "stream/stream.h"

#include <stdlib.h>

#include "stream/feed.h"
#include "stream/merge.h"

/* More batches under way than this would only take memory. */
#define MAX_STAGES 12

/* One batch on its way. */
struct stage {
	struct tm_job job;
	struct tm_stream *stream;
	struct tm_window window;
	struct tm_buf records, offsets, history;
	struct tm_batch batch;
};

struct tm_stream {
	struct tm_trace *trace;
	struct tm_stream_opts opts;
	struct tm_pool *pool;
	struct tm_feed *feed;
	struct tm_names *names; /* NULL unless they are needed */
	struct tm_tasks tasks;
	struct tm_losses losses;
	struct tm_progress progress;

	struct tm_filter *filter;
	struct tm_matcher matcher;
	struct tm_trace *whole; /* with history, all is merged, and selected afterwards */
	struct tm_matcher whole_matcher;
	struct tm_merge_opts merge;
	struct tm_merger *mergers; /* by worker */
	int64_t seq;

	/* A ring. Each counter only grows, and none passes the one after it. */
	struct stage stages[MAX_STAGES];
	size_t stage_count, released, returned, ordered, filled;
	bool has_order, finished;
	struct tm_error feed_failure; /* held back until the batches before it are out */
	struct tm_error failure;
	struct tm_arena arena;
};

static struct stage *stage_at(struct tm_stream *stream, size_t counter)
{
	return &stream->stages[counter % stream->stage_count];
}

static int run_work(struct tm_job *job, unsigned worker, struct tm_error *err)
{
	struct stage *stage = (struct stage *)job;
	const struct tm_stream_opts *opts = &stage->stream->opts;

	return opts->work ? opts->work(opts->context, &stage->batch, worker, err) : 0;
}

static int run_merge(struct tm_job *job, unsigned worker, struct tm_error *err)
{
	struct stage *stage = (struct stage *)job;
	struct tm_stream *stream = stage->stream;

	TM_TRY(tm_merge(&stream->mergers[worker], &stage->window, &stream->merge, &stage->records,
	                stream->opts.wants & TM_WANT_OFFSETS ? &stage->offsets : NULL, err));
	stage->batch.records = stage->records.data;
	stage->batch.count = TM_BUF_COUNT(&stage->records, struct tm_record *);
	stage->batch.offsets = stage->offsets.data;
	/* With nothing in between, the work finds the records still in this core's cache. */
	return stream->has_order ? 0 : run_work(job, worker, err);
}

/* Follow the tasks through all records, and keep those that are selected. */
static int add_history(struct tm_stream *stream, struct stage *stage, struct tm_error *err)
{
	const struct tm_record **records = stage->records.data;
	struct tm_history *history =
	    tm_buf_reserve(&stage->history, stage->batch.count * sizeof(*history));
	uint64_t *offsets = stage->offsets.data;
	size_t kept = 0;

	if (!history)
		return tm_fail_memory(err);
	for (size_t i = 0; i < stage->batch.count; i++) {
		const struct tm_record *record = records[i];
		bool selected = tm_match(&stream->matcher, record);

		history[kept] = (struct tm_history){stream->seq, -1, TM_NO_TGID};
		if (!tm_record_is_gap(stream->trace->set, record)) {
			const struct tm_task *task = tm_tasks_step(&stream->tasks, record, selected);

			if (!task)
				return tm_fail_memory(err);
			history[kept].task = (int32_t)(task - (const struct tm_task *)stream->tasks.list.data);
			history[kept].tgid = task->tgid;
			stream->seq++;
		}
		records[kept] = record;
		if (offsets)
			offsets[kept] = offsets[i];
		kept += selected;
	}
	stage->batch.count = kept;
	stage->batch.history = history;
	return 0;
}

static int order_next(struct tm_stream *stream, struct tm_error *err)
{
	struct stage *stage = stage_at(stream, stream->ordered++);

	TM_TRY(tm_pool_wait(stream->pool, &stage->job, err));
	if (stream->whole)
		TM_TRY(add_history(stream, stage, err));
	if (stream->opts.order)
		TM_TRY(stream->opts.order(stream->opts.context, &stage->batch, err));
	stage->job.run = run_work;
	tm_pool_submit(stream->pool, &stage->job);
	return 0;
}

static int fill_next(struct tm_stream *stream, struct tm_error *err)
{
	struct stage *stage = stage_at(stream, stream->filled);
	uint64_t done, total;

	TM_TRY(tm_feed_next(stream->feed, &stage->window, &stream->progress, err));
	stage->batch.pauses = tm_fileset_is_live(stream->trace->set);
	stage->batch.horizon = stage->window.horizon;
	if (!tm_window_size(&stage->window) && !stage->batch.pauses)
		return 0;
	if (stream->names)
		TM_TRY(tm_names_apply(stream->names, &stage->window, err));
	tm_feed_progress(stream->feed, &done, &total);
	stage->batch.share = (double)done / (double)TM_MAX(total, 1);
	stage->job.run = run_merge;
	tm_pool_submit(stream->pool, &stage->job);
	stream->filled++;
	return 0;
}

/* Keep as many batches under way as there is room for. */
static int fill(struct tm_stream *stream, struct tm_error *err)
{
	while (stream->filled - stream->released < stream->stage_count &&
	       !tm_feed_at_end(stream->feed) && !stream->feed_failure.code) {
		uint64_t done, total;

		tm_feed_progress(stream->feed, &done, &total);
		TM_TRY(tm_progress_report(&stream->progress, done, total, err));
		stream->feed_failure.code = fill_next(stream, &stream->feed_failure);
	}
	/* The older half is made to start its work; the rest only if it need not be waited for. */
	while (stream->has_order && stream->ordered < stream->filled &&
	       (stream->ordered - stream->returned <= stream->stage_count / 2 ||
	        tm_job_finished(&stage_at(stream, stream->ordered)->job)))
		TM_TRY(order_next(stream, err));
	return 0;
}

static int next_batch(struct tm_stream *stream, const struct tm_batch **ret, struct tm_error *err)
{
	if (stream->released < stream->returned)
		tm_feed_release(stream->feed, &stage_at(stream, stream->released++)->window);
	TM_TRY(fill(stream, err));
	if (stream->returned < stream->filled) {
		struct stage *stage = stage_at(stream, stream->returned++);

		TM_TRY(tm_pool_wait(stream->pool, &stage->job, err));
		*ret = &stage->batch;
		return 0;
	}
	if (stream->feed_failure.code)
		return tm_fail_with(err, &stream->feed_failure);
	if (!stream->finished && !(stream->opts.wants & TM_WANT_QUIET))
		TM_TRY(tm_losses_finish(&stream->losses, stream->trace, err));
	stream->finished = true;
	*ret = NULL;
	return 0;
}

int tm_stream_next(struct tm_stream *stream, const struct tm_batch **ret, struct tm_error *err)
{
	if (!stream->failure.code)
		stream->failure.code = next_batch(stream, ret, &stream->failure);
	return stream->failure.code ? tm_fail_with(err, &stream->failure) : 0;
}

/*
 * A thread costs more than it saves on a trace that is read in a millisecond. Live lanes have no
 * size, and so one batch is under way at a time: none waits for the events after it.
 */
static unsigned thread_count(const struct tm_fileset *set)
{
	uint64_t size = 0;

	for (size_t i = 0; i < set->lane_count; i++)
		size += set->lanes[i]->size;
	return (unsigned)TM_MIN(set->opts.threads, 1 + size / TM_KIB(64));
}

static int start_selection(struct tm_stream *stream, struct tm_error *err)
{
	const struct tm_trace *trace = stream->trace;
	unsigned wants = stream->opts.wants;
	bool gaps = wants & TM_WANT_GAPS;
	bool names = wants & (TM_WANT_NAMES | TM_WANT_HISTORY) || trace->by_comm;
	const struct tm_sched_rule **rules = NULL;

	TM_TRY(tm_filter_create(trace, &stream->filter, err));
	names |= stream->filter && tm_filter_reads_comm(stream->filter);
	if (names || trace->by_pid)
		TM_TRY(tm_sched_rules(trace->set, &stream->arena, &rules, err));
	if (names) {
		stream->tasks.names = stream->names =
		    tm_arena_alloc(&stream->arena, 1, sizeof(*stream->names));
		TM_TRY(stream->names ? tm_names_init(stream->names, trace, rules, err)
		                     : tm_fail_memory(err));
	}
	TM_TRY(tm_matcher_init(&stream->matcher, trace, gaps, rules, &stream->arena, err));
	tm_matcher_add_filter(&stream->matcher, stream->filter, names ? &stream->names->texts : NULL);
	stream->merge = (struct tm_merge_opts){&stream->matcher, wants & TM_WANT_ANY_ORDER};
	if (!(wants & TM_WANT_HISTORY))
		return 0;
	TM_TRY(tm_trace_create(trace->set, &stream->whole, err));
	stream->merge = (struct tm_merge_opts){&stream->whole_matcher, false};
	return tm_matcher_init(&stream->whole_matcher, stream->whole, gaps, rules, &stream->arena, err);
}

static int start_stages(struct tm_stream *stream, struct tm_error *err)
{
	size_t threads = tm_pool_size(stream->pool);

	stream->has_order = stream->opts.order || stream->whole;
	stream->stage_count = threads == 1 ? 1 : TM_MIN(threads + 2, MAX_STAGES);
	stream->mergers = tm_arena_alloc(&stream->arena, threads, sizeof(*stream->mergers));
	for (size_t i = 0; i < stream->stage_count; i++) {
		struct stage *stage = &stream->stages[i];

		stage->stream = stream;
		stage->batch.names = stream->names ? &stream->names->texts : NULL;
		stage->batch.slot = tm_arena_alloc(&stream->arena, 1, stream->opts.slot_size);
	}
	return stream->arena.failed ? tm_fail_memory(err) : 0;
}

static int start(struct tm_stream *stream, const struct tm_trace *trace, struct tm_error *err)
{
	stream->progress = tm_fileset_progress(trace->set);
	TM_TRY(tm_trace_copy(trace, &stream->trace, err));
	TM_TRY(start_selection(stream, err));
	TM_TRY(tm_pool_create(thread_count(trace->set), &stream->pool, err));
	TM_TRY(start_stages(stream, err));
	struct tm_feed_opts feed = {stream->trace, stream->pool, &stream->losses, stream->names,
	                            stream->whole != NULL};

	return tm_feed_create(&feed, &stream->feed, err);
}

int tm_stream_open(const struct tm_trace *trace, const struct tm_stream_opts *opts,
                   struct tm_stream **ret, struct tm_error *err)
{
	struct tm_stream *stream = calloc(1, sizeof(*stream));

	if (!stream)
		return tm_fail_memory(err);
	stream->opts = *opts;
	int rc = start(stream, trace, err);

	if (rc)
		tm_stream_close(stream);
	else
		*ret = stream;
	return rc;
}

int tm_stream_run(const struct tm_trace *trace, const struct tm_stream_opts *opts,
                  struct tm_stream **ret, struct tm_error *err)
{
	const struct tm_batch *batch = NULL;
	struct tm_stream *stream;
	int rc;

	TM_TRY(tm_stream_open(trace, opts, &stream, err));
	do
		rc = tm_stream_next(stream, &batch, err);
	while (!rc && batch);
	if (rc)
		tm_stream_close(stream);
	else
		*ret = stream;
	return rc;
}

void tm_stream_close(struct tm_stream *stream)
{
	if (!stream)
		return;
	if (stream->pool)
		tm_pool_cancel(stream->pool);
	for (size_t i = 0; i < stream->stage_count; i++) {
		struct stage *stage = &stream->stages[i];

		if (stage->batch.slot && stream->opts.free_slot)
			stream->opts.free_slot(stage->batch.slot);
		tm_buf_free(&stage->window.slices);
		tm_buf_free(&stage->records);
		tm_buf_free(&stage->offsets);
		tm_buf_free(&stage->history);
	}
	for (unsigned i = 0; stream->mergers && i < tm_pool_size(stream->pool); i++)
		tm_merger_free(&stream->mergers[i]);
	tm_feed_destroy(stream->feed);
	tm_pool_destroy(stream->pool);
	if (stream->names)
		tm_names_free(stream->names);
	tm_tasks_free(&stream->tasks);
	tm_buf_free(&stream->losses.gaps);
	tm_filter_destroy(stream->filter);
	tm_trace_close(stream->whole);
	tm_trace_close(stream->trace);
	tm_arena_free(&stream->arena);
	free(stream);
}

struct tm_pool *tm_stream_pool(const struct tm_stream *stream)
{
	return stream->pool;
}

const struct tm_losses *tm_stream_losses(const struct tm_stream *stream)
{
	return &stream->losses;
}

const struct tm_tasks *tm_stream_tasks(const struct tm_stream *stream)
{
	return &stream->tasks;
}
