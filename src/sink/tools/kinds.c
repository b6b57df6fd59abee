#include "sink/tools/tool.h"

extern const struct tm_tool_kind tm_bitesize, tm_cachestat, tm_execsnoop, tm_funccount,
    tm_funcgraph, tm_funcslower, tm_functrace, tm_iolatency, tm_iosnoop, tm_killsnoop, tm_kprobe,
    tm_opensnoop, tm_perf_stat_hist, tm_reset_ftrace, tm_syscount, tm_tcpretrans, tm_tpoint,
    tm_uprobe;

const struct tm_tool_kind *const tm_tool_kinds[] = {
    &tm_bitesize,       &tm_cachestat,    &tm_execsnoop, &tm_funccount,
    &tm_funcgraph,      &tm_funcslower,   &tm_functrace, &tm_iolatency,
    &tm_iosnoop,        &tm_killsnoop,    &tm_kprobe,    &tm_opensnoop,
    &tm_perf_stat_hist, &tm_reset_ftrace, &tm_syscount,  &tm_tcpretrans,
    &tm_tpoint,         &tm_uprobe,       NULL,
};
