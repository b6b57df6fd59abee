#include "sink/tools/tool.h"

extern const struct tm_tool_kind tm_killsnoop;

const struct tm_tool_kind *const tm_tool_kinds[] = {
    &tm_killsnoop,
    NULL,
};
