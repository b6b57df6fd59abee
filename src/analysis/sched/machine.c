#include "analysis/sched/machine.h"

#include "analysis/sched/events.h"
#include "base/span.h"

#define BIRTHS (1U << TM_ON_WAKEUP_NEW | 1U << TM_ON_NEWTASK | 1U << TM_ON_FORK)

/* It takes microseconds. A migration much later is the load balancer's. */
#define LONGEST_WAKING 1000000

const char *const tm_activity_names[] = {"running", "runnable", "sleeping", "blocked", NULL};

static void renew(struct tm_pass *pass, struct tm_sched_task *task, int32_t pid)
{
	struct tm_machine *machine = pass->state;

	memset(task, 0, machine->task_size);
	task->pid = pid;
	task->number = ++machine->numbers;
	task->activity = TM_UNSEEN;
	task->place = task->queue = TM_NO_PLACE;
	task->birth = tm_pass_task(pass, pid);
	task->comm = task->waker_comm = machine->context_names[TM_IN_TASK];
	task->comm_key[2] = UINT64_MAX;
	task->waker_pid = TM_NULL;
}

static uint32_t add_task(struct tm_pass *pass, int32_t pid)
{
	struct tm_machine *machine = pass->state;
	uint32_t place = (uint32_t)(machine->tasks.len / machine->task_size);
	struct tm_sched_task *task = tm_buf_extend(&machine->tasks, machine->task_size);

	if (task && pid)
		tm_map_set(&machine->by_pid, (uint32_t)pid, place);
	pass->failed |= !task || machine->by_pid.failed;
	if (!task)
		return 0;
	renew(pass, task, pid);
	return place;
}

/* The place of a task on the CPU at @cpu_place. This may move all tasks. */
static inline uint32_t find_task(struct tm_pass *pass, int32_t pid, uint32_t cpu_place)
{
	struct tm_machine *machine = pass->state;
	uint32_t *guess = &machine->guesses[(uint32_t)pid % TM_GUESSES];
	uint32_t place = pid ? *guess : cpu_place;

	if (TM_LIKELY(tm_machine_task(machine, place)->pid == pid))
		return place;
	place = tm_map_get(&machine->by_pid, (uint32_t)pid, TM_NO_PLACE);
	return *guess = place != TM_NO_PLACE ? place : add_task(pass, pid);
}

struct tm_sched_task *tm_machine_find(const struct tm_machine *machine, int32_t pid)
{
	uint32_t place = tm_map_get(&machine->by_pid, (uint32_t)pid, TM_NO_PLACE);

	return place == TM_NO_PLACE ? NULL : tm_machine_task(machine, place);
}

static inline bool follows_queues(const struct tm_machine *machine)
{
	return machine->finds_holders || machine->moved;
}

static void rename_task(struct tm_pass *pass, struct tm_sched_task *task, struct tm_span name)
{
	task->comm = tm_pass_text(pass, name);
	task->comm_key[2] = UINT64_MAX;
}

/* A task's name is nearly always what it was. */
TM_SPECIALIZE void take_name(struct tm_pass *pass, struct tm_sched_task *task, struct tm_span bytes)
{
	uint64_t key[2];

	if (!bytes.ptr)
		return;
	tm_short_key(bytes.ptr, bytes.len, key);
	if (TM_LIKELY(key[0] == task->comm_key[0] && key[1] == task->comm_key[1] &&
	              bytes.len == task->comm_key[2] && bytes.len <= sizeof(key)))
		return;
	memcpy(task->comm_key, key, sizeof(key));
	task->comm_key[2] = bytes.len;
	if (task->pid)
		task->comm = tm_pass_text(pass, (struct tm_span){bytes.ptr, strnlen(bytes.ptr, bytes.len)});
}

/* Whether it waits, and nothing that may have ended that can have been lost. */
static inline bool is_waiting(const struct tm_pass *pass, const struct tm_sched_task *task)
{
	return task->activity != TM_RUNNING && task->activity < TM_GONE && task->era == pass->era &&
	       !pass->blind;
}

static inline void begin(const struct tm_pass *pass, struct tm_sched_task *task,
                         enum tm_activity activity, int role, int64_t ts)
{
	task->activity = (uint8_t)activity;
	task->cause = (uint8_t)role;
	task->since = task->queued = ts;
	task->era = pass->era;
	task->holder.length = -1;
}

