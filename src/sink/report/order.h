/* The pass that goes through all records in order, and makes lines of them. */
#ifndef TM_SINK_REPORT_ORDER_H
#define TM_SINK_REPORT_ORDER_H

#include "sink/report/calls.h"
#include "sink/report/filters.h"
#include "sink/report/tasks.h"
#include "sink/report/wakeups.h"

/* Lines that are ready to print. Zeroed is empty. */
struct rp_page {
	struct tm_buf lines;  /* struct rp_line */
	struct tm_buf copies; /* the records of those that were held back from earlier batches */
	int64_t previous;     /* for tm_rp_print_lines() */
};

/* Zeroed, it can be freed. */
struct rp_order {
	struct rp_report *report;
	struct rp_filters filters;
	struct rp_tasks tasks;
	struct rp_calls calls;
	struct rp_wakeups wakeups;
	/* By scope: 1 + the place of the line whose call the next record may end; or 0. */
	uint32_t *open_calls;
	size_t open_count;
	/* The lines from the first open call on. They are what is left after the last batch. */
	struct rp_page held;
	uint32_t gap_lane; /* 1 + that of the record before, if it was a gap; or 0 */
	bool hides_lanes;  /* the batches have lanes that the report's trace does not select */
};

int tm_rp_order_init(struct rp_order *order, struct rp_report *report, struct tm_error *err);
/* Replace the content of @page. It is valid for as long as the batch. */
int tm_rp_order(struct rp_order *order, const struct tm_batch *batch, struct rp_page *page,
                struct tm_error *err);
void tm_rp_order_free(struct rp_order *order);

static inline size_t rp_page_size(const struct rp_page *page)
{
	return TM_BUF_COUNT(&page->lines, struct rp_line);
}

static inline void rp_page_free(struct rp_page *page)
{
	tm_buf_free(&page->lines);
	tm_buf_free(&page->copies);
}

#endif
