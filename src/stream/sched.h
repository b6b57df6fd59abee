/* What the scheduler's events say about tasks, found once for each format. */
#ifndef TM_STREAM_SCHED_H
#define TM_STREAM_SCHED_H

#include "stream/fileset.h"

#define TM_MAX_SUBJECTS 2

/* The three births come in the order in which the kernel logs them for one task. */
enum tm_sched_kind {
	TM_SCHED_SWITCH,     /* pid and comm leave; other_pid and other_comm run */
	TM_SCHED_RENAME,     /* pid, if there is one, is comm and becomes other_comm */
	TM_SCHED_EXEC,       /* other_comm is the path of the program */
	TM_SCHED_RUNTIME,    /* pid is comm */
	TM_SCHED_EXIT,       /* likewise */
	TM_SCHED_NEWTASK,    /* other_pid is born as other_comm */
	TM_SCHED_FORK,       /* the same, and its parent pid is comm */
	TM_SCHED_WAKEUP_NEW, /* other_pid, named other_comm, is about to run for the first time */
	TM_SCHED_FREE,       /* other_pid is gone */
	TM_SCHED_OTHER,      /* it has only subjects */
};

/* Any field may be NULL; none lies past `min_size`. */
struct tm_sched_rule {
	enum tm_sched_kind kind;
	uint32_t min_size;
	const struct tm_field *pid, *comm, *other_pid, *other_comm, *clone_flags;
	const struct tm_field *subjects[TM_MAX_SUBJECTS]; /* pids of the tasks that it is about */
};

/* By format, a rule or NULL; allocated in @arena. */
int tm_sched_rules(const struct tm_fileset *set, struct tm_arena *arena,
                   const struct tm_sched_rule ***ret, struct tm_error *err);

/* The rule of a record that is long enough for it, or NULL. */
static inline const struct tm_sched_rule *tm_sched_rule_of(const struct tm_sched_rule *const *rules,
                                                           const struct tm_record *record)
{
	const struct tm_sched_rule *rule = rules[record->format];

	return rule && record->size >= rule->min_size ? rule : NULL;
}

static inline int32_t tm_record_pid_in(const struct tm_record *record, const struct tm_field *field)
{
	return (int32_t)tm_field_int(field, record->data);
}

#endif
