#include "analysis/bind.h"

#include <fnmatch.h>

#include "base/span.h"
#include "event/states.h"

static const struct tm_wanted *find(const struct tm_wanted *wanted, const struct tm_format *format)
{
	for (; wanted->name; wanted++)
		if ((!wanted->system || !strcmp(wanted->system, format->system)) &&
		    fnmatch(wanted->name, format->name, 0) == 0)
			return wanted;
	return NULL;
}

static bool is_int(const struct tm_field *field)
{
	return field->kind == TM_FIELD_INT || field->kind == TM_FIELD_STRING_REF;
}

static struct tm_int_cut cut_of(const struct tm_field *field)
{
	if (!field)
		return (struct tm_int_cut){.end = sizeof(uint64_t)};
	if (!is_int(field) || field->big_endian || field->size != field->width)
		return (struct tm_int_cut){.end = UINT32_MAX};
	uint32_t end = TM_MAX(tm_field_end(field), sizeof(uint64_t));
	uint8_t spare_bits = 64 - 8 * field->width;

	return (struct tm_int_cut){field->is_signed ? UINT64_MAX : UINT64_MAX >> spare_bits, end,
	                           8 * (end - tm_field_end(field)), spare_bits};
}

static uint8_t form_of(const struct tm_field *field)
{
	if (field->place != TM_PLACE_FIXED)
		return 0;
	if (field->kind == TM_FIELD_STRING)
		return field->size >= 16 ? TM_MORE_CHARS : field->size >= 8 ? TM_CHARS : 0;
	bool is_plain = field->big_endian == TM_HOST_BIG_ENDIAN && field->size == field->width;

	return is_int(field) && is_plain ? field->width : 0;
}

static void bind_field(struct tm_bound *bound, size_t index, const struct tm_field *field)
{
	bound->fields[index] = field;
	bound->cuts[index] = cut_of(field);
	bound->reaches[index] = index ? bound->reaches[index - 1] : 0;
	if (!field)
		return;
	bound->forms[index] = form_of(field);
	bound->offsets[index] = field->offset;
	bound->reaches[index] = TM_MAX(tm_field_end(field), bound->reaches[index]);
}

int tm_bind(const struct tm_fileset *set, const struct tm_wanted *wanted, struct tm_arena *arena,
            const struct tm_bound *const **ret, struct tm_error *err)
{
	const struct tm_bound **all = tm_arena_alloc(arena, set->format_count, sizeof(void *));

	if (!all)
		return tm_fail_memory(err);
	for (size_t i = 0; i < set->format_count; i++) {
		struct tm_format *format = set->formats[i].format;
		const struct tm_wanted *match =
		    set->formats[i].event == TM_NO_EVENT ? NULL : find(wanted, format);

		if (!match)
			continue;
		const struct tm_layout *layout = tm_format_layout(format);
		struct tm_bound *bound = tm_arena_alloc(arena, 1, sizeof(*bound));

		if (!layout || !bound)
			return tm_fail_memory(err);
		*bound = (struct tm_bound){.role = match->role, .format = format};
		for (size_t k = 0; k < TM_MAX_BOUND_FIELDS; k++)
			bind_field(bound, k,
			           match->fields[k] ? tm_layout_field(layout, match->fields[k]) : NULL);
		all[i] = bound;
	}
	*ret = all;
	return 0;
}

bool tm_bound_has(const struct tm_fileset *set, const struct tm_bound *const *bound, int role)
{
	for (size_t i = 0; i < set->format_count; i++)
		if (bound[i] && bound[i]->role == role)
			return true;
	return false;
}

/* In a text trace, one odd value makes a column strings. This is the number that one spells. */
static int64_t spelled(const struct tm_field *field, struct tm_span text)
{
	uint64_t number;

	if (!text.len)
		return 0;
	if (!strcmp(field->name, "prev_state"))
		return tm_state_spelled(text);
	bool is_negative = tm_span_skip(&text, "-");
	unsigned base = tm_span_skip(&text, "0x") ? 16 : 10;

	if (!tm_span_number(&text, base, &number) || (text.len && *text.ptr != ' '))
		return 0;
	return (int64_t)(is_negative ? -number : number);
}

int64_t tm_bound_odd_int(const struct tm_field *field, const struct tm_record *record)
{
	if (!field || tm_field_end(field) > record->size)
		return 0;
	if (field->kind == TM_FIELD_STRING)
		return spelled(field, tm_field_string(field, record->data, record->size));
	return is_int(field) ? (int64_t)tm_field_int(field, record->data) : 0;
}
