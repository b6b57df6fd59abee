#include "stream/stream.h"

#include <stdlib.h>

#include "stream/feed.h"
#include "stream/merge.h"

/* More batches under way than this would only take memory. */
#define MAX_STAGES 8

/* One batch on its way. */
struct stage {
	struct tm_job job;
	struct tm_stream *stream;
	struct tm_window window;
	struct tm_buf records, offsets, history, gaps;
	struct tm_batch batch;
	size_t number;
	uint64_t done, total; /* the progress with it */
};

/* A hook that batches go through one by one. */
struct turn {
	size_t next;
	bool broken; /* by an earlier batch that failed */
};

struct tm_stream {
	struct tm_trace *trace;
	struct tm_stream_opts opts;
	struct tm_pool *pool;
	struct tm_feed *feed;
	struct tm_names *names; /* NULL unless they are needed */
	struct tm_tasks tasks;
	struct tm_losses losses;
	struct tm_holes holes;
	struct tm_progress progress;

	struct tm_filter *filter;
	struct tm_matcher matcher;
	struct tm_trace *whole; /* with history, all is merged, and selected afterwards */
	struct tm_matcher whole_matcher;
	struct tm_merge_opts merge;
	struct tm_merger *mergers; /* by worker */
	int64_t seq;

	struct stage stages[MAX_STAGES]; /* a ring */
	size_t stage_count, returned;
	bool finished;

	pthread_mutex_t lock; /* for what follows, down to the turns */
	pthread_cond_t turned;
	size_t started, released;
	bool filling, fed_all;
	struct turn order, commit;

	struct tm_error failure;
	struct tm_arena arena;
};

static struct stage *stage_at(struct tm_stream *stream, size_t counter)
{
	return &stream->stages[counter % stream->stage_count];
}

