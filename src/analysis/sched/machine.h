/*
 * What each task is doing, by the scheduler's events. A task runs from its switch in to its switch
 * out, is then in the state that the switch names until it is woken, and is runnable after that.
 *
 * Only what is known from end to end is reported. A wait that touches a loss on any CPU is not, nor
 * a run that touches one on its own; nor what began before the trace or is open at its end.
 */
#ifndef TM_ANALYSIS_SCHED_MACHINE_H
#define TM_ANALYSIS_SCHED_MACHINE_H

#include "analysis/sched/holders.h"
#include "analysis/steps.h"

extern const struct tm_analyzer tm_wakeup_latency, tm_timer_latency, tm_task_states, tm_cpu_usage,
    tm_critical_path;

/* The roles of the events below. An analyzer's own start at TM_ON_OTHER. */
enum tm_sched_role {
	TM_ON_SWITCH,
	TM_ON_WAKING,
	TM_ON_WAKEUP,
	TM_ON_WAKEUP_NEW,
	TM_ON_NEWTASK,
	TM_ON_FORK,
	TM_ON_EXEC,
	TM_ON_MIGRATE,
	TM_ON_RENAME,
	TM_ON_OTHER,
};

/* clang-format off */
#define TM_WAKE_FIELDS {"pid", "comm", "prio", "target_cpu", "common_flags", "success"}
/* Entries for `events`: those that say who runs, */
#define TM_RUN_EVENTS \
	{"sched", "sched_switch", TM_ON_SWITCH, \
	 {"next_pid", "next_comm", "next_prio", "prev_pid", "prev_comm", "prev_prio", "prev_state"}}, \
	{"sched", "sched_wakeup_new", TM_ON_WAKEUP_NEW, TM_WAKE_FIELDS}, \
	{"task", "task_newtask", TM_ON_NEWTASK, TM_WAKE_FIELDS}, \
	{"sched", "sched_process_fork", TM_ON_FORK, {"child_pid", "child_comm"}}, \
	{"sched", "sched_process_exec", TM_ON_EXEC, {"pid", "filename", "old_pid"}}
/* who waits, */
#define TM_WAIT_EVENTS \
	TM_RUN_EVENTS, \
	{"sched", "sched_waking", TM_ON_WAKING, TM_WAKE_FIELDS}, \
	{"sched", "sched_wakeup", TM_ON_WAKEUP, TM_WAKE_FIELDS}
/* and for whom. */
#define TM_CAUSE_EVENTS \
	TM_WAIT_EVENTS, \
	{"sched", "sched_migrate_task", TM_ON_MIGRATE, {"pid", "comm", "prio", "dest_cpu"}}, \
	{"task", "task_rename", TM_ON_RENAME, {"pid", "newcomm"}}
/* clang-format on */
#define TM_RECORD_WAITS \
	"-e sched_switch -e sched_waking -e sched_wakeup -e sched_wakeup_new -e sched_migrate_task"
#define TM_NEEDS_SWITCHES (1U << TM_ON_SWITCH)
#define TM_NEEDS_WAKEUPS (1U << TM_ON_WAKING | 1U << TM_ON_WAKEUP)

#define TM_WAIT_HINTS (1U << TM_ON_WAKING)
#define TM_CAUSE_HINTS (TM_NEEDS_WAKEUPS | 1U << TM_ON_MIGRATE)

#define TM_NO_PLACE UINT32_MAX
#define TM_GUESSES 4096

enum tm_activity {
	TM_RUNNING,
	TM_RUNNABLE,
	TM_SLEEPING, /* also stopped, parked, or a kernel thread with no work */
	TM_BLOCKED,  /* state D */
	TM_GONE,     /* the last two are never reported */
	TM_UNSEEN,
};

/* The names of the first four, as `labels`. */
extern const char *const tm_activity_names[];

enum tm_context {
	TM_IN_TASK,
	TM_IN_SOFTIRQ,
	TM_IN_IRQ,
};

/* Places in the lists of fields above. */
enum tm_sched_field {
	TM_AT_PID,
	TM_AT_COMM,
	TM_AT_PRIO,
	TM_AT_TARGET_CPU,
	TM_AT_FLAGS,
	TM_AT_SUCCESS,

	TM_AT_PREV_PID = TM_AT_PRIO + 1,
	TM_AT_PREV_COMM,
	TM_AT_PREV_PRIO,
	TM_AT_PREV_STATE,

	TM_AT_OLD_PID = TM_AT_COMM + 1,
};

struct tm_sched_layout {
	const struct tm_bound *bound;
	/*
	 * A switch or wake-up of this size has names of TM_COMM_SIZE bytes, and 32 bits of each number
	 * in our byte order, at `offsets`. UINT32_MAX if none has.
	 */
	uint32_t usual_size;
	uint32_t offsets[TM_AT_PREV_STATE + 1];
	uint8_t *activities; /* of a switch: enum tm_activity, by prev_state % TM_STATE_VALUES */
};

struct tm_sched_task {
	int32_t pid, prio;
	uint32_t comm;
	uint32_t number;  /* no other task has it; from 1 */
	uint8_t activity; /* enum tm_activity */
	uint8_t cause;    /* the role of the event that began it */
	bool raced;       /* it was woken before it had left its CPU */
	int64_t since;
	uint32_t place; /* of the CPU that it runs on, last ran on, or is about to; or TM_NO_PLACE */
	uint32_t era, birth;

