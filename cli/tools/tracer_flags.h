/* The flags that the tools which print kernel text have in common. */
#ifndef TM_CLI_TOOLS_TRACER_FLAGS_H
#define TM_CLI_TOOLS_TRACER_FLAGS_H

#include "tools/tools.h"

#define TRACER_FLAGS \
	{'d', "duration", "SECS", "end after this long"}, {'H', "headers", NULL, "name the columns"}, \
	    {'p', "pid", "PID", "only this process, with all its threads"}, \
	    {'L', "tid", "TID", "only this thread"}
#define VIEW_FLAG {'v', "view", NULL, "print the event's format, and trace nothing"}
#define FILTER_OPERAND \
	{OPERAND, "filter", "FILTER", "a test on its fields, in the kernel's language"}
#define FUNCTIONS_OPERAND \
	{OPERAND, "functions", "FUNCTIONS", "names or globs between blanks; `GLOB:mod:MODULE` too"}
#define GRAPH_FLAGS \
	TRACER_FLAGS, {'a', "all", NULL, "the same as `-HPt`"}, \
	    {'C', "on-cpu", NULL, "leave the time asleep out of durations"}, \
	    {'P', "tasks", NULL, "add each task's name and id"}, \
	    {'t', "times", NULL, "add the time, in seconds on the trace's clock"}

#endif
