/*
 * Loads the blocks of all lanes ahead of time, on the pool, and cuts them into windows. Where the
 * cuts fall depends on the trace alone, never on the number of threads.
 */
#ifndef TM_STREAM_FEED_H
#define TM_STREAM_FEED_H

#include "base/pool.h"
#include "stream/losses.h"
#include "stream/names.h"

struct tm_feed;

struct tm_feed_opts {
	const struct tm_trace *trace;
	struct tm_pool *pool;
	struct tm_losses *losses;     /* filled as it goes */
	const struct tm_names *names; /* if set, start early enough for them to be right */
	bool from_the_top;            /* read every lane from its start, whatever is selected */
};

int tm_feed_create(const struct tm_feed_opts *opts, struct tm_feed **ret, struct tm_error *err);
/* No job of its may be running: cancel the pool first. */
void tm_feed_destroy(struct tm_feed *feed);

/* Fill a released window, perhaps with nothing. It may hold records that are not selected. */
int tm_feed_next(struct tm_feed *feed, struct tm_window *window, struct tm_progress *progress,
                 struct tm_error *err);
bool tm_feed_at_end(const struct tm_feed *feed);
/* Windows are released in the order in which they were filled. */
void tm_feed_release(struct tm_feed *feed, struct tm_window *window);
/* In blocks. */
void tm_feed_progress(const struct tm_feed *feed, uint64_t *done, uint64_t *total);

#endif
