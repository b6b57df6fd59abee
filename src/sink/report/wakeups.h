/* -w: the time from a task's wake-up to the switch that runs it. Zeroed is ready. */
#ifndef TM_SINK_REPORT_WAKEUPS_H
#define TM_SINK_REPORT_WAKEUPS_H

#include "sink/report/style.h"

struct rp_latencies {
	uint64_t count, total, max, min;
	int64_t max_ts, min_ts;
};

struct rp_wakeups {
	struct tm_map places; /* in `waiting`, by task */
	struct tm_buf waiting;
	uint64_t gaps; /* so far; the caller counts them, and nothing is paired across one */
	struct rp_latencies all, real_time;
};

/* For a line whose style has `times_wakeups`. */
int tm_rp_time_wakeup(struct rp_wakeups *wakeups, const struct rp_style *style,
                      struct rp_line *line, struct tm_error *err);
void tm_rp_print_wakeups(const struct rp_wakeups *wakeups, struct tm_buf *out);
void tm_rp_wakeups_free(struct rp_wakeups *wakeups);

#endif
