/* Writes a trace.dat from its description and the pages of its CPUs, front to back. */
#ifndef TM_SINK_DAT_CONTAINER_H
#define TM_SINK_DAT_CONTAINER_H

#include "sink/dat/store.h"
#include "stream/source.h"

/* Check a choice of version and compression, either of which may be left open. */
int tm_dat_choose_layout(unsigned *version, const char *compression, bool *compress,
                         struct tm_error *err);
/* Only its owner may read it, as it holds the kernel's addresses. A terminal is refused. */
int tm_dat_open_output(struct tm_output *output, const char *path, bool force,
                       struct tm_progress *progress, struct tm_error *err);
/*
 * @source gives all but the records: its first buffer is the top one, and its lanes are those of
 * the finished @store. Of its clock, only the date's offset is kept.
 */
int tm_dat_write(const struct tm_source *source, unsigned version, struct tm_dat_store *store,
                 struct tm_output *output, struct tm_error *err);

#endif
