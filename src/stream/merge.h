/* Puts the selected records of a window in order. */
#ifndef TM_STREAM_MERGE_H
#define TM_STREAM_MERGE_H

#include "stream/match.h"
#include "stream/window.h"

/* What a thread keeps from one window to the next. Zeroed is ready. */
struct tm_merger {
	struct tm_buf keys, runs, heads;
};

struct tm_merge_opts {
	const struct tm_matcher *matcher;
	bool unordered;                /* leave them lane after lane */
	const uint64_t *const *places; /* as in struct tm_stream_opts */
};

/*
 * Replace the content of @records by pointers to them, and that of @offsets, unless it is NULL, by
 * their offsets. Ties go to the earlier lane, and a lane keeps its order even if its time steps
 * back.
 */
int tm_merge(struct tm_merger *merger, const struct tm_window *window,
             const struct tm_merge_opts *opts, struct tm_buf *records, struct tm_buf *offsets,
             struct tm_error *err);
void tm_merger_free(struct tm_merger *merger);

#endif
