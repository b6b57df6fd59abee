/* Tells tasks apart, although pids are reused. It must see every record of a trace, in order. */
#ifndef TM_STREAM_TASKS_H
#define TM_STREAM_TASKS_H

#include "stream/names.h"

#define TM_NO_TGID (-1)

struct tm_task {
	int32_t pid, tgid;
	uint32_t source;
	enum tm_sched_kind stage; /* the last step of its life that was seen */
	/* Of the selected records alone: */
	bool selected;
	uint32_t name;
	int64_t first_ts, last_ts;
	uint64_t events;
};

/* Set `names`, and zero the rest. Each CPU's idle task is a task of its own. */
struct tm_tasks {
	struct tm_names *names;
	struct tm_buf list; /* struct tm_task, in the order of their first appearance */
	struct tm_map living;
};

/* Returns the task that logged the event, valid until the next call; NULL if memory ran out. */
const struct tm_task *tm_tasks_step(struct tm_tasks *tasks, const struct tm_record *record,
                                    bool selected);
void tm_tasks_free(struct tm_tasks *tasks);

#endif
