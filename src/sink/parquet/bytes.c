#include "sink/parquet/bytes.h"

#include "base/bytes.h"

void tm_encode_booleans(const struct tm_column *column, struct tm_buf *page)
{
	const uint8_t *values = column->values, *valid = column->is_list ? NULL : column->valid;
	uint8_t *out = tm_buf_fill(page, 0, (column->value_count + 7) / 8);
	size_t count = 0;

	if (!out)
		return;
	for (size_t i = 0; i < column->value_count; i++) {
		out[count / 8] |= (values[i] != 0) << count % 8;
		count += !valid || valid[i];
	}
	tm_buf_commit(page, out + (count + 7) / 8);
}

void tm_encode_binary(const struct tm_column *column, struct tm_buf *page)
{
	char *out = tm_buf_reserve(page, 4 * column->rows + column->value_count);

	if (!out)
		return;
	for (size_t row = 0; row < column->rows; row++) {
		size_t len = (size_t)(column->offsets[row + 1] - column->offsets[row]);

		if (column->valid && !column->valid[row])
			continue;
		tm_store(out, len, 4, false);
		out = mempcpy(out + 4, (const char *)column->values + column->offsets[row], len);
	}
	tm_buf_commit(page, out);
}
