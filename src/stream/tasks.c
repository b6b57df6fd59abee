#include "stream/tasks.h"

#define NO_TASK UINT32_MAX
#define CLONE_THREAD_FLAG 0x10000

static struct tm_task *task_at(const struct tm_tasks *tasks, uint32_t index)
{
	return index == NO_TASK ? NULL : (struct tm_task *)tasks->list.data + index;
}

static uint64_t key_of(const struct tm_lane *lane, int32_t pid)
{
	uint64_t key = pid ? (uint32_t)pid : 1ULL << 32 | (uint32_t)lane->cpu;

	return (uint64_t)lane->source->index << 33 | key;
}

static uint32_t create(struct tm_tasks *tasks, const struct tm_lane *lane, int32_t pid)
{
	uint32_t index = (uint32_t)TM_BUF_COUNT(&tasks->list, struct tm_task);
	struct tm_task task = {
	    .pid = pid,
	    .tgid = pid ? (int32_t)tm_map_get(&lane->source->catalog->tgids, (uint32_t)pid,
	                                      (uint32_t)TM_NO_TGID)
	                : 0,
	    .source = lane->source->index,
	    .stage = TM_SCHED_OTHER,
	};

	tm_buf_add(&tasks->list, &task, sizeof(task));
	if (tasks->list.failed)
		return NO_TASK;
	tm_map_set(&tasks->living, key_of(lane, pid), index);
	return index;
}

static uint32_t find(const struct tm_tasks *tasks, const struct tm_lane *lane, int32_t pid)
{
	return tm_map_get(&tasks->living, key_of(lane, pid), NO_TASK);
}

static uint32_t find_or_create(struct tm_tasks *tasks, const struct tm_lane *lane, int32_t pid)
{
	uint32_t index = find(tasks, lane, pid);

	return index == NO_TASK ? create(tasks, lane, pid) : index;
}

static void note(struct tm_task *task, int64_t ts, uint32_t name)
{
	if (!task->selected)
		task->first_ts = ts;
	task->selected = true;
	task->last_ts = ts;
	task->name = name;
}

/* Up to three events announce one birth; any other is of a new task with an old pid. */
static uint32_t give_birth(struct tm_tasks *tasks, const struct tm_lane *lane, uint32_t parent,
                           const struct tm_sched_rule *rule, const struct tm_record *record)
{
	int32_t pid = tm_record_pid_in(record, rule->other_pid);
	uint32_t index = find(tasks, lane, pid);
	struct tm_task *child = task_at(tasks, index);

	if (!child || child->stage < TM_SCHED_NEWTASK || child->stage >= rule->kind)
		child = task_at(tasks, index = create(tasks, lane, pid));
	if (!child)
		return NO_TASK;
	child->stage = rule->kind;
	if (rule->clone_flags && !(tm_field_int(rule->clone_flags, record->data) & CLONE_THREAD_FLAG))
		child->tgid = pid;
	else if (rule->clone_flags && task_at(tasks, parent)->tgid != TM_NO_TGID)
		child->tgid = task_at(tasks, parent)->tgid;
	return index;
}

/* Returns the task that the rule's `other_comm` names, if any. */
static uint32_t follow(struct tm_tasks *tasks, const struct tm_lane *lane, uint32_t self,
                       const struct tm_sched_rule *rule, const struct tm_record *record)
{
	const struct tm_field *field = rule->other_pid ? rule->other_pid : rule->pid;

	if (!field)
		return NO_TASK;
	int32_t pid = tm_record_pid_in(record, field);
	uint32_t index = find(tasks, lane, pid);
	struct tm_task *task = task_at(tasks, index);

	if (rule->kind >= TM_SCHED_NEWTASK && rule->kind <= TM_SCHED_WAKEUP_NEW && rule->other_pid)
		return give_birth(tasks, lane, self, rule, record);
	if (rule->kind == TM_SCHED_SWITCH)
		return find_or_create(tasks, lane, pid);
	if (task && rule->kind == TM_SCHED_EXEC)
		task->tgid = pid;
	if (task && rule->kind == TM_SCHED_EXIT)
		task->stage = TM_SCHED_EXIT;
	/* The pid is free before the task is, and may have a new owner by now. */
	if (task && rule->kind == TM_SCHED_FREE && task->stage == TM_SCHED_EXIT)
		tm_map_set(&tasks->living, key_of(lane, pid), NO_TASK);
	return rule->kind == TM_SCHED_RENAME ? index : NO_TASK;
}

const struct tm_task *tm_tasks_step(struct tm_tasks *tasks, const struct tm_record *record,
                                    bool selected)
{
	struct tm_names *names = tasks->names;
	const struct tm_lane *lane = names->set->lanes[record->lane];
	const struct tm_sched_rule *rule = tm_sched_rule_of(names->rules, record);
	uint32_t self = find_or_create(tasks, lane, record->pid);
	struct tm_task *task = task_at(tasks, self);

	if (!task)
		return NULL;
	/* It runs, so its birth is over. */
	if (task->stage != TM_SCHED_EXIT)
		task->stage = TM_SCHED_OTHER;
	if (selected) {
		note(task, record->ts,
		     record->name == names->unknown && task->selected ? task->name : record->name);
		task->events++;
	}
	struct tm_task *other = rule ? task_at(tasks, follow(tasks, lane, self, rule, record)) : NULL;

	if (other && selected)
		note(other, record->ts,
		     other->pid ? tm_names_in_field(names, record, rule->other_comm) : names->idle);
	return tasks->list.failed || tasks->living.failed ? NULL : task_at(tasks, self);
}

void tm_tasks_free(struct tm_tasks *tasks)
{
	tm_buf_free(&tasks->list);
	tm_map_free(&tasks->living);
}
