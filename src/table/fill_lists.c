/* Columns of lists: arrays, masks and stacks. */
#include "table/tile.h"

static void add_cpus(struct fill *fill, const struct tm_field *field, struct tm_span mask)
{
	for (size_t at = 0; at < mask.len; at += field->width) {
		for (uint64_t word = tm_load(mask.ptr + at, field->width, false, field->big_endian); word;
		     word &= word - 1) {
			void *out = tm_buf_extend(&fill->data.values, fill->width);

			if (out)
				put(out, 0, 8 * at + (unsigned)__builtin_ctzll(word), fill->width);
		}
	}
}

static void add_bits(struct fill *fill, const struct tm_field *field, struct tm_span mask)
{
	uint8_t *out = tm_buf_extend(&fill->data.values, 8 * mask.len);

	for (size_t at = 0; out && at < mask.len; at += field->width) {
		uint64_t word = tm_load(mask.ptr + at, field->width, false, field->big_endian);

		for (unsigned bit = 0; bit < 8U * field->width; bit++)
			*out++ = word >> bit & 1;
	}
}

static void add_items(struct fill *fill, const struct tm_field *field, struct tm_span items)
{
	size_t count = items.len >> __builtin_ctz(field->width);
	void *out = tm_buf_extend(&fill->data.values, count * fill->width);

	if (out && field->width == fill->width &&
	    (field->width == 1 || field->big_endian == TM_HOST_BIG_ENDIAN)) {
		memcpy(out, items.ptr, items.len);
		return;
	}
	for (size_t i = 0; out && i < count; i++)
		put(out, i,
		    tm_load(items.ptr + i * field->width, field->width, field->is_signed,
		            field->big_endian),
		    fill->width);
}

/* Arrays such as addresses and system call arguments, which need no look at each element. */
static bool fill_fixed_list(struct fill *fill, const struct tm_field *field)
{
	if (!field || field->kind != TM_FIELD_ARRAY || field->place != TM_PLACE_FIXED ||
	    field->big_endian != TM_HOST_BIG_ENDIAN)
		return false;
	size_t count = fill->tile->count, size = field->size, items = size / fill->width;
	uint64_t end = fill->data.values.len / fill->width;
	uint64_t *ends = tm_buf_extend(&fill->data.offsets, count * sizeof(*ends));
	char *out = tm_buf_extend(&fill->data.values, count * size);

	for (size_t i = 0; ends && out && i < count; i++) {
		memcpy(out + i * size, fill->tile->payloads[i] + field->offset, size);
		ends[i] = end += items;
	}
	return true;
}

void tm_fill_list(struct fill *fill)
{
	if (fill_fixed_list(fill, regular_field(fill)))
		return;
	for (size_t i = 0; i < fill->tile->count; i++) {
		struct tm_span items;
		const struct tm_field *field = find_field(fill, i, &items);

		if (!items.ptr)
			set_null(fill, i);
		else if (field->kind == TM_FIELD_CPUMASK)
			(fill->traits & TM_BOOLEAN ? add_bits : add_cpus)(fill, field, items);
		else
			add_items(fill, field, items);
		add_offset(fill, fill->data.values.len >> __builtin_ctz(fill->width));
	}
}
