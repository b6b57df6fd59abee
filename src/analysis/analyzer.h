/*
 * What an analysis implements: a state machine over the records of one file, which emits intervals.
 * Selection, several files, grouping, histograms, the worst cases and the tables are done for it.
 *
 * To add one, define a struct tm_analyzer and name it in list.c. sched/states.c is a short example.
 */
#ifndef TM_ANALYSIS_ANALYZER_H
#define TM_ANALYSIS_ANALYZER_H

#include "analysis/bind.h"
#include "stream/stream.h"
#include "tracemill/analysis.h"

#define TM_MAX_OWN_COLUMNS 12
#define TM_MAX_LABELS 8
#define TM_BIRTH_STEPS 4
/* A bit of `needs` that no role has. The analyzer sets it in `seen`, when it meets what is
 * `sought`. */
#define TM_FOUND (1U << 31)
/* In any column but the two times. */
#define TM_NULL INT64_MIN

struct tm_interval {
	int64_t start, duration; /* one with a negative duration is dropped */
	int64_t cpu, pid;
	int64_t comm;  /* like any string, an id from tm_pass_text() or tm_pass_comm() */
	uint32_t task; /* tells apart the tasks that had one pid: tm_pass_task(), or 0 */
	bool unlisted; /* it counts in the pivots alone */
	bool is_inner; /* it lies within another of its row, as in recursion, so adds nothing to the
	                  total */
	int64_t values[TM_MAX_OWN_COLUMNS]; /* of the analyzer's `columns` */
};

/* What the summary makes of a column. */
enum tm_column_use {
	TM_KEY = 1 << 0,        /* a row for each value */
	TM_SUMMED = 1 << 1,     /* its total, under the same name; null if all are */
	TM_OF_LONGEST = 1 << 2, /* its value in the row's longest interval, as max_NAME */
	TM_HIDDEN = 1 << 3,     /* it is not in the table of intervals */
	TM_PRIORITY = 1 << 4,   /* what --prio selects by */
	/* The next two are for one column, which has `labels` and no nulls. */
	TM_SPLITS = 1 << 5, /* a key, with a histogram for each label, as they must not be added up */
	TM_PIVOTS = 1 << 6, /* likewise histograms, and LABEL_ns totals instead of the statistics */
};

/* A name that ends in _ns is a length of time, and one in _ts a time. */
struct tm_own_column {
	const char *name;
	enum tm_type type;
	unsigned uses;             /* enum tm_column_use */
	const char *const *labels; /* if set, a string's value is a place in this; it ends in NULL */
};

enum tm_analyzer_trait {
	/* The common columns that are keys of the summary. */
	TM_BY_TASK = 1 << 0, /* `pid` and `task`; the row has the latest `comm` */
	TM_BY_COMM = 1 << 1,
	TM_BY_CPU = 1 << 2,
	/* Intervals are cut to the selected times. Otherwise those that start in them are kept. */
	TM_CLIPS = 1 << 3,
	/* The summary has period_ns, and usage: how much of it the total, or first pivot, is. */
	TM_SHARES = 1 << 4,
	/* --filter and --exclude apply to the records that it sees. Otherwise they are refused. */
	TM_FILTERS = 1 << 5,
	/* --pid and --comm say what it is about, and leave its intervals alone. */
	TM_PICKS_TASK = 1 << 6,
	/* For tm_pass_task(). TM_BY_TASK implies it. */
	TM_BIRTHS = 1 << 7,
	/* It sees all that it wants, and looks for itself which events are selected. */
	TM_PICKS_EVENT = 1 << 8,
};

/* An analyzer at work on one file. Tasks and CPUs of different files never meet. */
struct tm_pass {
	void *state;                  /* `state_size` zeroed bytes */
	const struct tm_trace *trace; /* with the user's selection */
	const struct tm_source *source;
	const struct tm_bound *const *bound; /* by format */
	struct tm_arena *arena;              /* lasts to the end, and a failure in it is noticed */
	size_t cpu_count;                    /* of the CPUs that have a buffer */
	const uint32_t *cpu_places;          /* by lane: its CPU's number among those, from 0 */
	bool keeps_all;                      /* nothing narrows the results */
	bool lists;                          /* the intervals themselves are wanted */

	int64_t worst_above; /* no interval is a worst case unless it is longer */

	bool blind;      /* a CPU is losing events now, so what crosses CPUs cannot be paired */
	uint32_t era;    /* changes with each call of `forget` */
	uint32_t seen;   /* a bit for each role that has occurred, this record's included */
	uint32_t early;  /* likewise for the first records, if the analyzer has `hints` */
	uint32_t spared; /* set it in `start`: roles that need not be read after all */
	int64_t first_ts, last_ts; /* of the wanted records so far, likewise */
	int64_t end_ts;            /* in `finish`: of the file's last record, wanted or not */
	bool failed;               /* set it if memory runs out */

	struct tm_analysis *analysis;
	/* Private. */
	struct tm_totals *totals;
	const struct tm_bound **familiar; /* like `bound`, once a format needs nothing but the step */
	int64_t calm_until;               /* before this time, no loss begins or ends */
	struct tm_map births;
	struct tm_buf comms; /* uint32_t, by the stream's names: one more than the id, or 0 */
};

