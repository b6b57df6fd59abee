/* What counts as a structured line. */
#include "base/span.h"
#include "stream/lines/internal.h"

/* A record can point to strings only in its first 64 KiB. */
#define MAX_LINE 60000

static bool is_digit(char c)
{
	return c >= '0' && c <= '9';
}

static size_t word_length(struct tm_span text)
{
	size_t len = 0;

	for (; len < text.len && len <= TM_MAX_LINE_NAME; len++) {
		char c = text.ptr[len];

		if (c != '_' && !((c | 0x20) >= 'a' && (c | 0x20) <= 'z') && !(len && is_digit(c)))
			break;
	}
	return len <= TM_MAX_LINE_NAME ? len : 0;
}

/* Step over spaces, an identifier and @end, if all are there. */
static bool take_word(struct tm_span *text, char end, struct tm_span *word)
{
	struct tm_span rest = *text;

	while (rest.len && *rest.ptr == ' ')
		rest = tm_span_after(rest, 1);
	size_t len = word_length(rest);

	if (!len || len == rest.len || rest.ptr[len] != end)
		return false;
	*word = (struct tm_span){rest.ptr, len};
	*text = tm_span_after(rest, len + 1);
	return true;
}

/* Names of that kind are the tables' own. */
static bool add_key(struct tm_line *line, struct tm_span key)
{
	struct tm_span rest = key;

	if (line->count == TM_MAX_LINE_KEYS || tm_span_skip(&rest, "common_"))
		return false;
	line->keys[line->count++] = key;
	return true;
}

/* A value runs up to the next " key=", and *@key is that one; or it is the rest of the line. */
static struct tm_span take_value(struct tm_span *text, struct tm_span *key)
{
	struct tm_span value = *text;

	for (size_t len = 0; len < value.len; len++) {
		if (value.ptr[len] != ' ' || (len && value.ptr[len - 1] == ' '))
			continue;
		*text = tm_span_after(value, len);
		if (take_word(text, '=', key))
			return (struct tm_span){value.ptr, len - (len && value.ptr[len - 1] == ',')};
	}
	*key = (struct tm_span){0};
	return value;
}

static bool parse_text(struct tm_span text, struct tm_line *line)
{
	struct tm_span key;

	text = tm_span_trim(text);
	if (text.len > MAX_LINE || !take_word(&text, ':', &line->name) || !take_word(&text, '=', &key))
		return false;
	for (line->count = 0; key.ptr;) {
		if (!add_key(line, key))
			return false;
		line->values[line->count - 1] = take_value(&text, &key);
	}
	return true;
}

bool tm_line_of_record(const struct tm_carrier *carrier, const struct tm_fileset *set,
                       const struct tm_record *record, struct tm_line *line)
{
	const struct tm_field *field = carrier->text;
	struct tm_span text = {0};

	if (field->kind == TM_FIELD_STRING)
		text = tm_field_string(field, record->data, record->size);
	else if (tm_field_end(field) <= record->size)
		text = tm_catalog_string(set->formats[record->format].format->catalog,
		                         tm_field_int(field, record->data));
	return text.len && parse_text(text, line);
}

bool tm_line_of_bprint(const struct tm_bprint *format, bool as_trace_dump, struct tm_line *line)
{
	if (!format->count || format->is_cut || tm_span_trim(format->after).len)
		return false;
	line->count = 0;
	for (size_t i = 0; i < format->count; i++) {
		struct tm_span text = format->args[i].before, key;

		if (!i && !take_word(&text, ':', &line->name))
			return false;
		if (i && !as_trace_dump)
			tm_span_skip(&text, ",");
		if (!take_word(&text, '=', &key) || !add_key(line, key))
			return false;
		if (!as_trace_dump && format->args[i].type != TM_BPRINT_TEXT)
			tm_span_skip(&text, "0x");
		if (text.len)
			return false;
	}
	return true;
}

bool tm_line_number(struct tm_span text, uint64_t *bits, bool *is_negative)
{
	*is_negative = tm_span_skip(&text, "-");
	bool is_hex = !*is_negative && tm_span_skip(&text, "0x");

	/* Zeros in front may be part of a name, or mean another base. */
	if (!text.len || *text.ptr <= ' ' ||
	    (!is_hex && *text.ptr == '0' && text.len + *is_negative > 1))
		return false;
	if (!tm_span_number(&text, is_hex ? 16 : 10, bits) || text.len)
		return false;
	*bits = *is_negative ? -*bits : *bits;
	return !*is_negative || *bits > INT64_MAX;
}

struct tm_span tm_line_shape(const struct tm_line *line, const char *prefix,
                             char room[TM_SHAPE_ROOM])
{
	char *end = mempcpy(stpcpy(room, prefix), line->name.ptr, line->name.len);

	for (size_t i = 0; i < line->count; i++) {
		*end++ = ' ';
		end = mempcpy(end, line->keys[i].ptr, line->keys[i].len);
	}
	*end = '\0';
	return (struct tm_span){room, (size_t)(end - room)};
}
