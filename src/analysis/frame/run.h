/* An analysis under way: what the files of this folder share, and what prints one needs. */
#ifndef TM_ANALYSIS_FRAME_RUN_H
#define TM_ANALYSIS_FRAME_RUN_H

#include "analysis/frame/totals.h"
#include "analysis/gaps.h"
#include "table/table.h"

#define TM_DEFAULT_TOP 10

/* All that is kept for one file. */
struct tm_file_pass {
	struct tm_pass pass;
	struct tm_totals totals;
	struct tm_gaps gaps;
	struct tm_buf holes;   /* struct tm_gap: the holes that have not begun, the next last */
	struct tm_range times; /* that are selected */
	struct tm_map cpus;    /* those that are selected, if `by_cpu` */
	bool by_cpu, by_task, started;
	struct tm_buf notes; /* lines */
};

/* Makes intervals the rows of a table. Zeroed is empty. */
struct tm_lister {
	struct tm_table *table;
	struct tm_map codes[TM_MAX_SHAPE_COLUMNS + 1]; /* by column: a string's value to its code */
};

struct tm_analysis {
	struct tm_analyzer analyzer;
	struct tm_shape shape;
	struct tm_analysis_opts opts; /* only `settings` still point anywhere */
	struct tm_trace *trace;
	int64_t min;
	bool by_prio;
	struct tm_buf prios; /* ranges */

	struct tm_stream *stream;
	const struct tm_bound *const *bound;
	const struct tm_sched_rule **births; /* by format; NULL for other events */
	struct tm_file_pass *files;
	struct tm_file_pass **lane_files;
	size_t finished_files;
	bool finished;

	struct tm_intern texts; /* the selected names come first */
	struct tm_memo memo;
	const struct tm_intern *names; /* the stream's */

	/* Intervals of `shape.size` bytes, whose `task` is their file's number. */
	struct tm_buf *emitted;       /* where new ones go */
	const struct tm_buf *waiting; /* those that go into a table next */
	size_t taken;                 /* bytes of those */
	struct tm_buf last_emitted;   /* after the last batch */
	struct tm_lister lister;

	struct tm_error failure;
	struct tm_arena arena;
};

/* setup.c */
int tm_analyzer_find(const char *name, const struct tm_analyzer **ret, struct tm_error *err);
/* Fails if all files lack the formats that it needs; or once they are @read, the events. */
int tm_analysis_check_events(struct tm_analysis *analysis, bool read, struct tm_error *err);

/* run.c */
int tm_analysis_open_stream(struct tm_analysis *analysis, const struct tm_trace *evidence,
                            struct tm_error *err);
/* Read to the end. */
int tm_analysis_finish(struct tm_analysis *analysis, struct tm_error *err);

/* tables.c */
int tm_part_create(const struct tm_analyzer *analyzer, const struct tm_trace *trace,
                   enum tm_analysis_part part, struct tm_table **ret, struct tm_error *err);
/* Of a finished analysis: append at most @rows rows of one file. Not for TM_INTERVALS. */
int tm_part_fill(struct tm_analysis *analysis, struct tm_file_pass *file,
                 enum tm_analysis_part part, size_t rows, struct tm_table *table,
                 struct tm_error *err);
struct tm_cell tm_cell_of(const struct tm_analysis *analysis, const struct tm_own_column *column,
                          int64_t value);

/* lister.c: append @count intervals like those of `emitted` to the lister's table. */
int tm_lister_add(struct tm_analysis *analysis, const char *intervals, size_t count,
                  struct tm_error *err);
/* Give up the table, which may be NULL, and start anew. */
struct tm_table *tm_lister_take(struct tm_lister *lister);

static inline bool tm_has_trace_column(const struct tm_trace *trace)
{
	return trace && (trace->set->opts.each || trace->set->source_count > 1);
}

#endif
