/*
 * Gathers the pieces of a stream into tables, and gives each out when it is full or the stream has
 * ended. An event's tables come in order, and where they are cut does not depend on the threads.
 */
#ifndef TM_TABLE_COLLECT_H
#define TM_TABLE_COLLECT_H

#include "table/decode.h"

/* The limits of whatever streams: near the row groups that Parquet's readers like best. */
#define TM_BATCH_ROWS 131072
#define TM_BATCH_BUDGET TM_MIB(40)

struct tm_collect_opts {
	struct tm_plan_opts plan;
	size_t max_rows; /* in one table; 0 for no limit */
	size_t budget;   /* bytes in all unfinished tables, past which the largest goes; likewise */
	bool prompt;     /* give out every table before the stream pauses */
	/* Sees each batch on the thread that decodes it. May be NULL. */
	void (*observe)(void *context, const struct tm_batch *batch, unsigned worker);
	/* The stream's hook of that name, or NULL. */
	int (*order)(void *context, const struct tm_batch *batch, struct tm_error *err);
	void *context;
};

struct tm_collector;

int tm_collector_open(const struct tm_trace *trace, const struct tm_collect_opts *opts,
                      struct tm_collector **ret, struct tm_error *err);
/* *@ret is the caller's, and has rows; NULL after the last. A failure is final. */
int tm_collector_next(struct tm_collector *collector, struct tm_table **ret, struct tm_error *err);
/* What the table of an event looks like without rows. */
int tm_collector_empty(struct tm_collector *collector, uint32_t event, struct tm_table **ret,
                       struct tm_error *err);
struct tm_stream *tm_collector_stream(const struct tm_collector *collector);
void tm_collector_close(struct tm_collector *collector);

#endif
