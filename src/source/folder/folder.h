/*
 * The source for a copy of tracefs: events/header_page, the events' `format` files and
 * per_cpu/cpuN/trace_pipe_raw, with whatever else of it was copied. Our recorder's spool is one.
 */
#ifndef TM_SOURCE_FOLDER_FOLDER_H
#define TM_SOURCE_FOLDER_FOLDER_H

#include "stream/source.h"

/* What a spool has besides: a folder for each event would take longer than a short recording. */
#define TM_SPOOL_FORMATS "event_formats" /* a system and a format in turn, each with its NUL */
#define TM_SPOOL_NOTES "notes"           /* as in a catalog */
#define TM_SPOOL_STATS "cpu_stats"
#define TM_SPOOL_UNAME "uname"
#define TM_SPOOL_DATE "date_offset" /* nanoseconds to add to every time */

bool tm_is_folder(const char *path);
/* It holds all that it needs open, so the folder may then be removed. */
int tm_folder_open(const char *path, bool salvage, struct tm_source **ret, struct tm_error *err);

#endif
