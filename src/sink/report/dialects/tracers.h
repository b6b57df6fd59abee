/* The records of the tracers that trace-cmd and the kernel print nearly alike. */
#ifndef TM_SINK_REPORT_DIALECTS_TRACERS_H
#define TM_SINK_REPORT_DIALECTS_TRACERS_H

#include "sink/report/style.h"

#define RP_CALL_FIELDS "func depth"
#define RP_RETURN_FIELDS "func depth calltime rettime"
#define RP_REPEATS_FIELDS "ip parent_ip count top_delta_ts bottom_delta_ts"

/* A dialect's `print` for both RP_CALL and RP_RETURN. */
void tm_rp_print_graph(const struct rp_style *style, const struct rp_line *line,
                       struct tm_buf *out);
/* The column of a call's duration as the kernel has it, without the bar that ends it. */
char *tm_rp_put_duration(char *out, const struct rp_report *report, uint64_t ns);
/* Another `print`: each byte of the first field in hex, with a space before it. */
void tm_rp_print_bytes(const struct rp_style *style, const struct rp_line *line,
                       struct tm_buf *out);
/* For RP_REPEATS_FIELDS: the time of the last call. */
void tm_rp_add_last_repeat(const struct rp_style *style, const struct tm_record *record,
                           struct tm_buf *out);

#endif