/* Its wait for the CPU at @place is over. */
static inline void leave_queue(const struct tm_machine *machine, struct tm_sched_task *task,
                               uint32_t place, int64_t ts)
{
	const struct tm_sched_task *holder = tm_machine_running(machine, place);

	tm_holders_offer(machine->cpus[place].holders, &task->holder, task->queued);
	if (holder)
		tm_holder_offer(
		    &task->holder,
		    (struct tm_holder){ts, tm_elapsed(holder->since, ts), holder->pid, holder->comm},
		    task->queued);
	task->queued = ts;
}

void tm_machine_holder(const struct tm_pass *pass, struct tm_sched_task *task, int64_t ts,
                       int64_t *values)
{
	leave_queue(pass->state, task, task->queue == TM_NO_PLACE ? task->place : task->queue, ts);
	bool known = task->holder.length >= 0;

	values[0] = known ? task->holder.pid : TM_NULL;
	values[1] = known ? task->holder.comm : TM_NULL;
	values[2] = known ? task->holder.length : TM_NULL;
}

static inline void end(struct tm_pass *pass, struct tm_sched_task *task,
                       const struct tm_record *record)
{
	const struct tm_machine *machine = pass->state;

	if (!(machine->ignored >> task->activity & 1))
		machine->ended(pass, task, record);
}

TM_SPECIALIZE void switch_out(struct tm_pass *pass, struct tm_sched_event event, uint32_t place)
{
	struct tm_machine *machine = pass->state;
	struct tm_sched_cpu *cpu = &machine->cpus[place];
	struct tm_sched_task *task = tm_machine_running(machine, place);
	int32_t pid = tm_sched_int(event, TM_AT_PREV_PID);
	bool was_seen = task && task->pid == pid;

	if (TM_UNLIKELY(!was_seen)) {
		if (task)
			task->activity = TM_UNSEEN;
		uint32_t found = find_task(pass, pid, place);

		task = tm_machine_task(machine, found);
		/* The first to leave a CPU has held it for as long as the trace can tell. */
		task->since = TM_MAX(cpu->known_since, pass->first_ts);
	}
	take_name(pass, task, tm_sched_name(event, TM_AT_PREV_COMM));
	task->prio = tm_sched_int(event, TM_AT_PREV_PRIO);
	bool has_held = was_seen || cpu->current == TM_NO_PLACE;

	if (has_held && machine->held)
		machine->held(pass, task, place, event.record->ts);
	if (has_held && machine->finds_holders)
		tm_holders_add(cpu->holders, (struct tm_holder){event.record->ts,
		                                                tm_elapsed(task->since, event.record->ts),
		                                                pid, task->comm});
	if (was_seen)
		end(pass, task, event.record);
	uint32_t state = (uint32_t)tm_sched_int(event, TM_AT_PREV_STATE) % TM_STATE_VALUES;

	begin(pass, task, pid ? event.layout->activities[state] : TM_UNSEEN, TM_ON_SWITCH,
	      event.record->ts);
	task->place = task->queue = place;
}

/*
 * An exiting task that sleeps is shown as dead too, and comes back. So a dead pid has a new owner
 * only if its birth may have gone unseen.
 */
static void check_for_new_owner(struct tm_pass *pass, struct tm_sched_task *task, bool is_woken)
{
	if (task->era != pass->era || pass->blind || !(is_woken || (pass->seen | pass->early) & BIRTHS))
		renew(pass, task, task->pid);
}

TM_SPECIALIZE void switch_in(struct tm_pass *pass, struct tm_sched_event event, uint32_t place,
                             int32_t pid)
{
	struct tm_machine *machine = pass->state;
	uint32_t found = find_task(pass, pid, place);
	struct tm_sched_task *task = tm_machine_task(machine, found);

	if (TM_UNLIKELY(task->activity == TM_GONE))
		check_for_new_owner(pass, task, false);
	take_name(pass, task, tm_sched_name(event, TM_AT_COMM));
	task->prio = tm_sched_int(event, TM_AT_PRIO);
	if (is_waiting(pass, task)) {
		if (task->activity != TM_RUNNABLE)
			machine->races += task->raced;
		else
			task->place = place;
		end(pass, task, event.record);
	}
	begin(pass, task, TM_RUNNING, TM_ON_SWITCH, event.record->ts);
	task->place = place;
	task->raced = false;
	machine->cpus[place].current = found;
	machine->cpus[place].woken = 0;
	machine->cpus[place].lane = event.record->lane;
}

