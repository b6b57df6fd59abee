#include "table/fill.h"

#include "base/span.h"
#include "base/text.h"

struct fill {
	struct tm_rows *rows;
	const struct tm_column_plan *plan;
	struct tm_memo *memo;
	struct tm_column_data *store;
	struct tm_column_mark mark;
	unsigned width;
	uint32_t string_count;
};

static void put(void *values, size_t row, uint64_t value, unsigned width)
{
	tm_store((char *)values + row * width, value, width, TM_HOST_BIG_ENDIAN);
}

static void set_null(struct fill *fill, size_t row)
{
	struct tm_buf *valid = &fill->store->valid;

	if (valid->len > fill->mark.valid || tm_buf_fill(valid, 1, fill->rows->count))
		((uint8_t *)valid->data)[fill->mark.valid + row] = 0;
}

static void add_offset(struct fill *fill, uint64_t offset)
{
	tm_buf_add(&fill->store->offsets, &offset, sizeof(offset));
}

static uint32_t add_string(struct fill *fill, struct tm_span text)
{
	tm_buf_add_utf8(&fill->store->text, text.ptr, text.len);
	add_offset(fill, fill->store->text.len - fill->mark.text);
	return fill->string_count++;
}

static uint32_t null_string(struct fill *fill, size_t row)
{
	uint32_t *code;

	set_null(fill, row);
	if (!tm_memo_find(fill->memo, "", 0, &code))
		*code = add_string(fill, tm_span_of(""));
	return *code;
}

/* The field of a row, and its bytes, whose pointer is NULL if the row has no such value. */
static const struct tm_field *find_field(struct fill *fill, size_t row, struct tm_span *bytes)
{
	const struct tm_record *record = fill->rows->records[row];
	const struct tm_field *field =
	    fill->plan->fields[fill->rows->set->formats[record->format].variant];

	*bytes = field ? tm_field_items(field, record->data, record->size) : (struct tm_span){0};
	fill->rows->ragged |= field && !bytes->ptr;
	return field;
}

/* The field of all rows if they are regular, else NULL. */
static const struct tm_field *regular_field(const struct fill *fill)
{
	return fill->rows->regular ? fill->plan->fields[0] : NULL;
}

TM_SPECIALIZE void gather(const struct tm_rows *rows, uint32_t offset, char *out, unsigned width,
                          bool big_endian)
{
	const uint8_t *const *payloads = rows->payloads;

#pragma GCC unroll 4
	for (size_t i = 0, count = rows->count; i < count; i++)
		tm_store(out + i * width, tm_load(payloads[i] + offset, width, false, big_endian), width,
		         TM_HOST_BIG_ENDIAN);
}

TM_SPECIALIZE void gather_any(const struct tm_rows *rows, const struct tm_field *field, char *out,
                              bool big_endian)
{
	if (field->width == 8)
		gather(rows, field->offset, out, 8, big_endian);
	else if (field->width == 4)
		gather(rows, field->offset, out, 4, big_endian);
	else if (field->width == 2)
		gather(rows, field->offset, out, 2, big_endian);
	else
		gather(rows, field->offset, out, 1, false);
}

static void fill_int_field(struct fill *fill, void *out)
{
	const struct tm_field *field = regular_field(fill);
	struct tm_span bytes;

	if (field && field->big_endian) {
		gather_any(fill->rows, field, out, true);
	} else if (field) {
		gather_any(fill->rows, field, out, false);
	} else {
		for (size_t i = 0; i < fill->rows->count; i++) {
			field = find_field(fill, i, &bytes);
			put(out, i, bytes.ptr ? tm_field_int(field, fill->rows->payloads[i]) : 0, fill->width);
			if (!bytes.ptr)
				set_null(fill, i);
		}
	}
}

