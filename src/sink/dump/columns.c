/* trace-dump's columns. It goes by the declared type where we go by the size and the use. */
#include "base/span.h"
#include "base/text.h"
#include "sink/dump/dump.h"
#include "stream/lines/lines.h"

#define NO_INTEGER TM_STRING

/* A declared type, without its qualifiers. */
struct declared {
	char base[64]; /* " unsigned char ": a space on either side of each word */
	unsigned pointers;
};

static struct declared read_declared(const char *type)
{
	struct declared declared = {.base = " "};
	size_t used = 1;

	while (*type) {
		struct tm_span word = {type, strcspn(type, " *")};

		if (word.len && used + word.len + 1 < sizeof(declared.base) && !tm_span_is(word, "const") &&
		    !tm_span_is(word, "volatile")) {
			*(char *)mempcpy(declared.base + used, word.ptr, word.len) = ' ';
			used += word.len + 1;
		}
		declared.pointers += *type == '*';
		type += TM_MAX(word.len, 1);
	}
	return declared;
}

static bool is_among(const struct declared *declared, const char *names)
{
	return declared->base[1] && strstr(names, declared->base);
}

static bool is_char(const struct declared *declared)
{
	return !strcmp(declared->base, " char ") || !strcmp(declared->base, " unsigned char ");
}

/* The integers that it knows by name; else NO_INTEGER. */
static enum tm_type integer_type(const struct declared *declared, struct tm_abi abi)
{
	static const char *const typedefs[] = {
	    [TM_UINT8] = " u8 __u8 uint8_t u_char unchar u_int8_t bool _Bool ",
	    [TM_INT8] = " s8 __s8 int8_t ",
	    [TM_UINT16] = " u16 __u16 uint16_t u_short ushort u_int16_t __le16 __be16 __sum16 ",
	    [TM_INT16] = " s16 __s16 int16_t ",
	    [TM_UINT32] = (" u32 __u32 uint32_t u_int uint u_int32_t __le32 __be32 __wsum gfp_t dev_t"
	                   " slab_flags_t fmode_t nlink_t __poll_t OM_uint32 "),
	    [TM_INT32] = " s32 __s32 int32_t pid_t ",
	    [TM_UINT64] = " u64 __u64 uint64_t u_int64_t __le64 __be64 sector_t blkcnt_t ",
	    [TM_INT64] = " s64 __s64 int64_t loff_t ",
	};
	const char *base = declared->base;
	bool is_signed = !strstr(base, " unsigned ");

	for (size_t type = 0; type < TM_COUNT(typedefs); type++)
		if (is_among(declared, typedefs[type]))
			return (enum tm_type)type;
	if (is_among(declared, " size_t uintptr_t "))
		return tm_type_of(abi.long_size, false);
	if (is_among(declared, " ssize_t off_t ptrdiff_t clock_t "))
		return tm_type_of(abi.long_size, true);
	if (strstr(base, " long "))
		return tm_type_of(strstr(base, " long long ") ? 8 : abi.long_size, is_signed);
	if (strstr(base, " char ") || strstr(base, " short "))
		return tm_type_of(strstr(base, " char ") ? 1 : 2, is_signed);
	return !is_signed || strstr(base, " int ") ? tm_type_of(4, is_signed) : NO_INTEGER;
}

/* The type of an array, or of what a pointer leads to, whose elements are @element. */
static struct tm_column_type array_type(const struct declared *declared, enum tm_type element)
{
	struct tm_column_type type = {.type = element, .is_list = true};

	if (element > TM_INT8)
		return type;
	if (is_char(declared))
		return (struct tm_column_type){.type = TM_STRING, .traits = TM_STRICT};
	if (is_among(declared, " u8 uint8_t "))
		type.traits = TM_BINARY;
	else if (is_among(declared, " bool _Bool "))
		type.traits = TM_BOOLEAN;
	return type;
}

/* Also changes @field to be read that way. *@is_null is set if no row can have a value. */
static struct tm_column_type type_of(struct tm_field *field, struct tm_abi abi, bool *is_null)
{
	struct declared declared = read_declared(field->type);
	enum tm_type named = integer_type(&declared, abi);
	struct tm_column_type type;

	if (field->kind == TM_FIELD_INT || field->kind == TM_FIELD_STRING_REF) {
		field->is_signed &= !declared.pointers;
		if (declared.pointers == 1 && named != NO_INTEGER) {
			field->kind = TM_FIELD_STRING_REF;
			type = array_type(&declared, named);
			*is_null = type.is_list;
			return type;
		}
		bool is_bool =
		    !declared.pointers && field->width == 1 && is_among(&declared, " bool _Bool ");

		field->kind = TM_FIELD_INT;
		return (struct tm_column_type){.type = tm_type_of(field->width, field->is_signed),
		                               .traits = is_bool ? TM_BOOLEAN : 0};
	}
	if (field->kind == TM_FIELD_CPUMASK && named == NO_INTEGER)
		return (struct tm_column_type){.type = TM_UINT8, .is_list = true, .traits = TM_BOOLEAN};
	if (named != NO_INTEGER && !declared.pointers)
		field->is_signed = tm_type_is_signed(named);
	type = array_type(&declared, tm_type_of(field->width, field->is_signed));
	if (field->kind == TM_FIELD_USER_STACK && field->size)
		field->place = TM_PLACE_FIXED;
	/* It would cut a kernel stack to the declared size, or fail on a shorter one. */
	if (field->kind != TM_FIELD_KERNEL_STACK)
		field->kind = type.is_list ? TM_FIELD_ARRAY : TM_FIELD_STRING;
	return type;
}

