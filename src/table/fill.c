#include "table/fill.h"

#include "base/span.h"
#include "base/text.h"
#include "table/prints.h"

/* Every column is filled for this many rows before the next rows, which keeps them in L1. */
#define TILE_ROWS 192

/* Added to a column's number in the memo, for keys that are not the string itself. */
#define BY_HASH (1U << 22)
#define BY_ADDRESS (1U << 23)

struct tile {
	struct tm_rows *rows;
	const struct tm_record *const *records;
	size_t first, count;
	bool regular; /* all of one format, and long enough for all its fields */
	const uint8_t *payloads[TILE_ROWS];
};

/* One column in the making. What has no known size waits in `data` until the rows are done. */
struct fill {
	struct tile *tile;
	const struct tm_column_plan *plan;
	struct tm_memo *memo;
	struct tm_buf *text;
	uint32_t index;
	unsigned width, traits;
	bool has_rejects;
	struct tm_column_data data;
};

static void put(void *values, size_t row, uint64_t value, unsigned width)
{
	tm_store((char *)values + row * width, value, width, TM_HOST_BIG_ENDIAN);
}

static void set_null(struct fill *fill, size_t row)
{
	struct tm_buf *valid = &fill->data.valid;

	if (valid->len || tm_buf_fill(valid, 1, fill->tile->rows->count))
		((uint8_t *)valid->data)[fill->tile->first + row] = 0;
}

static void add_offset(struct fill *fill, uint64_t offset)
{
	tm_buf_add(&fill->data.offsets, &offset, sizeof(offset));
}

/* In a TM_STRICT column, this byte stands for a null until the rows of the tile are done. */
#define REJECTED '\xff'

static uint32_t add_string(struct fill *fill, struct tm_span text)
{
	size_t start = fill->data.text.len;

	tm_buf_add_utf8(&fill->data.text, text.ptr, text.len);
	if (TM_UNLIKELY(fill->traits & TM_STRICT) &&
	    (!text.ptr || fill->data.text.len - start != text.len)) {
		fill->data.text.len = start;
		tm_buf_add_char(&fill->data.text, REJECTED);
		fill->has_rejects = true;
	}
	add_offset(fill, fill->data.text.len);
	return (uint32_t)TM_BUF_COUNT(&fill->data.offsets, uint64_t) - 2;
}

static uint32_t null_string(struct fill *fill, size_t row)
{
	uint32_t *code;

	set_null(fill, row);
	if (!tm_memo_find(fill->memo, fill->index, "", 0, &code))
		*code = add_string(fill, tm_span_of(""));
	return *code;
}

/* The field of all rows if they are regular, else NULL. */
static const struct tm_field *regular_field(const struct fill *fill)
{
	return fill->tile->regular ? fill->plan->fields[0] : NULL;
}

/* The field of a row, and its bytes, whose pointer is NULL if the row has no such value. */
TM_SPECIALIZE const struct tm_field *find_field(const struct fill *fill, size_t row,
                                                struct tm_span *bytes)
{
	struct tm_rows *rows = fill->tile->rows;
	const struct tm_record *record = fill->tile->records[row];
	const struct tm_field *field =
	    fill->plan->fields[fill->tile->regular ? 0 : rows->set->formats[record->format].variant];

	*bytes = field ? tm_field_items(field, record->data, record->size) : (struct tm_span){0};
	if (TM_UNLIKELY(field && !bytes->ptr))
		rows->ragged = true;
	return field;
}

TM_SPECIALIZE void gather(const struct tile *tile, uint32_t offset, char *out, unsigned width,
                          bool big_endian)
{
	const uint8_t *const *payloads = tile->payloads;

#pragma GCC unroll 4
	for (size_t i = 0, count = tile->count; i < count; i++)
		tm_store(out + i * width, tm_load(payloads[i] + offset, width, false, big_endian), width,
		         TM_HOST_BIG_ENDIAN);
}

TM_SPECIALIZE void gather_any(const struct tile *tile, const struct tm_field *field, char *out,
                              bool big_endian)
{
	if (field->width == 8)
		gather(tile, field->offset, out, 8, big_endian);
	else if (field->width == 4)
		gather(tile, field->offset, out, 4, big_endian);
	else if (field->width == 2)
		gather(tile, field->offset, out, 2, big_endian);
	else
		gather(tile, field->offset, out, 1, false);
}

