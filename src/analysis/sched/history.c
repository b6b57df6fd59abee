#include "analysis/sched/history.h"

/* The CPUs that one wait is followed across. Any more count as the last. */
#define MAX_LEGS 4

struct traveller {
	struct tm_sched_task task;
	int64_t legs_since; /* the wait that these are of */
	uint32_t leg_count, leg_places[MAX_LEGS];
	int64_t leg_ends[MAX_LEGS];
};

const struct tm_wanted tm_past_events[] = {TM_CAUSE_EVENTS, TM_HANDLER_EVENTS(TM_ON_OTHER), {0}};

static inline bool clip(const struct tm_past *past, struct tm_stretch *stretch)
{
	stretch->start = TM_MAX(stretch->start, past->times.first);
	if (stretch->end > past->times.last)
		stretch->end = past->times.last + 1;
	return stretch->start < stretch->end;
}

TM_SPECIALIZE void append(struct tm_pass *pass, struct tm_stretches *list,
                          const struct tm_stretch *stretch, uint32_t name)
{
	struct tm_buf *log = &((struct tm_past *)pass->state)->log;
	size_t place = TM_BUF_COUNT(log, struct tm_stretch);
	/* The clock of one CPU may be behind that of another. */
	int64_t start = list->places.len ? TM_MAX(stretch->start, list->end) : stretch->start;

	if (start >= stretch->end)
		return;
	struct tm_stretch *room = place <= UINT32_MAX ? tm_buf_extend(log, sizeof(*room)) : NULL;

	if (room) {
		/* To copy it whole would wait for the narrow stores that have just made it. */
		room->start = start;
		room->end = list->end = stretch->end;
		room->name = name;
		room->place = stretch->place;
		room->waker = stretch->waker;
		room->waker_name = stretch->waker_name;
		room->waker_stretches = stretch->waker_stretches;
		room->activity = stretch->activity;
		tm_buf_add(&list->places, &(uint32_t){(uint32_t)place}, sizeof(uint32_t));
	}
	pass->failed |= !room || list->places.failed;
}

static inline struct tm_life *life_of(struct tm_pass *pass, const struct tm_sched_task *task)
{
	struct tm_buf *lives = &((struct tm_past *)pass->state)->lives;
	size_t end = ((size_t)task->number + 1) * sizeof(struct tm_life);

	if (end > lives->len && !tm_buf_fill(lives, 0, end - lives->len)) {
		pass->failed = true;
		return NULL;
	}
	struct tm_life *life = (struct tm_life *)lives->data + task->number;

	life->pid = task->pid;
	return life;
}

/* @stretch is clipped. */
TM_SPECIALIZE void add_to_life(struct tm_pass *pass, const struct tm_sched_task *task,
                               const struct tm_stretch *stretch)
{
	struct tm_life *life = life_of(pass, task);

	if (!life)
		return;
	life->selected |= tm_pass_selects(pass, task->pid, task->comm);
	append(pass, &life->stretches, stretch, task->comm);
}

static void held(struct tm_pass *pass, const struct tm_sched_task *task, uint32_t place,
                 int64_t end)
{
	struct tm_past *past = pass->state;
	struct tm_stretch stretch = {task->since, end, .place = place, .pid = task->pid};

	if (!clip(past, &stretch))
		return;
	append(pass, &past->cpus[place].tasks, &stretch, task->comm);
	if (task->pid)
		add_to_life(pass, task, &stretch);
}

static void moved(struct tm_pass *pass, struct tm_sched_task *task, int64_t ts)
{
	struct traveller *traveller = (struct traveller *)task;

	(void)pass;
	if (traveller->legs_since != task->since)
		traveller->leg_count = 0;
	traveller->legs_since = task->since;
	if (traveller->leg_count == MAX_LEGS)
		return;
	traveller->leg_places[traveller->leg_count] = task->queue;
	traveller->leg_ends[traveller->leg_count++] = ts;
}

static void add_wait(struct tm_pass *pass, struct traveller *traveller, int64_t end)
{
	const struct tm_sched_task *task = &traveller->task;
	uint32_t legs = traveller->legs_since == task->since ? traveller->leg_count : 0;
	uint32_t last = task->queue == TM_NO_PLACE ? task->place : task->queue;

	for (uint32_t i = 0; i <= legs; i++) {
		struct tm_stretch stretch = {
		    i ? traveller->leg_ends[i - 1] : task->since, i < legs ? traveller->leg_ends[i] : end,
		    .place = i < legs ? traveller->leg_places[i] : last, .activity = TM_RUNNABLE};

		if (clip(pass->state, &stretch))
			add_to_life(pass, task, &stretch);
	}
	traveller->leg_count = 0;
}

