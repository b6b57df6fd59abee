/* Finding the events and fields that a consumer wants in a trace, once for each format. */
#ifndef TM_ANALYSIS_BIND_H
#define TM_ANALYSIS_BIND_H

#include "stream/trace.h"

#define TM_MAX_BOUND_FIELDS 12

/* A list of these ends in one with no `name`. */
struct tm_wanted {
	const char *system; /* NULL for any, as for a probe */
	const char *name;   /* may have shell wildcards */
	int role;           /* the consumer's own */
	const char *fields[TM_MAX_BOUND_FIELDS];
};

/* How to cut an integer of any width out of the eight bytes before `end`, without a branch. */
struct tm_int_cut {
	uint64_t mask;
	uint32_t end; /* past any record, if that cannot be done */
	uint8_t left, right;
};

struct tm_bound {
	int role;
	struct tm_format *format;
	const struct tm_field *fields[TM_MAX_BOUND_FIELDS]; /* NULL for one that the format lacks */
	struct tm_int_cut cuts[TM_MAX_BOUND_FIELDS];
	/* For tm_bound_is(): what each is, where, and the size that holds it and all before it. */
	uint8_t forms[TM_MAX_BOUND_FIELDS];
	uint32_t offsets[TM_MAX_BOUND_FIELDS], reaches[TM_MAX_BOUND_FIELDS];
};

/* The form of an integer is its width. These are arrays of at least 8 and 16 characters. */
#define TM_CHARS 9
#define TM_MORE_CHARS 10

/* By format: what the first entry of @wanted that matches gives, or NULL. */
int tm_bind(const struct tm_fileset *set, const struct tm_wanted *wanted, struct tm_arena *arena,
            const struct tm_bound *const **ret, struct tm_error *err);
/* Whether any format of @set has that role. */
bool tm_bound_has(const struct tm_fileset *set, const struct tm_bound *const *bound, int role);

__attribute__((pure)) int64_t tm_bound_odd_int(const struct tm_field *field,
                                               const struct tm_record *record);

/* Extended by its sign; 0 if the record has no such integer. */
static inline int64_t tm_bound_int(const struct tm_bound *bound, int index,
                                   const struct tm_record *record)
{
	const struct tm_int_cut *cut = &bound->cuts[index];

	if (TM_UNLIKELY(record->size < cut->end))
		return tm_bound_odd_int(bound->fields[index], record);
	uint64_t word = tm_load64(record->data + cut->end - sizeof(word), false);

	return (int64_t)((uint64_t)((int64_t)(word << cut->left) >> cut->right) & cut->mask);
}

/* Whether @record has the first @count fields, in these @forms and in our byte order. */
TM_SPECIALIZE bool tm_bound_is(const struct tm_bound *bound, const struct tm_record *record,
                               const uint8_t *forms, size_t count)
{
	return TM_LIKELY(!memcmp(bound->forms, forms, count) &&
	                 record->size >= bound->reaches[count - 1]);
}

/* After tm_bound_is(): an integer that is @width bytes wide, whatever its sign. */
TM_SPECIALIZE uint64_t tm_bound_bits(const struct tm_bound *bound, int index,
                                     const struct tm_record *record, unsigned width)
{
	return tm_load(record->data + bound->offsets[index], width, false, TM_HOST_BIG_ENDIAN);
}

/* Up to its NUL; empty if the record has no such field. */
static inline struct tm_span tm_bound_text(const struct tm_bound *bound, int index,
                                           const struct tm_record *record)
{
	const struct tm_field *field = bound->fields[index];
	struct tm_span text =
	    field ? tm_field_string(field, record->data, record->size) : (struct tm_span){0};

	return text.ptr ? text : (struct tm_span){"", 0};
}

/* A string that a probe was to fetch. Its pointer is NULL if @field is, or if the fetch failed. */
static inline struct tm_span tm_bound_fetched(const struct tm_field *field,
                                              const struct tm_record *record)
{
	struct tm_span text =
	    field ? tm_field_bytes(field, record->data, record->size) : (struct tm_span){0};
	size_t len = text.len ? strnlen(text.ptr, text.len) : 0;

	/* Most kernels store nothing then, not even a NUL. */
	if (!text.len || (len == strlen("(fault)") && !memcmp(text.ptr, "(fault)", len)))
		return (struct tm_span){0};
	return (struct tm_span){text.ptr, len};
}

#endif
