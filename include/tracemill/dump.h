/* The outputs of LISA's `trace-dump`, for programs that were written for it. */
#ifndef TRACEMILL_DUMP_H
#define TRACEMILL_DUMP_H

#include "tracemill/trace.h"

enum tm_dump_part {
	TM_DUMP_PARQUET,  /**< a folder that receives EVENT.parquet and meta.json */
	TM_DUMP_METADATA, /**< the text of meta.json */
	TM_DUMP_HEADER,   /**< each format, what is wrong with it, and the options */
};

struct tm_dump_opts {
	size_t size; /**< sizeof(struct tm_dump_opts) */
	enum tm_dump_part part;
	/**
	 * Exact names without a system, ending in NULL; NULL for all. Other events get no file, but
	 * still count for times and for meta.json.
	 */
	const char *const *events;
	const char *compression; /**< "snappy" (the default), "lz4", "zstd" or "uncompressed" */
	unsigned row_group_size; /**< the most rows in one; 0: 1048576 */
	bool unique_timestamps;  /**< make each time at least 2 ns later than the one before */
	bool scan; /**< TM_DUMP_METADATA: also read the events, for their names and times */
};

/**
 * Write to @path, replacing what has the same names; for text, "-" is standard output. The trace is
 * one file, and has that tool's times if it was opened with `dump_times`.
 */
TM_API TM_MUST_CHECK int tm_trace_dump(const struct tm_trace *trace, const char *path,
                                       const struct tm_dump_opts *opts, struct tm_error *err);

#endif