static void fill_int_field(struct fill *fill, void *out)
{
	const struct tm_field *field = regular_field(fill);
	struct tm_span bytes;

	if (field && field->big_endian) {
		gather_any(fill->tile, field, out, true);
	} else if (field) {
		gather_any(fill->tile, field, out, false);
	} else {
		for (size_t i = 0; i < fill->tile->count; i++) {
			field = find_field(fill, i, &bytes);
			put(out, i, bytes.ptr ? tm_field_int(field, fill->tile->records[i]->data) : 0,
			    fill->width);
			if (!bytes.ptr)
				set_null(fill, i);
		}
	}
}

/* Strings repeat, so most rows get the code of an earlier one. @bytes may go on after a NUL. */
TM_SPECIALIZE uint32_t short_string(struct fill *fill, const char *bytes, size_t len)
{
	uint32_t *code;

	if (TM_UNLIKELY(!tm_memo_find(fill->memo, fill->index, bytes, len, &code)))
		*code = add_string(fill, (struct tm_span){bytes, strnlen(bytes, len)});
	return *code;
}

/* For a longer one the memo has only a hash, so its answer is checked. */
static uint32_t long_string(struct fill *fill, struct tm_span text)
{
	uint64_t key = tm_hash_bytes(text.ptr, text.len);
	const struct tm_column_data *data = &fill->data;
	uint32_t *code;

	if (tm_memo_find(fill->memo, fill->index | BY_HASH, &key, sizeof(key), &code) &&
	    !tm_column_data_failed(data)) {
		const uint64_t *bounds = (const uint64_t *)data->offsets.data + *code;

		if (bounds[1] - bounds[0] == text.len &&
		    !memcmp((char *)data->text.data + bounds[0], text.ptr, text.len))
			return *code;
	}
	return *code = add_string(fill, text);
}

static uint32_t any_string(struct fill *fill, struct tm_span bytes)
{
	if (bytes.len > TM_MEMO_KEY_SIZE)
		bytes.len = strnlen(bytes.ptr, bytes.len);
	return bytes.len > TM_MEMO_KEY_SIZE ? long_string(fill, bytes)
	                                    : short_string(fill, bytes.ptr, bytes.len);
}

/* An address that the printk table lacks is all that is known of the string, so it is kept. */
static uint32_t referenced_string(struct fill *fill, const struct tm_field *field, size_t row)
{
	const struct tm_record *record = fill->tile->records[row];
	uint64_t key[2] = {tm_field_int(field, record->data), record->format};
	char hex[2 + TM_INT_ROOM];
	uint32_t *code;

	if (tm_memo_find(fill->memo, fill->index | BY_ADDRESS, key, sizeof(key), &code))
		return *code;
	struct tm_span text =
	    tm_catalog_string(fill->tile->rows->set->formats[record->format].format->catalog, key[0]);

	if (!text.ptr && !(fill->traits & TM_STRICT))
		text = (struct tm_span){hex, (size_t)(tm_put_hex(stpcpy(hex, "0x"), key[0]) - hex)};
	return *code = add_string(fill, text);
}

static void fill_string_field(struct fill *fill, uint32_t *codes)
{
	const struct tm_field *field = regular_field(fill);
	const uint8_t *const *payloads = fill->tile->payloads;
	struct tm_span bytes;

	/* A task's name. */
	if (field && field->kind == TM_FIELD_STRING && field->place == TM_PLACE_FIXED &&
	    field->size == 16) {
		for (size_t i = 0, count = fill->tile->count, offset = field->offset; i < count; i++)
			codes[i] = short_string(fill, (const char *)payloads[i] + offset, 16);
		return;
	}
	for (size_t i = 0; i < fill->tile->count; i++) {
		field = find_field(fill, i, &bytes);
		if (!bytes.ptr)
			codes[i] = null_string(fill, i);
		else
			codes[i] = field->kind == TM_FIELD_STRING_REF ? referenced_string(fill, field, i)
			                                              : any_string(fill, bytes);
	}
}

static void make_rejects_null(struct fill *fill, uint32_t *codes)
{
	for (size_t i = 0; i < fill->tile->count && !tm_column_data_failed(&fill->data); i++) {
		const uint64_t *bounds = (const uint64_t *)fill->data.offsets.data + codes[i];

		if (bounds[1] > bounds[0] && ((const char *)fill->data.text.data)[bounds[0]] == REJECTED)
			codes[i] = null_string(fill, i);
	}
}

