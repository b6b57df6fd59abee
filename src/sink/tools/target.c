#include "sink/tools/target.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "sink/tools/rows.h"

#define NOTE_REQUEST "tool_request"
#define NOTE_SELF "tool_pid"

int tm_target_init(struct tm_target *target, struct tm_tool *tool, struct tm_error *err)
{
	if (!!target->pid + !!target->tid + !!target->filter > 1)
		return tm_fail(err, TM_ERR_USAGE, "use at most one of -p%s",
		               target->filter ? ", -L and a filter" : " and -L");
	if (!target->pid)
		return 0;
	/* For its later threads. Its children come along, and are left out here. */
	tool->buffer.follow = true;
	tool->buffer.pids = tm_arena_printf(&tool->arena, "%" PRId64, target->pid);
	return tool->buffer.pids ? 0 : tm_fail_memory(err);
}

static const char *request_of(const struct tm_target *target, struct tm_tool *tool)
{
	return tm_arena_printf(&tool->arena, "%s\n%s\n%s", tool->kind->name, target->what,
	                       target->filter ? target->filter : "");
}

int tm_target_set_up(struct tm_target *target, struct tm_tool *tool, struct tm_error *err)
{
	const char *request = request_of(target, tool);
	const char *self = tm_arena_printf(&tool->arena, "%d", tool->own_pid);

	if (!request || !self)
		return tm_fail_memory(err);
	if (target->tid && kill((pid_t)target->tid, 0) != 0 && errno == ESRCH)
		return tm_fail(err, TM_ERR_NOT_FOUND, "there is no thread %" PRId64, target->tid);
	if (target->tid)
		TM_TRY(tm_instance_add_thread(tool->instance, (int)target->tid, err));
	TM_TRY(tm_session_note(tool->session, NOTE_SELF, self, err));
	return tm_session_note(tool->session, NOTE_REQUEST, request, err);
}

static int compile_filter(struct tm_target *target, struct tm_tool *tool, int role,
                          struct tm_error *err)
{
	const struct tm_fileset *set = tool->trace->set;
	struct tm_selection selection = {.size = sizeof(selection), .filter = target->filter};
	struct tm_trace *events;

	TM_TRY(tm_trace_copy(tool->trace, &events, err));
	memset(events->events, false, set->event_count);
	for (size_t i = 0; i < set->format_count; i++)
		if (tool->bound[i] && tool->bound[i]->role == role)
			events->events[set->formats[i].event] = true;
	int rc = tm_trace_select(events, &selection, &target->filtered, err);

	tm_trace_close(events);
	return rc ? rc : tm_filter_create(target->filtered, &target->test, err);
}

int tm_target_start(struct tm_target *target, struct tm_tool *tool, int role, struct tm_error *err)
{
	const char *request = request_of(target, tool), *noted = tm_tool_note(tool, NOTE_REQUEST);
	const char *self = tm_tool_note(tool, NOTE_SELF);

	if (!request)
		return tm_fail_memory(err);
	target->narrowed = noted && !strcmp(noted, request);
	target->self = self && target->hides_self ? (int32_t)strtol(self, NULL, 10) : 0;
	return target->filter && !target->narrowed ? compile_filter(target, tool, role, err) : 0;
}

void tm_target_learn(struct tm_target *target, struct tm_tool *tool, const struct tm_record *record,
                     struct tm_target_task *task)
{
	struct tm_thread thread = tm_tool_thread(tool, record);
	int32_t pid = record->pid;

	task->pid = pid;
	task->name = record->name;
	task->as_of = tm_threads_version(&tool->threads);
	task->stamp = ++target->stamps;
	task->wanted = target->tid ? pid == target->tid
	                           : !target->pid || pid == target->pid || thread.tgid == target->pid;
	task->is_self = target->self && (pid == target->self || thread.tgid == target->self);
	task->thread = thread;
	task->column.len = 0;
}

void tm_target_free(struct tm_target *target)
{
	tm_filter_destroy(target->test);
	tm_trace_close(target->filtered);
}

int tm_target_want(struct tm_target *target, struct tm_tool *tool, const char *pattern,
                   struct tm_wanted *events, struct tm_error *err)
{
	if (!pattern || !*pattern || strpbrk(pattern, " \t\n"))
		return tm_fail(err, TM_ERR_USAGE, "name a tracepoint, such as block:block_rq_issue");
	char *name = tm_arena_printf(&tool->arena, "%s", strcmp(pattern, "all") ? pattern : "*");

	tool->record_flags = tm_arena_printf(&tool->arena, "-e %s", pattern);
	if (tool->arena.failed)
		return tm_fail_memory(err);
	const char *first = strsep(&name, ":");

	target->hides_self = strstr(pattern, "syscalls") || !strncmp(pattern, "sys_", strlen("sys_"));
	events[0].system = name && !strpbrk(first, "*?[") ? first : NULL;
	events[0].name = name ? name : first;
	if (!name)
		events[1] = (struct tm_wanted){first, "*", .role = events[0].role};
	return 0;
}

int tm_target_enable(const struct tm_target *target, struct tm_tool *tool, const char *events,
                     struct tm_error *err)
{
	return tm_tool_enable(tool, err, "%s%s%s", events, target->filter ? " if " : "",
	                      target->filter ? target->filter : "");
}

int tm_target_need_ftrace(struct tm_error *err)
{
	int fd = open("/proc/sys/kernel/ftrace_enabled", O_RDONLY | O_CLOEXEC);
	char state = '1';

	if (fd < 0)
		return 0;
	bool off = read(fd, &state, 1) == 1 && state == '0';

	close(fd);
	return off ? tm_fail(err, TM_ERR_UNSUPPORTED,
	                     "function tracing is switched off; run: sysctl kernel.ftrace_enabled=1")
	           : 0;
}

int tm_target_need_calls(const struct tm_target *target, const struct tm_tool *tool,
                         struct tm_error *err)
{
	bool saw_all = tool->ending && !tool->duration;

	return saw_all && !tool->seen && !target->narrowed && !tool->saved_samples.ptr
	           ? tm_tool_lacks(tool, err)
	           : 0;
}

void tm_target_print(const struct tm_target *target, struct tm_tool *tool)
{
	tm_tool_print(tool, "Tracing \"%s\"", target->what);
	if (target->pid || target->tid)
		tm_tool_print(tool, " for %cID %" PRId64, target->pid ? 'P' : 'T',
		              target->pid + target->tid);
}

int tm_tool_with_control(struct tm_tool *tool, int (*job)(struct tm_tool *, struct tm_error *),
                         struct tm_error *err)
{
	TM_TRY(tm_control_open(NULL, &tool->control, err));
	int rc = tm_instance_borrow(tool->control, NULL, &tool->instance, err);

	if (!rc)
		rc = job(tool, err);
	tm_tool_pass_warnings(tool);
	int closed = tm_control_close(tool->control, rc ? NULL : err);

	tool->control = NULL;
	tool->instance = NULL;
	return rc ? rc : closed;
}
