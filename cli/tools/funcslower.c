#include "tools/tracer_flags.h"

static const struct tool_flag flags[] = {
    GRAPH_FLAGS,
    FUNCTIONS_OPERAND,
    {OPERAND, "latency", "MICROSECONDS", "the least duration to show"},
    {0},
};

static const struct tool_example examples[] = {
    {"vfs_read 10000", "reads that take 10 ms or more"},
    {"-a 'ext4_*' 1000", "with times and tasks"},
    {"-C vfs_write 500", "counting only the time on a CPU"},
    {0},
};

const struct tool_command funcslower_tool = {
    .command = {"funcslower", "show the slow calls of kernel functions", NULL, run_tool},
    .synopsis = "[-aChHPt] [-d SECS] [-p PID] [-L TID] FUNCTIONS MICROSECONDS",
    .description = "Prints a line when such a call returns, with the columns and marks of "
                   "`funcgraph`. The kernel records only the slow calls, unless another tracer "
                   "is running, which shares its threshold; the tool then picks them itself.",
    .needs = "The same as `funcgraph`, and no other graph at the same time.",
    .flags = flags,
    .examples = examples,
};