/* Strings repeat, so most rows get the code of an earlier one. @bytes may go on after a NUL. */
TM_SPECIALIZE uint32_t short_string(struct fill *fill, const char *bytes, size_t len)
{
	uint32_t *code;

	if (TM_UNLIKELY(!tm_memo_find(fill->memo, bytes, len, &code)))
		*code = add_string(fill, (struct tm_span){bytes, strnlen(bytes, len)});
	return *code;
}

/* For a longer one the memo has only a hash, so its answer is checked. */
static uint32_t long_string(struct fill *fill, struct tm_span text)
{
	uint64_t key[2] = {0, tm_hash_bytes(text.ptr, text.len)};
	const struct tm_column_data *store = fill->store;
	uint32_t *code;

	if (tm_memo_find(fill->memo, key, sizeof(key) - 1, &code) && !tm_column_data_failed(store)) {
		const uint64_t *bounds =
		    (const uint64_t *)((char *)store->offsets.data + fill->mark.offsets) + *code;

		if (bounds[1] - bounds[0] == text.len &&
		    !memcmp((char *)store->text.data + fill->mark.text + bounds[0], text.ptr, text.len))
			return *code;
	}
	return *code = add_string(fill, text);
}

static uint32_t any_string(struct fill *fill, struct tm_span bytes)
{
	if (bytes.len > TM_MEMO_KEY_SIZE)
		bytes.len = strnlen(bytes.ptr, bytes.len);
	/* A key that starts with a NUL is a long string's. */
	if (bytes.len && !*bytes.ptr)
		bytes.len = 0;
	return bytes.len > TM_MEMO_KEY_SIZE ? long_string(fill, bytes)
	                                    : short_string(fill, bytes.ptr, bytes.len);
}

/* An address that the printk table lacks is all that is known of the string, so it is kept. */
static struct tm_span referenced_string(const struct fill *fill, const struct tm_field *field,
                                        size_t row, char spare[2 + TM_INT_ROOM])
{
	const struct tm_record *record = fill->rows->records[row];
	uint64_t address = tm_field_int(field, record->data);
	struct tm_span text =
	    tm_catalog_string(fill->rows->set->formats[record->format].format->catalog, address);

	if (text.ptr)
		return text;
	return (struct tm_span){spare, (size_t)(tm_put_hex(stpcpy(spare, "0x"), address) - spare)};
}

static void fill_string_field(struct fill *fill, uint32_t *codes)
{
	const struct tm_field *field = regular_field(fill);
	const uint8_t *const *payloads = fill->rows->payloads;
	char spare[2 + TM_INT_ROOM];
	struct tm_span bytes;

	/* A task's name. */
	if (field && field->kind == TM_FIELD_STRING && field->place == TM_PLACE_FIXED &&
	    field->size == 16) {
		for (size_t i = 0, count = fill->rows->count, offset = field->offset; i < count; i++)
			codes[i] = short_string(fill, (const char *)payloads[i] + offset, 16);
		return;
	}
	for (size_t i = 0; i < fill->rows->count; i++) {
		field = find_field(fill, i, &bytes);
		if (bytes.ptr && field->kind == TM_FIELD_STRING_REF)
			bytes = referenced_string(fill, field, i, spare);
		codes[i] = bytes.ptr ? any_string(fill, bytes) : null_string(fill, i);
	}
}

static void add_cpus(struct fill *fill, const struct tm_field *field, struct tm_span mask)
{
	for (size_t at = 0; at < mask.len; at += field->width) {
		for (uint64_t word = tm_load(mask.ptr + at, field->width, false, field->big_endian); word;
		     word &= word - 1) {
			void *out = tm_buf_extend(&fill->store->values, fill->width);

			if (out)
				put(out, 0, 8 * at + (unsigned)__builtin_ctzll(word), fill->width);
		}
	}
}

