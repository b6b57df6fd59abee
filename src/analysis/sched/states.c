/* task-states: how long each task ran, waited for a CPU, slept and was blocked. */
#include "analysis/sched/machine.h"
#include "analysis/tally.h"

enum {
	STATE,
	PRIO,
};

static __attribute__((noinline)) void emit(struct tm_pass *pass, const struct tm_sched_task *task,
                                           int64_t end)
{
	struct tm_interval interval;

	tm_machine_interval(pass, task, end, &interval);
	interval.values[STATE] = task->activity;
	interval.values[PRIO] = task->prio;
	tm_pass_emit_row(pass, &interval, task->number);
}

static void ended(struct tm_pass *pass, struct tm_sched_task *task, const struct tm_record *record)
{
	if (task->pid &&
	    !tm_pass_tally_pivot(pass, task->number, task->since, tm_elapsed(task->since, record->ts),
	                         task->activity, task->comm))
		emit(pass, task, record->ts);
}

static int start(struct tm_pass *pass, struct tm_error *err)
{
	((struct tm_machine *)pass->state)->ended = ended;
	return tm_machine_start(pass, err);
}

static int finish(struct tm_pass *pass, struct tm_error *err)
{
	(void)err;
	if (pass->seen & TM_NEEDS_SWITCHES && !(pass->seen & TM_NEEDS_WAKEUPS))
		tm_warn(&pass->trace->set->warnings,
		        "%s has no sched_waking events, so a task sleeps until it runs; to get them, run: "
		        "tracemill record %s",
		        pass->source->name, tm_task_states.info.record);
	return 0;
}

const struct tm_analyzer tm_task_states = {
    .info = {.name = "task-states",
             "how long each task ran, was runnable, slept and was blocked",
             "-e sched_switch -e sched_waking -e sched_wakeup_new"},
    .events = (const struct tm_wanted[]){TM_WAIT_EVENTS, {0}},
    .needs = {TM_NEEDS_SWITCHES},
    .hints = TM_WAIT_HINTS,
    .traits = TM_BY_TASK | TM_CLIPS,
    .columns = {[STATE] = {"state", TM_STRING, TM_PIVOTS, tm_activity_names},
                [PRIO] = {"prio", TM_INT32, .uses = TM_PRIORITY}},
    .harmless = 1U << TM_RUNNING | 1U << TM_SLEEPING,
    .story = "{state} at priority {prio}",
    .state_size = sizeof(struct tm_machine),
    .start = start,
    .steps = tm_machine_steps,
    .forget = tm_machine_forget,
    .finish = finish,
    .free = tm_machine_free,
};
