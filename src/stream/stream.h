/*
 * The selected records of a trace as batches, in order. This is all that a sink sees.
 *
 * Several batches are under way at a time. Each is one job on the pool, so that its records stay in
 * one core's cache: it is loaded and merged, goes through the sink's hooks, and is then returned
 * by tm_stream_next(). What the batches hold never depends on the number of threads.
 */
#ifndef TM_STREAM_STREAM_H
#define TM_STREAM_STREAM_H

#include "base/pool.h"
#include "stream/losses.h"
#include "stream/tasks.h"

/* What to work out besides the records. */
enum tm_want {
	TM_WANT_NAMES = 1 << 0,
	TM_WANT_GAPS = 1 << 1, /* as records among the others */
	TM_WANT_OFFSETS = 1 << 2,
	TM_WANT_HISTORY = 1 << 3,   /* reads all CPUs from the start, whatever is selected */
	TM_WANT_ANY_ORDER = 1 << 4, /* saves the merge: only each lane is in order */
	TM_WANT_QUIET = 1 << 5,     /* no warning of losses */
	TM_WANT_HOLES = 1 << 6,     /* those of holes.h, among a batch's `gaps` */
};

/* What depends on all that came before a record. */
struct tm_history {
	int64_t seq; /* its row in the timeline of the whole trace */
	int32_t task, tgid;
};

/* So many pointers to records follow the last of a batch that has any, for a loop that looks ahead.
 */
#define TM_BATCH_SLACK 48

struct tm_batch {
	const struct tm_record *const *records;
	size_t count;                     /* may be 0 */
	const uint64_t *offsets;          /* for each record, if wanted */
	const struct tm_history *history; /* likewise */
	const struct tm_intern *names;    /* what `name` refers to, if wanted */
	/* Under TM_WANT_GAPS: those that are news, which come no later than the records after `since`.
	 */
	const struct tm_gap *gaps;
	size_t gap_count;
	double share; /* roughly, how much of all that is to be read has been, with this batch */
	/* The next batch may be long in coming, so pass on what you hold. It reaches `horizon`. */
	bool pauses;
	int64_t horizon;
	const struct tm_window *window; /* all that was read for it, selected or not */
	void *slot; /* the sink's: zeroed at first, and later reused as it was left */
};

struct tm_stream_opts {
	unsigned wants; /* enum tm_want */
	/* By lane and block, where its data starts. An offset is then the place of a payload. */
	const uint64_t *const *places;
	void *context;
	/* One batch after another, on any thread: for what crosses their edges. Keep it cheap. */
	int (*order)(void *context, const struct tm_batch *batch, struct tm_error *err);
	/* Several batches at once. @worker is as in struct tm_job. */
	int (*work)(void *context, const struct tm_batch *batch, unsigned worker, struct tm_error *err);
	/* One batch after another again, for what is quicker done while the work is in the cache. */
	int (*commit)(void *context, const struct tm_batch *batch, struct tm_error *err);
	size_t slot_size;
	void (*free_slot)(void *slot);
};

struct tm_stream;

/* It keeps its own copy of @trace. No hook runs before the first tm_stream_next(). */
int tm_stream_open(const struct tm_trace *trace, const struct tm_stream_opts *opts,
                   struct tm_stream **ret, struct tm_error *err);
/* The batch is valid until the next call; NULL after the last. A failure is final. */
int tm_stream_next(struct tm_stream *stream, const struct tm_batch **ret, struct tm_error *err);
/* Open a stream and go through it, for a sink that needs only the hooks and what is left at the
 * end. */
int tm_stream_run(const struct tm_trace *trace, const struct tm_stream_opts *opts,
                  struct tm_stream **ret, struct tm_error *err);
/* Cancels what is on the pool, a sink's own jobs too: close it before freeing what they use. */
void tm_stream_close(struct tm_stream *stream);

/* A sink may submit jobs of its own. */
struct tm_pool *tm_stream_pool(const struct tm_stream *stream);
/* These two are complete after the last batch. The second needs TM_WANT_HISTORY. */
const struct tm_losses *tm_stream_losses(const struct tm_stream *stream);
const struct tm_tasks *tm_stream_tasks(const struct tm_stream *stream);

#endif
