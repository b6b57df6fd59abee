/* Parquet's encodings of integers. Each appends to @out, where a failure shows. */
#ifndef TM_SINK_PARQUET_PACK_H
#define TM_SINK_PARQUET_PACK_H

#include "base/buf.h"

/* One run of the RLE and bit-packing hybrid, for values of @width bits. */
void tm_pack_run(struct tm_buf *out, uint16_t value, size_t count, unsigned width);
/* The hybrid, for a @width of 1, 2, 4, 8 or 16. */
void tm_pack_hybrid(struct tm_buf *out, const uint16_t *values, size_t count, unsigned width);
/* DELTA_BINARY_PACKED, for at least one value. With @narrow, only their low 32 bits count. */
void tm_pack_deltas(struct tm_buf *out, const uint64_t *values, size_t count, bool narrow);

#endif
