/* The tables that are about a trace rather than of its events. */
#ifndef TM_TABLE_FACTS_H
#define TM_TABLE_FACTS_H

#include "stream/stream.h"
#include "table/table.h"

/* Both take a stream that has ended; the second, one with TM_WANT_HISTORY. */
int tm_losses_table(const struct tm_fileset *set, const struct tm_stream *stream,
                    struct tm_table **ret, struct tm_error *err);
int tm_tasks_table(const struct tm_fileset *set, const struct tm_stream *stream,
                   struct tm_table **ret, struct tm_error *err);

#endif
