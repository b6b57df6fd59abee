#include "tools/tools.h"

static const struct tool_flag flags[] = {
    {'b', "buckets", "POINTS", "where the buckets start, as in `\"10 50 100\"`"},
    {'f', "filter", "FILTER", "only events that pass this test, in the kernel's language"},
    {'m', "max", "MAX", "the highest point for `-P`; the default is 1048576"},
    {'P', "power", "POWER", "points at 0 and the powers of this; the default is 4"},
    {OPERAND, "tracepoint", "TRACEPOINT", "as in `syscalls:sys_exit_read`"},
    {OPERAND, "variable", "FIELD", "one of its numbers; `tpoint -v` lists them"},
    {OPERAND, "duration", "SECS", "end after this long"},
    {0},
};

static const struct tool_example examples[] = {
    {"syscalls:sys_exit_read ret 5", "what reads return, over five seconds"},
    {"-P 2 -m 1024 syscalls:sys_enter_write count", "in powers of two up to 1024"},
    {"-b '8 64 256' -f 'rwbs == \"WS\"' block:block_rq_issue nr_sector", "with a filter"},
    {0},
};

const struct tool_command perf_stat_hist_tool = {
    .command = {"perf-stat-hist", "show the distribution of a tracepoint's field", NULL, run_tool},
    .synopsis = "[-h] [-b POINTS | -P POWER] [-m MAX] [-f FILTER] TRACEPOINT FIELD [SECS]",
    .description =
        "Counts events by the value of one field, and prints a histogram at the end. Both ends of "
        "a "
        "row's range belong to it. The tool's own system calls are left out.\n"
        "Up to 32 buckets are counted in the kernel. `--save` then keeps those counts, so a replay "
        "can join buckets but not split them, and needs the same field and filter.",
    .needs = "Trace events, but not `perf`. To count in the kernel, histogram triggers "
             "(`hist`).",
    .flags = flags,
    .examples = examples,
};
