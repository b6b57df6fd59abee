/* The columns of bytes that Parquet stores as something else. */
#ifndef TM_SINK_PARQUET_BYTES_H
#define TM_SINK_PARQUET_BYTES_H

#include "table/table.h"

/* Append the values of a TM_BOOLEAN or a TM_BINARY column that are not null, as PLAIN. */
void tm_encode_booleans(const struct tm_column *column, struct tm_buf *page);
void tm_encode_binary(const struct tm_column *column, struct tm_buf *page);

#endif
