/* The folder of a conversion: what its files are called, and the meta.json that lists them. */
#ifndef TM_SINK_META_H
#define TM_SINK_META_H

#include "sink/files.h"
#include "sink/info.h"

/* An event's name comes from the trace, so whatever could make it a path is escaped. */
const char *tm_meta_file_name(const struct tm_event_type *event, const char *suffix,
                              struct tm_arena *arena);
/*
 * Add meta.json and commit the folder. Files that an earlier conversion left there, and that were
 * not replaced, are removed. @files is by event.
 */
int tm_meta_commit(const struct tm_fileset *set, const struct tm_stream *stream,
                   const struct tm_tally *tally, const struct tm_table_file *files,
                   struct tm_output *output, struct tm_error *err);

#endif
