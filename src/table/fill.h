/* The loops that make one column out of the records of one event. */
#ifndef TM_TABLE_FILL_H
#define TM_TABLE_FILL_H

#include "base/memo.h"
#include "table/plan.h"

/* The records that become the rows. */
struct tm_rows {
	const struct tm_fileset *set;
	const struct tm_batch *batch;
	const struct tm_record *const *records;
	const uint8_t *const *payloads;
	const uint32_t *places; /* of each in the batch; NULL if they are the batch */
	size_t count;
	bool regular; /* all of one format, and long enough for all its fields */
	bool ragged;  /* set by filling: a field lay outside its record */
};

/* Where a column starts in buffers that hold several. */
struct tm_column_mark {
	size_t values, offsets, text, valid;
};

/* Append a whole column to @store, at the place that is returned. A failure shows in @store. */
struct tm_column_mark tm_fill(struct tm_rows *rows, const struct tm_column_type *type,
                              const struct tm_column_plan *plan, struct tm_memo *memo,
                              struct tm_column_data *store);

#endif
