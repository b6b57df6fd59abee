#include "tools/tracer_flags.h"

static const struct tool_flag flags[] = {
    TRACER_FLAGS,
    {'l', "list", NULL, "list all tracepoints, or those that match"},
    {'s', "stacks", NULL, "add the kernel's stack to each event"},
    VIEW_FLAG,
    {OPERAND, "tracepoint", "TRACEPOINT", "as in `block:block_rq_issue`; it may have wildcards"},
    FILTER_OPERAND,
    {0},
};

static const struct tool_example examples[] = {
    {"-l 'sys_enter_open*'", "which tracepoints are there?"},
    {"-v block:block_rq_issue", "which fields does this one have?"},
    {"-s block:block_rq_issue", "disk requests, and the code that sends them"},
    {"block:block_rq_issue 'bytes > 65536'", "only the large ones"},
    {0},
};

const struct tool_command tpoint_tool = {
    .command = {"tpoint", "show each hit of a tracepoint", NULL, run_tool},
    .synopsis = "[-hHsv] [-d SECS] [-p PID] [-L TID] {TRACEPOINT [FILTER] | -l}",
    .description = "Prints each event as the kernel's `trace_pipe` would: the task and its thread "
                   "id, the CPU, the state of interrupts and preemption, the time, and the event's "
                   "text. Use at most one of `-p`, `-L` and FILTER.\n"
                   "The tool's own system calls are left out. With `--json`, each event has its "
                   "`text`, and its numbers and strings as `fields`.",
    .needs = "Trace events (`CONFIG_EVENT_TRACING`).",
    .flags = flags,
    .examples = examples,
};
