/* Writing Thrift's compact protocol, in which Parquet keeps its headers and its footer. */
#ifndef TM_SINK_PARQUET_THRIFT_H
#define TM_SINK_PARQUET_THRIFT_H

#include "base/buf.h"

enum tm_thrift_type {
	TM_THRIFT_TRUE = 1,
	TM_THRIFT_FALSE,
	TM_THRIFT_BYTE,
	TM_THRIFT_I32 = 5,
	TM_THRIFT_I64,
	TM_THRIFT_BINARY = 8,
	TM_THRIFT_LIST,
	TM_THRIFT_STRUCT = 12,
};

/* In a list, where values have no field id. */
#define TM_THRIFT_ITEM 0

/* Set `out`, and zero the rest. The fields of a struct must come in rising order, at most 15 apart.
 */
struct tm_thrift {
	struct tm_buf *out;
	unsigned depth;
	unsigned last_id[8];
};

static inline uint64_t tm_zigzag(int64_t value)
{
	return (uint64_t)value << 1 ^ (value < 0 ? UINT64_MAX : 0);
}

/* At most 10 bytes. */
static inline uint8_t *tm_put_varint(uint8_t *out, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		*out++ = (uint8_t)(value | 0x80);
	*out = (uint8_t)value;
	return out + 1;
}

static inline void tm_buf_add_varint(struct tm_buf *buf, uint64_t value)
{
	uint8_t *out = tm_buf_reserve(buf, 10);

	if (out)
		tm_buf_commit(buf, tm_put_varint(out, value));
}

static inline void tm_thrift_field(struct tm_thrift *t, unsigned id, enum tm_thrift_type type)
{
	if (id == TM_THRIFT_ITEM)
		return;
	tm_buf_add_char(t->out, (char)((id - t->last_id[t->depth]) << 4 | type));
	t->last_id[t->depth] = id;
}

static inline void tm_thrift_i32(struct tm_thrift *t, unsigned id, int64_t value)
{
	tm_thrift_field(t, id, TM_THRIFT_I32);
	tm_buf_add_varint(t->out, tm_zigzag(value));
}

static inline void tm_thrift_i64(struct tm_thrift *t, unsigned id, int64_t value)
{
	tm_thrift_field(t, id, TM_THRIFT_I64);
	tm_buf_add_varint(t->out, tm_zigzag(value));
}

static inline void tm_thrift_binary(struct tm_thrift *t, unsigned id, const void *bytes, size_t len)
{
	tm_thrift_field(t, id, TM_THRIFT_BINARY);
	tm_buf_add_varint(t->out, len);
	tm_buf_add(t->out, bytes, len);
}

static inline void tm_thrift_string(struct tm_thrift *t, unsigned id, const char *text)
{
	tm_thrift_binary(t, id, text, strlen(text));
}

/* @count items follow. */
static inline void tm_thrift_list(struct tm_thrift *t, unsigned id, enum tm_thrift_type type,
                                  uint64_t count)
{
	tm_thrift_field(t, id, TM_THRIFT_LIST);
	tm_buf_add_char(t->out, (char)(TM_MIN(count, 15) << 4 | type));
	if (count >= 15)
		tm_buf_add_varint(t->out, count);
}

static inline void tm_thrift_begin(struct tm_thrift *t, unsigned id)
{
	tm_thrift_field(t, id, TM_THRIFT_STRUCT);
	t->last_id[++t->depth] = 0;
}

static inline void tm_thrift_end(struct tm_thrift *t)
{
	tm_buf_add_char(t->out, 0);
	t->depth--;
}

#endif