static uint32_t printed_string(struct fill *fill, size_t row)
{
	const struct tm_record *record = fill->tile->records[row];
	struct tm_span text = tm_prints_text(
	    fill->plan, &fill->tile->rows->set->formats[record->format], record, fill->text);

	fill->data.text.failed |= fill->text->failed;
	if (!text.ptr)
		return null_string(fill, row);
	return fill->plan->origin == TM_FROM_MESSAGE ? long_string(fill, text) : add_string(fill, text);
}

/* Labels follow from the field's value alone, so few have to be printed. */
static void fill_printed(struct fill *fill, uint32_t *codes)
{
	for (size_t i = 0; i < fill->tile->count; i++) {
		const struct tm_record *record = fill->tile->records[i];
		struct tm_span bytes;
		const struct tm_field *field = find_field(fill, i, &bytes);
		uint64_t key[2] = {bytes.ptr ? tm_field_int(field, record->data) : 0, record->format};
		uint32_t *code;

		if (!bytes.ptr)
			codes[i] = null_string(fill, i);
		else if (fill->plan->origin == TM_FROM_MESSAGE)
			codes[i] = printed_string(fill, i);
		else if (tm_memo_find(fill->memo, fill->index, key, sizeof(key), &code))
			codes[i] = *code;
		else
			codes[i] = *code = printed_string(fill, i);
	}
}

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

static void fill_list(struct fill *fill)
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

static struct tm_span label_of(const struct fill *fill, const struct tm_record *record)
{
	const struct tm_fileset *set = fill->tile->rows->set;

	if (fill->plan->origin == TM_FROM_COMM)
		return tm_intern_get(fill->tile->rows->batch->names, record->name);
	return tm_span_of(fill->plan->origin == TM_FROM_BUFFER
	                      ? set->lane_labels[record->lane]
	                      : set->lanes[record->lane]->source->name);
}

/* Strings that the record names by a number. */
TM_SPECIALIZE void fill_labels(struct fill *fill, uint32_t *codes, bool by_name)
{
	const struct tm_record *const *records = fill->tile->records;

	for (size_t i = 0, count = fill->tile->count; i < count; i++) {
		uint32_t key = by_name ? records[i]->name : records[i]->lane, *code;

		if (TM_UNLIKELY(!tm_memo_find(fill->memo, fill->index, &key, sizeof(key), &code)))
			*code = add_string(fill, label_of(fill, records[i]));
		codes[i] = *code;
	}
}

static void fill_history(struct fill *fill, void *out)
{
	const struct tm_rows *rows = fill->tile->rows;
	enum tm_origin origin = fill->plan->origin;

	for (size_t i = 0, row = fill->tile->first; i < fill->tile->count; i++, row++) {
		const struct tm_history *history =
		    &rows->batch->history[rows->places ? rows->places[row] : row];
		int64_t value = origin == TM_FROM_SEQ    ? history->seq
		                : origin == TM_FROM_TASK ? history->task
		                                         : history->tgid;

		put(out, i, (uint64_t)TM_MAX(value, 0), fill->width);
		if (value < 0)
			set_null(fill, i);
	}
}

static void fill_values(struct fill *fill, void *out, bool is_string)
{
	const struct tm_fileset *set = fill->tile->rows->set;
	const struct tm_record *const *records = fill->tile->records;
	size_t count = fill->tile->count;

	switch (fill->plan->origin) {
	case TM_FROM_FIELD:
		if (is_string)
			fill_string_field(fill, out);
		else
			fill_int_field(fill, out);
		if (TM_UNLIKELY(fill->has_rejects))
			make_rejects_null(fill, out);
		break;
	case TM_FROM_LABELS:
	case TM_FROM_MESSAGE:
		fill_printed(fill, out);
		break;
	case TM_FROM_TS:
		for (size_t i = 0; i < count; i++)
			((int64_t *)out)[i] = records[i]->ts;
		break;
	case TM_FROM_CPU:
		for (size_t i = 0; i < count; i++)
			((int32_t *)out)[i] = set->lane_cpus[records[i]->lane];
		break;
	case TM_FROM_PID:
		for (size_t i = 0; i < count; i++)
			((int32_t *)out)[i] = records[i]->pid;
		break;
	case TM_FROM_EVENT_ID:
		for (size_t i = 0; i < count; i++)
			((uint16_t *)out)[i] = set->formats[records[i]->format].id;
		break;
	case TM_FROM_OFFSET:
		memcpy(out, fill->tile->rows->batch->offsets + fill->tile->first, count * sizeof(uint64_t));
		break;
	case TM_FROM_COMM:
		fill_labels(fill, out, true);
		break;
	case TM_FROM_BUFFER:
	case TM_FROM_FILE:
		fill_labels(fill, out, false);
		break;
	case TM_FROM_SEQ:
	case TM_FROM_TASK:
	case TM_FROM_TGID:
		fill_history(fill, out);
		break;
	}
}

