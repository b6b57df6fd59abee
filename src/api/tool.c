/* Joins a tool to a session, or to a file. */
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/options.h"
#include "control/machine.h"
#include "sink/tools/tool.h"

/* How late a report may be on a machine where nothing happens. */
#define TICK (200 * (int64_t)TM_MILLISECOND)
#define MIN_INTERVAL TM_MILLISECOND

static int init(struct tm_tool *tool, struct tm_error *err)
{
	const struct tm_tool_kind *kind = tool->kind;
	struct tm_tool_opts *opts = &tool->opts;

	if (!opts->output)
		opts->output = "-";
	if (opts->command && !kind->takes_command)
		return tm_fail(err, TM_ERR_USAGE, "%s runs no command", kind->name);
	if (opts->save && !strcmp(opts->save, opts->output))
		return tm_fail(err, TM_ERR_USAGE, "the trace cannot be saved where the rows go");
	tool->events = kind->events;
	tool->names_threads = kind->names_threads;
	tool->buffer.size = sizeof(tool->buffer);
	TM_TRY(tm_tool_take_settings(tool, err));
	if (tool->interval && tool->interval < MIN_INTERVAL)
		return tm_fail(err, TM_ERR_USAGE, "the interval is at least 1ms");
	return kind->init ? kind->init(tool, err) : 0;
}

int tm_tool_open(const char *name, const struct tm_tool_opts *opts, struct tm_tool **ret,
                 struct tm_error *err)
{
	const struct tm_tool_kind *const *kind = tm_tool_kinds;
	struct tm_tool_opts ours;

	TM_TRY(tm_options_copy(&ours, sizeof(ours), opts, err));
	while (*kind && strcmp((*kind)->name, name) != 0)
		kind++;
	if (!*kind)
		return tm_fail(err, TM_ERR_NOT_FOUND, "there is no tool '%.100s'", name);
	struct tm_tool *tool = calloc(1, (*kind)->size);

	if (!tool)
		return tm_fail_memory(err);
	tool->kind = *kind;
	tool->opts = ours;
	int rc = init(tool, err);

	if (!rc && tool->arena.failed)
		rc = tm_fail_memory(err);
	if (rc)
		tm_tool_close(tool, NULL);
	else
		*ret = tool;
	return rc;
}

static int use(struct tm_tool *tool, struct tm_error *err)
{
	if (tool->used)
		return tm_fail(err, TM_ERR_USAGE, "a tool runs only once");
	tool->used = true;
	return 0;
}

static int finish(struct tm_tool *tool, int rc, struct tm_error *err)
{
	if (!rc)
		rc = tm_tool_flush(tool, err);
	if (!rc && tool->output.is_open)
		rc = tm_output_commit(&tool->output, NULL, err);
	tm_tool_pass_warnings(tool);
	return rc;
}

int tm_tool_replay(struct tm_tool *tool, const struct tm_trace *trace, struct tm_error *err)
{
	if (tool->action || tool->opts.save || tool->opts.command || tool->session)
		return tm_fail(err, TM_ERR_USAGE, "%s is for the running kernel, not for a file",
		               tool->opts.save      ? "saving"
		               : tool->opts.command ? "a command"
		                                    : "that");
	TM_TRY(use(tool, err));
	return finish(tool, tm_tool_consume(tool, trace, err), err);
}

static const char *time_text(struct tm_tool *tool, int64_t ns)
{
	return ns ? tm_arena_printf(&tool->arena, "%" PRId64 "ns", ns) : NULL;
}

static void censor(void *context, void *payload, size_t size)
{
	const struct tm_tool *tool = context;

	tool->kind->censor(tool, payload, size);
}

int tm_tool_session(struct tm_tool *tool, struct tm_session **ret, struct tm_error *err)
{
	const struct tm_tool_opts *opts = &tool->opts;
	struct tm_session_opts session = {
	    .size = sizeof(session),
	    .output = opts->save,
	    .force = opts->force,
	    .stream_only = !opts->save,
	    .command = opts->command,
	    .only_command = opts->command,
	    .command_to_stderr = opts->json,
	    .duration = time_text(tool, tool->duration),
	    .tick = time_text(tool, tool->kind->pause ? TICK : TM_MIN(tool->interval, TICK)),
	    .censor = tool->kind->censor ? censor : NULL,
	    .censor_context = tool,
	    .ends_with_stdout = !strcmp(opts->output, "-"),
	    .progress = opts->progress,
	    .progress_context = opts->context};

	if (!tool->action && !tool->session)
		TM_TRY(tm_session_open(&session, &tool->session, err));
	*ret = tool->session;
	return 0;
}

static int note(struct tm_tool *tool, const char *name, struct tm_buf *text, struct tm_error *err)
{
	int rc = tm_buf_string(text) ? tm_session_note(tool->session, name, text->data, err)
	                             : tm_fail_memory(err);

	tm_buf_free(text);
	return rc;
}

