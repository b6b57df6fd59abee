/* The columns whose text comes from print formats: labels, and the message of trace_printk(). */
#ifndef TM_TABLE_PRINTS_H
#define TM_TABLE_PRINTS_H

#include "table/plan.h"

/* Set `set`, and zero the rest. It owns the programs that it puts in plans. */
struct tm_prints {
	struct tm_fileset *set;
	struct tm_printer **printers; /* by source, made when needed */
};

/* The field with the address of the message's text, if the format has a message. */
const struct tm_field *tm_message_field(struct tm_format *format);
/*
 * Compile the message of @plan; with @labels, also make each integer that has names a column of
 * them. False if memory ran out.
 */
bool tm_prints_compile(struct tm_prints *prints, struct tm_plan *plan, bool labels,
                       struct tm_arena *arena);
void tm_prints_free(struct tm_prints *prints);

/* The text of such a column, in @scratch, for a record that holds the field; NULL if unknown. */
struct tm_span tm_prints_text(const struct tm_column_plan *column,
                              const struct tm_format_entry *entry, const struct tm_record *record,
                              struct tm_buf *scratch);

#endif
