#include <inttypes.h>

#include "base/text.h"
#include "sink/tools/block.h"

struct iosnoop {
	struct tm_block_tool block;
	bool start_times, end_times;
	int64_t pid, least;
	struct tm_pattern name;
};

static const struct tm_setting settings[] = {
    {"device", TM_SETTING_TEXT, offsetof(struct iosnoop, block.device)},
    {"duration", TM_SETTING_TIME, offsetof(struct iosnoop, block.tool.duration)},
    {"end-time", TM_SETTING_FLAG, offsetof(struct iosnoop, end_times)},
    {"microseconds", TM_SETTING_FLAG, offsetof(struct iosnoop, block.microseconds)},
    {"min", TM_SETTING_TIME, offsetof(struct iosnoop, least)},
    {"name", TM_SETTING_PATTERN, offsetof(struct iosnoop, name)},
    {"pid", TM_SETTING_NUMBER, offsetof(struct iosnoop, pid)},
    {"queued", TM_SETTING_FLAG, offsetof(struct iosnoop, block.queued)},
    {"start-time", TM_SETTING_FLAG, offsetof(struct iosnoop, start_times)},
    {"type", TM_SETTING_TEXT, offsetof(struct iosnoop, block.type)},
    {0},
};

static int init(struct tm_tool *tool, struct tm_error *err)
{
	const struct iosnoop *self = (struct iosnoop *)tool;

	tool->record_flags = "-e 'block_rq_*' -e block_getrq -e block_bio_frontmerge";
	tool->names_threads = self->pid;
	if (self->pid && self->name.text)
		return tm_fail(err, TM_ERR_USAGE, "use either -p or -n");
	return 0;
}

static int set_up(struct tm_tool *tool, struct tm_error *err)
{
	struct tm_block_tool *block = (struct tm_block_tool *)tool;
	const char *filter;

	TM_TRY(tm_block_filter(block, &filter, err));
	return tm_block_enable(block, block->queued ? TM_REQUEST_INSERT : TM_REQUEST_FRONT_MERGE,
	                       filter, err);
}

static int start(struct tm_tool *tool, struct tm_error *err)
{
	struct iosnoop *self = (struct iosnoop *)tool;

	if (!tm_tool_has(tool, TM_REQUEST_ISSUE) || !tm_tool_has(tool, TM_REQUEST_COMPLETE))
		return tm_tool_lacks(tool, err);
	TM_TRY(tm_block_start(&self->block, err));
	tm_tool_print(tool, "Tracing block I/O");
	if (self->pid)
		tm_tool_print(tool, " issued by PID %" PRId64, self->pid);
	if (self->name.text)
		tm_tool_print(tool, " issued by process name \"%s\"", self->name.text);
	tm_tool_print_buffered(tool);
	if (self->start_times)
		tm_tool_print(tool, "%-15s ", "STARTs");
	if (self->end_times)
		tm_tool_print(tool, "%-15s ", "ENDs");
	tm_tool_print(tool, "%-12s %-6s %-4s %-8s %-12s %-6s %8s\n", "COMM", "PID", "TYPE", "DEV",
	              "BLOCK", "BYTES", self->block.microseconds ? "LATus" : "LATms");
	return 0;
}

static void print(struct iosnoop *self, const struct tm_request *request, int64_t end,
                  int64_t latency)
{
	struct tm_tool *tool = &self->block.tool;
	char room[2 * TM_INT_ROOM];

	if (self->start_times || tool->opts.json)
		tm_cell_time(tool, "start_ts", -15, tm_block_start_time(&self->block, request), TM_SECOND,
		             6);
	if (self->end_times || tool->opts.json)
		tm_cell_time(tool, "end_ts", -15, end, TM_SECOND, 6);
	tm_cell_cut(tool, "comm", -12, tm_span_of(request->comm));
	tm_cell_int(tool, "pid", -6, request->pid);
	tm_cell_str(tool, "type", -4, self->block.rwbs);
	tm_cell_text(tool, "dev", -8, tm_disk_number(room, request->dev));
	tm_cell_int(tool, "block", -12, (int64_t)request->sector);
	tm_cell_int(tool, "bytes", -6, (int64_t)request->sectors * TM_SECTOR_SIZE);
	if (self->block.microseconds)
		tm_cell_time(tool, "latency_ns", 8, latency, 1000, 0);
	else
		tm_cell_time(tool, "latency_ns", 8, latency, TM_MILLISECOND, 2);
	tm_json_int(tool, "error", request->error);
	tm_row_end(tool);
}

static void take(struct tm_tool *tool, const struct tm_record *record, const struct tm_bound *bound)
{
	struct iosnoop *self = (struct iosnoop *)tool;
	const struct tm_request *request = tm_block_completion(&self->block, record, bound);

	if (!request || (self->pid && request->pid != self->pid &&
	                 tm_threads_get(&tool->threads, request->pid).tgid != self->pid))
		return;
	int64_t latency = tm_block_latency(&self->block, request, record->ts);

	if (latency >= self->least && tm_tool_matches(tool, &self->name, tm_span_of(request->comm)))
		print(self, request, record->ts, latency);
}

static int report(struct tm_tool *tool, struct tm_span sample, struct tm_error *err)
{
	(void)sample;
	(void)err;
	tm_block_tell_leftovers((struct tm_block_tool *)tool);
	return 0;
}

const struct tm_tool_kind tm_iosnoop = {
    .name = "iosnoop",
    .size = sizeof(struct iosnoop),
    .settings = settings,
    .events = tm_request_events,
    .says_ending = true,
    .init = init,
    .set_up = set_up,
    .start = start,
    .record = take,
    .gap = tm_block_gap_hook,
    .report = report,
    .free = tm_block_free_hook,
};
