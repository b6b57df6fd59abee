/*
 * The filters of a selection; docs/filters.md has their language. A trace keeps only their text,
 * because the fields that they may name depend on the events that are selected in the end.
 */
#ifndef TM_STREAM_FILTER_H
#define TM_STREAM_FILTER_H

#include "stream/trace.h"

struct tm_filter;

/* Check the syntax of the selection's filters, keep them, and deselect events that none names. */
int tm_filter_narrow(struct tm_trace *trace, const struct tm_selection *selection,
                     struct tm_error *err);

/* All filters of @trace, which must outlive the result; NULL if it has none. */
int tm_filter_create(const struct tm_trace *trace, struct tm_filter **ret, struct tm_error *err);
void tm_filter_destroy(struct tm_filter *filter);

/* False if no record of this format can pass. */
bool tm_filter_may_pass(const struct tm_filter *filter, uint32_t format);
/* False if the format alone decides. */
bool tm_filter_reads_records(const struct tm_filter *filter);
bool tm_filter_reads_comm(const struct tm_filter *filter);
/* @record is no gap. @comm is its task's name with a NUL after it, if read. Any thread may ask. */
bool tm_filter_passes(const struct tm_filter *filter, const struct tm_record *record,
                      struct tm_span comm);

#endif
