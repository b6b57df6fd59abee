/* Which records get a line: -F, -v, --pid, --comm, -I and -S. Records must come in order. */
#ifndef TM_SINK_REPORT_FILTERS_H
#define TM_SINK_REPORT_FILTERS_H

#include "sink/report/report.h"
#include "stream/stream.h"

/* Zeroed, it can be freed. */
struct rp_filters {
	const struct rp_report *report;
	bool any;         /* if not, every record passes */
	bool needs_names; /* the batches must have them */
	struct rp_file_filters *files;
	struct rp_verdict *formats;
	bool *last_passed; /* by lane */
	struct tm_arena arena;
};

int tm_rp_filters_init(struct rp_filters *filters, const struct rp_report *report,
                       struct tm_error *err);
/* @record is no gap. */
bool tm_rp_passes(struct rp_filters *filters, const struct tm_batch *batch,
                  const struct tm_record *record);
void tm_rp_filters_free(struct rp_filters *filters);

#endif
