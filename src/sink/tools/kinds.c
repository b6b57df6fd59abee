#include "sink/tools/tool.h"

extern const struct tm_tool_kind tm_killsnoop;
extern const struct tm_tool_kind tm_cachestat, tm_funccount, tm_funcgraph, tm_funcslower,
    tm_functrace, tm_kprobe, tm_perf_stat_hist, tm_reset_ftrace, tm_tpoint, tm_uprobe;

const struct tm_tool_kind *const tm_tool_kinds[] = {
    &tm_killsnoop,    &tm_cachestat, &tm_funccount, &tm_funcgraph,
    &tm_funcslower,   &tm_functrace, &tm_kprobe,    &tm_perf_stat_hist,
    &tm_reset_ftrace, &tm_tpoint,    &tm_uprobe,    NULL,
};
