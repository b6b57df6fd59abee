/* Finding where to start in a lane, so that what comes before a time is not read. */
#ifndef TM_STREAM_SEEK_H
#define TM_STREAM_SEEK_H

#include "stream/names.h"

/*
 * The number of a block such that no earlier one is needed for the records from @start on; nor,
 * unless @names is NULL, for their tasks' names. Any threads may seek at once.
 */
int tm_seek(const struct tm_fileset *set, uint32_t lane, int64_t start,
            const struct tm_names *names, struct tm_block *scratch, struct tm_loader *loader,
            uint64_t *ret, struct tm_error *err);

#endif
