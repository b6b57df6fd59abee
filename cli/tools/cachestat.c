#include "tools/tools.h"

static const struct tool_flag flags[] = {
    {'D', "debug", NULL, "add the four counts that the estimate is made of"},
    {'t', "time", NULL, "add the time of day"},
    {OPERAND, "interval", "INTERVAL", "seconds between rows; the default is 1"},
    {OPERAND, "count", "COUNT", "end after this many rows"},
    {0},
};

static const struct tool_example examples[] = {
    {"", "a row each second"},
    {"-t 5 12", "a minute of them, with the time"},
    {0},
};

const struct tool_command cachestat_tool = {
    .command = {"cachestat", "estimate the hits and misses of the page cache", NULL, run_tool},
    .synopsis = "[-Dht] [INTERVAL [COUNT]]",
    .description =
        "Counts accesses to cached pages (A), buffers that are dirtied (B), pages that are added "
        "to "
        "the cache (C), and pages that are dirtied (D). MISSES is C - D, HITS is A - B - MISSES, "
        "and neither is below 0. DIRTIES is B. The sizes are from `/proc/meminfo`, and `-` for a "
        "trace that this tool did not save.\n"
        "It is an estimate: pages that are read ahead count as misses, a large folio is one access "
        "but many pages, and reading on in the same page is no new access.",
    .needs = "Kprobe events (`kprobes`), or else the function tracer. With histogram triggers "
             "(`hist`) it counts in the "
             "kernel, and a replay has the intervals of the saved run.",
    .flags = flags,
    .examples = examples,
};
