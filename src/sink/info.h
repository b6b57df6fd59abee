/* Counting what a stream holds, for `info` and for the meta.json of a conversion. */
#ifndef TM_SINK_INFO_H
#define TM_SINK_INFO_H

#include "stream/stream.h"
#include "tracemill/info.h"

struct tm_tally;

int tm_tally_create(const struct tm_fileset *set, struct tm_tally **ret, struct tm_error *err);
void tm_tally_destroy(struct tm_tally *tally);
/* For a batch without gaps. @tally is a struct tm_tally; different workers may add at once. */
void tm_tally_add(void *tally, const struct tm_batch *batch, unsigned worker);
/* Once the stream has ended. */
int tm_tally_info(const struct tm_tally *tally, const struct tm_losses *losses,
                  struct tm_info **ret, struct tm_error *err);

#endif
