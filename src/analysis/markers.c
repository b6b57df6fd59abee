#include "analysis/markers.h"

#include "event/printfmt/printfmt.h"

enum role {
	TEXT = TM_MARKER_TEXT_ROLE,
	PRINTK,
	PARTS,
	COUNTER_PARTS
};

/* Each vendor has its own names for the parts. */
enum field {
	CONTENT,
	PID,
	VALUE,
	TYPE,
	TRACE_TYPE,
	TRACE_BEGIN,
	FLAG,
	FIRST_NAME,
	FIELD_COUNT = FIRST_NAME + 4,
	MESSAGE = PID, /* in a text, the arguments are filled in */
};

/* The bits of `flag` in systrace:0. */
enum {
	FLAG_BEGIN = 1,
	FLAG_END = 2,
	FLAG_COUNTER = 4
};

#define PART_FIELDS \
	{"buf",  "pid",  "value",      "type",         "trace_type", "trace_begin", \
	 "flag", "name", "trace_name", "counter_name", "func_name"}

const struct tm_wanted tm_marker_events[] = {
    {"ftrace", "print", TEXT, {"buf"}},
    {"ftrace", "bprint", PRINTK, {"fmt", [MESSAGE] = "message"}},
    {"ftrace", "bputs", PRINTK, {"str", [MESSAGE] = "message"}},
    {NULL, "*_mark_write", PARTS, PART_FIELDS},
    {NULL, "0", PARTS, PART_FIELDS},
    {NULL, "*_trace_counter", COUNTER_PARTS, PART_FIELDS},
    {0},
};

/* Cut off what comes before the next bar, and that bar. */
static struct tm_span next_part(struct tm_span *text)
{
	const char *bar = memchr(text->ptr, '|', text->len);
	struct tm_span part = {text->ptr, bar ? (size_t)(bar - text->ptr) : text->len};

	*text = tm_span_after(*text, part.len + (bar != NULL));
	return part;
}

/* A cookie is often a pointer, so all 64 bits count. */
static bool is_number(struct tm_span text, int64_t *ret)
{
	bool negative = text.len && *text.ptr == '-';
	uint64_t value;

	text = tm_span_after(text, negative);
	if (!tm_span_number(&text, 10, &value) || text.len)
		return false;
	*ret = (int64_t)(negative ? 0 - value : value);
	return true;
}

/* A name, which may hold bars, up to the first number after it. Chrome adds a category to that. */
static bool name_and_number(struct tm_span text, struct tm_span *name, int64_t *number)
{
	*name = next_part(&text);
	while (text.len) {
		struct tm_span part = next_part(&text);

		if (is_number(part, number))
			return name->len;
		name->len += part.len + 1;
	}
	return false;
}

static bool kind_of(char letter, enum tm_marker_kind *ret)
{
	static const char letters[] = "BESFCIGHN";
	static const uint8_t kinds[] = {TM_MARKER_BEGIN,  TM_MARKER_END,     TM_MARKER_START,
	                                TM_MARKER_FINISH, TM_MARKER_COUNTER, TM_MARKER_INSTANT,
	                                TM_MARKER_START,  TM_MARKER_FINISH,  TM_MARKER_INSTANT};

	for (size_t i = 0; i < TM_COUNT(kinds); i++) {
		if (letters[i] == letter) {
			*ret = kinds[i];
			return true;
		}
	}
	return false;
}

/* What follows the thread group. */
static bool parse_rest(char letter, struct tm_span text, struct tm_marker *marker)
{
	marker->name = (struct tm_span){"", 0};
	if (letter == 'G' || letter == 'H' || letter == 'N')
		marker->track = next_part(&text);
	switch (letter) {
	case 'S':
	case 'F':
	case 'C':
	case 'G':
		if (!name_and_number(text, &marker->name, &marker->value))
			return false;
		if (letter == 'S' || letter == 'F')
			marker->track = marker->name;
		return true;
	case 'H': /* Android 13 repeats the name. */
		return is_number(text, &marker->value) ||
		       name_and_number(text, &marker->name, &marker->value);
	default:
		marker->name = text;
		return true;
	}
}

static bool parse_marker(struct tm_span text, struct tm_marker *ret)
{
	char letter = text.len ? *text.ptr : '\0';

	return tm_marker_parse(letter, text, ret) && kind_of(letter, &ret->kind) &&
	       parse_rest(letter, ret->name, ret);
}

