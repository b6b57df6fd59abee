/* Parquet files, with a row group for each table that the collector gives. */
#ifndef TM_SINK_PARQUET_PARQUET_H
#define TM_SINK_PARQUET_PARQUET_H

#include "sink/files.h"

struct tm_parquet_codec {
	const char *name;
	enum tm_codec codec;
	int number; /* in the footer */
};

/* NULL is the default, zstd. */
int tm_parquet_codec(const char *name, const struct tm_parquet_codec **ret, struct tm_error *err);
struct tm_table_format tm_parquet_format(const struct tm_parquet_codec *codec);

#endif
