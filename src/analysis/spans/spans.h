/* What the analyses share that pair a beginning with an end. */
#ifndef TM_ANALYSIS_SPANS_H
#define TM_ANALYSIS_SPANS_H

#include "analysis/calls.h"
#include "analysis/steps.h"
#include "base/span.h"

/* A trace with no ends would open more. Past this many, all are given up. */
#define TM_MAX_OPEN (1 << 20)

#define TM_SETTING_BY {"by", "task|comm|cpu", "also split the summary's rows by that"}

/* For an analyzer that has functions of these names. */
#define TM_USUAL_HOOKS \
	.start = start, .steps = steps, .forget = forget, .finish = finish, .free = free_state

/* The record that began something. */
struct tm_opening {
	int64_t ts;
	int32_t pid;
	uint32_t task, comm, era, lane;
};

struct tm_pairing {
	uint64_t beginnings, ends, pairs;
};

extern const struct tm_analyzer tm_idle, tm_frequency, tm_irq, tm_block_latency, tm_syscall_times,
    tm_function_times, tm_marker_slices, tm_flamegraph, tm_pair;

/* It has just TM_SETTING_BY, which tm_choose_by() applies as the `choose` hook. */
extern const struct tm_analysis_setting tm_by_settings[];
int tm_choose_by(struct tm_analyzer *self, const struct tm_analysis *analysis,
                 const struct tm_trace *trace, struct tm_arena *arena, struct tm_error *err);
/* The trait for a value of that setting, or 0. */
unsigned tm_trait_by(const char *value);

/* Tell how many of @what, such as "calls", lack one of their two events. */
void tm_pairing_note(struct tm_pass *pass, const struct tm_pairing *pairing, const char *what);
/* The string in a field, or that it points to; a NULL pointer if the trace lacks it. */
struct tm_span tm_field_text(const struct tm_field *field, const struct tm_bound *bound,
                             const struct tm_record *record);
/* The name of the kernel's function at @address, or else that in @room, which holds 64 bytes. */
struct tm_span tm_function_name(struct tm_catalog *catalog, uint64_t address, char *room);

/* Tells threads apart. Pid 0 is another one on each CPU. */
static inline uint64_t tm_thread_key(const struct tm_pass *pass, const struct tm_record *record)
{
	return record->pid ? (uint32_t)record->pid : (uint64_t)1 << 32 | pass->cpu_places[record->lane];
}

/* The nearest of the selected times. What lies between two of these is what TM_CLIPS leaves. */
static inline int64_t tm_pass_clamp(const struct tm_pass *pass, int64_t ts)
{
	struct tm_range times = pass->trace->times[pass->source->index];

	return ts < times.first ? times.first : ts > times.last ? times.last + 1 : ts;
}

/* It wraps, like tm_elapsed(). */
static inline int64_t tm_sum(int64_t a, int64_t b)
{
	return (int64_t)((uint64_t)a + (uint64_t)b);
}

static inline struct tm_opening tm_opening_at(struct tm_pass *pass, const struct tm_record *record)
{
	return (struct tm_opening){.ts = record->ts,
	                           .pid = record->pid,
	                           .task = tm_pass_task(pass, record->pid),
	                           .comm = tm_pass_comm(pass, record),
	                           .era = pass->era,
	                           .lane = record->lane};
}

/* Whether nothing can have been lost since. While a CPU is losing, that takes staying on another.
 */
static inline bool tm_opening_reaches(const struct tm_pass *pass, const struct tm_opening *opening,
                                      const struct tm_record *record)
{
	return opening->era == pass->era && (!pass->blind || opening->lane == record->lane);
}

/* Set all but the `values` of an interval that ends at @end. */
static inline void tm_interval_from(struct tm_interval *interval, const struct tm_pass *pass,
                                    const struct tm_opening *opening, int64_t end)
{
	int32_t cpu = pass->trace->set->lane_cpus[opening->lane];

	interval->start = opening->ts;
	interval->duration = tm_elapsed(opening->ts, end);
	interval->cpu = cpu < 0 ? TM_NULL : cpu;
	interval->pid = opening->pid;
	interval->comm = opening->comm;
	interval->task = opening->task;
	interval->unlisted = interval->is_inner = false;
}

/* The same for a whole call, at its return. */
static inline void tm_interval_of_call(struct tm_interval *interval, struct tm_pass *pass,
                                       const struct tm_call *call, const struct tm_record *record)
{
	struct tm_opening opening = tm_opening_at(pass, record);

	opening.ts = call->start;
	opening.lane = call->lane;
	tm_interval_from(interval, pass, &opening, record->ts);
	interval->duration = (int64_t)call->total;
}

#endif
