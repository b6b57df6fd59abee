#include "tools/tools.h"

static const struct tool_flag flags[] = {
    {'f', "full", NULL, "also reset the top buffer and remove all kprobes, whoever uses them"},
    {'q', "quiet", NULL, "print only warnings and errors"},
    {0},
};

static const struct tool_example examples[] = {
    {"", "clear up after a run that was killed"},
    {"-f", "also after the scripts of perf-tools, or after tracing by hand"},
    {0},
};

const struct tool_command reset_ftrace_tool = {
    .command = {"reset-ftrace", "undo what killed runs left in the kernel", NULL, run_tool},
    .synopsis = "[-fhq]",
    .description =
        "Removes the instances and probes of runs of tracemill that are dead, and puts back the "
        "settings that they changed. Running ones, and the tracing of other programs, stay as they "
        "are. Each live run of tracemill does the same when it starts.\n"
        "With `-f` it then stops the top buffer's tracer and events, empties `set_ftrace_filter`, "
        "`set_graph_function`, `set_ftrace_pid` and `kprobe_events`, zeroes `tracing_thresh`, "
        "turns "
        "`tracing_on` on, and deletes `/var/tmp/.ftrace-lock`. A probe that is in use stays, and "
        "is an error.",
    .needs = "Tracefs.",
    .flags = flags,
    .examples = examples,
    .traces_nothing = true,
};
