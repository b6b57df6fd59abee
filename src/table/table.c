#include "table/table.h"

#include <stdlib.h>

#include "base/bytes.h"
#include "base/text.h"

void tm_column_data_free(struct tm_column_data *data)
{
	tm_buf_free(&data->values);
	tm_buf_free(&data->offsets);
	tm_buf_free(&data->text);
	tm_buf_free(&data->valid);
}

bool tm_column_data_failed(const struct tm_column_data *data)
{
	return data->values.failed || data->offsets.failed || data->text.failed || data->valid.failed;
}

static bool has_offsets(const struct tm_column_type *type)
{
	return type->is_list || type->type == TM_STRING;
}

int tm_table_create(const char *name, const struct tm_column_type *types, size_t width,
                    struct tm_table **ret, struct tm_error *err)
{
	struct tm_table *table = calloc(1, sizeof(*table));

	if (!table)
		return tm_fail_memory(err);
	atomic_init(&table->users, 1);
	table->name = tm_arena_copy(&table->arena, name, strlen(name));
	table->types = tm_arena_alloc(&table->arena, width, sizeof(*table->types));
	table->columns = tm_arena_alloc(&table->arena, width, sizeof(*table->columns));
	bool failed = !table->types || !table->columns;

	for (size_t i = 0; i < width && !failed; i++) {
		table->types[i] = types[i];
		table->types[i].name = tm_arena_copy(&table->arena, types[i].name, strlen(types[i].name));
		table->width++;
		failed =
		    has_offsets(&types[i]) && !tm_buf_fill(&table->columns[i].offsets, 0, sizeof(uint64_t));
	}
	if (failed || table->arena.failed) {
		tm_table_free(table);
		return tm_fail_memory(err);
	}
	*ret = table;
	return 0;
}

struct tm_table *tm_table_hold(struct tm_table *table)
{
	atomic_fetch_add(&table->users, 1);
	return table;
}

void tm_table_free(struct tm_table *table)
{
	if (!table || atomic_fetch_sub(&table->users, 1) > 1)
		return;
	for (size_t i = 0; i < table->width; i++)
		tm_column_data_free(&table->columns[i]);
	tm_buf_free(&table->slab);
	tm_arena_free(&table->arena);
	free(table);
}

const char *tm_table_name(const struct tm_table *table)
{
	return table->name;
}

size_t tm_table_rows(const struct tm_table *table)
{
	return table->rows;
}

size_t tm_table_width(const struct tm_table *table)
{
	return table->width;
}

struct tm_column tm_table_column(const struct tm_table *table, size_t index)
{
	static const uint64_t nothing;
	const struct tm_column_type *type = &table->types[index];
	const struct tm_column_data *data = &table->columns[index];

	return (struct tm_column){
	    .name = type->name,
	    .type = type->type,
	    .is_list = type->is_list,
	    .rows = table->rows,
	    .values = data->values.data ? data->values.data : &nothing,
	    .value_count = data->values.len / tm_type_width(type->type),
	    .valid = data->valid.len ? data->valid.data : NULL,
	    .offsets = data->offsets.data,
	    .offset_count = TM_BUF_COUNT(&data->offsets, uint64_t),
	    .text = data->text.data ? data->text.data : "",
	};
}

static size_t own_bytes(const struct tm_buf *buf)
{
	return buf->borrowed ? 0 : buf->cap;
}

size_t tm_table_bytes(const struct tm_table *table)
{
	size_t bytes = table->slab.cap;

	for (const struct tm_column_data *c = table->columns; c < table->columns + table->width; c++)
		bytes += own_bytes(&c->values) + own_bytes(&c->offsets) + c->text.cap + c->valid.cap;
	return bytes;
}

/* The room for a column's values or its list offsets, and the buffer that holds them. */
static size_t room_for(struct tm_table *table, const struct tm_column *columns, size_t rows,
                       size_t part, struct tm_buf **buf)
{
	const struct tm_column *column = &columns[part / 2];
	size_t per_row = part % 2 ? column->is_list * sizeof(uint64_t)
	                          : column->value_count / column->rows * tm_type_width(column->type);

	*buf = part % 2 ? &table->columns[part / 2].offsets : &table->columns[part / 2].values;
	size_t room = TM_MAX((rows + 1) * per_row, (*buf)->len);

	return per_row || (*buf)->borrowed ? (room | 63) + 1 : 0;
}

/* Columns that are too small for huge pages of their own share some. */
int tm_table_expect(struct tm_table *table, const struct tm_column *columns, size_t rows,
                    struct tm_error *err)
{
	struct tm_buf slab = {0}, *buf;
	size_t shared = 0;

	for (size_t part = 0; part < 2 * table->width; part++) {
		size_t room = room_for(table, columns, rows, part, &buf);

		if (room < TM_BUF_MAPPED)
			shared += room;
		else if (!tm_buf_reserve(buf, room - buf->len))
			return tm_fail_memory(err);
	}
	if (!tm_buf_reserve(&slab, shared))
		return tm_fail_memory(err);
	for (size_t part = 0; part < 2 * table->width; part++) {
		size_t room = room_for(table, columns, rows, part, &buf);

		if (room && room < TM_BUF_MAPPED)
			tm_buf_borrow(buf, tm_buf_extend(&slab, room), room);
	}
	tm_buf_free(&table->slab);
	table->slab = slab;
	return 0;
}