static void add_items(struct fill *fill, const struct tm_field *field, struct tm_span items)
{
	size_t count = items.len >> __builtin_ctz(field->width);
	void *out = tm_buf_extend(&fill->store->values, count * fill->width);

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

static void fill_list(struct fill *fill)
{
	for (size_t i = 0; i < fill->rows->count; i++) {
		struct tm_span items;
		const struct tm_field *field = find_field(fill, i, &items);

		if (!items.ptr)
			set_null(fill, i);
		else if (field->kind == TM_FIELD_CPUMASK)
			add_cpus(fill, field, items);
		else
			add_items(fill, field, items);
		add_offset(fill,
		           (fill->store->values.len - fill->mark.values) >> __builtin_ctz(fill->width));
	}
}

static struct tm_span label_of(const struct fill *fill, const struct tm_record *record)
{
	const struct tm_fileset *set = fill->rows->set;

	if (fill->plan->origin == TM_FROM_COMM)
		return tm_intern_get(fill->rows->batch->names, record->name);
	return tm_span_of(fill->plan->origin == TM_FROM_BUFFER
	                      ? set->lane_labels[record->lane]
	                      : set->lanes[record->lane]->source->name);
}

/* Strings that the record names by a number. */
TM_SPECIALIZE void fill_labels(struct fill *fill, uint32_t *codes, bool by_name)
{
	const struct tm_record *const *records = fill->rows->records;

	for (size_t i = 0, count = fill->rows->count; i < count; i++) {
		uint32_t key = by_name ? records[i]->name : records[i]->lane, *code;

		if (TM_UNLIKELY(!tm_memo_find(fill->memo, &key, sizeof(key), &code)))
			*code = add_string(fill, label_of(fill, records[i]));
		codes[i] = *code;
	}
}

static void fill_history(struct fill *fill, void *out)
{
	const struct tm_rows *rows = fill->rows;
	enum tm_origin origin = fill->plan->origin;

	for (size_t i = 0; i < rows->count; i++) {
		const struct tm_history *history =
		    &rows->batch->history[rows->places ? rows->places[i] : i];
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
	const struct tm_fileset *set = fill->rows->set;
	const struct tm_record *const *records = fill->rows->records;
	size_t count = fill->rows->count;

	switch (fill->plan->origin) {
	case TM_FROM_FIELD:
		if (is_string)
			fill_string_field(fill, out);
		else
			fill_int_field(fill, out);
		break;
	case TM_FROM_TS:
		for (size_t i = 0; i < count; i++)
			((int64_t *)out)[i] = records[i]->ts;
		break;
	case TM_FROM_CPU:
		for (size_t i = 0; i < count; i++)
			((int32_t *)out)[i] = set->lanes[records[i]->lane]->cpu;
		break;
	case TM_FROM_PID:
		for (size_t i = 0; i < count; i++)
			((int32_t *)out)[i] = records[i]->pid;
		break;
	case TM_FROM_EVENT_ID:
		for (size_t i = 0; i < count; i++)
			((uint16_t *)out)[i] = (uint16_t)set->events[set->formats[records[i]->format].event].id;
		break;
	case TM_FROM_OFFSET:
		memcpy(out, fill->rows->batch->offsets, count * sizeof(uint64_t));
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

struct tm_column_mark tm_fill(struct tm_rows *rows, const struct tm_column_type *type,
                              const struct tm_column_plan *plan, struct tm_memo *memo,
                              struct tm_column_data *store)
{
	tm_buf_extend(&store->values, -store->values.len % sizeof(uint64_t));
	struct fill fill = {
	    .rows = rows,
	    .plan = plan,
	    .memo = memo,
	    .store = store,
	    .mark = {store->values.len, store->offsets.len, store->text.len, store->valid.len},
	    .width = tm_type_width(type->type),
	};

	tm_memo_clear(memo);
	if (type->is_list || type->type == TM_STRING)
		add_offset(&fill, 0);
	if (type->is_list) {
		fill_list(&fill);
	} else {
		void *out = tm_buf_extend(&store->values, rows->count * fill.width);

		if (out && !store->values.failed)
			fill_values(&fill, out, type->type == TM_STRING);
	}
	return fill.mark;
}
