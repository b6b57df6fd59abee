/* timer-latency: from a timer's expiry, by its handler and the wake-up, to the task's running. */
#include <inttypes.h>

#include "analysis/sched/machine.h"
#include "analysis/spans/spans.h"
#include "base/keyed.h"
#include "event/symbols.h"

/* A timer's interrupt can come during the softirq of another. */
#define MAX_NESTING 2

enum {
	ON_START = TM_ON_OTHER,
	ON_ENTRY,
	ON_EXIT,
};

/* Fields */
enum {
	TIMER,
	TIME, /* on the timer's own clock: when it is due, or now */
	EARLIEST,
	HANDLER = EARLIEST,
	FLAGS,
};

enum {
	FUNCTION,
	SLACK_NS,
	TO_HANDLER_NS,
	TO_WAKEUP_NS,
	TO_RUN_NS,
	PRIO,
	HOLDER_PID,
	HOLDER_COMM,
	HOLDER_NS,
};

struct timer {
	int64_t due, earliest;
	uint32_t era;
	bool trusted;
};

struct expiry {
	int64_t handled, late, slack;
	uint32_t function;
	bool known;
};

struct sleeper {
	struct tm_sched_task task;
	struct expiry expiry; /* that woke it last */
};

struct handlers {
	/* One for each context, but for tasks, whose handlers run as softirqs. */
	struct expiry open[MAX_NESTING];
};

struct timers {
	struct tm_machine machine;
	struct tm_keyed armed;   /* by address */
	struct tm_map functions; /* address to name */
	struct handlers *cpus;
	uint64_t strangers; /* expiries of timers that were started before the trace, or in a loss */
};

static struct expiry *open_in(const struct tm_pass *pass, const struct tm_record *record,
                              enum tm_context context)
{
	const struct timers *timers = pass->state;

	return &timers->cpus[pass->cpu_places[record->lane]].open[context == TM_IN_IRQ];
}

static uint32_t function_of(struct tm_pass *pass, const struct tm_record *record,
                            const struct tm_bound *bound)
{
	struct timers *timers = pass->state;
	const struct tm_field *field = bound->fields[HANDLER];

	if (!field || field->kind == TM_FIELD_STRING)
		return tm_pass_text(pass, tm_bound_text(bound, HANDLER, record));
	uint64_t address = (uint64_t)tm_bound_int(bound, HANDLER, record);
	uint32_t name = tm_map_get(&timers->functions, address, TM_INTERN_NONE);
	char room[64];

	if (name == TM_INTERN_NONE) {
		name = tm_pass_text(pass, tm_function_name(bound->format->catalog, address, room));
		tm_map_set(&timers->functions, address, name);
	}
	return name;
}

static void arm(struct tm_pass *pass, const struct tm_record *record, const struct tm_bound *bound)
{
	struct timers *timers = pass->state;
	struct timer *timer =
	    tm_keyed_add(&timers->armed, (uint64_t)tm_bound_int(bound, TIMER, record), sizeof(*timer));

	pass->failed |= !timer;
	if (timer)
		*timer =
		    (struct timer){tm_bound_int(bound, TIME, record),
		                   tm_bound_int(bound, bound->fields[EARLIEST] ? EARLIEST : TIME, record),
		                   pass->era, !pass->blind};
}

/* The trace's clock is not the timer's, so only how late it is carries over. */
static void expire(struct tm_pass *pass, struct expiry *expiry, const struct tm_record *record,
                   const struct tm_bound *bound)
{
	struct timers *timers = pass->state;
	const struct timer *timer = tm_keyed_remove(
	    &timers->armed, (uint64_t)tm_bound_int(bound, TIMER, record), sizeof(*timer));
	int64_t now = tm_bound_int(bound, TIME, record);

	expiry->known = timer && timer->trusted && timer->era == pass->era;
	timers->strangers += !expiry->known;
	if (!expiry->known)
		return;
	expiry->handled = record->ts;
	expiry->late = TM_MAX(tm_elapsed(timer->due, now), 0);
	expiry->slack = TM_MAX(tm_elapsed(timer->earliest, TM_MIN(now, timer->due)), 0);
	expiry->function = function_of(pass, record, bound);
}

TM_SPECIALIZE void step(struct tm_pass *pass, const struct tm_record *record,
                        const struct tm_bound *bound)
{
	if (bound->role < TM_ON_OTHER) {
		/* No handler outlasts a switch, unless its exit is missing. */
		if (bound->role == TM_ON_SWITCH)
			open_in(pass, record, TM_IN_IRQ)->known = open_in(pass, record, TM_IN_TASK)->known =
			    false;
		tm_machine_step(pass, record, bound);
		return;
	}
	struct expiry *open = open_in(pass, record, tm_context_of(tm_bound_int(bound, FLAGS, record)));

	if (bound->role == ON_START)
		arm(pass, record, bound);
	else if (bound->role == ON_ENTRY)
		expire(pass, open, record, bound);
	else
		open->known = false;
}

static TM_STEPS(steps, step);

static void woken(struct tm_pass *pass, struct tm_sched_task *task, const struct tm_record *record,
                  enum tm_context context)
{
	((struct sleeper *)task)->expiry = *open_in(pass, record, context);
}

