#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "sink/tools/rows.h"
#include "sink/tools/target.h"

/* Held by the shell scripts of perf-tools. */
#define LOCK "/var/tmp/.ftrace-lock"
#define KPROBES "kprobe_events"

struct reset {
	struct tm_tool tool;
	bool full, quiet;
	char *before[2]; /* the instances and the probes, as they were */
};

static const struct tm_setting settings[] = {
    {"full", TM_SETTING_FLAG, offsetof(struct reset, full)},
    {"quiet", TM_SETTING_FLAG, offsetof(struct reset, quiet)},
    {0},
};

/* A kernel may lack either, and then *@lists stays NULL. */
static void read_lists(struct tm_control *control, char **lists)
{
	struct tm_instance *top;

	if (tm_control_list(control, TM_LIST_INSTANCES, NULL, &lists[0], NULL))
		lists[0] = NULL;
	if (tm_instance_borrow(control, NULL, &top, NULL) ||
	    (tm_instance_read(top, "dynamic_events", &lists[1], NULL) &&
	     tm_instance_read(top, KPROBES, &lists[1], NULL)))
		lists[1] = NULL;
}

static bool has_line(const char *text, struct tm_span wanted)
{
	for (struct tm_span rest = tm_span_of(text); rest.len;) {
		struct tm_span line = tm_span_line(&rest);

		if (line.len == wanted.len && !memcmp(line.ptr, wanted.ptr, line.len))
			return true;
	}
	return false;
}

static void print_removed(struct reset *self)
{
	static const char *const kinds[] = {"instance", "probe"};
	char *after[2];

	read_lists(self->tool.control, after);
	for (size_t i = 0; i < TM_COUNT(after); i++) {
		struct tm_span rest = tm_span_of(self->before[i] && after[i] ? self->before[i] : "");

		while (rest.len) {
			struct tm_span line = tm_span_line(&rest);

			if (!has_line(after[i], line))
				tm_tool_print(&self->tool, "Removed the %s %.*s\n", kinds[i], (int)line.len,
				              line.ptr);
		}
		free(after[i]);
	}
}

static void print_file(struct tm_tool *tool, const char *file, const char *when, const char *text)
{
	int number = 0;

	tm_tool_print(tool, "%s, %s:\n", file, when);
	for (struct tm_span rest = tm_span_of(text); rest.len;) {
		struct tm_span line = tm_span_line(&rest);

		tm_tool_print(tool, "%6d\t%.*s\n", ++number, (int)line.len, line.ptr);
	}
}

/* One by one, so that a probe in use does not keep all others. Each line is TYPE:EVENT PLACE. */
static int remove_kprobes(struct tm_tool *tool, char *lines, struct tm_error *err)
{
	struct tm_probe *probe;
	int rc = 0;

	for (char *line; (line = strsep(&lines, "\n")) && strsep(&line, ":") && line;) {
		if (tm_probe_borrow(tool->control, strsep(&line, " "), &probe, NULL))
			continue;
		int failed = tm_probe_remove(probe, rc ? NULL : err);

		/* It is not ours, so no later run is to try again. */
		if (failed && tm_probe_set_owned(probe, false, NULL))
			return failed;
		rc = rc ? rc : failed;
	}
	return rc;
}

static int reset_file(struct tm_tool *tool, const char *file, const char *value,
                      struct tm_error *err)
{
	char *text;

	if (tm_instance_read(tool->instance, file, &text, NULL)) {
		tm_tool_warn(tool, "%s cannot be read, and is left out", file);
		return 0;
	}
	print_file(tool, file, "before", text);
	int rc = strcmp(file, KPROBES) ? tm_instance_write(tool->instance, file, value, false, err)
	                               : remove_kprobes(tool, text, err);

	free(text);
	if (!tm_instance_read(tool->instance, file, &text, NULL)) {
		print_file(tool, file, "after", text);
		free(text);
	}
	tm_tool_print(tool, "\n");
	return rc;
}

/* Opening the control has undone what killed runs left. A full reset goes on past a failure. */
static int reset(struct tm_tool *tool, struct tm_error *err)
{
	static const char *const files[][2] = {
	    {"current_tracer", "nop"},
	    {"set_ftrace_filter", ""},
	    {"set_graph_function", ""},
	    {"set_ftrace_pid", ""},
	    {"events/enable", "0"},
	    {"tracing_thresh", "0"},
	    {KPROBES, ""},
	    {"tracing_on", "1"},
	};
	struct reset *self = (struct reset *)tool;
	int rc = 0;

	tm_tool_print(tool, "Reseting ftrace state...\n\n");
	print_removed(self);
	if (self->full && unlink(LOCK) != 0 && errno != ENOENT)
		rc = tm_fail_errno(err, "cannot remove " LOCK);
	for (size_t i = 0; self->full && i < TM_COUNT(files); i++) {
		int failed = reset_file(tool, files[i][0], files[i][1], rc ? NULL : err);

		rc = rc ? rc : failed;
	}
	if (!rc)
		tm_tool_print(tool, "Done.\n");
	if (self->quiet)
		tool->out.len = 0;
	int written = tm_tool_flush(tool, rc ? NULL : err);

	return rc ? rc : written;
}

static int action(struct tm_tool *tool, struct tm_error *err)
{
	struct tm_control_opts opts = {.size = sizeof(opts), .keep_leftovers = true};
	struct tm_control *control;

	TM_TRY(tm_control_open(&opts, &control, err));
	read_lists(control, ((struct reset *)tool)->before);
	TM_TRY(tm_control_close(control, err));
	return tm_tool_with_control(tool, reset, err);
}

static int init(struct tm_tool *tool, struct tm_error *err)
{
	(void)err;
	tool->action = action;
	return 0;
}

static void free_state(struct tm_tool *tool)
{
	free(((struct reset *)tool)->before[0]);
	free(((struct reset *)tool)->before[1]);
}

const struct tm_tool_kind tm_reset_ftrace = {
    .name = "reset-ftrace",
    .size = sizeof(struct reset),
    .settings = settings,
    .init = init,
    .free = free_state,
};
