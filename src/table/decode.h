/* Turns one batch into columns: a piece of the table of each event in it. */
#ifndef TM_TABLE_DECODE_H
#define TM_TABLE_DECODE_H

#include "table/fill.h"

struct tm_piece {
	const struct tm_plan *plan;
	size_t rows;
	const struct tm_column *columns;
};

/* The result, which does not point into the batch. Zeroed is empty; reuse it for speed. */
struct tm_pieces {
	struct tm_buf list; /* struct tm_piece, by event */
	struct tm_buf columns, extents, store;
};

struct tm_decoder;

/* For up to @workers threads at once. */
int tm_decoder_create(const struct tm_trace *trace, const struct tm_plan_opts *opts,
                      unsigned workers, struct tm_decoder **ret, struct tm_error *err);
void tm_decoder_destroy(struct tm_decoder *decoder);
struct tm_planner *tm_decoder_planner(const struct tm_decoder *decoder);

/* Replace the content of @pieces. Gaps are passed over. */
int tm_decode(struct tm_decoder *decoder, const struct tm_batch *batch, unsigned worker,
              struct tm_pieces *pieces, struct tm_error *err);
void tm_pieces_free(struct tm_pieces *pieces);

static inline size_t tm_pieces_count(const struct tm_pieces *pieces)
{
	return TM_BUF_COUNT(&pieces->list, struct tm_piece);
}

#endif