static inline void name_waker(struct tm_pass *pass, const struct tm_sched_task *task,
                              const struct tm_record *record, struct tm_stretch *stretch)
{
	const struct tm_past *past = pass->state;
	const struct tm_handlers *handlers = &past->cpus[pass->cpu_places[record->lane]].handlers;

	stretch->waker_name = task->waker_comm;
	if (task->waker_pid == TM_NULL) {
		if (!task->raced && handlers->depth)
			stretch->waker_name = handlers->open[handlers->depth - 1].name;
		return;
	}
	const struct tm_sched_task *waker = tm_machine_find(&past->machine, (int32_t)task->waker_pid);
	const struct tm_life *life = waker && waker != task ? life_of(pass, waker) : NULL;

	if (life) {
		stretch->waker = waker->number;
		stretch->waker_stretches = (uint32_t)tm_stretch_count(&life->stretches);
	}
}

static void add_sleep(struct tm_pass *pass, const struct tm_sched_task *task,
                      const struct tm_record *record, int64_t start, enum tm_activity activity)
{
	struct tm_stretch stretch = {start, record->ts, .place = task->place,
	                             .waker_name = TM_INTERN_NONE, .activity = (uint8_t)activity};

	if (!clip(pass->state, &stretch))
		return;
	if (task->raced || pass->bound[record->format]->role != TM_ON_SWITCH)
		name_waker(pass, task, record, &stretch);
	add_to_life(pass, task, &stretch);
}

static void ended(struct tm_pass *pass, struct tm_sched_task *task, const struct tm_record *record)
{
	if (task->activity == TM_RUNNABLE)
		add_wait(pass, (struct traveller *)task, record->ts);
	else
		add_sleep(pass, task, record, task->since, task->activity);
}

static void woken(struct tm_pass *pass, struct tm_sched_task *task, const struct tm_record *record,
                  enum tm_context context)
{
	(void)context;
	if (task->cause == TM_ON_WAKEUP_NEW || task->cause == TM_ON_NEWTASK)
		add_sleep(pass, task, record, pass->first_ts, TM_UNSEEN);
}

TM_SPECIALIZE void step(struct tm_pass *pass, const struct tm_record *record,
                        const struct tm_bound *bound)
{
	struct tm_past *past = pass->state;
	struct tm_cpu_history *cpu = &past->cpus[pass->cpu_places[record->lane]];

	if (bound->role < TM_ON_OTHER) {
		/* No handler outlasts a switch, unless its exit is missing. */
		if (bound->role == TM_ON_SWITCH)
			cpu->handlers.depth = 0;
		tm_machine_step(pass, record, bound);
		return;
	}
	struct tm_stretch stretch = {.start = cpu->since, .end = record->ts};

	if (cpu->handlers.depth && clip(past, &stretch))
		append(pass, &cpu->interrupts, &stretch, cpu->handlers.open[cpu->handlers.depth - 1].name);
	cpu->since = record->ts;
	tm_handlers_step(pass, &cpu->handlers, record, bound, bound->role - TM_ON_OTHER);
}

TM_STEPS(tm_past_steps, step);

void tm_past_forget(struct tm_pass *pass, const struct tm_record *gap)
{
	if (gap)
		((struct tm_past *)pass->state)->cpus[pass->cpu_places[gap->lane]].handlers.depth = 0;
	tm_machine_forget(pass, gap);
}

int tm_past_start(struct tm_pass *pass, struct tm_error *err)
{
	struct tm_past *past = pass->state;

	past->machine = (struct tm_machine){.ended = ended,
	                                    .woken = woken,
	                                    .held = held,
	                                    .moved = moved,
	                                    .ignored = 1U << TM_RUNNING,
	                                    .task_size = sizeof(struct traveller),
	                                    .finds_wakers = true,
	                                    .mends_races = true};
	past->times = pass->trace->times[pass->source->index];
	past->cpus = tm_arena_alloc(pass->arena, pass->cpu_count, sizeof(*past->cpus));
	return past->cpus ? tm_machine_start(pass, err) : tm_fail_memory(err);
}

void tm_past_free(struct tm_pass *pass)
{
	struct tm_past *past = pass->state;

	for (size_t i = 0; i < TM_BUF_COUNT(&past->lives, struct tm_life); i++)
		tm_buf_free(&((struct tm_life *)past->lives.data)[i].stretches.places);
	for (size_t i = 0; past->cpus && i < pass->cpu_count; i++) {
		tm_buf_free(&past->cpus[i].tasks.places);
		tm_buf_free(&past->cpus[i].interrupts.places);
	}
	tm_buf_free(&past->log);
	tm_buf_free(&past->lives);
	tm_machine_free(pass);
}