static int merge(struct stage *stage, unsigned worker, struct tm_error *err)
{
	struct tm_stream *stream = stage->stream;

	TM_TRY(tm_merge(&stream->mergers[worker], &stage->window, &stream->merge, &stage->records,
	                stream->opts.wants & TM_WANT_OFFSETS ? &stage->offsets : NULL, err));
	size_t count = TM_BUF_COUNT(&stage->records, struct tm_record *);
	const struct tm_record **slack =
	    tm_buf_reserve(&stage->records, TM_BATCH_SLACK * sizeof(struct tm_record *));

	if (!slack)
		return tm_fail_memory(err);
	for (size_t i = 0; count && i < TM_BATCH_SLACK; i++)
		slack[i] = slack[-1];
	stage->batch.records = stage->records.data;
	stage->batch.count = count;
	stage->batch.offsets = stage->offsets.data;
	return 0;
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

/* A copy, as the stream's own list grows while the batch is in use. */
static int announce_gaps(struct stage *stage, size_t known, struct tm_error *err)
{
	const struct tm_buf *all = &stage->stream->losses.gaps;
	struct tm_buf *holes = &stage->stream->holes.news;

	stage->gaps.len = 0;
	tm_buf_add(&stage->gaps, holes->data, holes->len);
	holes->len = 0;
	stage->gaps.failed |= holes->failed;
	if (all->len > known)
		tm_buf_add(&stage->gaps, (const char *)all->data + known, all->len - known);
	stage->batch.gaps = stage->gaps.data;
	stage->batch.gap_count = TM_BUF_COUNT(&stage->gaps, struct tm_gap);
	return tm_buf_check(&stage->gaps, err);
}

/* The part of a job that no two do at once. */
static int fill(struct stage *stage, unsigned worker, struct tm_error *err)
{
	struct tm_stream *stream = stage->stream;
	size_t known_gaps = stream->losses.gaps.len;

	TM_TRY(tm_feed_next(stream->feed, &stage->window, worker, &stream->progress, err));
	if (stream->opts.wants & TM_WANT_GAPS)
		TM_TRY(announce_gaps(stage, known_gaps, err));
	stage->batch.pauses = tm_fileset_is_live(stream->trace->set);
	stage->batch.horizon = stage->window.horizon;
	stage->batch.window = &stage->window;
	tm_feed_progress(stream->feed, &stage->done, &stage->total);
	stage->batch.share = (double)stage->done / (double)TM_MAX(stage->total, 1);
	if (stream->names)
		TM_TRY(tm_names_apply(stream->names, &stage->window, err));
	if (!stream->whole)
		return 0;
	TM_TRY(merge(stage, worker, err));
	return add_history(stream, stage, err);
}

/* With the lock: begin the next batch, unless it has to wait for another or for room. */
static void start_next(struct tm_stream *stream)
{
	if (stream->filling || stream->fed_all ||
	    stream->started - stream->released == stream->stage_count)
		return;
	struct stage *stage = stage_at(stream, stream->started);

	stage->number = stream->started++;
	stream->filling = true;
	tm_pool_submit(stream->pool, &stage->job);
}

/* A batch that has failed, as @rc says, takes its turn too, or later ones would wait for ever. */
static int take_turn(struct stage *stage, struct turn *turn,
                     int (*hook)(void *, const struct tm_batch *, struct tm_error *), int rc,
                     struct tm_error *err)
{
	struct tm_stream *stream = stage->stream;

	if (!hook)
		return rc;
	pthread_mutex_lock(&stream->lock);
	while (turn->next != stage->number)
		pthread_cond_wait(&stream->turned, &stream->lock);
	pthread_mutex_unlock(&stream->lock);
	if (!rc)
		rc = turn->broken ? tm_fail(err, TM_ERR_CANCELED, "canceled")
		                  : hook(stream->opts.context, &stage->batch, err);
	pthread_mutex_lock(&stream->lock);
	*turn = (struct turn){stage->number + 1, rc != 0};
	pthread_mutex_unlock(&stream->lock);
	pthread_cond_broadcast(&stream->turned);
	return rc;
}

static int run_stage(struct tm_job *job, unsigned worker, struct tm_error *err)
{
	struct stage *stage = (struct stage *)job;
	struct tm_stream *stream = stage->stream;
	const struct tm_stream_opts *opts = &stream->opts;
	int rc = fill(stage, worker, err);

	pthread_mutex_lock(&stream->lock);
	stream->filling = false;
	stream->fed_all = rc || tm_feed_at_end(stream->feed);
	start_next(stream);
	pthread_mutex_unlock(&stream->lock);
	if (!rc && !stream->whole)
		rc = merge(stage, worker, err);
	rc = take_turn(stage, &stream->order, opts->order, rc, err);
	if (!rc && opts->work)
		rc = opts->work(opts->context, &stage->batch, worker, err);
	return take_turn(stage, &stream->commit, opts->commit, rc, err);
}

/* Looking a symbol up cannot fail, but a result that lacks it must. */
static int check_symbols(const struct tm_fileset *set, struct tm_error *err)
{
	for (size_t i = 0; i < set->source_count; i++)
		if (set->sources[i]->catalog->lost_symbols)
			return tm_fail_memory(err);
	return 0;
}

static int next_batch(struct tm_stream *stream, const struct tm_batch **ret, struct tm_error *err)
{
	pthread_mutex_lock(&stream->lock);
	stream->released = stream->returned;
	start_next(stream);
	bool more = stream->returned < stream->started;

	pthread_mutex_unlock(&stream->lock);
	if (more) {
		struct stage *stage = stage_at(stream, stream->returned++);

		TM_TRY(tm_pool_wait(stream->pool, &stage->job, err));
		TM_TRY(tm_progress_report(&stream->progress, stage->done, stage->total, err));
		*ret = &stage->batch;
		return 0;
	}
	TM_TRY(check_symbols(stream->trace->set, err));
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
 * A thread costs more than it saves on a trace that is read in a millisecond, which is a far longer
 * one for a sink with no `work`. Live lanes have no size, and so one batch is under way at a time:
 * none waits for the events after it.
 */
static unsigned thread_count(const struct tm_fileset *set, const struct tm_stream_opts *opts)
{
	uint64_t size = 0;

	for (size_t i = 0; i < set->lane_count; i++)
		size += set->lanes[i]->size;
	/* To unpack takes three times as long as to read. */
	uint64_t worth = opts->work || set->threads_given ? size / TM_KIB(64)
	                                                  : (3 * set->data_size - 2 * size) / TM_MIB(4);

	return (unsigned)TM_MIN(set->opts.threads, 1 + worth);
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
	if (names || trace->by_pid || wants & TM_WANT_HOLES)
		TM_TRY(tm_sched_rules(trace->set, &stream->arena, &rules, err));
	if (wants & TM_WANT_HOLES)
		TM_TRY(tm_holes_init(&stream->holes, trace->set, rules, &stream->arena, err));
	if (names) {
		stream->tasks.names = stream->names =
		    tm_arena_alloc(&stream->arena, 1, sizeof(*stream->names));
		TM_TRY(stream->names ? tm_names_init(stream->names, trace, rules, err)
		                     : tm_fail_memory(err));
	}
	TM_TRY(tm_matcher_init(&stream->matcher, trace, gaps, rules, &stream->arena, err));
	tm_matcher_add_filter(&stream->matcher, stream->filter, names ? &stream->names->texts : NULL);
	stream->merge =
	    (struct tm_merge_opts){&stream->matcher, wants & TM_WANT_ANY_ORDER, stream->opts.places};
	if (!(wants & TM_WANT_HISTORY))
		return 0;
	TM_TRY(tm_trace_create(trace->set, &stream->whole, err));
	stream->merge = (struct tm_merge_opts){&stream->whole_matcher, false, stream->opts.places};
	return tm_matcher_init(&stream->whole_matcher, stream->whole, gaps, rules, &stream->arena, err);
}

static int start_stages(struct tm_stream *stream, struct tm_error *err)
{
	size_t threads = tm_pool_size(stream->pool);

	stream->stage_count = threads == 1 ? 1 : TM_MIN(threads + 2, MAX_STAGES);
	stream->mergers = tm_arena_alloc(&stream->arena, threads, sizeof(*stream->mergers));
	for (size_t i = 0; i < stream->stage_count; i++) {
		struct stage *stage = &stream->stages[i];

		stage->job.run = run_stage;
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
	TM_TRY(tm_pool_create(thread_count(trace->set, &stream->opts), &stream->pool, err));
	TM_TRY(start_stages(stream, err));
	struct tm_feed_opts feed = {stream->trace,         stream->pool,
	                            &stream->losses,       stream->names,
	                            stream->whole != NULL, stream->holes.lanes ? &stream->holes : NULL};

	return tm_feed_create(&feed, &stream->feed, err);
}

int tm_stream_open(const struct tm_trace *trace, const struct tm_stream_opts *opts,
                   struct tm_stream **ret, struct tm_error *err)
{
	struct tm_stream *stream = calloc(1, sizeof(*stream));

	if (!stream)
		return tm_fail_memory(err);
	pthread_mutex_init(&stream->lock, NULL);
	pthread_cond_init(&stream->turned, NULL);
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
		tm_buf_free(&stage->gaps);
	}
	for (unsigned i = 0; stream->mergers && i < tm_pool_size(stream->pool); i++)
		tm_merger_free(&stream->mergers[i]);
	tm_feed_destroy(stream->feed);
	tm_pool_destroy(stream->pool);
	if (stream->names)
		tm_names_free(stream->names);
	tm_tasks_free(&stream->tasks);
	tm_buf_free(&stream->losses.gaps);
	tm_buf_free(&stream->holes.news);
	tm_filter_destroy(stream->filter);
	tm_trace_close(stream->whole);
	tm_trace_close(stream->trace);
	tm_arena_free(&stream->arena);
	pthread_cond_destroy(&stream->turned);
	pthread_mutex_destroy(&stream->lock);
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
