#include "tools/tools.h"

static const struct tool_flag flags[] = {
    {'d', "duration", "SECS", "end after this long"},
    {'n', "name", "NAME", "only senders whose name matches this regular expression"},
    {'p', "pid", "PID", "only signals to this process"},
    {'s', "signal-names", NULL, "show signals by name"},
    {'t', "time", NULL, "add the time, in seconds on the trace's clock"},
    {0},
};

static const struct tool_example examples[] = {
    {"", "watch signals being sent"},
    {"-s", "with their names"},
    {"-p 181", "who signals process 181?"},
    {0},
};

const struct tool_command killsnoop_tool = {
    .command = {"killsnoop", "show who sends which signal to whom", NULL, run_tool},
    .synopsis = "[-hst] [-d SECS] [-p PID] [-n NAME]",
    .description =
        "Prints a row for each call of `kill`, `tkill`, `tgkill` or `sigqueue`: the sender's name "
        "and thread (COMM, PID), the target (TPID, which is 0 or negative for a group), the "
        "signal, and the result: 0, or a negative errno.\n"
        "Signals from the kernel, from `pidfd_send_signal` and from 32-bit programs on a 64-bit "
        "kernel are not shown.",
    .needs = "System call events (`CONFIG_FTRACE_SYSCALLS`).",
    .flags = flags,
    .examples = examples,
};