TM_SPECIALIZE void take_switch(struct tm_pass *pass, struct tm_sched_event event)
{
	const struct tm_machine *machine = pass->state;
	uint32_t place = pass->cpu_places[event.record->lane];
	int32_t next = tm_sched_int(event, TM_AT_PID);
	const struct tm_sched_task *current;

	/* Two buffers may each have recorded it. */
	if (TM_UNLIKELY(machine->cpus[place].lane != event.record->lane) &&
	    (current = tm_machine_running(machine, place)) && current->pid == next)
		return;
	switch_out(pass, event, place);
	switch_in(pass, event, place, next);
}

/* Before its first switch, the file's table may know what a task is called. */
static uint32_t name_of_stranger(struct tm_pass *pass, int32_t pid)
{
	const struct tm_machine *machine = pass->state;
	const struct tm_sched_task *task = tm_machine_find(machine, pid);

	if (task && task->comm != machine->context_names[TM_IN_TASK])
		return task->comm;
	struct tm_span saved =
	    pid ? tm_catalog_comm(pass->source->catalog, pid) : tm_span_of(TM_IDLE_TASK);

	return saved.ptr ? tm_pass_text(pass, saved) : machine->context_names[TM_IN_TASK];
}

static inline void note_waker(struct tm_pass *pass, struct tm_sched_task *task,
                              const struct tm_record *record, enum tm_context context)
{
	const struct tm_machine *machine = pass->state;
	const struct tm_sched_task *waker = tm_machine_running(machine, pass->cpu_places[record->lane]);
	uint32_t name = TM_LIKELY(waker && waker->pid == record->pid)
	                    ? waker->comm
	                    : name_of_stranger(pass, record->pid);

	task->waker_pid = context == TM_IN_TASK ? record->pid : TM_NULL;
	task->waker_comm = context == TM_IN_TASK ? name : machine->context_names[context];
}

TM_SPECIALIZE uint32_t target_of(const struct tm_machine *machine, struct tm_sched_event event)
{
	if (!event.is_usual && !event.bound->fields[TM_AT_TARGET_CPU])
		return TM_NO_PLACE;
	int32_t cpu = tm_sched_int(event, TM_AT_TARGET_CPU);

	if (TM_LIKELY((uint32_t)cpu < machine->cpu_places.count && machine->cpus[cpu].cpu == cpu))
		return (uint32_t)cpu;
	return tm_map_get(&machine->cpu_places, (uint64_t)cpu, TM_NO_PLACE);
}

TM_SPECIALIZE void make_runnable(struct tm_pass *pass, struct tm_sched_task *task,
                                 struct tm_sched_event event, bool is_waker)
{
	const struct tm_machine *machine = pass->state;
	enum tm_context context = tm_sched_context(event);

	if (machine->finds_wakers && is_waker)
		note_waker(pass, task, event.record, context);
	if (is_waiting(pass, task) && task->activity != TM_RUNNABLE)
		end(pass, task, event.record);
	begin(pass, task, TM_RUNNABLE, event.role, event.record->ts);
	task->queue = TM_NO_PLACE;
	if (machine->woken)
		machine->woken(pass, task, event.record, context);
}

/* The task that a record is about; NULL for the idle task, which nothing wakes. */
TM_SPECIALIZE struct tm_sched_task *subject_of(struct tm_pass *pass, struct tm_sched_event event)
{
	int32_t pid = tm_sched_int(event, TM_AT_PID);
	uint32_t found = pid ? find_task(pass, pid, 0) : 0;

	return pid ? tm_machine_task(pass->state, found) : NULL;
}

/* As `perf sched record` has it: no sched_wakeup says which CPU a wake-up chose. */
static inline bool has_only_migrations(const struct tm_pass *pass)
{
	return ((pass->seen | pass->early) & (1U << TM_ON_WAKEUP | 1U << TM_ON_MIGRATE)) ==
	       1U << TM_ON_MIGRATE;
}

