/* For a sink whose output is the bytes of each batch, one after another. */
#ifndef TM_SINK_BATCHES_H
#define TM_SINK_BATCHES_H

#include "base/output.h"
#include "stream/stream.h"

/* The slot is set up here: it is a struct tm_buf, in which `work` leaves the batch's bytes. */
int tm_write_batches(const struct tm_trace *trace, const struct tm_stream_opts *opts,
                     struct tm_output *output, struct tm_error *err);

#endif
