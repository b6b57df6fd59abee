/* The values of one column chunk: which encoding suits them, their bytes, and their bounds. */
#ifndef TM_SINK_PARQUET_VALUES_H
#define TM_SINK_PARQUET_VALUES_H

#include "table/table.h"

/* Parquet's numbers for them. */
enum tm_encoding {
	TM_ENCODING_PLAIN = 0,
	TM_ENCODING_RLE = 3,
	TM_ENCODING_DELTA = 5,
	TM_ENCODING_DICTIONARY = 8,
};

/* Longer strings are not worth a place in the footer. */
#define TM_MAX_BOUND 128

struct tm_bounds {
	bool known;
	uint8_t min_len, max_len;
	uint8_t min[TM_MAX_BOUND], max[TM_MAX_BOUND];
};

/* One for each thread. Zeroed is ready. */
struct tm_value_encoder {
	/* The results. The dictionary is PLAIN, and has entries only for TM_ENCODING_DICTIONARY. */
	enum tm_encoding encoding;
	struct tm_buf dictionary;
	size_t entries;
	struct tm_bounds bounds;

	struct tm_buf dense, wide, indices, slots, distinct;
};

/* Append the values that are not null to @page, where a failure shows. */
void tm_encode_values(struct tm_value_encoder *encoder, const struct tm_column *column,
                      struct tm_buf *page);
void tm_value_encoder_free(struct tm_value_encoder *encoder);

/* The size of Parquet's INT32 or INT64 that holds an integer type. */
static inline unsigned tm_physical_width(enum tm_type type)
{
	return TM_MAX(tm_type_width(type), 4);
}

#endif
