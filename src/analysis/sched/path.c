/*
 * critical-path: what a task's time went to. While it sleeps, the path is that of the task that
 * then wakes it, and so on down the chain. The intervals of one target cover its time once.
 */
#include "analysis/sched/history.h"

enum {
	STATE,
	HOLDER_PID,
	HOLDER_COMM,
	WAKER_COMM,
	DEPTH,
	TARGET_PID,
};

/* A label of STATE, after those of enum tm_activity. */
#define UNKNOWN (TM_BLOCKED + 1)

/* A task that the path follows from `now` to `end`. */
struct leg {
	uint32_t task;
	size_t next, count; /* of its stretches */
	int64_t now, end;
};

struct walk {
	struct tm_pass *pass;
	const struct tm_past *past;
	struct tm_buf legs; /* the target's first; each waits in its `next` stretch for the one after */
	struct tm_interval interval;
};

static const struct tm_life *life_of(const struct walk *walk, uint32_t task)
{
	return (const struct tm_life *)walk->past->lives.data + task;
}

static const struct tm_stretch *stretch_of(const struct walk *walk, const struct leg *leg)
{
	return tm_stretch_at(walk->past, &life_of(walk, leg->task)->stretches, leg->next);
}

/* The number of the first stretch of @list that ends after @ts. */
static size_t find(const struct walk *walk, const struct tm_stretches *list, int64_t ts)
{
	size_t low = 0;

	for (size_t high = tm_stretch_count(list); low < high;) {
		size_t middle = low + (high - low) / 2;

		if (tm_stretch_at(walk->past, list, middle)->end <= ts)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* The stretch at @index, or NULL unless there is one and it starts before @end. */
static const struct tm_stretch *before(const struct walk *walk, const struct tm_stretches *list,
                                       size_t index, int64_t end)
{
	const struct tm_stretch *stretch =
	    index < tm_stretch_count(list) ? tm_stretch_at(walk->past, list, index) : NULL;

	return stretch && stretch->start < end ? stretch : NULL;
}

/* Make the intervals to come those of the stretch that @leg is at. */
static void speak_of(struct walk *walk, const struct leg *leg)
{
	const struct tm_stretch *stretch = stretch_of(walk, leg);
	bool sleeps = stretch->activity > TM_RUNNABLE && stretch->waker_name != TM_INTERN_NONE;
	struct tm_interval *interval = &walk->interval;

	interval->cpu = tm_machine_cpu(&walk->past->machine, stretch->place);
	interval->pid = life_of(walk, leg->task)->pid;
	interval->comm = stretch->name;
	interval->task = leg->task;
	interval->values[STATE] = stretch->activity;
	interval->values[WAKER_COMM] = sleeps ? stretch->waker_name : TM_NULL;
	interval->values[DEPTH] = leg - (const struct leg *)walk->legs.data;
}

static void emit(struct walk *walk, int64_t start, int64_t end, int64_t holder_pid,
                 int64_t holder_name)
{
	struct tm_interval interval = walk->interval;

	interval.start = start;
	interval.duration = tm_elapsed(start, end);
	interval.values[HOLDER_PID] = holder_pid;
	interval.values[HOLDER_COMM] = holder_name;
	if (start < end)
		tm_pass_emit(walk->pass, &interval);
}

/* The same, but for the parts in which an interrupt held the CPU. */
static void emit_around_interrupts(struct walk *walk, const struct tm_stretches *list,
                                   int64_t start, int64_t end, int64_t holder_pid,
                                   int64_t holder_name)
{
	const struct tm_stretch *held;

	for (size_t i = find(walk, list, start); start < end && (held = before(walk, list, i, end));
	     i++) {
		emit(walk, start, held->start, holder_pid, holder_name);
		emit(walk, TM_MAX(start, held->start), TM_MIN(end, held->end), TM_NULL, held->name);
		start = held->end;
	}
	emit(walk, start, end, holder_pid, holder_name);
}

static void emit_holders(struct walk *walk, const struct tm_cpu_history *cpu, int64_t start,
                         int64_t end)
{
	const struct tm_stretch *held;

	for (size_t i = find(walk, &cpu->tasks, start); (held = before(walk, &cpu->tasks, i, end));
	     i++) {
		emit_around_interrupts(walk, &cpu->interrupts, start, held->start, TM_NULL, TM_NULL);
		emit_around_interrupts(walk, &cpu->interrupts, TM_MAX(start, held->start),
		                       TM_MIN(end, held->end), held->pid, held->name);
		start = held->end;
	}
	emit_around_interrupts(walk, &cpu->interrupts, start, end, TM_NULL, TM_NULL);
}

/* Nothing is known of the task of @leg at these times, which go to the one that waits for it. */
static void emit_unknown(struct walk *walk, const struct leg *leg, int64_t start, int64_t end)
{
	const struct leg *target = walk->legs.data, *waiter = leg - (leg > target);

	while (waiter > target && stretch_of(walk, waiter)->activity == TM_UNSEEN)
		waiter--;
	speak_of(walk, waiter);
	if (leg == target || walk->interval.values[STATE] == TM_UNSEEN) {
		walk->interval.cpu = walk->interval.values[WAKER_COMM] = TM_NULL;
		walk->interval.values[STATE] = UNKNOWN;
	}
	emit(walk, start, end, TM_NULL, TM_NULL);
}

/*
 * Only what the waker did before the wake-up counts, and the run that it was in. So each step down
 * the chain is one back in the trace, and the walk ends whatever the times say.
 */
static bool descend(struct walk *walk, const struct tm_stretch *sleep, int64_t start, int64_t end)
{
	const struct tm_stretches *list = &life_of(walk, sleep->waker)->stretches;
	struct leg leg = {sleep->waker, find(walk, list, start), sleep->waker_stretches, start, end};

	leg.count += leg.count < tm_stretch_count(list) &&
	             tm_stretch_at(walk->past, list, leg.count)->activity == TM_RUNNING;
	tm_buf_add(&walk->legs, &leg, sizeof(leg));
	return !walk->legs.failed;
}

/* Go on with the innermost leg. False if memory ran out. */
static bool take_step(struct walk *walk)
{
	struct leg *leg = (struct leg *)((char *)walk->legs.data + walk->legs.len) - 1;
	const struct tm_stretch *stretch = leg->next < leg->count ? stretch_of(walk, leg) : NULL;
	int64_t start = leg->now, known = stretch ? TM_MIN(stretch->start, leg->end) : leg->end;

	if (start >= leg->end) {
		walk->legs.len -= sizeof(*leg);
		if (walk->legs.len)
			leg[-1].next++;
		return true;
	}
	if (!stretch || start < known) {
		emit_unknown(walk, leg, start, known);
		leg->now = known;
		return true;
	}
	leg->now = TM_MIN(stretch->end, leg->end);
	if (stretch->activity > TM_RUNNABLE && stretch->waker)
		return descend(walk, stretch, start, leg->now);
	speak_of(walk, leg);
	if (stretch->activity == TM_UNSEEN)
		emit_unknown(walk, leg, start, leg->now);
	else if (stretch->activity > TM_RUNNABLE)
		emit(walk, start, leg->now, TM_NULL, TM_NULL);
	else if (stretch->activity == TM_RUNNABLE)
		emit_holders(walk, &walk->past->cpus[stretch->place], start, leg->now);
	else
		emit_around_interrupts(walk, &walk->past->cpus[stretch->place].interrupts, start, leg->now,
		                       TM_NULL, TM_NULL);
	leg->next++;
	return true;
}

/* False if it has no time in the range. */
static bool follow(struct walk *walk, uint32_t task)
{
	const struct tm_life *life = life_of(walk, task);
	struct leg leg = {.task = task, .count = tm_stretch_count(&life->stretches)};

	while (leg.next < leg.count && stretch_of(walk, &leg)->activity == TM_UNSEEN)
		leg.next++;
	if (leg.next == leg.count)
		return false;
	leg.now = stretch_of(walk, &leg)->start;
	leg.end = life->stretches.end;
	walk->interval.values[TARGET_PID] = life->pid;
	tm_buf_add(&walk->legs, &leg, sizeof(leg));
	while (walk->legs.len && take_step(walk))
		;
	return true;
}

static int finish(struct tm_pass *pass, struct tm_error *err)
{
	struct walk walk = {.pass = pass, .past = pass->state};
	bool found = false;

	for (uint32_t i = 0; !walk.legs.failed && i < TM_BUF_COUNT(&walk.past->lives, struct tm_life);
	     i++)
		found |= life_of(&walk, i)->selected && follow(&walk, i);
	if (!found && pass->seen & TM_NEEDS_SWITCHES)
		tm_warn(&pass->trace->set->warnings,
		        "%s: the scheduler's events tell nothing of that task in the selected times",
		        pass->source->name);
	int rc = tm_buf_check(&walk.legs, err);

	tm_buf_free(&walk.legs);
	return rc;
}

static int choose(struct tm_analyzer *self, const struct tm_analysis *analysis,
                  const struct tm_trace *trace, struct tm_arena *arena, struct tm_error *err)
{
	(void)analysis;
	(void)arena;
	if (!trace->by_pid && !trace->by_comm)
		return tm_fail(err, TM_ERR_USAGE, "%s needs a task: give --pid (pids=) or --comm (comms=)",
		               self->info.name);
	return 0;
}

const struct tm_analyzer tm_critical_path = {
    .info = {.name = "critical-path",
             "what a task waited for, down its chain of wakers; needs --pid",
             TM_RECORD_WAITS " -e irq",
             .needs_more = true},
    .events = tm_past_events,
    .needs = {TM_NEEDS_SWITCHES, TM_NEEDS_WAKEUPS},

    .hints = TM_CAUSE_HINTS,
    .traits = TM_BY_TASK | TM_PICKS_TASK,
    .columns = {[STATE] = {"state", TM_STRING, TM_KEY | TM_SPLITS,
                           (const char *const[]){"running", "runnable", "sleeping", "blocked",
                                                 "unknown", NULL}},
                [HOLDER_PID] = {"holder_pid", TM_INT32, .uses = TM_KEY},
                [HOLDER_COMM] = {"holder_comm", TM_STRING, .uses = TM_KEY},
                [WAKER_COMM] = {"waker_comm", TM_STRING, .uses = TM_KEY},
                [DEPTH] = {"depth", .type = TM_INT32},
                [TARGET_PID] = {"target_pid", .type = TM_INT32}},
    .story = "{state}[ while {holder_comm}[ (pid {holder_pid})] held the CPU]"
             "[ until {waker_comm} woke it]; at depth {depth} of the path of pid {target_pid}",
    .state_size = sizeof(struct tm_past),
    .choose = choose,
    .start = tm_past_start,
    .steps = tm_past_steps,
    .forget = tm_past_forget,
    .finish = finish,
    .free = tm_past_free,
};