static void load_tile(struct tile *tile, const struct tm_plan *plan)
{
	const struct tm_record *const *records = tile->records;
	uint32_t shortest = UINT32_MAX;

	for (size_t i = 0, count = plan->reads_fields ? tile->count : 0; i < count; i++) {
		uint32_t size = records[i]->size;

		tile->payloads[i] = records[i]->data;
		__builtin_prefetch(records[i]->data);
		__builtin_prefetch(records[i]->data + size - 1);
		shortest = TM_MIN(shortest, size);
	}
	tile->regular = !plan->has_variants && shortest >= plan->min_size;
}

/* Room in the store, which keeps every start aligned. */
static struct tm_extent allot(struct tm_buf *store, size_t len)
{
	struct tm_extent extent = {store->len, len};

	tm_buf_extend(store, len + -len % sizeof(uint64_t));
	return extent;
}

static struct tm_extent move(struct tm_buf *store, struct tm_buf *from)
{
	struct tm_extent extent = allot(store, from->len);

	store->failed |= from->failed;
	if (from->len && !store->failed)
		memcpy((char *)store->data + extent.start, from->data, from->len);
	from->len = 0;
	/* Or else every column number would come to hold as much as its largest column ever did. */
	if (from->cap > TM_KIB(512))
		tm_buf_free(from);
	return extent;
}

static void fill_tiles(struct fill *fills, struct tile *tile, const struct tm_plan *plan,
                       char *store, const struct tm_column_extents *extents)
{
	for (tile->first = 0; tile->first < tile->rows->count; tile->first += TILE_ROWS) {
		tile->records = tile->rows->records + tile->first;
		tile->count = TM_MIN(tile->rows->count - tile->first, TILE_ROWS);
		load_tile(tile, plan);
		for (size_t i = 0; i < plan->width; i++) {
			if (plan->types[i].is_list)
				fill_list(&fills[i]);
			else
				fill_values(&fills[i],
				            store + extents[i].values.start + tile->first * fills[i].width,
				            plan->types[i].type == TM_STRING);
		}
	}
}

void tm_fill(struct tm_filler *filler, struct tm_rows *rows, const struct tm_plan *plan,
             struct tm_buf *store, struct tm_column_extents *extents)
{
	size_t size = plan->width * sizeof(struct fill);
	struct tile tile;

	if (filler->columns.len < size &&
	    !tm_buf_fill(&filler->columns, 0, size - filler->columns.len)) {
		store->failed = true;
		return;
	}
	struct fill *fills = filler->columns.data;

	tile.rows = rows;
	tm_memo_clear(&filler->memo);
	for (size_t i = 0; i < plan->width; i++) {
		const struct tm_column_type *type = &plan->types[i];
		struct fill *fill = &fills[i];

		fill->tile = &tile;
		fill->plan = &plan->columns[i];
		fill->memo = &filler->memo;
		fill->text = &filler->text;
		fill->index = (uint32_t)i;
		fill->width = tm_type_width(type->type);
		fill->traits = type->traits;
		fill->has_rejects = false;
		extents[i] = (struct tm_column_extents){
		    .values = allot(store, type->is_list ? 0 : rows->count * fill->width)};
		if (type->is_list || type->type == TM_STRING)
			add_offset(fill, 0);
	}
	if (!store->failed)
		fill_tiles(fills, &tile, plan, store->data, extents);
	for (size_t i = 0; i < plan->width; i++) {
		struct tm_column_data *data = &fills[i].data;

		if (plan->types[i].is_list)
			extents[i].values = move(store, &data->values);
		if (data->offsets.len || data->offsets.failed) {
			extents[i].offsets = move(store, &data->offsets);
			extents[i].text = move(store, &data->text);
		}
		if (data->valid.len || data->valid.failed)
			extents[i].valid = move(store, &data->valid);
	}
}

void tm_filler_free(struct tm_filler *filler)
{
	struct fill *fills = filler->columns.data;

	for (size_t i = 0; i < TM_BUF_COUNT(&filler->columns, struct fill); i++)
		tm_column_data_free(&fills[i].data);
	tm_buf_free(&filler->columns);
	tm_buf_free(&filler->text);
}
