#include "tools/tracer_flags.h"

static const struct tool_flag flags[] = {
    TRACER_FLAGS,
    {'F', "unchecked", NULL, "accepted, with no effect"},
    {'l', "list", "FILE", "list the functions of a program or library"},
    {'s', "stacks", NULL, "add the program's stack to each event, as addresses"},
    VIEW_FLAG,
    {OPERAND, "definition", "PROBE",
     "`p:[NAME ]FILE:SYMBOL [ARGUMENT...]`, or `r:` for its return"},
    FILTER_OPERAND,
    {0},
};

static const struct tool_example examples[] = {
    {"-l bash", "which functions can be probed?"},
    {"'r:bash:readline line=+0($retval):string'", "what is typed at any shell"},
    {"-p 1182 p:libc:malloc", "calls by one process"},
    {"'r:libc:fopen file=$retval' 'file == 0'", "calls that fail"},
    {0},
};

const struct tool_command uprobe_tool = {
    .command = {"uprobe", "show each call or return of a function in a program", NULL, run_tool},
    .synopsis = "[-FhHsv] [-d SECS] [-p PID] [-L TID] {PROBE [FILTER] | -l FILE}",
    .description =
        "Puts a probe on a function, prints its events as `tpoint` does, and takes it away again. "
        "FILE is a path, a command in `$PATH`, or a library's stem such as `libc`. In place of "
        "SYMBOL, `0xOFFSET` is a place in that file. The event is named after the symbol unless "
        "NAME is given, and `--input` shows the events of that name.\n"
        "Each process that runs the function is slowed, even with `-p`. An offset in the middle of "
        "an instruction can crash them all.",
    .needs = "Uprobe events (`CONFIG_UPROBE_EVENTS`), and the file's symbol table.",
    .flags = flags,
    .examples = examples,
};
