/*
 * Structured lines, "NAME: a=1 b=x", as events of their own: trace_printk@NAME for those that
 * bprint and bputs carry, and marker@NAME for those of print.
 *
 * They cost nothing until a selection names one. The trace then moves to a file set that also has
 * a format for each shape of line, with types that hold every value in the trace. While such an
 * event is selected, the stream gives its lines as its records, in place of the carrier's.
 */
#ifndef TM_STREAM_LINES_H
#define TM_STREAM_LINES_H

#include "stream/trace.h"

/*
 * Give @trace those events, none of them selected, unless it has them. The first call for a file
 * set reads all of it. With @as_trace_dump it reads nothing, and takes only the formats of bprint
 * that trace-dump takes.
 */
int tm_lines_attach(struct tm_trace *trace, bool as_trace_dump, struct tm_error *err);
/* Select those of them that are set in @named, as far as their carrier is selected. */
void tm_lines_select(struct tm_trace *trace, const bool *named);
/* Turn the selected lines in a loaded block into records. Any threads may do so at once. */
int tm_lines_rewrite(const struct tm_trace *trace, struct tm_block *block, struct tm_error *err);
/* For an output that needs the kernel's own records: fails if any of them is selected. */
int tm_lines_refuse(const struct tm_trace *trace, struct tm_error *err);
/* The event whose records hold the lines of @event; TM_NO_EVENT for an ordinary one. */
uint32_t tm_lines_carrier(const struct tm_fileset *set, uint32_t event);
/* For the file set that owns them. */
void tm_lines_destroy(struct tm_lines *lines);

#endif