TM_SPECIALIZE void take_wakeup(struct tm_pass *pass, struct tm_sched_event event)
{
	const struct tm_machine *machine = pass->state;
	bool is_first =
	    event.role == TM_ON_WAKING || !((pass->seen | pass->early) & 1U << TM_ON_WAKING);
	struct tm_sched_task *task = pass->spared >> event.role & 1 ? NULL : subject_of(pass, event);

	if (!task || (event.bound->fields[TM_AT_SUCCESS] &&
	              !tm_bound_int(event.bound, TM_AT_SUCCESS, event.record)))
		return;
	if (TM_UNLIKELY(task->activity == TM_GONE))
		check_for_new_owner(pass, task, true);
	bool sleeps =
	    task->activity != TM_RUNNING && (task->activity != TM_RUNNABLE || task->era != pass->era);
	bool starts = machine->from_wakeup ? event.role == TM_ON_WAKEUP
	                                   : is_first || (machine->mends_races && task->raced);

	if (sleeps && starts) {
		task->raced &= !is_first;
		take_name(pass, task, tm_sched_name(event, TM_AT_COMM));
		make_runnable(pass, task, event, is_first);
		if (follows_queues(machine) && has_only_migrations(pass)) {
			task->queue = target_of(machine, event);
			machine->cpus[pass->cpu_places[event.record->lane]].woken = task->number;
		}
	} else if (event.role == TM_ON_WAKING && (sleeps || task->activity == TM_RUNNING)) {
		task->raced = !sleeps;
		if (machine->finds_wakers)
			note_waker(pass, task, event.record, tm_sched_context(event));
	} else if (task->activity == TM_RUNNING) {
		task->raced = false;
	}
	/* sched_waking's target is where the task last ran, which holds only if no migration follows.
	 */
	if (follows_queues(machine) && event.role == TM_ON_WAKEUP && task->queue == TM_NO_PLACE)
		task->queue = target_of(machine, event);
}

/* A new task cannot run before sched_wakeup_new, so its wait starts anew there. */
static void take_birth(struct tm_pass *pass, struct tm_sched_event event)
{
	struct tm_sched_task *task = subject_of(pass, event);

	if (!task)
		return;
	if (task->birth != tm_pass_task(pass, task->pid))
		renew(pass, task, task->pid);
	take_name(pass, task, tm_sched_name(event, TM_AT_COMM));
	if (event.role == TM_ON_FORK || task->activity == TM_RUNNING)
		return;
	make_runnable(pass, task, event, true);
	task->queue = target_of(pass->state, event);
}

static void take_migration(struct tm_pass *pass, struct tm_sched_event event)
{
	const struct tm_machine *machine = pass->state;
	struct tm_sched_task *task = follows_queues(machine) ? subject_of(pass, event) : NULL;

	if (!task || task->activity != TM_RUNNABLE)
		return;
	uint32_t *woken = &machine->cpus[pass->cpu_places[event.record->lane]].woken;

	/* The wake-up itself chose another CPU, so the task never waited for the old one. */
	if (*woken == task->number && tm_elapsed(task->since, event.record->ts) < LONGEST_WAKING) {
		task->queue = TM_NO_PLACE;
		*woken = 0;
	}
	if (task->queue != TM_NO_PLACE && machine->moved)
		machine->moved(pass, task, event.record->ts);
	if (task->queue != TM_NO_PLACE && machine->finds_holders)
		leave_queue(machine, task, task->queue, event.record->ts);
	task->queue = target_of(machine, event);
}

/* A thread that runs a new program takes the pid of its group's leader. */
static void become_leader(struct tm_pass *pass, struct tm_sched_task *task,
                          const struct tm_record *record, int32_t pid)
{
	struct tm_machine *machine = pass->state;
	uint32_t place = task->place;

	if (machine->held)
		machine->held(pass, task, place, record->ts);
	end(pass, task, record);
	begin(pass, task, TM_GONE, TM_ON_EXEC, record->ts);
	machine->cpus[place].current = find_task(pass, pid, place);
	task = tm_machine_task(machine, machine->cpus[place].current);
	begin(pass, task, TM_RUNNING, TM_ON_EXEC, record->ts);
	task->place = place;
}

/* Switches say what a task is called. These two events matter for what it does until the next. */
static void take_new_name(struct tm_pass *pass, struct tm_sched_event event)
{
	struct tm_sched_task *task =
	    tm_machine_running(pass->state, pass->cpu_places[event.record->lane]);
	int32_t pid =
	    event.bound->fields[TM_AT_PID] ? tm_sched_int(event, TM_AT_PID) : event.record->pid;
	struct tm_span name = tm_bound_text(event.bound, TM_AT_COMM, event.record);

	if (event.role == TM_ON_EXEC) {
		name = tm_program_comm(name);
		if (pid && task && task->pid && task->pid != pid &&
		    task->pid == tm_sched_int(event, TM_AT_OLD_PID))
			become_leader(pass, task, event.record, pid);
	}
	if (name.len && (task = tm_machine_find(pass->state, pid)))
		rename_task(pass, task, name);
}