/* @valid is NULL if all of the @count new rows are. */
static inline void append_valid(struct tm_column_data *data, size_t rows, const uint8_t *valid,
                                size_t count)
{
	if (valid && memchr(valid, 0, count)) {
		tm_buf_fill(&data->valid, 1, rows - data->valid.len);
		tm_buf_add(&data->valid, valid, count);
	} else if (data->valid.len) {
		tm_buf_fill(&data->valid, 1, count);
	}
}

/* Copy the ends of @count lists or strings, moved so that the first starts at @start. */
static void append_offsets(struct tm_buf *to, const uint64_t *from, size_t count, uint64_t start)
{
	uint64_t *ends = tm_buf_extend(to, count * sizeof(*ends)), shift = start - from[0];

	for (size_t i = 0; ends && i < count; i++)
		ends[i] = from[i + 1] + shift;
}

/* Make the text since the last string a string, and give it to a new row. */
static void end_string(struct tm_column_data *data)
{
	uint32_t code = (uint32_t)TM_BUF_COUNT(&data->offsets, uint64_t) - 1;
	uint64_t end = data->text.len;

	tm_buf_add(&data->values, &code, sizeof(code));
	tm_buf_add(&data->offsets, &end, sizeof(end));
}

static void append_strings(struct tm_column_data *data, const struct tm_column *from, size_t first,
                           size_t count)
{
	const uint32_t *codes = (const uint32_t *)from->values + first;
	size_t strings = from->offset_count - 1;
	uint32_t base = (uint32_t)TM_BUF_COUNT(&data->offsets, uint64_t) - 1;

	/* A few rows must not drag along all the strings of many. */
	if (count < strings) {
		for (size_t i = 0; i < count; i++) {
			struct tm_span text = tm_column_string(from, codes[i]);

			tm_buf_add(&data->text, text.ptr, text.len);
			end_string(data);
		}
		return;
	}
	uint32_t *out = tm_buf_extend(&data->values, count * sizeof(*out));

	for (size_t i = 0; out && i < count; i++)
		out[i] = codes[i] + base;
	append_offsets(&data->offsets, from->offsets, strings, data->text.len);
	tm_buf_add(&data->text, from->text, (size_t)from->offsets[strings]);
}

static void append_column(struct tm_column_data *data, const struct tm_column *from, size_t first,
                          size_t count)
{
	size_t width = tm_type_width(from->type);

	if (from->type == TM_STRING) {
		append_strings(data, from, first, count);
		return;
	}
	if (from->is_list) {
		append_offsets(&data->offsets, from->offsets + first, count, data->values.len / width);
		count = (size_t)(from->offsets[first + count] - from->offsets[first]);
		first = (size_t)from->offsets[first];
	}
	tm_buf_add(&data->values, (const char *)from->values + first * width, count * width);
}

static int check(const struct tm_table *table, const struct tm_column_data *data, bool is_string,
                 struct tm_error *err)
{
	if (is_string && TM_BUF_COUNT(&data->offsets, uint64_t) > INT32_MAX)
		return tm_fail(err, TM_ERR_LIMIT,
		               "%s has too many strings for one table: read it in batches", table->name);
	return tm_column_data_failed(data) ? tm_fail_memory(err) : 0;
}

int tm_table_append(struct tm_table *table, const struct tm_column *columns, size_t first,
                    size_t count, struct tm_error *err)
{
	for (size_t i = 0; i < table->width; i++) {
		const struct tm_column *from = &columns[i];

		append_valid(&table->columns[i], table->rows, from->valid ? from->valid + first : NULL,
		             count);
		append_column(&table->columns[i], from, first, count);
		TM_TRY(check(table, &table->columns[i], from->type == TM_STRING, err));
	}
	table->rows += count;
	return 0;
}

int tm_table_add_row(struct tm_table *table, const struct tm_cell *cells, struct tm_error *err)
{
	for (size_t i = 0; i < table->width; i++) {
		struct tm_column_data *data = &table->columns[i];
		enum tm_type type = table->types[i].type;
		uint8_t valid = !cells[i].is_null, bytes[8];

		append_valid(data, table->rows, &valid, 1);
		if (type == TM_STRING) {
			tm_buf_add_utf8(&data->text, cells[i].text.ptr, valid ? cells[i].text.len : 0);
			end_string(data);
		} else {
			tm_store(bytes, valid ? (uint64_t)cells[i].number : 0, tm_type_width(type),
			         TM_HOST_BIG_ENDIAN);
			tm_buf_add(&data->values, bytes, tm_type_width(type));
		}
		TM_TRY(check(table, data, type == TM_STRING, err));
	}
	table->rows++;
	return 0;
}
