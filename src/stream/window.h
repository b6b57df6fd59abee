/* All the records of a stretch of time, not merged yet: for each lane, slices of its blocks. */
#ifndef TM_STREAM_WINDOW_H
#define TM_STREAM_WINDOW_H

#include "stream/record.h"

struct tm_slice {
	const struct tm_block *block;
	struct tm_record *records;
	size_t count;  /* never 0 */
	int64_t floor; /* the latest time in the lane before it */
};

struct tm_window {
	struct tm_buf slices;   /* by lane, then as recorded */
	struct tm_block *spent; /* the blocks that no later window uses */
	int64_t horizon;        /* of a live source: the time that the window reaches */
};

static inline size_t tm_window_size(const struct tm_window *window)
{
	return TM_BUF_COUNT(&window->slices, struct tm_slice);
}

static inline size_t tm_slice_start(const struct tm_slice *slice)
{
	return (size_t)(slice->records - (const struct tm_record *)slice->block->records.data);
}

#endif
