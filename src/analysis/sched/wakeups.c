/* wakeup-latency: from a task's wake-up to the switch that runs it, and what held it up. */
#include <inttypes.h>

#include "analysis/sched/machine.h"

enum {
	KIND,
	EVENT,
	PRIO,
	WAKER_PID,
	WAKER_COMM,
	HOLDER_PID,
	HOLDER_COMM,
	HOLDER_NS,
};

struct waiter {
	struct tm_sched_task task;
	int64_t longest[2]; /* by kind */
};

struct wakeups {
	struct tm_machine machine;
	bool preempted;
};

static void ended(struct tm_pass *pass, struct tm_sched_task *task, const struct tm_record *record)
{
	const struct wakeups *wakeups = pass->state;
	bool preempted = task->cause == TM_ON_SWITCH;
	struct tm_interval interval;

	if (preempted && !wakeups->preempted)
		return;
	tm_machine_interval(pass, task, record->ts, &interval);
	interval.values[KIND] = preempted;
	interval.values[EVENT] = task->cause;
	interval.values[PRIO] = task->prio;
	interval.values[WAKER_PID] = preempted ? TM_NULL : task->waker_pid;
	interval.values[WAKER_COMM] = preempted ? TM_NULL : task->waker_comm;
	int64_t *longest = &((struct waiter *)task)->longest[preempted];

	if (!pass->keeps_all && !tm_pass_keeps(pass, &interval))
		return;
	/* Finding the holder is a good part of the work, and a summary shows few. */
	if (pass->lists || interval.duration >= *longest || interval.duration > pass->worst_above) {
		*longest = TM_MAX(*longest, interval.duration);
		tm_machine_holder(pass, task, record->ts, &interval.values[HOLDER_PID]);
	}
	tm_pass_emit(pass, &interval);
}

static int choose(struct tm_analyzer *self, const struct tm_analysis *analysis,
                  const struct tm_trace *trace, struct tm_arena *arena, struct tm_error *err)
{
	const char *since = tm_analysis_setting(analysis, "since");

	(void)trace;
	(void)arena;
	if (since && !strcmp(since, "sched_wakeup"))
		self->needs[1] = 1U << TM_ON_WAKEUP;
	else if (since && !strcmp(since, "sched_waking"))
		self->needs[1] = 1U << TM_ON_WAKING;
	else if (since)
		return tm_fail(err, TM_ERR_USAGE, "`since` is sched_waking or sched_wakeup, not '%.100s'",
		               since);
	return 0;
}

static int start(struct tm_pass *pass, struct tm_error *err)
{
	const char *since = tm_analysis_setting(pass->analysis, "since");

	*(struct wakeups *)pass->state =
	    (struct wakeups){{.ended = ended,
	                      .ignored = ~(1U << TM_RUNNABLE),
	                      .task_size = sizeof(struct waiter),
	                      .finds_wakers = true,
	                      .finds_holders = true,
	                      .from_wakeup = since && !strcmp(since, "sched_wakeup")},
	                     tm_analysis_setting(pass->analysis, "preempted")};
	return tm_machine_start(pass, err);
}

static int finish(struct tm_pass *pass, struct tm_error *err)
{
	const struct tm_machine *machine = pass->state;
	bool from_waking = !machine->from_wakeup && pass->seen & 1U << TM_ON_WAKING;

	(void)err;
	tm_pass_note(pass, "From %s, or a task's creation, to the switch that runs the task.",
	             from_waking ? "sched_waking" : "sched_wakeup");
	if (from_waking && machine->races)
		tm_pass_note(pass,
		             "Left out: %" PRIu64 " wake-up%s of a task that had not left its CPU yet; "
		             "--since sched_wakeup has them.",
		             machine->races, machine->races == 1 ? "" : "s");
	return 0;
}

const struct tm_analyzer tm_wakeup_latency = {
    .info = {.name = "wakeup-latency",
             "how long woken tasks waited for a CPU, and who held it",
             TM_RECORD_WAITS,
             (const struct tm_analysis_setting[]){
                 {"since", "EVENT", "start at sched_waking (the default) or sched_wakeup"},
                 {"preempted", NULL, "add the waits after a preemption, as a kind of their own"},
                 {0}}},
    .events = (const struct tm_wanted[]){TM_CAUSE_EVENTS, {0}},
    .needs = {TM_NEEDS_SWITCHES, TM_NEEDS_WAKEUPS},

    .hints = TM_CAUSE_HINTS,
    .traits = TM_BY_TASK,
    .columns = {[KIND] = {"kind", TM_STRING, TM_KEY | TM_SPLITS,
                          (const char *const[]){"wakeup", "preempted", NULL}},
                [EVENT] = {"event", TM_STRING, 0,
                           (const char *const[]){"sched_switch", "sched_waking", "sched_wakeup",
                                                 "sched_wakeup_new", "task_newtask", NULL}},
                [PRIO] = {"prio", TM_INT32, .uses = TM_PRIORITY},
                [WAKER_PID] = {"waker_pid", .type = TM_INT32},
                [WAKER_COMM] = {"waker_comm", .type = TM_STRING},
                [HOLDER_PID] = {"holder_pid", TM_INT32, .uses = TM_OF_LONGEST},
                [HOLDER_COMM] = {"holder_comm", TM_STRING, .uses = TM_OF_LONGEST},
                [HOLDER_NS] = {"holder_ns", .type = TM_INT64}},
    .story = "{holder_comm} (pid {holder_pid}) held the CPU for {holder_ns}; "
             "woken by {waker_comm}[ (pid {waker_pid})]; priority {prio}",
    .state_size = sizeof(struct wakeups),
    .choose = choose,
    .start = start,
    .steps = tm_machine_steps,
    .forget = tm_machine_forget,
    .finish = finish,
    .free = tm_machine_free,
};
