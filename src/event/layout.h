/* The fields and the print format of an event, parsed from the text of its `format` file. */
#ifndef TM_EVENT_LAYOUT_H
#define TM_EVENT_LAYOUT_H

#include "base/arena.h"
#include "event/field.h"

#define TM_MAX_FIELDS 4096

struct tm_layout {
	const struct tm_field *fields; /* as declared, the common_* ones included */
	size_t field_count;
	uint32_t min_size;        /* a payload this long holds every field */
	struct tm_span print_fmt; /* what follows "print fmt: "; may be empty */
	const char *problem;      /* why the text cannot be parsed, or NULL; there are no fields then */
};

/* @text must outlive the layout. Running out of memory shows in @arena. */
void tm_layout_parse(struct tm_layout *layout, const char *system, const char *name,
                     struct tm_span text, struct tm_abi abi, struct tm_arena *arena);
/* The first field of that name, or NULL. */
const struct tm_field *tm_layout_field(const struct tm_layout *layout, const char *name);
/* The same, if it is of that kind. */
const struct tm_field *tm_layout_field_of(const struct tm_layout *layout, const char *name,
                                          enum tm_field_kind kind);

#endif
