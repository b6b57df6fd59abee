#include "sink/report/wakeups.h"

#include <inttypes.h>

#include "sink/report/tasks.h"

#define LOWEST_REAL_TIME_PRIO 99

struct wait {
	int64_t since;
	uint64_t gaps;
	bool is_open;
};

/* NULL if memory ran out. */
static struct wait *wait_of(struct rp_wakeups *wakeups, uint64_t key)
{
	uint32_t count = (uint32_t)TM_BUF_COUNT(&wakeups->waiting, struct wait);
	uint32_t place = tm_map_get(&wakeups->places, key, count);

	if (place < count)
		return (struct wait *)wakeups->waiting.data + place;
	tm_map_set(&wakeups->places, key, place);
	return wakeups->places.failed ? NULL : tm_buf_fill(&wakeups->waiting, 0, sizeof(struct wait));
}

static void count_latency(struct rp_latencies *sum, uint64_t latency, int64_t ts)
{
	if (!sum->count || latency > sum->max) {
		sum->max = latency;
		sum->max_ts = ts;
	}
	if (!sum->count || latency < sum->min) {
		sum->min = latency;
		sum->min_ts = ts;
	}
	sum->count++;
	sum->total += latency;
}

int tm_rp_time_wakeup(struct rp_wakeups *wakeups, const struct rp_style *style,
                      struct rp_line *line, struct tm_error *err)
{
	const struct tm_record *record = line->record;
	int32_t pid = (int32_t)rp_int_or(style->woken ? style->woken : style->next_pid, record, -1);

	if (pid < 0 || !rp_int_or(style->success, record, true))
		return 0;
	struct wait *wait =
	    wait_of(wakeups, rp_task_key(style->report->lanes[record->lane].source, pid));

	if (!wait)
		return tm_fail_memory(err);
	if (style->next_pid && wait->is_open && wait->gaps == wakeups->gaps &&
	    record->ts >= wait->since) {
		line->flags |= RP_WOKEN;
		line->value = (uint64_t)record->ts - (uint64_t)wait->since;
		count_latency(&wakeups->all, line->value, record->ts);
		if (rp_int_or(style->next_prio, record, INT64_MAX) <= LOWEST_REAL_TIME_PRIO)
			count_latency(&wakeups->real_time, line->value, record->ts);
	}
	*wait = (struct wait){record->ts, wakeups->gaps, style->woken != NULL};
	return 0;
}

static void add_latency(struct tm_buf *out, const char *what, uint64_t latency)
{
	tm_buf_printf(out, "%s: %" PRIu64 ".%03" PRIu64 " usecs", what, latency / 1000, latency % 1000);
}

static void add_extreme(struct tm_buf *out, const char *what, uint64_t latency, int64_t ts)
{
	char time[RP_TIME_ROOM];

	add_latency(out, what, latency);
	*tm_rp_put_time(time, ts, RP_MICROSECONDS) = '\0';
	tm_buf_printf(out, " at timestamp: %s\n", time + strspn(time, " "));
}

static void add_summary(struct tm_buf *out, const char *title, const struct rp_latencies *sum)
{
	if (!sum->count)
		return;
	tm_buf_add_str(out, title);
	add_latency(out, "\nAverage wakeup latency", sum->total / sum->count);
	add_extreme(out, "\nMaximum Latency", sum->max, sum->max_ts);
	add_extreme(out, "Minimum Latency", sum->min, sum->min_ts);
	tm_buf_add_char(out, '\n');
}

void tm_rp_print_wakeups(const struct rp_wakeups *wakeups, struct tm_buf *out)
{
	add_summary(out, "", &wakeups->all);
	add_summary(out, "RT task timings:\n", &wakeups->real_time);
}

void tm_rp_wakeups_free(struct rp_wakeups *wakeups)
{
	tm_map_free(&wakeups->places);
	tm_buf_free(&wakeups->waiting);
}