/* Only `steps` is required. No two hooks run at once, but they may run on any thread. */
struct tm_analyzer {
	struct tm_analysis_info info;
	const struct tm_wanted *events; /* with roles from 0 to 30 */
	/* Masks of roles. Unless one role of each occurs, the error names `info.record`. */
	uint32_t needs[6];
	uint32_t hints;     /* roles to look for before `start`, among the first records */
	const char *sought; /* what that error says is missing; NULL for the names of the events */
	unsigned wants;     /* TM_WANT_NAMES, for tm_pass_comm() */
	unsigned traits;    /* enum tm_analyzer_trait */
	struct tm_own_column columns[TM_MAX_OWN_COLUMNS];
	uint32_t harmless; /* a bit for each label of TM_SPLITS or TM_PIVOTS that is no worst case */
	/*
	 * How a worst case reads, such as "woken by {waker_comm}; queued for {queue_ns}". A clause with
	 * a null is left out, or just a part [in brackets]. Without it, each column is given as
	 * name=value.
	 */
	const char *story;
	size_t state_size;

	/* First of all: change any of this in @self, a copy, as the settings ask. */
	int (*choose)(struct tm_analyzer *self, const struct tm_analysis *analysis,
	              const struct tm_trace *trace, struct tm_arena *arena, struct tm_error *err);
	int (*start)(struct tm_pass *pass, struct tm_error *err);
	/* All wanted records in order, whatever times, CPUs and tasks are selected: see steps.h. */
	void (*steps)(struct tm_pass *pass, const struct tm_record *const *records, size_t count);
	/*
	 * At each change of `blind`, with a NULL @gap; and at each gap's record, which ends a loss on
	 * its own CPU. What stays on one CPU need only be dropped at that CPU's gaps.
	 */
	void (*forget)(struct tm_pass *pass, const struct tm_record *gap);
	/* After the file's last record. It may still emit. */
	int (*finish)(struct tm_pass *pass, struct tm_error *err);
	/* Also after a `start` that failed. */
	void (*free)(struct tm_pass *pass);
	/*
	 * For one that adds up its intervals itself, with tm_pass_keeps() and tm_pass_list(). Its state
	 * lasts to the end. Append at most @rows of: its keys, the count, its sums, the file's name.
	 */
	int (*summarize)(const struct tm_pass *pass, size_t rows, struct tm_table *table,
	                 struct tm_error *err);
	/* Likewise: append a document of one of `info.forms`, of at most @rows rows of each file. */
	int (*render)(const struct tm_analysis *analysis, const char *form, size_t rows,
	              struct tm_buf *out, struct tm_error *err);
};

/* Ends in NULL. */
extern const struct tm_analyzer *const tm_analyzers[];

/* It is copied, and may be changed. All of the analyzer's `values` must be set. */
void tm_pass_emit(struct tm_pass *pass, struct tm_interval *interval);
/* Its two halves, without the totals: whether it is selected, once it is cut; and keeping it. */
bool tm_pass_keeps(struct tm_pass *pass, struct tm_interval *interval);
void tm_pass_list(struct tm_pass *pass, const struct tm_interval *interval);
/* The pass of a file; NULL past the last. */
const struct tm_pass *tm_analysis_pass(const struct tm_analysis *analysis, size_t file);
/* The id of any bytes. They are kept to the end, and short ones are found quickly. */
uint32_t tm_pass_text(struct tm_pass *pass, struct tm_span text);
/* The bytes of an id, with a NUL after them. */
struct tm_span tm_pass_text_of(const struct tm_pass *pass, uint32_t id);
/* The id of what comes before the first NUL among TM_MEMO_KEY_SIZE bytes. */
uint32_t tm_pass_padded(struct tm_pass *pass, const char *bytes);
uint32_t tm_pass_new_comm(struct tm_pass *pass, uint32_t name);

/* The id of the name of the task that logged the current record. */
static inline uint32_t tm_pass_comm(struct tm_pass *pass, const struct tm_record *record)
{
	const uint32_t *ids = pass->comms.data;

	if (TM_LIKELY(record->name < TM_BUF_COUNT(&pass->comms, *ids) && ids[record->name]))
		return ids[record->name] - 1;
	return tm_pass_new_comm(pass, record->name);
}

/*
 * A number that changes when @pid goes to a new task: 0 before the first birth that the trace
 * shows. If it has changed since an interval began, the end is another task's.
 */
static inline uint32_t tm_pass_task(const struct tm_pass *pass, int32_t pid)
{
	return tm_map_get(&pass->births, (uint32_t)pid, 0) / TM_BIRTH_STEPS;
}
/* Whether --pid and --comm select this task. */
bool tm_pass_selects(const struct tm_pass *pass, int64_t pid, int64_t comm);
/* A line for the readable summary, such as how many events found no partner. */
TM_PRINTF(2, 3) void tm_pass_note(struct tm_pass *pass, const char *fmt, ...);
/* The value of one of `info.settings`: NULL if it was not given, and "" if it takes none. */
const char *tm_analysis_setting(const struct tm_analysis *analysis, const char *name);

/* For a duration. The times of a damaged trace may be any numbers, so this wraps. */
static inline int64_t tm_elapsed(int64_t start, int64_t end)
{
	return (int64_t)((uint64_t)end - (uint64_t)start);
}

static inline int32_t tm_pass_cpu(const struct tm_pass *pass, const struct tm_record *record)
{
	return pass->trace->set->lane_cpus[record->lane];
}

#endif
