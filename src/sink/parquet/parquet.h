/* Parquet files, with a row group for each table that the collector gives. */
#ifndef TM_SINK_PARQUET_PARQUET_H
#define TM_SINK_PARQUET_PARQUET_H

#include "sink/files.h"

struct tm_parquet_codec {
	const char *name;
	enum tm_codec codec;
	int number; /* in the footer */
};

/* The footer's pairs of key and value. */
struct tm_parquet_keys {
	struct tm_buf items;
	size_t count;
};

/* Only `codec` is required. */
struct tm_parquet_opts {
	const struct tm_parquet_codec *codec;
	bool declares_order; /* of each row group whose first column, a uint64, never falls */
	void (*describe)(void *context, uint32_t event, struct tm_parquet_keys *keys);
	void *context;
};

/* A key has no value if the pointer of @value is NULL. */
void tm_parquet_add_key(struct tm_parquet_keys *keys, const char *key, struct tm_span value);
/* NULL is the default, zstd. */
int tm_parquet_codec(const char *name, const struct tm_parquet_codec **ret, struct tm_error *err);
/* @opts must outlive the result. */
struct tm_table_format tm_parquet_format(const struct tm_parquet_opts *opts);

#endif