static char letter_in_parts(const struct tm_bound *bound, const struct tm_record *record)
{
	int64_t flag = tm_bound_int(bound, FLAG, record);

	if (bound->role == COUNTER_PARTS || flag & FLAG_COUNTER)
		return 'C';
	if (flag & (FLAG_BEGIN | FLAG_END))
		return flag & FLAG_BEGIN ? 'B' : 'E';
	if (bound->fields[TRACE_BEGIN])
		return tm_bound_int(bound, TRACE_BEGIN, record) ? 'B' : 'E';
	return (char)tm_bound_int(bound, bound->fields[TYPE] ? TYPE : TRACE_TYPE, record);
}

static __attribute__((noinline)) bool
read_parts(const struct tm_bound *bound, const struct tm_record *record, struct tm_marker *ret)
{
	int name = FIRST_NAME;

	while (name < FIELD_COUNT - 1 && !bound->fields[name])
		name++;
	*ret = (struct tm_marker){.tgid = (int32_t)tm_bound_int(bound, PID, record),
	                          .name = tm_bound_text(bound, name, record),
	                          .track = {"", 0},
	                          .value = tm_bound_int(bound, VALUE, record)};
	if (!bound->fields[name] || !kind_of(letter_in_parts(bound, record), &ret->kind))
		return false;
	if (ret->kind == TM_MARKER_START || ret->kind == TM_MARKER_FINISH)
		ret->track = ret->name;
	return true;
}

/* Most uses of trace_printk() are no markers, and their format string shows it. */
static __attribute__((noinline)) struct tm_span print_message(const struct tm_program *program,
                                                              const struct tm_bound *bound,
                                                              const struct tm_record *record,
                                                              struct tm_buf *scratch)
{
	struct tm_span format =
	    tm_catalog_string(bound->format->catalog, (uint64_t)tm_bound_int(bound, CONTENT, record));

	scratch->len = 0;
	if (program && format.len && (*format.ptr == '%' || *format.ptr == 'E' || format.ptr[1] == '|'))
		tm_program_print(program, record->data, record->size, scratch);
	return (struct tm_span){scratch->data, scratch->len};
}

bool tm_markers_read(const struct tm_markers *markers, const struct tm_record *record,
                     struct tm_buf *scratch, struct tm_marker *ret)
{
	const struct tm_bound *bound = markers->bound[record->format];

	if (!bound)
		return false;
	const struct tm_field *field = bound->fields[bound->role == PRINTK ? MESSAGE : CONTENT];

	if (!field && bound->role != PRINTK)
		return read_parts(bound, record, ret);
	return parse_marker(
	    field ? tm_field_bytes(field, record->data, record->size)
	          : print_message(markers->messages[record->format], bound, record, scratch),
	    ret);
}

static int compile_messages(struct tm_markers *markers, const struct tm_fileset *set, size_t source,
                            struct tm_error *err)
{
	struct tm_catalog *catalog = set->sources[source]->catalog;
	struct tm_printer **printer = &markers->printers[source];

	for (size_t i = 0; i < set->format_count; i++) {
		const struct tm_bound *bound = markers->bound[i];

		if (!bound || bound->role != PRINTK || bound->format->catalog != catalog)
			continue;
		if (!*printer)
			TM_TRY(tm_printer_create(catalog, TM_STYLE_KERNEL, set->opts.registry, printer, err));
		TM_TRY(
		    tm_printer_get(*printer, bound->format, TM_PRINT_MESSAGE, &markers->messages[i], err));
	}
	return 0;
}

int tm_markers_init(struct tm_markers *markers, const struct tm_fileset *set, struct tm_error *err)
{
	TM_TRY(tm_bind(set, tm_marker_events, &markers->arena, &markers->bound, err));
	markers->messages = tm_arena_alloc(&markers->arena, set->format_count, sizeof(void *));
	markers->printers = tm_arena_alloc(&markers->arena, set->source_count, sizeof(void *));
	if (!markers->messages || !markers->printers)
		return tm_fail_memory(err);
	markers->printer_count = set->source_count;
	for (size_t i = 0; i < set->source_count; i++)
		TM_TRY(compile_messages(markers, set, i, err));
	return 0;
}

void tm_markers_free(struct tm_markers *markers)
{
	for (size_t i = 0; i < markers->printer_count; i++)
		tm_printer_destroy(markers->printers[i]);
	tm_arena_free(&markers->arena);
}
