#include "sink/tools/graph_text.h"

#include <stdio.h>

#include "sink/report/dialects/tracers.h"
#include "sink/tools/rows.h"

#define TASK_WIDTH 14
#define TASK_LETTERS 7
#define TASK_ROOM 96
#define COLUMNS_ROOM 512
#define RULE " ------------------------------------------\n"

struct tm_graph_lane {
	char cpu[16], column[TASK_ROOM];
	uint8_t cpu_len, column_len; /* the latter is 0 before the first line */
	struct tm_graph_task task;   /* that the column is of */
};

static void print_heading(const struct tm_graph_text *text)
{
	tm_tool_print(text->tool, "# tracer: function_graph\n#\n");
	tm_tool_print(text->tool, "#%s CPU%s%s               FUNCTION CALLS\n",
	              text->times ? "     TIME       " : "", text->tasks ? "  TASK/PID       " : "",
	              text->no_durations ? "" : "  DURATION   ");
	tm_tool_print(text->tool, "#%s |  %s%s               |   |   |   |\n",
	              text->times ? "      |         " : "", text->tasks ? "   |    |        " : "",
	              text->no_durations ? "" : "   |   |      ");
}

int tm_graph_text_start(struct tm_graph_text *text, const struct tm_functions *functions,
                        struct tm_error *err)
{
	struct tm_tool *tool = functions->tool;
	const struct tm_fileset *set = tool->trace->set;
	int highest = 0;

	text->tool = tool;
	text->functions = functions;
	text->lanes = tm_arena_alloc(&tool->arena, set->lane_count, sizeof(*text->lanes));
	if (!text->lanes)
		return tm_fail_memory(err);
	for (size_t i = 0; i < set->lane_count; i++)
		highest = TM_MAX(highest, set->lane_cpus[i]);
	for (size_t i = 0; i < set->lane_count; i++)
		text->lanes[i].cpu_len =
		    (uint8_t)snprintf(text->lanes[i].cpu, sizeof(text->lanes[i].cpu), " %*d) ",
		                      snprintf(NULL, 0, "%d", highest), set->lane_cpus[i]);
	if (text->headers)
		print_heading(text);
	return tm_pipe_init(&text->pipe, tool->trace, err);
}

/* Centered. */
static void set_task(struct tm_graph_lane *lane, const struct tm_graph_task *task)
{
	char words[TASK_ROOM];
	char *end = tm_put_terminal(words, task->name, TM_MIN(task->len, TASK_LETTERS));

	for (char *at = words; (at = memchr(at, '\n', (size_t)(end - at)));)
		*at = '?';
	size_t len = (size_t)(tm_put_int(RP_PUT(end, "-"), task->pid) - words);
	size_t spare = TASK_WIDTH - TM_MIN(len, TASK_WIDTH);

	memset(lane->column, ' ', TASK_WIDTH);
	memcpy(lane->column + spare / 2, words, len);
	lane->column_len = (uint8_t)(len + spare);
	lane->task = *task;
}

static char *change_task(char *out, const struct tm_graph_text *text, struct tm_graph_lane *lane,
                         const struct tm_graph_task *task)
{
	bool shows = lane->column_len && lane->task.pid != task->pid && !text->no_switches;

	if (shows) {
		out = mempcpy(RP_PUT(out, RULE), lane->cpu, lane->cpu_len);
		out = RP_PUT(mempcpy(out, lane->column, lane->column_len), " => ");
	}
	set_task(lane, task);
	return shows ? RP_PUT(mempcpy(out, lane->column, lane->column_len), "\n" RULE "\n") : out;
}

static void print_json(const struct tm_graph_text *text, const struct tm_graph_line *line)
{
	static const char *const steps[] = {"entry", "leaf", "return"};
	struct tm_tool *tool = text->tool;

	tm_json_int(tool, "ts", line->ts);
	tm_json_int(tool, "cpu", tool->trace->set->lane_cpus[line->lane]);
	tm_json_int(tool, "pid", line->task.pid);
	tm_json_text(tool, "comm", (struct tm_span){line->task.name, line->task.len});
	tm_json_text(tool, "step", tm_span_of(steps[line->step]));
	tm_json_int(tool, "depth", line->level);
	tm_json_text(tool, "function", tm_function_at(text->functions, line->function)->name);
	if (line->step != TM_GRAPH_ENTRY)
		tm_json_int(tool, "duration_ns", (int64_t)line->duration);
	tm_row_end(tool);
}

/* Unlike that of other lines, it is cut and not rounded. */
static char *put_time(char *out, struct tm_graph_text *text, const struct tm_graph_line *line)
{
	struct tm_record record = {.ts = line->ts, .lane = line->lane};

	if (text->pipe.report.lanes[line->lane].unit == RP_MICROSECONDS && record.ts > 0)
		record.ts -= record.ts % 1000;
	char *end = tm_rp_put_time_column(out, &text->pipe.report, &text->pipe.second, &record);

	memmove(out, out + 1, (size_t)(--end - out));
	return RP_PUT(end, " |  ");
}

void tm_graph_text_print(struct tm_graph_text *text, const struct tm_graph_line *line)
{
	if (text->tool->opts.json) {
		print_json(text, line);
		return;
	}
	struct tm_graph_lane *lane = &text->lanes[line->lane];
	struct tm_span name = tm_function_at(text->functions, line->function)->shown;
	size_t indent = 2 * (size_t)line->level;
	char *p = tm_buf_reserve(&text->tool->out, COLUMNS_ROOM + indent + name.len);

	if (!p)
		return;
	if (TM_UNLIKELY(!lane->column_len || memcmp(&lane->task, &line->task, sizeof(line->task)) != 0))
		p = change_task(p, text, lane, &line->task);
	if (text->times)
		p = put_time(p, text, line);
	p = (char *)memcpy(p, lane->cpu, sizeof(lane->cpu)) + lane->cpu_len;
	if (text->tasks)
		p = RP_PUT(rp_put_padded(p, lane->column, lane->column_len), " | ");
	if (!text->no_durations)
		p = line->step == TM_GRAPH_ENTRY
		        ? RP_PUT(p, "              |  ")
		        : RP_PUT(tm_rp_put_duration(p, &text->pipe.report, line->duration), "|  ");
	p = rp_put_spaces(p, indent);
	if (line->step == TM_GRAPH_ENTRY)
		p = RP_PUT(rp_put_padded(p, name.ptr, name.len), "() {\n");
	else if (line->step == TM_GRAPH_LEAF)
		p = RP_PUT(rp_put_padded(p, name.ptr, name.len), "();\n");
	else if (line->named || text->tails)
		p = RP_PUT(rp_put_padded(RP_PUT(p, "} /* "), name.ptr, name.len), " */\n");
	else
		p = RP_PUT(p, "}\n");
	tm_buf_commit(&text->tool->out, p);
}
