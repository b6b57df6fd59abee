#include "tools/tracer_flags.h"

static const struct tool_flag flags[] = {
    {'d', "duration", "SECS", "end after this long"},
    {'i', "interval", "SECS", "print this often, and count anew"},
    {'t', "top", "N", "only the N most frequent"},
    {'T', "time", NULL, "add the date and time to each summary"},
    FUNCTIONS_OPERAND,
    {0},
};

static const struct tool_example examples[] = {
    {"'vfs_*'", "count until Ctrl-C"},
    {"-d 5 -t 10 'tcp_*'", "the ten most frequent in five seconds"},
    {"-i 1 vfs_fsync_range", "a summary each second"},
    {0},
};

const struct tool_command funccount_tool = {
    .command = {"funccount", "count the calls of kernel functions", NULL, run_tool},
    .synopsis = "[-hT] [-i SECS] [-d SECS] [-t N] FUNCTIONS",
    .description =
        "Prints how often each function was called, the most frequent last. The tool's own calls "
        "are left out.\n"
        "Up to eight functions are counted in the kernel. `--save` then keeps those counts, and a "
        "replay has the intervals of that run. With more, each call is recorded, and a warning "
        "tells if some were lost. `--input` takes any trace of the function or graph tracer.",
    .needs = "The function tracer (`CONFIG_FUNCTION_TRACER`, `CONFIG_DYNAMIC_FTRACE`), but not the "
             "function profiler. To count in the kernel, kprobe events (`kprobes`) and histogram "
             "triggers (`hist`).",
    .flags = flags,
    .examples = examples,
};
