/* cpu-usage: how long each CPU ran tasks. */
#include "analysis/sched/machine.h"
#include "analysis/spans/spans.h"

enum {
	STATE,
	PRIO,
};

struct usage {
	struct tm_machine machine;
	struct tm_sched_task *firsts; /* by CPU: who left it first, and `since` when */
};

static void ended(struct tm_pass *pass, struct tm_sched_task *task, const struct tm_record *record)
{
	struct tm_interval interval;

	tm_machine_interval(pass, task, record->ts, &interval);
	interval.unlisted = !task->pid;
	interval.values[STATE] = !task->pid;
	interval.values[PRIO] = task->prio;
	tm_pass_emit(pass, &interval);
}

/* A run that lacks an end has no length, but must not make a busy CPU pass for an idle one. */
static void tell_of_open_run(struct tm_pass *pass, const struct tm_sched_task *task, uint32_t place,
                             int64_t start, int64_t end, const char *when)
{
	double period =
	    (double)tm_elapsed(tm_pass_clamp(pass, pass->first_ts), tm_pass_clamp(pass, pass->last_ts));
	double length = (double)tm_elapsed(tm_pass_clamp(pass, start), tm_pass_clamp(pass, end));

	if (task->pid && length > period / 100 && period > 0 &&
	    tm_pass_selects(pass, task->pid, task->comm))
		tm_pass_note(pass, "Not counted: pid %d held CPU %d for the %s %.1f%% of the period.",
		             task->pid, ((struct tm_machine *)pass->state)->cpus[place].cpu, when,
		             100 * length / period);
}

static void held(struct tm_pass *pass, const struct tm_sched_task *task, uint32_t place,
                 int64_t end)
{
	const struct tm_sched_cpu *cpu = &((struct tm_machine *)pass->state)->cpus[place];

	if (TM_UNLIKELY(cpu->current == TM_NO_PLACE) && cpu->known_since == INT64_MIN) {
		((struct usage *)pass->state)->firsts[place] = *task;
		((struct usage *)pass->state)->firsts[place].since = end;
	}
}

static int finish(struct tm_pass *pass, struct tm_error *err)
{
	const struct usage *usage = pass->state;

	(void)err;
	for (uint32_t i = 0; i < pass->cpu_count; i++) {
		const struct tm_sched_task *last = tm_machine_running(&usage->machine, i);

		tell_of_open_run(pass, &usage->firsts[i], i, pass->first_ts, usage->firsts[i].since,
		                 "first");
		if (last)
			tell_of_open_run(pass, last, i, last->since, pass->last_ts, "last");
	}
	return 0;
}

static int start(struct tm_pass *pass, struct tm_error *err)
{
	struct usage *usage = pass->state;

	usage->machine =
	    (struct tm_machine){.ended = ended, .held = held, .ignored = ~(1U << TM_RUNNING)};
	usage->firsts = tm_arena_alloc(pass->arena, pass->cpu_count, sizeof(*usage->firsts));
	return usage->firsts ? tm_machine_start(pass, err) : tm_fail_memory(err);
}

const struct tm_analyzer tm_cpu_usage = {
    .info = {.name = "cpu-usage",
             "how busy each CPU was, and each stretch that a task ran",
             "-e sched_switch"},
    .events = (const struct tm_wanted[]){TM_RUN_EVENTS, {0}},
    .needs = {TM_NEEDS_SWITCHES},
    .traits = TM_BY_CPU | TM_CLIPS | TM_SHARES | TM_BIRTHS,
    .columns = {[STATE] = {"state", TM_STRING, TM_PIVOTS | TM_HIDDEN,
                           (const char *const[]){"busy", "idle", NULL}},
                [PRIO] = {"prio", TM_INT32, .uses = TM_PRIORITY}},
    .story = "ran at priority {prio}",
    .state_size = sizeof(struct usage),
    .start = start,
    .steps = tm_machine_steps,
    .forget = tm_machine_forget,
    .finish = finish,
    .free = tm_machine_free,
};
