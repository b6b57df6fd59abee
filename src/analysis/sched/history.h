/* What every task and CPU did in the selected times. Memory follows the events in them. */
#ifndef TM_ANALYSIS_SCHED_HISTORY_H
#define TM_ANALYSIS_SCHED_HISTORY_H

#include "analysis/sched/machine.h"
#include "analysis/spans/handlers.h"

struct tm_stretch {
	int64_t start, end;
	uint32_t name;  /* of the task at the time, or of the interrupt */
	uint32_t place; /* of the CPU that it ran on, waited for, or last ran on; or TM_NO_PLACE */
	union {
		int32_t pid;    /* in a CPU's list of tasks */
		uint32_t waker; /* in a task's list: the number of the task that ended a sleep, or 0 */
	};
	uint32_t waker_name;      /* or TM_INTERN_NONE */
	uint32_t waker_stretches; /* how many the waker had by then */
	uint8_t activity;         /* TM_UNSEEN is the time before its birth, which `waker` ended */
};

/* They are in order, and none overlaps another. Zeroed is empty. */
struct tm_stretches {
	struct tm_buf places; /* uint32_t, in the log */
	int64_t end;          /* of the last */
};

struct tm_life {
	struct tm_stretches stretches;
	int32_t pid;
	bool selected;
};

struct tm_cpu_history {
	struct tm_stretches tasks, interrupts;
	struct tm_handlers handlers;
	int64_t since; /* the last change of those */
};

/* An analyzer's state. */
struct tm_past {
	struct tm_machine machine;
	struct tm_range times;
	struct tm_buf log;   /* all stretches: one large array fills faster than thousands that grow */
	struct tm_buf lives; /* by the tasks' numbers */
	struct tm_cpu_history *cpus;
};

extern const struct tm_wanted tm_past_events[];

/* These fit the hooks of an analyzer. */
int tm_past_start(struct tm_pass *pass, struct tm_error *err);
void tm_past_steps(struct tm_pass *pass, const struct tm_record *const *records, size_t count);
void tm_past_forget(struct tm_pass *pass, const struct tm_record *gap);
void tm_past_free(struct tm_pass *pass);

static inline size_t tm_stretch_count(const struct tm_stretches *list)
{
	return TM_BUF_COUNT(&list->places, uint32_t);
}

static inline const struct tm_stretch *tm_stretch_at(const struct tm_past *past,
                                                     const struct tm_stretches *list, size_t index)
{
	return (const struct tm_stretch *)past->log.data + ((const uint32_t *)list->places.data)[index];
}

#endif