static int note_times(struct tm_tool *tool, struct tm_error *err)
{
	struct tm_buf text = {0};

	tm_buf_printf(&text, "%" PRId64 " %" PRId64, tool->origin, tool->reached);
	return note(tool, TM_NOTE_TOOL_TIMES, &text, err);
}

/* In a container our number is not the kernel's, and only our name is left to go by. */
static int describe_others(struct tm_tool *tool, struct tm_error *err)
{
	char name[TM_COMM_SIZE] = "";

	pthread_getname_np(pthread_self(), name, sizeof(name));
	tool->others = tool->own_pid
	                   ? tm_arena_printf(&tool->arena, " if common_pid != %d", (int)gettid())
	                   : tm_arena_printf(&tool->arena, " if COMM != \"%s\"", name);
	return tool->others ? 0 : tm_fail_memory(err);
}

static int set_up(struct tm_tool *tool, struct tm_error *err)
{
	tool->control = tm_session_control(tool->session);
	tool->own_pid = tm_machine_shares_pids() ? getpid() : 0;
	TM_TRY(describe_others(tool, err));
	if (tool->kind->prepare)
		TM_TRY(tool->kind->prepare(tool, err));
	TM_TRY(tm_session_buffer(tool->session, NULL, false, &tool->buffer, &tool->instance, err));
	if (tool->kind->set_up)
		TM_TRY(tool->kind->set_up(tool, err));
	TM_TRY(tm_session_note(tool->session, TM_NOTE_TOOL, tool->kind->name, err));
	if (!tool->names_threads || !tm_tool_kernel_has(tool, "task:task_rename"))
		return 0;
	TM_TRY(tm_tool_enable(tool, err, "task:task_newtask"));
	TM_TRY(tm_tool_enable(tool, err, "task:task_rename"));
	return tm_tool_enable(tool, err, "sched:sched_process_free");
}

/* Once tracing is on, so that no birth or rename falls between the two. */
static int note_threads(struct tm_tool *tool, struct tm_error *err)
{
	struct tm_buf threads = {0};

	/* In a container, /proc has other numbers than the kernel's events. */
	if (tool->own_pid)
		tm_threads_survey(&threads);
	return note(tool, TM_NOTE_THREADS, &threads, err);
}

static int stream(struct tm_tool *tool, struct tm_error *err)
{
	int64_t started = tm_now(CLOCK_REALTIME), offset;
	struct tm_trace *trace;

	if (tool->names_threads)
		TM_TRY(note_threads(tool, err));
	TM_TRY(tm_session_stream(tool->session, &trace, err));
	if (tm_source_wall_offset(trace->set->sources[0], &offset))
		tm_tool_set_origin(tool, started - offset);
	int rc = tm_tool_consume(tool, trace, err);

	tm_tool_pass_warnings(tool);
	tm_trace_close(tool->trace);
	tool->trace = NULL;
	tm_trace_close(trace);
	return rc;
}

static int save(struct tm_tool *tool, struct tm_error *err)
{
	if (tool->opts.save && tool->has_origin)
		TM_TRY(note_times(tool, err));
	if (tool->samples.len)
		TM_TRY(note(tool, TM_NOTE_TOOL_SAMPLES, &tool->samples, err));
	return tm_session_stop(tool->session, err);
}

static int trace_kernel(struct tm_tool *tool, struct tm_error *err)
{
	struct tm_session *session;

	TM_TRY(tm_tool_session(tool, &session, err));
	TM_TRY(set_up(tool, err));
	TM_TRY(tm_session_start(session, err));
	tm_tool_pass_warnings(tool);
	int rc = stream(tool, err);
	struct tm_error cause;

	/* That the recording is lost matters more than that the rows have no reader. */
	return save(tool, &cause) ? tm_fail_with(err, &cause) : rc;
}

int tm_tool_run(struct tm_tool *tool, struct tm_error *err)
{
	TM_TRY(use(tool, err));
	return finish(tool, tool->action ? tool->action(tool, err) : trace_kernel(tool, err), err);
}

int tm_tool_close(struct tm_tool *tool, struct tm_error *err)
{
	if (!tool)
		return 0;
	if (tool->kind->free)
		tool->kind->free(tool);
	tm_trace_close(tool->trace);
	int rc = tm_session_close(tool->session, err);

	tm_tool_free_settings(tool);
	tm_output_close(&tool->output);
	tm_threads_free(&tool->threads);
	tm_buf_free(&tool->gaps.ahead);
	tm_buf_free(&tool->out);
	tm_buf_free(&tool->samples);
	tm_buf_free(&tool->scratch);
	tm_arena_free(&tool->arena);
	free(tool);
	return rc;
}
