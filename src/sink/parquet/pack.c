#include "sink/parquet/pack.h"

#include "base/bytes.h"
#include "sink/parquet/thrift.h"

/* Shorter runs are left to the compressor, whose matches they would only break up. */
#define MIN_RUN 256
#define GROUP 8

#define DELTA_BLOCK 128
#define MINIBLOCK 32

void tm_pack_run(struct tm_buf *out, uint16_t value, size_t count, unsigned width)
{
	uint8_t bytes[2] = {(uint8_t)value, (uint8_t)(value >> 8)};

	tm_buf_add_varint(out, (uint64_t)count << 1);
	tm_buf_add(out, bytes, (width + 7) / 8);
}

TM_SPECIALIZE void pack_groups_of(uint8_t *restrict out, const uint16_t *restrict values,
                                  size_t groups, unsigned width)
{
	if (width == 16) {
		for (size_t i = 0; i < groups * GROUP; i++)
			tm_store(out + 2 * i, values[i], 2, false);
		return;
	}
	for (size_t i = 0; i < groups * width; i++) {
		unsigned byte = 0;

		for (unsigned j = 0; j < 8 / width; j++)
			byte |= (unsigned)values[i * (8 / width) + j] << j * width;
		out[i] = (uint8_t)byte;
	}
}

static void pack_groups(struct tm_buf *buf, const uint16_t *values, size_t groups, unsigned width)
{
	uint8_t *out = tm_buf_extend(buf, groups * width);

	if (!out)
		return;
	if (width == 16)
		pack_groups_of(out, values, groups, 16);
	else if (width == 8)
		pack_groups_of(out, values, groups, 8);
	else if (width == 4)
		pack_groups_of(out, values, groups, 4);
	else if (width == 2)
		pack_groups_of(out, values, groups, 2);
	else
		pack_groups_of(out, values, groups, 1);
}

/* Only the very last of these may end inside a group. */
static void pack_literals(struct tm_buf *out, const uint16_t *values, size_t count, unsigned width)
{
	uint16_t last[GROUP] = {0};

	if (!count)
		return;
	tm_buf_add_varint(out, (uint64_t)(count + GROUP - 1) / GROUP << 1 | 1);
	pack_groups(out, values, count / GROUP, width);
	if (count % GROUP) {
		memcpy(last, values + count - count % GROUP, count % GROUP * sizeof(*values));
		pack_groups(out, last, 1, width);
	}
}

static bool is_run(const uint16_t *values, uint16_t value)
{
	return values[0] == value && values[MIN_RUN - 1] == value &&
	       !memcmp(values, values + 1, (MIN_RUN - 1) * sizeof(*values));
}

void tm_pack_hybrid(struct tm_buf *out, const uint16_t *values, size_t count, unsigned width)
{
	size_t written = 0;

	for (size_t at = 0; at + MIN_RUN <= count;) {
		size_t start = at;

		while (at + MIN_RUN <= count && is_run(values + at, values[start]))
			at += MIN_RUN;
		if (at == start) {
			at += MIN_RUN;
			continue;
		}
		pack_literals(out, values + written, start - written, width);
		tm_pack_run(out, values[start], at - start, width);
		written = at;
	}
	pack_literals(out, values + written, count - written, width);
}

/* Writes up to eight bytes past the end that it returns. */
static uint8_t *pack_miniblock(uint8_t *out, const uint64_t *values, unsigned width)
{
	uint64_t bits = 0;
	unsigned used = 0;

	if (width > 56) {
		for (size_t i = 0; i < MINIBLOCK; i++)
			tm_store(out + 8 * i, values[i], 8, false);
		return out + 8 * (size_t)MINIBLOCK;
	}
	/* Two at a time where they fit, which halves the chain of dependent shifts. */
	for (size_t i = 0, step = width <= 28 ? 2 : 1; i < MINIBLOCK; i += step) {
		bits |= (step == 2 ? values[i] | values[i + 1] << width : values[i]) << used;
		used += (unsigned)step * width;
		tm_store(out, bits, 8, false);
		out += used / 8;
		bits >>= used & ~7U;
		used %= 8;
	}
	return out;
}

/* The differences of the @count values from each one before them. */
static uint8_t *pack_block(uint8_t *out, const uint64_t *values, size_t count, bool narrow)
{
	uint64_t deltas[DELTA_BLOCK];
	int64_t least = INT64_MAX;

	for (size_t i = 0; i < count; i++) {
		uint64_t delta = values[i] - values[(ptrdiff_t)i - 1];

		deltas[i] = narrow ? (uint64_t)(int32_t)delta : delta;
		least = TM_MIN(least, (int64_t)deltas[i]);
	}
	for (size_t i = count; i < DELTA_BLOCK; i++)
		deltas[i] = (uint64_t)least;
	uint8_t *widths = tm_put_varint(out, tm_zigzag(least));

	out = widths + DELTA_BLOCK / MINIBLOCK;
	for (uint64_t *mini = deltas; mini < deltas + DELTA_BLOCK; mini += MINIBLOCK) {
		uint64_t any = 0;

		for (size_t i = 0; i < MINIBLOCK; i++)
			any |= mini[i] -= (uint64_t)least;
		unsigned width = tm_bit_width(any) > 56 ? 64 : tm_bit_width(any);

		*widths++ = (uint8_t)width;
		out = pack_miniblock(out, mini, width);
	}
	return out;
}

void tm_pack_deltas(struct tm_buf *out, const uint64_t *values, size_t count, bool narrow)
{
	tm_buf_add_varint(out, DELTA_BLOCK);
	tm_buf_add_varint(out, DELTA_BLOCK / MINIBLOCK);
	tm_buf_add_varint(out, count);
	tm_buf_add_varint(out, tm_zigzag(narrow ? (int32_t)values[0] : (int64_t)values[0]));
	for (size_t at = 1; at < count; at += DELTA_BLOCK) {
		uint8_t *p = tm_buf_reserve(out, 32 + DELTA_BLOCK * sizeof(*values));

		if (!p)
			return;
		tm_buf_commit(out, pack_block(p, values + at, TM_MIN(count - at, DELTA_BLOCK), narrow));
	}
}
