#include "tools/tracer_flags.h"

static const struct tool_flag flags[] = {TRACER_FLAGS, FUNCTIONS_OPERAND, {0}};

static const struct tool_example examples[] = {
    {"do_nanosleep", "each call of a function"},
    {"'*sleep'", "of all that end in sleep"},
    {"-p 198 'vfs_*'", "by one process"},
    {"-d 1 'tcp_*' > out", "a second of them, to a file"},
    {0},
};

const struct tool_command functrace_tool = {
    .command = {"functrace", "show each call of kernel functions, and its caller", NULL, run_tool},
    .synopsis = "[-hH] [-d SECS] [-p PID] [-L TID] FUNCTIONS",
    .description = "Prints each call as the kernel's `trace_pipe` would, ending in `FUNCTION "
                   "<-CALLER`. A wide glob can mean millions of lines a second: `funccount` tells "
                   "how many.",
    .needs = "The function tracer (`CONFIG_FUNCTION_TRACER`, `CONFIG_DYNAMIC_FTRACE`).",
    .flags = flags,
    .examples = examples,
};
