/*
 * Whose records a tool shows, and which. A live run has the kernel choose, and notes what it asked
 * for. A replay does the same work itself, unless the file was made by that very request.
 */
#ifndef TM_SINK_TOOLS_TARGET_H
#define TM_SINK_TOOLS_TARGET_H

#include "sink/report/pipe.h"
#include "sink/tools/functions.h"
#include "stream/filter/filter.h"

/* What is worked out once for a run of one task's records. */
struct tm_target_task {
	int32_t pid;
	uint32_t name;
	uint64_t as_of;
	uint64_t stamp; /* no other has had it */
	bool wanted, is_self;
	struct tm_thread thread;
	struct tm_pipe_task column; /* the tool's to fill; its `len` is 0 at first */
};

/* Zeroed, it can be freed. */
struct tm_target {
	/* For settings and `init` to fill. */
	int64_t pid, tid;
	const char *filter;
	const char *what; /* the events or functions */
	bool hides_self;  /* leave out what the tool itself did, as it would feed on that */

	bool narrowed; /* the kernel has applied `what` and `filter` */
	int32_t self;
	struct tm_trace *filtered;
	struct tm_filter *test;
	uint64_t stamps;
	struct tm_target_task tasks[256];
};

/* For one that is @at this offset in a tool's state. */
#define TM_TARGET_SETTINGS(at) \
	{"pid", TM_SETTING_NUMBER, (at) + offsetof(struct tm_target, pid)}, \
	    {"tid", TM_SETTING_NUMBER, (at) + offsetof(struct tm_target, tid)}, \
	{ \
		"duration", TM_SETTING_TIME, offsetof(struct tm_tool, duration) \
	}

/* One for each of the hooks. The filter is tried on the events of @role. */
int tm_target_init(struct tm_target *target, struct tm_tool *tool, struct tm_error *err);
int tm_target_set_up(struct tm_target *target, struct tm_tool *tool, struct tm_error *err);
int tm_target_start(struct tm_target *target, struct tm_tool *tool, int role, struct tm_error *err);
void tm_target_free(struct tm_target *target);

/* Fill two of @events from a pattern as tracemill/control.h has it. */
int tm_target_want(struct tm_target *target, struct tm_tool *tool, const char *pattern,
                   struct tm_wanted *events, struct tm_error *err);
/* Enable @events with the filter. */
int tm_target_enable(const struct tm_target *target, struct tm_tool *tool, const char *events,
                     struct tm_error *err);
/* For a tool that traces functions: fails if the machine has that switched off. */
int tm_target_need_ftrace(struct tm_error *err);
/* For its `report`: every file describes the tracers' events, so only their absence tells. */
int tm_target_need_calls(const struct tm_target *target, const struct tm_tool *tool,
                         struct tm_error *err);
/* Start a banner: Tracing "WHAT" for PID N. */
void tm_target_print(const struct tm_target *target, struct tm_tool *tool);
/* Run @job with a control in `tool->control` and the top buffer in `tool->instance`. */
int tm_tool_with_control(struct tm_tool *tool, int (*job)(struct tm_tool *, struct tm_error *),
                         struct tm_error *err);

/* 0 in a task, 1 in a soft interrupt, 2 in a hard one, 3 in an NMI. */
static inline unsigned tm_interrupt_level(const struct tm_record *record)
{
	enum {
		COMMON_FLAGS = 2,
		HARD = 0x08,
		SOFT = 0x10,
		NMI = 0x40
	};
	uint8_t flags = record->size > COMMON_FLAGS ? record->data[COMMON_FLAGS] : 0;

	return flags & NMI ? 3 : flags & HARD ? 2 : !!(flags & SOFT);
}

void tm_target_learn(struct tm_target *target, struct tm_tool *tool, const struct tm_record *record,
                     struct tm_target_task *task);

/* The task of @record, valid until the next call. */
static inline struct tm_target_task *tm_target_task(struct tm_target *target, struct tm_tool *tool,
                                                    const struct tm_record *record)
{
	struct tm_target_task *task = &target->tasks[(uint32_t)record->pid % TM_COUNT(target->tasks)];

	if (TM_UNLIKELY(task->pid != record->pid || task->name != record->name ||
	                task->as_of != tm_threads_version(&tool->threads)))
		tm_target_learn(target, tool, record, task);
	return task;
}

/* Interrupts that hit the tool are none of its doing. */
static inline bool tm_target_shows(const struct tm_target *target,
                                   const struct tm_target_task *task,
                                   const struct tm_record *record)
{
	if (!task->wanted || (task->is_self && !tm_interrupt_level(record)))
		return false;
	return !target->test || (tm_filter_may_pass(target->test, record->format) &&
	                         tm_filter_passes(target->test, record, task->thread.name));
}

#endif