	/* Under `finds_wakers`. It is an interrupt if its pid is TM_NULL. */
	uint32_t waker_comm;
	int64_t waker_pid;
	/* Under `finds_holders`, or with `moved`. */
	uint32_t queue; /* the place of the CPU that it waits for, if that is known */
	int64_t queued;
	struct tm_holder holder;

	uint64_t comm_key[3]; /* private: the bytes that `comm` is of */
};

struct tm_sched_cpu {
	int32_t cpu;
	uint32_t current; /* a place among the tasks, or TM_NO_PLACE if that is unknown */
	uint32_t lane;    /* of its last switch */
	uint32_t woken;   /* the number of the task that it woke last, since that switch */
	int64_t known_since;
	struct tm_holders *holders;
};

/* The first member of an analyzer's state. Set the options before tm_machine_start(). */
struct tm_machine {
	/* What @task was doing since `since` ends at @record. Each CPU's idle task only runs. */
	void (*ended)(struct tm_pass *pass, struct tm_sched_task *task, const struct tm_record *record);
	/* After that, at a wake-up or birth that makes it runnable. May be NULL. */
	void (*woken)(struct tm_pass *pass, struct tm_sched_task *task, const struct tm_record *record,
	              enum tm_context context);
	/* Its run on a CPU ends, which may be the first there and so lack a start. Likewise. */
	void (*held)(struct tm_pass *pass, const struct tm_sched_task *task, uint32_t place,
	             int64_t end);
	/* It is about to leave its `queue` for another. Likewise. */
	void (*moved)(struct tm_pass *pass, struct tm_sched_task *task, int64_t ts);
	unsigned ignored; /* a bit for each activity that `ended` is not to be told of */
	size_t task_size; /* of a struct that starts with a task, and is zeroed with it; or 0 */
	bool finds_wakers;
	bool finds_holders;

	/* The next two need the queues too. */
	bool from_wakeup; /* a wait starts at sched_wakeup, although there is sched_waking */
	bool mends_races; /* so does that of a task that has `raced` */

	uint64_t races;            /* waits that were not measured for that */
	struct tm_sched_cpu *cpus; /* by place */
	struct tm_buf tasks;       /* the idle ones first, by place */
	struct tm_map by_pid, cpu_places;
	struct tm_sched_layout **layouts;                /* by format, less the file's first */
	struct tm_sched_layout latest[TM_ON_WAKEUP + 1]; /* copies of those, by role */
	uint32_t guesses[TM_GUESSES];                    /* a place, by the low bits of a pid */
	uint32_t numbers, context_names[TM_IN_IRQ + 1];
};

/* These four fit the hooks of an analyzer. `step` takes the roles before TM_ON_OTHER. */
int tm_machine_start(struct tm_pass *pass, struct tm_error *err);
void tm_machine_steps(struct tm_pass *pass, const struct tm_record *const *records, size_t count);
void tm_machine_step(struct tm_pass *pass, const struct tm_record *record,
                     const struct tm_bound *bound);
void tm_machine_forget(struct tm_pass *pass, const struct tm_record *gap);
void tm_machine_free(struct tm_pass *pass);

/* In `ended`, for a wait that ends at @ts: set three values to its holder's pid, name and stretch.
 */
void tm_machine_holder(const struct tm_pass *pass, struct tm_sched_task *task, int64_t ts,
                       int64_t *values);
/* Valid until the next step; NULL if it was never seen, and for pid 0. */
struct tm_sched_task *tm_machine_find(const struct tm_machine *machine, int32_t pid);

/* By the value of `common_flags`. */
static inline enum tm_context tm_context_of(int64_t flags)
{
	return flags & 0x08 ? TM_IN_IRQ : flags & 0x10 ? TM_IN_SOFTIRQ : TM_IN_TASK;
}

static inline struct tm_sched_task *tm_machine_task(const struct tm_machine *machine, size_t place)
{
	return (struct tm_sched_task *)((char *)machine->tasks.data + place * machine->task_size);
}

/* The task that is known to run on a CPU, or NULL. */
static inline struct tm_sched_task *tm_machine_running(const struct tm_machine *machine,
                                                       uint32_t place)
{
	uint32_t current = machine->cpus[place].current;
	struct tm_sched_task *task = current == TM_NO_PLACE ? NULL : tm_machine_task(machine, current);

	return task && task->activity == TM_RUNNING && task->place == place ? task : NULL;
}

static inline int64_t tm_machine_cpu(const struct tm_machine *machine, uint32_t place)
{
	return place == TM_NO_PLACE || machine->cpus[place].cpu < 0 ? TM_NULL
	                                                            : machine->cpus[place].cpu;
}

/* Set the common columns to those of what @task was doing until @end. */
static inline void tm_machine_interval(const struct tm_pass *pass, const struct tm_sched_task *task,
                                       int64_t end, struct tm_interval *interval)
{
	interval->start = task->since;
	interval->duration = tm_elapsed(task->since, end);
	interval->cpu = tm_machine_cpu(pass->state, task->place);
	interval->pid = task->pid;
	interval->comm = task->comm;
	interval->task = task->number;
	interval->unlisted = interval->is_inner = false;
}

#endif