/* A file may hold an event twice, under two ids. Rows of the other format get what is of one type.
 */
static void add_variants(const struct tm_dump *dump, struct tm_plan *plan, const char *name,
                         const struct tm_field **fields, struct tm_arena *arena)
{
	const struct tm_format_entry *entry =
	    &dump->set->formats[dump->set->events[plan->event].first_format];
	struct tm_column_type wanted = plan->types[plan->width];

	for (uint32_t i = 1; i < dump->set->events[plan->event].format_count; i++) {
		entry = &dump->set->formats[entry->next];
		const struct tm_field *declared = tm_layout_field(tm_format_layout(entry->format), name);
		struct tm_field *field = declared ? tm_arena_alloc(arena, 1, sizeof(*field)) : NULL;
		bool is_null = false;

		if (!field)
			continue;
		*field = *declared;
		struct tm_column_type type = type_of(field, dump->source->catalog->abi, &is_null);

		if (!is_null && type.type == wanted.type && type.is_list == wanted.is_list &&
		    type.traits == wanted.traits)
			fields[i] = field;
	}
}

static bool add_field(const struct tm_dump *dump, struct tm_plan *plan,
                      const struct tm_field *declared, struct tm_arena *arena)
{
	const struct tm_field **fields = tm_arena_alloc(
	    arena, dump->set->events[plan->event].format_count, sizeof(struct tm_field *));
	struct tm_field *field = tm_arena_alloc(arena, 1, sizeof(*field));
	size_t len = strlen(declared->name);
	char *name = tm_arena_alloc(arena, len + 1, TM_ESCAPE_GROWTH);
	bool is_null = false;

	if (!fields || !field || !name)
		return false;
	*field = *declared;
	tm_put_terminal(name, declared->name, len);
	plan->types[plan->width] = type_of(field, dump->source->catalog->abi, &is_null);
	plan->types[plan->width].name = name;
	*fields = is_null ? NULL : field;
	add_variants(dump, plan, declared->name, fields, arena);
	plan->columns[plan->width++] =
	    (struct tm_column_plan){.origin = TM_FROM_FIELD, .fields = fields};
	plan->min_size = TM_MAX(plan->min_size, tm_field_end(field));
	if (is_null || (field->kind == TM_FIELD_STRING_REF && declared->kind == TM_FIELD_INT))
		tm_warn(&dump->set->warnings,
		        "as in trace-dump, a pointer to text or numbers that the trace does not hold is "
		        "null; `tracemill convert` keeps its address");
	return !arena->failed;
}

static void add_column(struct tm_plan *plan, struct tm_column_type type,
                       struct tm_column_plan column)
{
	plan->types[plan->width] = type;
	plan->columns[plan->width++] = column;
}

/* The arguments of trace_printk(), as our own plan has united them, and then the pid. */
static void add_arguments(struct tm_plan *plan, const struct tm_plan *ours)
{
	for (size_t i = 0; i < ours->width; i++) {
		struct tm_column_type type = ours->types[i];

		type.traits = type.type == TM_STRING ? TM_STRICT : 0;
		if (strncmp(type.name, "common_", strlen("common_")) != 0)
			add_column(plan, type, ours->columns[i]);
	}
	add_column(plan, (struct tm_column_type){.name = "common_pid", .type = TM_INT32},
	           (struct tm_column_plan){.origin = TM_FROM_PID});
}

bool tm_dump_columns(void *context, struct tm_plan *plan, struct tm_arena *arena)
{
	const struct tm_dump *dump = context;
	const struct tm_plan ours = *plan;
	struct tm_format *format =
	    dump->set->formats[dump->set->events[plan->event].first_format].format;
	const struct tm_layout *layout = tm_format_layout(format);
	size_t most = 2 + TM_MAX(layout->field_count, ours.width);

	plan->width = 0;
	plan->reads_fields = dump->wanted[plan->event];
	if (!dump->wanted[plan->event])
		return true;
	plan->types = tm_arena_alloc(arena, most, sizeof(*plan->types));
	plan->columns = tm_arena_alloc(arena, most, sizeof(*plan->columns));
	if (!plan->types || !plan->columns)
		return false;
	add_column(plan, (struct tm_column_type){"common_ts", TM_UINT64, false, TM_REQUIRED},
	           (struct tm_column_plan){.origin = TM_FROM_TS});
	add_column(plan, (struct tm_column_type){"common_cpu", TM_UINT32, false, TM_REQUIRED},
	           (struct tm_column_plan){.origin = TM_FROM_CPU});
	if (tm_lines_carrier(dump->set, plan->event) != TM_NO_EVENT) {
		add_arguments(plan, &ours);
		return true;
	}
	for (size_t i = 0; i < layout->field_count; i++)
		if (!add_field(dump, plan, &layout->fields[i], arena))
			return false;
	return true;
}
