/* The lines of a function graph, as the kernel lays them out, or as JSON. */
#ifndef TM_SINK_TOOLS_GRAPH_TEXT_H
#define TM_SINK_TOOLS_GRAPH_TEXT_H

#include "sink/report/pipe.h"
#include "sink/tools/functions.h"

/* The kernel's limit on a task's name. */
#define TM_GRAPH_TASK 15

enum tm_graph_step {
	TM_GRAPH_ENTRY,
	TM_GRAPH_LEAF,
	TM_GRAPH_RETURN
};

struct tm_graph_task {
	int32_t pid;
	uint8_t len;
	char name[TM_GRAPH_TASK];
};

struct tm_graph_line {
	int64_t ts;
	uint64_t duration;
	struct tm_graph_task task;
	uint32_t function; /* its place among the functions */
	uint16_t lane, level;
	uint8_t step;
	bool named; /* a return, whose entry is not easy to find above it */
};

struct tm_graph_text {
	/* For settings and `init` to fill. */
	bool headers, tasks, times, tails, no_durations, no_switches;

	struct tm_tool *tool;
	const struct tm_functions *functions;
	struct tm_pipe pipe;
	struct tm_graph_lane *lanes;
};

/* For `start`, after the banner. */
int tm_graph_text_start(struct tm_graph_text *text, const struct tm_functions *functions,
                        struct tm_error *err);
void tm_graph_text_print(struct tm_graph_text *text, const struct tm_graph_line *line);

#endif