static void ended(struct tm_pass *pass, struct tm_sched_task *task, const struct tm_record *record)
{
	const struct expiry *expiry = &((struct sleeper *)task)->expiry;
	struct tm_interval interval;

	if (task->cause == TM_ON_SWITCH || !expiry->known)
		return;
	tm_machine_interval(pass, task, record->ts, &interval);
	interval.values[FUNCTION] = expiry->function;
	interval.values[SLACK_NS] = expiry->slack;
	interval.values[TO_HANDLER_NS] = expiry->late;
	interval.values[TO_WAKEUP_NS] = tm_elapsed(expiry->handled, task->since);
	interval.values[TO_RUN_NS] = interval.duration;
	interval.values[PRIO] = task->prio;
	tm_machine_holder(pass, task, record->ts, &interval.values[HOLDER_PID]);
	interval.start = tm_sum(expiry->handled, -expiry->late);
	interval.duration = tm_elapsed(interval.start, record->ts);
	tm_pass_emit(pass, &interval);
}

static void forget(struct tm_pass *pass, const struct tm_record *gap)
{
	if (gap)
		((struct timers *)pass->state)->cpus[pass->cpu_places[gap->lane]] = (struct handlers){0};
	tm_machine_forget(pass, gap);
}

static int start(struct tm_pass *pass, struct tm_error *err)
{
	struct timers *timers = pass->state;

	if (!tm_source_in_nanoseconds(pass->source))
		return tm_fail(err, TM_ERR_UNSUPPORTED,
		               "%s: timers count nanoseconds, and the clock %s does not",
		               pass->source->name, tm_source_clock(pass->source));
	timers->machine = (struct tm_machine){.ended = ended,
	                                      .woken = woken,
	                                      .ignored = ~(1U << TM_RUNNABLE),
	                                      .task_size = sizeof(struct sleeper),
	                                      .finds_holders = true};
	timers->cpus = tm_arena_alloc(pass->arena, pass->cpu_count, sizeof(*timers->cpus));
	return timers->cpus ? tm_machine_start(pass, err) : tm_fail_memory(err);
}

static int finish(struct tm_pass *pass, struct tm_error *err)
{
	const struct timers *timers = pass->state;

	tm_pass_note(pass, "From a timer's expiry to the switch that runs the task that it woke.");
	if (timers->strangers)
		tm_pass_note(pass,
		             "Left out: %" PRIu64 " of the expiries, whose timers were not seen to start.",
		             timers->strangers);
	if (timers->functions.count)
		TM_TRY(tm_symbols_check(tm_catalog_symbols(pass->source->catalog), err));
	return tm_keyed_failed(&timers->armed) ? tm_fail_memory(err) : 0;
}

static void free_state(struct tm_pass *pass)
{
	struct timers *timers = pass->state;

	tm_keyed_free(&timers->armed);
	tm_map_free(&timers->functions);
	tm_machine_free(pass);
}

static const struct tm_wanted events[] = {
    TM_CAUSE_EVENTS,
    {NULL, "hrtimer_start", ON_START, {"hrtimer", "expires", "softexpires"}},
    {NULL, "hrtimer_expire_entry", ON_ENTRY, {"hrtimer", "now", "function", "common_flags"}},
    {NULL, "hrtimer_expire_exit", ON_EXIT, {[FLAGS] = "common_flags"}},
    {0},
};

const struct tm_analyzer tm_timer_latency = {
    .info = {.name = "timer-latency",
             "how late tasks ran after their timers, and at which step",
             "-e sched_switch -e sched_waking -e sched_wakeup -e hrtimer_start "
             "-e hrtimer_expire_entry -e hrtimer_expire_exit"},
    .events = events,
    .needs = {1U << ON_START, 1U << ON_ENTRY, 1U << ON_EXIT, TM_NEEDS_SWITCHES, TM_NEEDS_WAKEUPS},
    .hints = TM_CAUSE_HINTS,
    .traits = TM_BY_TASK,
    .columns = {[FUNCTION] = {"function", TM_STRING, .uses = TM_KEY},
                [SLACK_NS] = {"slack_ns", .type = TM_INT64},
                [TO_HANDLER_NS] = {"to_handler_ns", TM_INT64, .uses = TM_OF_LONGEST},
                [TO_WAKEUP_NS] = {"to_wakeup_ns", TM_INT64, .uses = TM_OF_LONGEST},
                [TO_RUN_NS] = {"to_run_ns", TM_INT64, .uses = TM_OF_LONGEST},
                [PRIO] = {"prio", TM_INT32, .uses = TM_PRIORITY},
                [HOLDER_PID] = {"holder_pid", .type = TM_INT32},
                [HOLDER_COMM] = {"holder_comm", .type = TM_STRING},
                [HOLDER_NS] = {"holder_ns", .type = TM_INT64}},
    .story = "{to_handler_ns} to {function}, {to_wakeup_ns} to the wake-up, {to_run_ns} to run; "
             "{holder_comm} (pid {holder_pid}) held the CPU for {holder_ns}",
    .state_size = sizeof(struct timers),
    .start = start,
    .steps = steps,
    .forget = forget,
    .finish = finish,
    .free = free_state,
};