static __attribute__((noinline)) void take_any(struct tm_pass *pass, const struct tm_record *record,
                                               const struct tm_bound *bound)
{
	struct tm_machine *machine = pass->state;
	struct tm_sched_event event = {record, bound,
	                               machine->layouts[record->format - pass->source->first_format],
	                               bound->role, false};

	if (event.role <= TM_ON_WAKEUP && record->size >= event.layout->usual_size)
		machine->latest[event.role] = *event.layout;
	if (event.role == TM_ON_SWITCH)
		take_switch(pass, event);
	else if (event.role <= TM_ON_WAKEUP)
		take_wakeup(pass, event);
	else if (event.role == TM_ON_MIGRATE)
		take_migration(pass, event);
	else if (event.role == TM_ON_EXEC || event.role == TM_ON_RENAME)
		take_new_name(pass, event);
	else
		take_birth(pass, event);
}

/* False unless the record is laid out as the last usual one of that @role. */
TM_SPECIALIZE bool take_usual(struct tm_pass *pass, const struct tm_record *record,
                              const struct tm_bound *bound, int role)
{
	const struct tm_sched_layout *layout = &((struct tm_machine *)pass->state)->latest[role];
	struct tm_sched_event event = {record, bound, layout, role, true};

	if (bound != layout->bound || TM_UNLIKELY(record->size < layout->usual_size))
		return false;
	if (role == TM_ON_SWITCH)
		take_switch(pass, event);
	else
		take_wakeup(pass, event);
	return true;
}

TM_SPECIALIZE void step(struct tm_pass *pass, const struct tm_record *record,
                        const struct tm_bound *bound)
{
	if (!take_usual(pass, record, bound, TM_ON_SWITCH) &&
	    !take_usual(pass, record, bound, TM_ON_WAKING) &&
	    !take_usual(pass, record, bound, TM_ON_WAKEUP))
		take_any(pass, record, bound);
}

TM_STEPS(tm_machine_steps, step);

void tm_machine_step(struct tm_pass *pass, const struct tm_record *record,
                     const struct tm_bound *bound)
{
	step(pass, record, bound);
}

void tm_machine_forget(struct tm_pass *pass, const struct tm_record *gap)
{
	const struct tm_machine *machine = pass->state;

	if (!gap)
		return;
	uint32_t place = pass->cpu_places[gap->lane];
	struct tm_sched_task *task = tm_machine_running(machine, place);

	if (task)
		task->activity = TM_UNSEEN;
	machine->cpus[place].current = TM_NO_PLACE;
	machine->cpus[place].known_since = gap->ts;
}

int tm_machine_start(struct tm_pass *pass, struct tm_error *err)
{
	static const char *const contexts[] = {TM_UNKNOWN_TASK, "<softirq>", "<irq>"};
	struct tm_machine *machine = pass->state;
	const struct tm_source *source = pass->source;

	/* After sched_waking, it tells only of the queue. */
	if (pass->early & 1U << TM_ON_WAKING && !follows_queues(machine))
		pass->spared = 1U << TM_ON_WAKEUP;
	machine->task_size = TM_MAX(machine->task_size, sizeof(struct tm_sched_task));
	for (size_t i = 0; i < TM_COUNT(contexts); i++)
		machine->context_names[i] = tm_pass_text(pass, tm_span_of(contexts[i]));
	if (!(machine->cpus = tm_arena_alloc(pass->arena, pass->cpu_count, sizeof(*machine->cpus))))
		return tm_fail_memory(err);
	for (size_t i = 0; i < pass->cpu_count; i++) {
		uint32_t idle = add_task(pass, 0);

		machine->cpus[i] = (struct tm_sched_cpu){.current = TM_NO_PLACE, .known_since = INT64_MIN};
		if (machine->finds_holders)
			machine->cpus[i].holders = tm_arena_alloc(pass->arena, 1, sizeof(struct tm_holders));
		if (pass->failed || pass->arena->failed)
			return tm_fail_memory(err);
		tm_machine_task(machine, idle)->comm = tm_pass_text(pass, tm_span_of(TM_IDLE_TASK));
	}
	for (size_t i = 0; i < source->lane_count; i++) {
		uint32_t place = pass->cpu_places[source->first_lane + i];

		machine->cpus[place].cpu = source->lanes[i].cpu;
		tm_map_set(&machine->cpu_places, (uint64_t)source->lanes[i].cpu, place);
	}
	return machine->cpu_places.failed ? tm_fail_memory(err)
	                                  : tm_sched_layouts(pass, &machine->layouts, err);
}

void tm_machine_free(struct tm_pass *pass)
{
	struct tm_machine *machine = pass->state;

	tm_buf_free(&machine->tasks);
	tm_map_free(&machine->by_pid);
	tm_map_free(&machine->cpu_places);
}
