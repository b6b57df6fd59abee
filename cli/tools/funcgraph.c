#include "tools/tracer_flags.h"

static const struct tool_flag flags[] = {
    GRAPH_FLAGS,
    {'D', "no-durations", NULL, "leave the durations out"},
    {'m', "max-depth", "DEPTH", "only this many levels"},
    {'T', "tails", NULL, "name the function at each closing brace"},
    FUNCTIONS_OPERAND,
    {0},
};

static const struct tool_example examples[] = {
    {"do_nanosleep", "a function and all that it calls"},
    {"-m 3 do_sys_openat2", "three levels of that"},
    {"-a -p 198 vfs_read", "for one process, with times and names"},
    {"--input trace.dat getname", "one function out of a wider graph"},
    {0},
};

const struct tool_command funcgraph_tool = {
    .command = {"funcgraph", "show what kernel functions call, and how long it takes", NULL,
                run_tool},
    .synopsis = "[-aCDhHPtT] [-m DEPTH] [-d SECS] [-p PID] [-L TID] FUNCTIONS",
    .description =
        "Prints the kernel's function graph. A duration includes the tracing of all calls inside "
        "it; `funcslower` measures without that. Marks stand for more than 10 us (`+`), 100 us "
        "(`!`), 1 ms (`#`), 10 ms (`*`), 100 ms (`@`) and 1 s (`$`).\n"
        "A call that makes no others has one line, unless it lasts over 100 ms. A closing brace "
        "names its function if another task came in between, or if its call was not seen.",
    .needs = "The function graph tracer (`CONFIG_FUNCTION_GRAPH_TRACER`). The kernel has one "
             "filter for all graphs, so no other can run at the same time. Where instances lack "
             "the tracer, as in Linux 6.1, the top buffer must be free.",
    .flags = flags,
    .examples = examples,
};
