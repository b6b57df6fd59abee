#include "tools/tracer_flags.h"

static const struct tool_flag flags[] = {
    TRACER_FLAGS,
    {'F', "unchecked", NULL, "also probe what `available_filter_functions` lacks"},
    {'s', "stacks", NULL, "add the kernel's stack to each event"},
    VIEW_FLAG,
    {OPERAND, "definition", "PROBE", "`p:[NAME ]FUNCTION [ARGUMENT...]`, or `r:` for its return"},
    FILTER_OPERAND,
    {0},
};

static const struct tool_example examples[] = {
    {"p:do_sys_openat2", "each call of a function"},
    {"'r:do_sys_openat2 fd=$retval:s32' 'fd < 0'", "each time that it fails"},
    {"'p:open do_sys_openat2 path=+0($arg2):ustring'", "with a name and an argument"},
    {"-s p:tcp_retransmit_skb", "who calls it?"},
    {0},
};

const struct tool_command kprobe_tool = {
    .command = {"kprobe", "show each call or return of a kernel function", NULL, run_tool},
    .synopsis = "[-FhHsv] [-d SECS] [-p PID] [-L TID] PROBE [FILTER]",
    .description =
        "Puts a probe on a function, prints its events as `tpoint` does, and takes it away again. "
        "The arguments are those of the kernel's `kprobe_events`. The event is named after the "
        "function unless NAME is given, and `--input` shows the events of that name.\n"
        "Calls that were inlined are not seen, and the tool's own are left out. A warning counts "
        "those that the kernel missed.",
    .needs = "Kprobe events (`CONFIG_KPROBE_EVENTS`).",
    .flags = flags,
    .examples = examples,
};
